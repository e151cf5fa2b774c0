"""Real ratings, and the part of them that a policy may know."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints, Mask
from recbandit_envs.core.lifespans import Lifespans
from recbandit_envs.core.log import Log

LOG_ROWS = 2**13
PRIOR_PULLS = (0.1, 1000.0)
"""The least and the most that the prior of an arm's mean can be worth."""


class Interactions(NamedTuple):
    """Columns with a row for each rating. Users and items are positions in lists of ids."""

    users: Ints
    items: Ints
    values: Floats

    def take(self, rows: Ints | Mask | slice) -> "Interactions":
        return Interactions(self.users[rows], self.items[rows], self.values[rows])


def click_worth(rewards: Floats) -> float:
    """The reward that counts as one click. In that unit, a rare reward's variance is its mean."""
    return float(rewards @ rewards / rewards.sum()) if rewards.any() else 1.0


class ArmPrior(NamedTuple):
    """What to expect of an arm before any of its rewards, and how many of those that is worth."""

    mean: float
    pulls: float


@dataclass(frozen=True, eq=False)
class History:
    """What users did before the run began. Iterating gives it as logs, a few rows at a time."""

    ratings: Interactions
    """Oldest first. Their items are arms, and their values are on the reward's scale."""
    contexts: Floats
    """Users x features."""
    arms: int
    implicit: bool
    """Whether these users count as having missed, with a reward of 0, each arm not listed."""
    periods: Ints | None = None
    """Of each rating, if the catalogue changes. A miss is then an open arm in a user's period."""
    lifespans: Lifespans | None = None

    def __iter__(self) -> Iterator[Log]:
        first = 0
        for period, part in self.by_period():
            for users, arms, rewards in part._with_misses() if self.implicit else part._listed():
                steps, first = first + np.arange(len(arms)), first + len(arms)
                contexts = self.contexts.take(users, axis=0)
                yield Log.of(arms, rewards, contexts, user=users, step=steps, period=period)

    def by_period(self) -> Iterator[tuple[int, "History"]]:
        """Each period that has ratings, with its part of the history. Clicks of closed arms go."""
        if self.periods is None or self.lifespans is None:
            yield 0, self
            return
        distinct, starts = np.unique(self.periods, return_index=True)
        for period, bounds in zip(distinct, pairwise([*starts, len(self.periods)]), strict=True):
            ratings = self.ratings.take(slice(*bounds))
            if self.implicit:
                ratings = ratings.take(self.lifespans.open_in(period)[ratings.items])
            if rows := len(ratings.users):
                yield int(period), replace(self, ratings=ratings, periods=np.full(rows, period))

    @cached_property
    def totals(self) -> tuple[Floats, Floats]:
        """By arm: the number of rewards, and their sum."""
        counts, sums = np.zeros((2, self.arms))
        for _, part in self.by_period():
            users, arms, values = part.ratings
            sums += np.bincount(arms, values, self.arms)
            if self.implicit:
                counts[part._offered] += len(np.unique(users))
            else:
                counts += np.bincount(arms, minlength=self.arms)
        return counts, sums

    @cached_property
    def arm_prior(self) -> ArmPrior | None:
        """How the arms' mean rewards are spread, by one-way analysis of variance.

        It is None if fewer than two arms are rated.
        """
        counts, sums = self.totals
        squares = sum(part.ratings.values @ part.ratings.values for _, part in self.by_period())
        rated, total = int(np.count_nonzero(counts)), float(counts.sum())
        means = sums / np.maximum(counts, 1)
        if rated < 2:
            return None
        within = max(float(squares - sums @ means) / max(total - rated, 1), 0.0)
        excess = counts @ (means - sums.sum() / total) ** 2 - (rated - 1) * within
        between = float(excess / (total - counts @ counts / total))
        pulls = np.clip(within / max(between, 1e-12), *PRIOR_PULLS)
        return ArmPrior(float(np.average(means, weights=counts / (counts + pulls))), float(pulls))

    @property
    def first_period(self) -> int:
        return next((period for period, _ in self.by_period()), 0)

    def shrunken_means(self, otherwise: float) -> tuple[Floats, Floats]:
        """By arm: the mean reward, pulled toward `arm_prior`, and how many rewards that is worth.

        Without the prior, an arm with a single top rating would come first. If there is none,
        `otherwise` stands in for it.
        """
        (counts, sums), (mean, pulls) = self.totals, self.arm_prior or (otherwise, 1.0)
        return (sums + pulls * mean) / (counts + pulls), counts + pulls

    @property
    def _offered(self) -> Ints:
        """The open arms, in a history of one period."""
        if self.periods is None or self.lifespans is None:
            return np.arange(self.arms)
        return np.flatnonzero(self.lifespans.open_in(self.periods[0]))

    def _listed(self) -> Iterator[Interactions]:
        for start in range(0, len(self.ratings.users), LOG_ROWS):
            yield self.ratings.take(slice(start, start + LOG_ROWS))

    def _with_misses(self) -> Iterator[Interactions]:
        """Every arm for one user after another. A miss has no date, so users come at random."""
        users, rows = np.unique(self.ratings.users, return_inverse=True)
        order = np.random.default_rng(0).permutation(len(users))
        turns = np.argsort(order)[rows]
        by_turn = np.argsort(turns, kind="stable")
        turns, (_, arms, values) = turns[by_turn], self.ratings.take(by_turn)
        offered = self._offered
        size, columns = max(1, LOG_ROWS // len(offered)), offered.searchsorted(arms)
        for start in range(0, len(users), size):
            block = users[order[start : start + size]]
            listed = slice(*turns.searchsorted((start, start + size)))
            rewards = np.zeros((len(block), len(offered)))
            rewards[turns[listed] - start, columns[listed]] = values[listed]
            every_arm = np.tile(offered, len(block))
            yield Interactions(block.repeat(len(offered)), every_arm, rewards.ravel())
