"""The `shared` linear model: one regression on [1, unit context * unit arm] serves all arms.

Learnt vectors keep their lengths. Each arm adds a term of its own. Those terms are integrated out
exactly, by centring an arm's inputs and rewards on its own shrunken means.
"""

from typing import NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats, unit
from recbandit_envs.core.compiled import inlined, kernel
from recbandit_envs.core.history import ArmPrior
from recbandit_envs.core.problem import Problem
from recbandit_envs.core.request import Request
from recbandit_tuning.policies.best_arms import Rng
from recbandit_tuning.policies.compiled import Algorithm
from recbandit_tuning.policies.linear_inputs import Encoder, encode
from recbandit_tuning.policies.noise import Noise, add_error, noise_variance, prior_noise
from recbandit_tuning.policies.regression import LEAST_SHARE, Prior, fade, predicted, regress
from recbandit_tuning.policies.shift import Shift, is_tracked, no_shift, track

ARM_RIDGE = 30.0
"""An arm's own term counts for half after so many pulls, unless a history says otherwise."""


class Posterior(NamedTuple):
    weights: Floats
    """Inputs x 1."""
    roots: Floats
    """One row, as `regression` describes."""
    noise: Noise
    shift: Shift
    mean_inputs: Floats
    """Inputs x arms, shrunken toward 0."""
    mean_rewards: Floats
    """By arm, shrunken toward 0."""
    pulls: Floats
    """By arm, counting those that the prior is worth."""


class Scratch(NamedTuple):
    centred: Floats
    """Inputs x arms."""
    projections: Floats
    """By arm, as are the variances."""
    variances: Floats
    vector: Floats
    """By input, as is the gain."""
    gain: Floats


class State(NamedTuple):
    posterior: Posterior
    prior: Prior
    prior_pulls: float
    directions: Floats
    """Inputs x arms: what the encoded context is multiplied by to give each arm's input."""
    encoder: Encoder
    scratch: Scratch
    exploration: float
    sample: bool
    """Whether to draw from the posterior, or to take its upper bound."""


def initial_state(
    problem: Problem, ridge: float, exploration: float, sample: bool, arm_prior: ArmPrior | None
) -> State:
    features, inputs, arms = problem.features, problem.features + 1, problem.arms
    prior, prior_pulls = Prior.of(problem, ridge), arm_prior.pulls if arm_prior else ARM_RIDGE
    posterior = Posterior(
        *prior.models(1),
        noise=prior_noise(problem),
        shift=no_shift(),
        mean_inputs=np.zeros((inputs, arms)),
        mean_rewards=np.zeros(arms),
        pulls=np.full(arms, prior_pulls),
    )
    if problem.learnt_contexts:
        vectors, encoder = problem.arm_features, Encoder.of(False, problem.centre, problem.spread)
    else:  # The factor gives the products of two unit vectors a length near 1.
        vectors = unit(problem.arm_features) * np.sqrt(features)
        encoder = Encoder.of(True, np.zeros(features), np.ones(features))
    directions = np.vstack([np.ones(arms), vectors.T])
    scratch = Scratch._make(map(np.zeros, [(inputs, arms), arms, arms, inputs, inputs]))
    directions = np.ascontiguousarray(directions)
    return State(posterior, prior, prior_pulls, directions, encoder, scratch, exploration, sample)


def predict(state: State, problem: Problem, contexts: Floats) -> Floats:
    """Contexts x arms: the posterior's mean rewards."""
    posterior = state.posterior
    weights = posterior.weights * state.directions
    own_terms = posterior.mean_rewards - posterior.weights[:, 0] @ posterior.mean_inputs
    inputs = problem.standardise(contexts) if problem.learnt_contexts else unit(contexts)
    return weights[0] + inputs @ weights[1:] + own_terms


@kernel
def inherit(state: State, share: float) -> None:
    """Keep a share of the evidence.

    The rest of each arm's own prior is observed again, as pulls with no input and no reward.
    """
    weights, roots, _, _, mean_inputs, mean_rewards, pulls = state.posterior
    scratch = np.empty((2, len(weights)))
    fade(weights, roots, 0, share, state.prior.means, state.prior.precisions, scratch)
    restored = (1 - share) * state.prior_pulls
    for arm in np.flatnonzero(pulls > state.prior_pulls * (1 + 1e-9)):
        kept = share * pulls[arm] if share >= LEAST_SHARE else 0.0
        if kept:
            scratch[0] = mean_inputs[:, arm]
            regress(
                weights,
                roots,
                0,
                scratch[0],
                mean_rewards[arm],
                1 / kept + 1 / restored,
                scratch[1],
            )
        pulls[arm] = kept + restored
        mean_inputs[:, arm] *= kept / pulls[arm]
        mean_rewards[arm] *= kept / pulls[arm]


@inlined
def score(state: State, request: Request, k: int, rng: Rng, scores: Floats) -> None:
    """Thompson sampling draws the shared weights. UCB adds their variance to each arm's own."""
    mean_weights, roots, noise, _, mean_inputs, mean_rewards, pulls = state.posterior
    centred, projections, variances, weights, _ = state.scratch
    encode(state.encoder, request.context)
    x, directions = state.encoder.x, state.directions
    arms, width = len(scores), state.exploration * np.sqrt(noise_variance(noise))
    column = 0
    for j in range(len(x)):
        weights[j] = mean_weights[j, 0]
        if state.sample:
            shock = width * rng.standard_normal()
            for i in range(j + 1):
                weights[i] += roots[0, column + i] * shock
        column += j + 1
    for arm in range(arms):
        scores[arm], variances[arm] = mean_rewards[arm], 1 / pulls[arm]
    column = 0
    for j in range(len(x)):
        value, weight = x[j], weights[j]
        for arm in range(arms):
            centred[j, arm] = value * directions[j, arm] - mean_inputs[j, arm]
            scores[arm] += weight * centred[j, arm]
        if not state.sample:
            projections[:] = 0.0
            for i in range(j + 1):
                entry = roots[0, column + i]
                for arm in range(arms):
                    projections[arm] += entry * centred[i, arm]
            for arm in range(arms):
                variances[arm] += projections[arm] ** 2
        column += j + 1
    for arm in range(arms):
        shock = rng.standard_normal() if state.sample else 1.0
        scores[arm] += width * np.sqrt(variances[arm]) * shock


@inlined
def learn(state: State, user: int, context: Floats, arm: int, reward: float, rng: Rng) -> None:
    weights, roots, noise, shift, mean_inputs, mean_rewards, pulls = state.posterior
    encode(state.encoder, context)
    x, centred, count = state.encoder.x, state.scratch.vector, pulls[arm]
    for j in range(len(x)):
        centred[j] = x[j] * state.directions[j, arm] - mean_inputs[j, arm]
        mean_inputs[j, arm] += centred[j] / (count + 1)
    surprise = reward - mean_rewards[arm]
    if is_tracked(shift):
        track(shift, surprise - predicted(weights, 0, centred))
        surprise -= shift.size[0]
    mean_rewards[arm] += surprise / (count + 1)
    pulls[arm] += 1
    variance = 1 + 1 / count
    add_error(noise, regress(weights, roots, 0, centred, surprise, variance, state.scratch.gain))


ALGORITHM = Algorithm(score, learn)
