"""What each arm pays each user.

Every reward model sorts a (user, arm) pair into a *grade*, and a grade is a distribution over the
rating levels. So one simulator serves all of them, and expected rewards are exact.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from recbandit_envs.core.arrays import Floats, Ints, unit

Grades = NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Reward(ABC):
    kind: ClassVar[str]
    drifts: ClassVar[bool] = False
    """Whether the grades differ from one period to another."""
    by_direction: ClassVar[bool] = True
    """Whether only a context's direction matters."""

    levels: Floats
    """The rewards that can be paid, ascending."""
    chances: Floats
    """Grades x levels. A higher grade never has a lower mean."""

    @abstractmethod
    def grades(self, period: int, users: Ints, contexts: Floats) -> Grades:
        """Users x arms, for these users and their contexts in this period."""

    @cached_property
    def means(self) -> Floats:
        # Rounding must not put a grade below an earlier one, or regret could be negative.
        return np.maximum.accumulate(self.chances @ self.levels)

    @cached_property
    def cumulative(self) -> Floats:
        totals = np.cumsum(self.chances, axis=1)
        return totals / totals[:, -1:]


@dataclass(frozen=True, eq=False)
class CosineReward(Reward):
    """The first paper's eq. 3: one level higher for each threshold that the cosine exceeds."""

    kind = "cosine"
    thresholds: Floats
    directions: Floats
    """Arms x features: the arms' features, scaled to length 1."""

    def grades(self, period: int, users: Ints, contexts: Floats) -> Grades:
        return self.grade(unit(contexts) @ self.directions.T)

    def grade(self, cosines: Floats) -> Grades:
        passed = np.zeros(cosines.shape, np.uint8)
        for threshold in self.thresholds:
            # The margin keeps a cosine that is exactly on a threshold from passing by rounding.
            passed += (cosines > threshold + 1e-12).view(np.uint8)
        return passed.astype(np.int32)


@dataclass(frozen=True, eq=False)
class FittedReward(Reward):
    """A hidden factor model. Grades divide the rating scale evenly, and each adds rating noise."""

    kind = "fitted"
    user_factors: Floats
    """Users x factors. The product of a user's and an arm's is the predicted rating."""
    arm_factors: Floats
    """Arms x factors."""

    def grades(self, period: int, users: Ints, contexts: Floats) -> Grades:
        low, high, top = self.levels[0], self.levels[-1], len(self.chances) - 1
        position = self.user_factors[users] @ self.arm_factors.T
        position -= low
        position *= top / (high - low)
        return np.rint(position.clip(0, top, out=position), out=position).astype(np.int32)


@dataclass(frozen=True, eq=False)
class LabelReward(Reward):
    """Classification as a bandit: 1 for the right label, otherwise 0."""

    kind = "labels"
    by_direction = False
    labels: Ints
    """For each user, the right arm."""

    def grades(self, period: int, users: Ints, contexts: Floats) -> Grades:
        return (self.labels[users, None] == self._arms).astype(np.int32)

    @cached_property
    def _arms(self) -> Ints:
        return np.arange(self.labels.max() + 1)


@dataclass(frozen=True, eq=False)
class PeriodReward(Reward):
    """The second paper's: one of a genre's real ratings in that period, drawn at random."""

    kind = "ratings"
    drifts = True
    table: Grades
    """Periods x arms."""

    def grades(self, period: int, users: Ints, contexts: Floats) -> Grades:
        return np.tile(self.table[period], (len(users), 1))


KINDS: dict[str, type[Reward]] = {
    "cosine": CosineReward,
    "fitted": FittedReward,
    "labels": LabelReward,
    "ratings": PeriodReward,
}
