"""What each arm pays each user.

Every reward model sorts a (user, arm) pair into a *grade*, and a grade is a distribution over the
rating levels. So one simulator serves all of them, and expected rewards are exact.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from recbandit_envs.core.arrays import Floats, Ints, Mask, gather_rows, unit
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.history import Interactions

Grades = NDArray[np.int32]
LEAST_CHANCE = 1e-3
"""Of ever clicking, where a lift multiplies it. The factors can predict less than none."""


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
    """Grades x levels. A higher grade never has a lower mean.

    It has no columns where there is no chance: each grade then pays the level at its position.
    """

    @property
    def name(self) -> str:
        """What users call it."""
        return self.kind.partition("-")[0]

    @abstractmethod
    def grades(self, period: int, users: Ints, contexts: Floats) -> Grades:
        """Users x arms, for these users and their contexts in this period."""

    @cached_property
    def means(self) -> Floats:
        if not self.chances.size:
            return self.levels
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
        return grade_of(self.predictions(period, users), self.levels, len(self.chances))

    def predictions(self, period: int, users: Ints) -> Floats:
        return self.user_factors[users] @ self.arm_factors.T


@dataclass(frozen=True, eq=False)
class DriftingRatings(FittedReward):
    """Each item's level rises and falls."""

    kind = "fitted-drifting-ratings"
    drifts = True
    shifts: Floats
    """Periods x arms."""

    def predictions(self, period: int, users: Ints) -> Floats:
        return np.add(ratings := super().predictions(period, users), self.shifts[period], ratings)


@dataclass(frozen=True, eq=False)
class DriftingClicks(FittedReward):
    """The factors give a user's chance of ever clicking, and a lift turns it into one period's."""

    kind = "fitted-drifting-clicks"
    drifts = True
    lifts: Floats
    """Periods x arms."""

    def predictions(self, period: int, users: Ints) -> Floats:
        chances = super().predictions(period, users)
        return np.multiply(chances.clip(LEAST_CHANCE, out=chances), self.lifts[period], chances)


def grade_of(ratings: Floats, levels: Floats, grades: int) -> Grades:
    """The nearest of so many grades that divide the scale evenly. `ratings` is overwritten."""
    ratings -= levels[0]
    ratings *= (grades - 1) / (levels[-1] - levels[0])
    return np.rint(ratings.clip(0, grades - 1, out=ratings), out=ratings).astype(np.int32)


@dataclass(frozen=True, eq=False)
class ObservedReward(Reward):
    """No model: a pair pays what the user really gave it, and the lowest level if nothing."""

    kind = "observed"
    offsets: Ints
    """User `u` has the entries from `offsets[u]` to `offsets[u + 1]`."""
    entries: Grades
    """Entries x 2: an arm, and its grade. With periods, a third column has the one that pays."""
    arms: Ints
    """The positions of all the arms."""

    @classmethod
    def of(
        cls,
        held_out: Interactions,
        shape: tuple[int, int],
        scale: tuple[float, float],
        periods: Ints | None = None,
    ) -> Self:
        order = np.argsort(held_out.users, kind="stable")
        users, arms, values = held_out.take(order)
        levels = np.unique(np.append(values, scale))
        columns = [
            arms,
            levels.searchsorted(values),
            *([] if periods is None else [periods[order]]),
        ]
        entries = np.column_stack(columns).astype(np.int32)
        offsets = users.searchsorted(np.arange(shape[0] + 1))
        return cls(levels, np.zeros((len(levels), 0)), offsets, entries, np.arange(shape[1]))

    @property
    def drifts(self) -> bool:  # type: ignore[override]
        return bool(self.entries.shape[1] > 2)

    def grades(self, period: int, users: Ints, contexts: Floats) -> Grades:
        grades = np.zeros((len(users), len(self.arms)), np.int32)
        rows, entries = gather_rows(self.offsets, self.entries, users)
        pays = entries[:, 2] == period if self.drifts else True
        grades[rows, entries[:, 0]] = entries[:, 1] * pays
        return grades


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


@dataclass(frozen=True, eq=False)
class FittedPeriodReward(PeriodReward):
    """A genre's shrunken mean in that period, with rating noise. Its grades are FittedReward's."""

    kind = "fitted-periods"


@dataclass(frozen=True, eq=False)
class UnknownReward(Reward):
    """Only the scale is known: in a log, and once a served policy has been given new items."""

    kind = "logged"
    is_by_direction: Mask
    """One value."""

    @classmethod
    def on(cls, scale: tuple[float, float], by_direction: bool = False) -> Self:
        return cls(np.array(scale, np.float64), np.zeros((2, 0)), np.array(by_direction))

    @property
    def by_direction(self) -> bool:  # type: ignore[override]
        return bool(self.is_by_direction)

    def grades(self, period: int, users: Ints, contexts: Floats) -> Grades:
        raise InputError(
            "this environment cannot be simulated, since it knows only the rewards that were "
            "logged; judge policies on a log with run or sweep"
        )


KINDS: dict[str, type[Reward]] = {
    "logged": UnknownReward,
    "cosine": CosineReward,
    "fitted": FittedReward,
    "labels": LabelReward,
    "ratings": PeriodReward,
    "observed": ObservedReward,
    "fitted-periods": FittedPeriodReward,
    "fitted-drifting-ratings": DriftingRatings,
    "fitted-drifting-clicks": DriftingClicks,
}
