"""What items pay at each age, as earlier items have shown. That is inheritance across arms."""

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.lifespans import AGE_GROUPS

MOST_PULLS = 10.0
"""Items of one age differ, so no item says more about its age than this many rewards would."""
PRIOR_PULLS = 3.0
"""An age starts from the mean of all that was shown, which is hopeful enough to get it tried."""
MEMORY = 0.95
"""The share of the evidence that is kept from one period to the next."""


def no_evidence() -> Floats:
    """2 x groups: the weights so far, and the weighted sums of the items' mean rewards."""
    return np.zeros((2, AGE_GROUPS))


def add_period(evidence: Floats, groups: Ints, pulls: Floats, means: Floats) -> None:
    """Take in each arm's pulls and mean reward."""
    weights = pulls / (1 + pulls / MOST_PULLS)
    evidence *= MEMORY
    evidence += [np.bincount(groups, each, AGE_GROUPS) for each in (weights, weights * means)]


def profile(evidence: Floats, otherwise: float) -> tuple[Floats, Floats]:
    """By group of ages: the mean, and how many pulls it is worth."""
    weights, sums = evidence
    overall = (sums.sum() + otherwise) / (weights.sum() + 1)
    return (sums + PRIOR_PULLS * overall) / (weights + PRIOR_PULLS), weights + PRIOR_PULLS
