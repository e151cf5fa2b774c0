"""Counting rows by id, in memory that follows the number of ids and not that of the blocks."""

from typing import Self

import numpy as np
import pyarrow as pa

from recbandit_envs.core.arrays import Ints
from recbandit_envs.files.rows import Column

LEAST_WAITING = 2**20
"""Blocks' counts are added together once this many wait, or as many as there are ids."""


class IdCounts:
    def __init__(self) -> None:
        self._ids = [pa.array([], pa.string())]
        self._counts: list[Ints] = [np.zeros(0, np.int64)]

    def add(self, column: Column) -> None:
        self._append(column.distinct, np.bincount(column.codes, minlength=len(column.distinct)))

    def merge(self, other: Self) -> None:
        for ids, counts in zip(other._ids, other._counts, strict=True):
            self._append(ids, counts)

    def totals(self) -> tuple[pa.Array, Ints]:
        """The distinct ids, in no fixed order, and the number of rows of each."""
        if len(self._ids) > 1:
            encoded = pa.concat_arrays(self._ids).dictionary_encode()
            counts = np.bincount(encoded.indices.to_numpy(), np.concatenate(self._counts))
            self._ids, self._counts = [encoded.dictionary], [counts.astype(np.int64)]
        return self._ids[0], self._counts[0]

    def _append(self, ids: pa.Array, counts: Ints) -> None:
        self._ids.append(ids)
        self._counts.append(counts)
        if sum(map(len, self._ids[1:])) > max(LEAST_WAITING, len(self._ids[0])):
            self.totals()
