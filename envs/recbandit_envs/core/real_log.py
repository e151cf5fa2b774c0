"""What a live policy showed, with its propensities: the evidence of a `format: log` environment."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Array, Floats, Ints, Mask
from recbandit_envs.core.log import Log
from recbandit_envs.core.pairs import Pairs, as_masks

NO_CATEGORY = np.iinfo(np.uint16).max
BLOCK_ROWS = 2**13
BLOCK_CELLS = 2**20


class LoggedRows(NamedTuple):
    """Compact columns, in time order."""

    users: Ints
    opens_step: Mask
    """Whether the row is the first of its slate."""
    positions: Ints
    arms: Ints
    rewards: Floats
    propensities: Floats
    offers: Ints
    """Positions in `RealLog.offers`."""
    numbers: Array
    """Rows x the numeric features, which come first, in single precision."""
    categories: Ints
    """Rows x text columns: the feature that is 1, or NO_CATEGORY."""
    keys: Array
    """Rows x 1 if the log has requests or times, or else rows x 0. See `building.log_keys`."""

    def contexts(self, rows: slice | Ints, features: int) -> Floats:
        numbers, categories = self.numbers[rows], self.categories[rows]
        if not categories.size and numbers.shape[1] == features:
            return numbers.astype(np.float64)
        contexts = np.zeros((len(numbers), features))
        contexts[:, : numbers.shape[1]] = numbers
        marked, columns = np.nonzero(categories != NO_CATEGORY)
        contexts[marked, categories[marked, columns]] = 1.0
        return contexts


class LogBlock(NamedTuple):
    """Consecutive rows of one period, in the types that compiled code expects."""

    first_row: int
    period: int
    steps: Ints
    """By row, counted from the start of the log."""
    users: Ints
    contexts: Floats
    positions: Ints
    arms: Ints
    rewards: Floats
    propensities: Floats
    masks: Mask
    """Masks x arms. Row `r` was chosen from `masks[mask_index[r]]`."""
    mask_index: Ints

    def log(self, first: int, stop: int) -> Log:
        """Some of its rows, to learn from."""
        columns = (self.users, self.contexts, self.positions, self.arms, self.rewards)
        copies: list[Any] = [column[first:stop].copy() for column in (*columns, self.propensities)]
        return Log(self.steps[first:stop].copy(), np.full(stop - first, self.period), *copies)


@dataclass(frozen=True, eq=False)
class RealLog:
    rows: LoggedRows
    offers: Pairs
    """The distinct sets of arms that the log says were available."""
    spans: Ints
    """Arms x 2: the row at which each arrives, and that at which it has retired."""
    period_starts: Ints
    """The first row of each period."""

    def __len__(self) -> int:
        return len(self.rows.arms)

    @property
    def slate(self) -> int:
        return int(self.rows.positions.max()) + 1

    def blocks(self, count: int, features: int) -> Iterator[LogBlock]:
        """The first `count` rows. No block ends within a slate, unless a period or the log does."""
        rows, arms, steps_before = self.rows, len(self.spans), 0
        cells = features + (arms if len(self.offers) > 1 else 0)
        regular = np.arange(0, count, max(1, min(BLOCK_ROWS, BLOCK_CELLS // max(cells, 1))))
        cuts = np.union1d(regular, self.spans[self.spans < count])
        while not (opens := rows.opens_step[cuts]).all():
            cuts -= ~opens
        cuts = np.union1d(cuts, self.period_starts[self.period_starts < count])
        for first, stop in pairwise([*cuts.tolist(), count]):
            part = slice(first, stop)
            steps = steps_before + np.cumsum(rows.opens_step[part]) - 1
            steps_before = int(steps[-1]) + 1
            offers, mask_index = np.zeros(1, np.int64), np.zeros(stop - first, np.int64)
            if len(self.offers) > 1:
                offers, mask_index = np.unique(rows.offers[part], return_inverse=True)
            is_current = (self.spans[:, 0] < stop) & (first < self.spans[:, 1])
            yield LogBlock(
                first_row=first,
                period=int(self.period_starts.searchsorted(first, "right")) - 1,
                steps=steps,
                users=rows.users[part].astype(np.int64),
                contexts=rows.contexts(part, features),
                positions=rows.positions[part].astype(np.int64),
                arms=rows.arms[part].astype(np.int64),
                rewards=rows.rewards[part].copy(),
                propensities=rows.propensities[part].copy(),
                masks=as_masks(self.offers[offers], arms) & is_current,
                mask_index=mask_index,
            )
