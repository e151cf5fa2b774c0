"""The `per-arm` linear model: each arm regresses its reward on [1, standardised context]."""

from typing import NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.compiled import inlined, kernel
from recbandit_envs.core.history import ArmPrior, History
from recbandit_envs.core.problem import Problem
from recbandit_envs.core.request import Request
from recbandit_envs.core.top import find_top, insert_top
from recbandit_tuning.policies.best_arms import Rng
from recbandit_tuning.policies.compiled import Algorithm
from recbandit_tuning.policies.linear_inputs import Encoder, encode
from recbandit_tuning.policies.noise import Noise, add_error, noise_variance, prior_noise
from recbandit_tuning.policies.regression import (
    INTERCEPT_RIDGE,
    Prior,
    deviation,
    fade,
    intercept_deviation,
    predicted,
    regress,
)
from recbandit_tuning.policies.shift import Shift, is_tracked, no_shift, track

MARGIN = 1 + 1e-9
"""Keeps a bound a bound, whatever the rounding."""
MOST_COMPARED = 2**23
"""With more entries in all arms' covariances, `compare_with_typical` takes too much memory."""


class Posterior(NamedTuple):
    weights: Floats
    """Inputs x arms."""
    roots: Floats
    """A row for each arm, as `regression` describes."""
    noise: Noise
    shift: Shift


class Scratch(NamedTuple):
    """Each array has an entry for every arm, but for `gain`, which has one for every input."""

    means: Floats
    shocks: Floats
    bounds: Floats
    top: Floats
    gain: Floats


class State(NamedTuple):
    posterior: Posterior
    prior: Prior
    intercept_bounds: Floats
    """For each arm, no less than the deviation of its intercept. The prior's is always valid."""
    typical: Floats
    """One row of roots, for a covariance that is like the arms'."""
    ratios: Floats
    """For each arm, no less than its deviation over the typical one at any input. Or infinite."""
    encoder: Encoder
    scratch: Scratch
    ridge: float
    exploration: float
    sample: bool
    """Whether to draw from the posterior, or to take its upper bound."""


def initial_state(
    problem: Problem, ridge: float, exploration: float, sample: bool, arm_prior: ArmPrior | None
) -> State:
    means, shocks, bounds, top = np.zeros((4, problem.arms))
    prior = Prior.of(problem, ridge, arm_prior)
    return State(
        Posterior(*prior.models(problem.arms), prior_noise(problem), no_shift()),
        prior,
        np.full(problem.arms, INTERCEPT_RIDGE**-0.5 * MARGIN),
        prior.models(1)[1],
        np.full(problem.arms, np.inf),
        Encoder.of(problem.by_direction, problem.centre, problem.spread),
        Scratch(means, shocks, bounds, top, gain=np.zeros(problem.features + 1)),
        ridge,
        exploration,
        sample,
    )


def predict(state: State, problem: Problem, contexts: Floats) -> Floats:
    """Contexts x arms: the posterior's mean rewards."""
    weights = state.posterior.weights
    return weights[0] + problem.standardise(contexts) @ weights[1:]


def learn_clicks(state: State, problem: Problem, history: History) -> None:
    """From the prior, what `learn` makes of every user's click or miss of every arm.

    All arms see the same users, so they share one covariance, and only the clicks need a visit.
    """
    from scipy.sparse import csr_array

    (weights, roots, noise, _), (means, precisions) = state.posterior, state.prior
    users, rows = np.unique(history.ratings.users, return_inverse=True)
    _, arms, rewards = history.ratings
    inputs = np.column_stack([np.ones(len(users)), problem.standardise(history.contexts[users])])
    moments = (csr_array((rewards, (arms, rows)), (problem.arms, len(users))) @ inputs).T
    moments += (precisions * means)[:, None]
    root = np.linalg.inv(np.linalg.cholesky(np.diag(precisions) + inputs.T @ inputs).T)
    weights[:] = root @ (root.T @ moments)
    roots[:] = root.T[np.tril_indices(len(root))]
    explained = np.sum(weights * moments) - problem.arms * precisions @ means**2
    noise.squared_errors[0] += rewards @ rewards - explained
    noise.errors_seen[0] += len(users) * problem.arms
    tighten_bounds(state)


@kernel
def inherit(state: State, share: float) -> None:
    """Keep a share of each arm's evidence."""
    (weights, roots, _, _), (means, precisions) = state.posterior, state.prior
    scratch, untouched = np.empty((2, len(means))), precisions[0] ** -0.5
    state.ratios[:] = np.inf
    for arm in range(len(roots)):
        if roots[arm, 0] < untouched * (1 - 1e-9):  # Any reward makes this entry smaller.
            fade(weights, roots, arm, share, means, precisions, scratch)
            _bound_intercept(state, arm)


@kernel
def tighten_bounds(state: State) -> None:
    """For a posterior that was put in place. The prior's bounds would rule out no arm."""
    state.ratios[:] = np.inf
    for arm in range(len(state.intercept_bounds)):
        _bound_intercept(state, arm)


def compare_with_typical(state: State) -> None:
    """Bound each arm's deviation by a multiple of one that is shared. Learning keeps that true.

    It matters on a log, where every arm is about as well known, so the other bounds rule out none.
    """
    roots, size = state.posterior.roots, len(state.encoder.x)
    if 2 * roots.size > MOST_COMPARED or size < 4:
        return
    columns, rows = np.tril_indices(size)
    dense = np.zeros((len(roots), size, size))
    dense[:, rows, columns] = roots
    inverses = np.linalg.inv(dense).reshape(-1, size)
    lower = np.linalg.cholesky(inverses.T @ inverses / len(roots))  # Of the mean precision.
    state.typical[0] = np.linalg.inv(lower.T)[rows, columns]
    relative = lower.T @ dense
    largest = np.linalg.eigvalsh(relative @ relative.transpose(0, 2, 1))[:, -1]
    state.ratios[:] = np.sqrt(largest) * (1 + 1e-6)


@inlined
def _bound_intercept(state: State, arm: int) -> None:
    exact = intercept_deviation(state.posterior.roots, arm, len(state.encoder.x))
    state.intercept_bounds[arm] = exact * MARGIN


@inlined
def score(state: State, request: Request, k: int, rng: Rng, scores: Floats) -> None:
    """An arm's score is its mean plus a shock times its deviation.

    A deviation costs features^2, so each arm first gets a cheap upper bound. Only those whose
    bounds could put them in the slate are scored exactly.
    """
    (weights, roots, noise, _), (means, shocks, bounds, top, _) = state.posterior, state.scratch
    encode(state.encoder, request.context)
    x, arms, open_arms = state.encoder.x, len(scores), request.open_arms
    width = state.exploration * np.sqrt(noise_variance(noise))
    for arm in range(arms):
        # Arms are independent, so a draw of the prediction is as good as one of the weights.
        shocks[arm] = width * (rng.standard_normal() if state.sample else 1.0)
        means[arm] = weights[0, arm]
    squares = 0.0
    for j in range(1, len(x)):
        value = x[j]
        squares += value * value
        for arm in range(arms):
            means[arm] += weights[j, arm] * value

    # The slopes are no more uncertain than their prior, and a sum no more than its two parts.
    slopes = np.sqrt(squares / state.ridge) * MARGIN
    typical = deviation(state.typical, 0, x) if state.ratios[0] < np.inf else 1.0
    for arm in range(arms):
        widest = min(state.intercept_bounds[arm] + slopes, state.ratios[arm] * typical)
        scores[arm] = bounds[arm] = means[arm] + max(shocks[arm], 0.0) * widest

    # The arms with the k highest bounds go first, since they are likely to rule out the most.
    find_top(bounds, open_arms, -np.inf, top, k)
    cutoff = top[k - 1]
    for place in range(k):
        top[place] = -np.inf
    for arm in range(arms):
        if bounds[arm] >= cutoff and open_arms[arm]:
            scores[arm] = means[arm] + shocks[arm] * deviation(roots, arm, x)
            insert_top(top, k, scores[arm])
    for arm in range(arms):
        if top[k - 1] <= bounds[arm] < cutoff and open_arms[arm]:
            scores[arm] = means[arm] + shocks[arm] * deviation(roots, arm, x)
            insert_top(top, k, scores[arm])


@inlined
def learn(state: State, user: int, context: Floats, arm: int, reward: float, rng: Rng) -> None:
    encode(state.encoder, context)
    (weights, roots, noise, shift), x = state.posterior, state.encoder.x
    if is_tracked(shift):
        track(shift, reward - predicted(weights, arm, x))
        reward -= shift.size[0]
    add_error(noise, regress(weights, roots, arm, x, reward, 1.0, state.scratch.gain))
    _bound_intercept(state, arm)


ALGORITHM = Algorithm(score, learn)
