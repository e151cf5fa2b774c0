"""Uncertainty over users, for real feedback. More seeds do not add people.

Users are dealt into groups at random, so that what a run stores does not grow with their number.
With few users, each is a group.
"""

from typing import NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints, Mask

GROUPS = 512
EVERYONE, CHOOSING_HALF, JUDGING_HALF = slice(None), slice(0, None, 2), slice(1, None, 2)


def deal(comes: Mask) -> Ints:
    """Each user's group, given whether each comes. It is 0 for those who do not."""
    groups = np.zeros(len(comes), np.int64)
    groups[comes] = np.random.default_rng(0).permutation(np.count_nonzero(comes)) % GROUPS
    return groups


class GroupTotals(NamedTuple):
    """By group, added up over seeds."""

    rewards: Floats
    steps: Floats

    def samples(self, groups: slice = EVERYONE) -> Floats:
        """A number for each group, to be treated as independent samples of the reward a step.

        Their mean is the total reward over the total steps, and their spread gives that ratio's
        standard error by the delta method. Two policies' samples can be compared in pairs.
        """
        rewards, steps = self.rewards[groups], self.steps[groups]
        if not steps.any():  # There is one user, or the run was very short.
            rewards, steps = self
        mean = rewards.sum() / steps.sum()
        return mean + (rewards - mean * steps) / steps.mean()
