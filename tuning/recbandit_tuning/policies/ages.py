"""What items pay at each age, as earlier items have shown. That is inheritance across arms."""

from typing import NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.lifespans import AGE_GROUPS
from recbandit_envs.core.problem import Problem

MOST_PULLS = 10.0
"""Items of one age differ, so no item says more about its age than this many rewards would."""
YOUNGER_PULLS = 3.0
"""An age starts from the one before it, which is worth this many."""
MEMORY = 0.95
"""The share of the evidence that is kept from one period to the next."""


class AgeProfile(NamedTuple):
    """Each has an entry for every group of ages."""

    means: Floats
    pulls: Floats
    """What each mean is worth."""
    variances: Floats
    """The most that a reward with that mean could have. For a click, it is exact."""


def no_evidence() -> Floats:
    """2 x groups: the weights so far, and the weighted sums of the items' mean rewards."""
    return np.zeros((2, AGE_GROUPS))


def add_period(evidence: Floats, groups: Ints, pulls: Floats, means: Floats) -> None:
    """Take in each arm's pulls and mean reward."""
    weights = pulls / (1 + pulls / MOST_PULLS)
    evidence *= MEMORY
    evidence += [np.bincount(groups, each, AGE_GROUPS) for each in (weights, weights * means)]


def profile(evidence: Floats, problem: Problem) -> AgeProfile:
    """`evidence` is not empty."""
    (weights, sums), means = evidence, np.zeros(AGE_GROUPS)
    mean = (sums.sum() + (problem.low + problem.high) / 2) / (weights.sum() + 1)
    for group in range(AGE_GROUPS):
        means[group] = mean = (sums[group] + YOUNGER_PULLS * mean) / (
            weights[group] + YOUNGER_PULLS
        )
    least = 1e-4 * (problem.high - problem.low) ** 2
    variances = np.maximum((means - problem.low) * (problem.high - means), least)
    return AgeProfile(means, weights + YOUNGER_PULLS, variances)
