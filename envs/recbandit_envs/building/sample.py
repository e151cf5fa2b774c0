"""The ratings that are kept whole, to fit a reward or to test one."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import xxhash

from recbandit_envs.core.arrays import Array, Ints, Mask

FIDELITY_RATINGS = 2**20


def hash_ids(ids: list[str]) -> Array:
    return np.array([xxhash.xxh3_64_intdigest(text.encode()) for text in ids], np.uint64)


class Events(NamedTuple):
    """Ratings in a fixed order. `users` index `hashes`, and `items` index the catalogue."""

    users: Ints
    items: Ints
    periods: Ints
    values: Array
    hashes: Array

    def take(self, chosen: Mask) -> "Events":
        users, items, periods, values, hashes = self
        return Events(users[chosen], items[chosen], periods[chosen], values[chosen], hashes)

    def held_out(self) -> Mask:
        """A tenth of the ratings. A repeated rating goes with the first, so that none leaks."""
        mixed: Array = self.hashes[self.users] ^ self.items.astype(np.uint64)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            mixed *= np.uint64(multiplier)
            mixed ^= mixed >> np.uint64(31)
        return mixed % np.uint64(10) == 0


@dataclass
class Sample:
    """All ratings of the users whose hash is under a ceiling, which halves until they fit.

    The final ceiling depends only on the data, not on its order or on how it was split.
    """

    capacity: float
    ceiling: int = 2**64 - 1
    blocks: list[list[Array]] = field(default_factory=list)
    """Each holds users' hashes, items, periods and values."""

    def add(self, hashes: Array, users: Ints, items: Ints, periods: Ints, values: Array) -> None:
        rows = np.flatnonzero((hashes <= self.ceiling)[users])
        kept = [items[rows], periods[rows].astype(np.int32), values[rows].astype(np.float32)]
        self.blocks.append([hashes[users[rows]], *kept])
        self._shrink(self.ceiling)

    def merge(self, other: Self) -> None:
        self.blocks += other.blocks
        ceiling = min(self.ceiling, other.ceiling)
        self.ceiling = max(self.ceiling, other.ceiling)
        self._shrink(ceiling)

    def _shrink(self, ceiling: int) -> None:
        while True:
            if ceiling < self.ceiling:
                self.ceiling = ceiling
                masks = [block[0] <= ceiling for block in self.blocks]
                pairs = zip(self.blocks, masks, strict=True)
                self.blocks = [[column[mask] for column in block] for block, mask in pairs]
            if sum(len(block[0]) for block in self.blocks) <= self.capacity:
                return
            ceiling //= 2

    def events(self) -> Events:
        """Empty the sample into sorted Events."""
        coded = []
        for _ in range(4):
            column = pa.array(np.concatenate([block.pop(0) for block in self.blocks]))
            encoded = column.dictionary_encode()
            distinct, ranks = np.unique(encoded.dictionary.to_numpy(), return_inverse=True)
            coded.append((distinct, ranks.astype(np.int32)[encoded.indices.to_numpy()]))
        # Sorting one combined integer is many times faster than sorting by four columns.
        shape = [max(1, len(distinct)) for distinct, _ in coded]
        keys = np.ravel_multi_index([codes for _, codes in coded], shape)
        keys.sort()
        columns = []
        for (distinct, _), size in zip(coded[:0:-1], shape[:0:-1], strict=True):
            columns.append(distinct[keys % size])
            keys //= size
        values, periods, items = columns
        return Events(keys.astype(np.int32), items, periods, values, coded[0][0])
