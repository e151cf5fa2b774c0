"""Real ratings, and the part of them that a policy may know."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints, Mask
from recbandit_envs.core.log import Log

LOG_ROWS = 2**13
PRIOR_PULLS = (0.1, 1000.0)
"""The least and the most that the prior of an arm's mean can be worth."""


class Interactions(NamedTuple):
    """Columns with a row for each rating. Users and items are positions in lists of ids."""

    users: Ints
    items: Ints
    values: Floats

    def take(self, rows: Ints | Mask) -> "Interactions":
        return Interactions(self.users[rows], self.items[rows], self.values[rows])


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

    def __iter__(self) -> Iterator[Log]:
        first = 0
        for users, arms, rewards in self._with_misses() if self.implicit else self._listed():
            steps, first = first + np.arange(len(arms)), first + len(arms)
            yield Log.of(arms, rewards, self.contexts.take(users, axis=0), user=users, step=steps)

    @cached_property
    def totals(self) -> tuple[Floats, Floats]:
        """By arm: the number of rewards, and their sum."""
        users, arms, values = self.ratings
        counts = np.bincount(arms, minlength=self.arms)
        if self.implicit:
            counts[:] = len(np.unique(users))
        return counts.astype(np.float64), np.bincount(arms, values, self.arms).astype(np.float64)

    @cached_property
    def arm_prior(self) -> ArmPrior | None:
        """How the arms' mean rewards are spread, by one-way analysis of variance.

        It is None if fewer than two arms are rated.
        """
        (counts, sums), values = self.totals, self.ratings.values
        rated, total = int(np.count_nonzero(counts)), float(counts.sum())
        means = sums / np.maximum(counts, 1)
        if rated < 2:
            return None
        within = max(float(values @ values - sums @ means) / max(total - rated, 1), 0.0)
        excess = counts @ (means - sums.sum() / total) ** 2 - (rated - 1) * within
        between = float(excess / (total - counts @ counts / total))
        pulls = np.clip(within / max(between, 1e-12), *PRIOR_PULLS)
        return ArmPrior(float(np.average(means, weights=counts / (counts + pulls))), float(pulls))

    def _listed(self) -> Iterator[Interactions]:
        for start in range(0, len(self.ratings.users), LOG_ROWS):
            yield Interactions._make(column[start : start + LOG_ROWS] for column in self.ratings)

    def _with_misses(self) -> Iterator[Interactions]:
        """Every arm for one user after another. A miss has no date, so users come at random."""
        users, rows = np.unique(self.ratings.users, return_inverse=True)
        order = np.random.default_rng(0).permutation(len(users))
        turns = np.argsort(order)[rows]
        by_turn = np.argsort(turns, kind="stable")
        turns, (_, arms, values) = turns[by_turn], self.ratings.take(by_turn)
        size = max(1, LOG_ROWS // self.arms)
        for start in range(0, len(users), size):
            block = users[order[start : start + size]]
            listed = slice(*turns.searchsorted((start, start + size)))
            rewards = np.zeros((len(block), self.arms))
            rewards[turns[listed] - start, arms[listed]] = values[listed]
            every_arm = np.tile(np.arange(self.arms), len(block))
            yield Interactions(block.repeat(self.arms), every_arm, rewards.ravel())
