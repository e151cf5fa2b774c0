"""From a batch policy's preferences to a slate, in compiled code."""

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints, Mask
from recbandit_envs.core.compiled import inlined, kernel
from recbandit_tuning.policies.batch import Preferences

LEAST_WEIGHT = 1e-300
"""Added to each weight, so that a draw is uniform among arms whose weights have underflowed."""


@kernel
def sample_slate(preferences: Preferences, step: int, open_arms: Mask, slate: Ints) -> None:
    """Fill `slate` one position at a time, each from the open arms that are left."""
    values, left = preferences.values[step], open_arms.copy()
    for position in range(len(slate)):
        draws = preferences.draws[step, position]
        if preferences.proportional:
            arm = _proportional(values, left, draws[0])
        elif draws[0] < preferences.epsilons[step]:
            choices = np.flatnonzero(left)
            arm = choices[int(draws[1] * len(choices))]
        else:
            arm = _greedy(values, left)
        slate[position], left[arm] = arm, False


@kernel
def sample_slates(preferences: Preferences, step: int, open_arms: Mask, draws: Floats) -> Ints:
    """Other slates for one step, from `draws` of the shape slates x positions x 2."""
    (values, proportional, epsilons, _), own = preferences, slice(step, step + 1)
    slates = np.empty(draws.shape[:2], np.int64)
    for index in range(len(slates)):
        again = Preferences(values[own], proportional, epsilons[own], draws[index : index + 1])
        sample_slate(again, 0, open_arms, slates[index])
    return slates


@inlined
def _proportional(weights: Floats, allowed: Mask, draw: float) -> int:
    total = 0.0
    for arm in range(len(weights)):
        total += (weights[arm] + LEAST_WEIGHT) * allowed[arm]
    chosen, so_far = -1, 0.0
    for arm in range(len(weights)):
        if allowed[arm]:
            chosen, so_far = arm, so_far + (weights[arm] + LEAST_WEIGHT)
            if so_far > draw * total:
                break
    return chosen


@inlined
def _greedy(values: Floats, allowed: Mask) -> int:
    best = -1
    for arm in range(len(values)):
        if allowed[arm] and (best < 0 or values[arm] > values[best]):
            best = arm
    return best
