"""The two linear models, as compiled steps.

Per arm, each arm regresses its reward on [1, standardised context].

Shared, one regression on [1, unit context * unit arm] serves all arms, and each arm adds a term of
its own. Those terms are integrated out exactly, by centring an arm's features and rewards on its
own shrunken means.
"""

from typing import NamedTuple

import numpy as np

from recbandit_envs.arrays import Floats, Mask
from recbandit_envs.compiled import step
from recbandit_tuning.policies.compiled import Rng, Steps
from recbandit_tuning.policies.regression import deviation, first_deviation, regress


class Linear(NamedTuple):
    weights: Floats
    """Features x models."""
    roots: Floats
    noise: Floats
    """A sum of squared errors, and their number."""
    directions: Floats
    """Features x arms: what a shared model multiplies the context by."""
    arm_means: Floats
    """For a shared model: each arm's shrunken mean features and reward, then their weight."""
    by_arm: Floats
    """Scratch space, as is `by_feature`."""
    by_feature: Floats
    inputs: Floats
    """The context's centre and spread, then the latest context as a model's input."""
    doubts: Floats
    """For each model, no less than the deviation of its intercept."""
    by_direction: bool
    ridge: float
    exploration: float
    sample: bool


@step
def _encode(state: Linear, context: Floats) -> Floats:
    squares, inputs = 0.0, state.inputs
    for value in context:
        squares += value * value
    length = np.sqrt(squares) if state.by_direction and squares > 0 else 1.0
    for j in range(len(context)):
        inputs[2, j + 1] = (context[j] / length - inputs[0, j + 1]) / inputs[1, j + 1]
    return inputs[2]


@step
def _width(state: Linear) -> float:
    return state.exploration * np.sqrt(state.noise[0] / state.noise[1])


@step
def score_per_arm(
    state: Linear, context: Floats, open_arms: Mask, rng: Rng, scores: Floats
) -> None:
    """A deviation costs features^2, so an arm that cannot win gets only a bound on its score."""
    x, weights, roots, arms = _encode(state, context), state.weights, state.roots, len(scores)
    means, shocks, width = state.by_arm[0], state.by_arm[1], _width(state)
    squares = 0.0
    for arm in range(arms):
        # Arms are independent, so a draw of the prediction is as good as one of the weights.
        shocks[arm] = width * (rng.standard_normal() if state.sample else 1.0)
        means[arm] = weights[0, arm]
    for j in range(1, len(x)):
        value = x[j]
        squares += value * value
        for arm in range(arms):
            means[arm] += weights[j, arm] * value
    # The slopes are no more uncertain than their prior, and a sum no more than its two parts.
    slopes = np.sqrt(squares / state.ridge) * (1 + 1e-9)
    for arm in range(arms):
        scores[arm] = means[arm] + max(shocks[arm], 0.0) * (state.doubts[arm] + slopes)
    leader, top = 0, -np.inf
    for arm in range(arms):
        if scores[arm] > top and open_arms[arm]:
            leader, top = arm, scores[arm]
    top = scores[leader] = means[leader] + shocks[leader] * deviation(roots, leader, x)
    for arm in range(arms):
        if scores[arm] >= top and arm != leader and open_arms[arm]:
            scores[arm] = means[arm] + shocks[arm] * deviation(roots, arm, x)
            top = max(top, scores[arm])


@step
def learn_per_arm(state: Linear, context: Floats, arm: int, reward: float, rng: Rng) -> None:
    x = _encode(state, context)
    state.noise[0] += regress(state.weights, state.roots, arm, x, reward, 1.0, state.by_feature[0])
    state.noise[1] += 1
    state.doubts[arm] = first_deviation(state.roots, arm, len(x)) * (1 + 1e-9)


@step
def score_shared(state: Linear, context: Floats, open_arms: Mask, rng: Rng, scores: Floats) -> None:
    x = _encode(state, context)
    size, arms, width = len(x), len(scores), _width(state)
    means, roots, directions, centred = state.arm_means, state.roots, state.directions, state.by_arm
    weights, projections, variances = state.by_feature[0], centred[size], centred[size + 1]
    column = 0
    for j in range(size):
        weights[j] = state.weights[j, 0]
        if state.sample:
            shock = width * rng.standard_normal()
            for i in range(j + 1):
                weights[i] += roots[0, column + i] * shock
        column += j + 1
    for arm in range(arms):
        scores[arm], variances[arm] = means[size, arm], 1 / means[size + 1, arm]
    column = 0
    for j in range(size):
        x0, weight = x[j], weights[j]
        for arm in range(arms):
            centred[j, arm] = x0 * directions[j, arm] - means[j, arm]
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


@step
def learn_shared(state: Linear, context: Floats, arm: int, reward: float, rng: Rng) -> None:
    x = _encode(state, context)
    size, means, centred = len(x), state.arm_means, state.by_feature[1]
    count = means[size + 1, arm]
    for j in range(size):
        centred[j] = x[j] * state.directions[j, arm] - means[j, arm]
        means[j, arm] += centred[j] / (count + 1)
    surprise = reward - means[size, arm]
    means[size, arm] += surprise / (count + 1)
    means[size + 1, arm] += 1
    variance, gain = 1 + 1 / count, state.by_feature[0]
    state.noise[0] += regress(state.weights, state.roots, 0, centred, surprise, variance, gain)
    state.noise[1] += 1


MODELS = {
    "per-arm": Steps(score_per_arm, learn_per_arm),
    "shared": Steps(score_shared, learn_shared),
}
