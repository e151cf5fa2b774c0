"""A first pass over a log's blocks, for its size, its ids and its categories."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbandit_envs.building.log_rows import ParsedRows
from recbandit_envs.building.periods import MAX_PERIODS
from recbandit_envs.core.arrays import Ints
from recbandit_envs.core.catalogue import id_order
from recbandit_envs.core.request import UNKNOWN_USER
from recbandit_envs.files.rows import Column


class Survey:
    """What a first pass over the blocks finds, which the second needs."""

    def __init__(self, blocks: Iterable[ParsedRows]) -> None:
        self.rows, items, users = 0, list[pa.Array](), list[pa.Array]()
        self.spellings: dict[int, Counter[str]] = defaultdict(Counter)
        """By text column, the rows that have each value."""
        self._periods: list[tuple[str, int]] = []
        for block in blocks:
            items.append(block.items.distinct)
            users += [block.users.distinct] if block.users else []
            for index, column in enumerate(block.categories):
                self.spellings[index].update(column.counts())
            self._note_periods(block.periods)
            self.rows += len(block.rewards)
        self.shapes = block.numbers.shape[1], len(block.categories), block.keys.shape[1]
        self.has_times, self.has_requests = block.times is not None, block.requests is not None
        self.has_offers = bool(block.offers)
        ids = _distinct(items).to_pylist()
        self.arm_ids = [ids[position] for position in id_order(ids)]
        self.users = _distinct(users)
        # They are looked up together, since Arrow indexes the ids anew for each search.
        found = pc.index_in(pa.chunked_array(users, pa.string()), self.users)
        ends = np.cumsum([len(each) for each in users], dtype=int)
        self.users_by_block = np.split(found.fill_null(UNKNOWN_USER).to_numpy(), ends[:-1])
        """The positions of each block's distinct users."""

    @property
    def periods(self) -> tuple[list[str], Ints]:
        """Those that a run's log names, and their first rows, unless its rows were reordered."""
        labels = [label for label, _ in self._periods]
        if not labels or len(set(labels)) < len(labels):
            return ["all"], np.zeros(1, np.int64)
        return labels, np.array([start for _, start in self._periods])

    def _note_periods(self, column: Column | None) -> None:
        if column and len(self._periods) <= MAX_PERIODS:
            for row in np.flatnonzero(np.diff(column.codes, prepend=-1)).tolist():
                label = column.distinct[column.codes[row]].as_py()
                if not self._periods or self._periods[-1][0] != label:
                    self._periods.append((label, self.rows + row))


def _distinct(texts: list[pa.Array]) -> pa.Array:
    ids = pc.unique(pa.chunked_array(texts, pa.string()))
    return ids.filter(pc.not_equal(ids, ""))
