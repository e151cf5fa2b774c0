"""A sample of individual ratings, kept to measure a reward's fidelity."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import xxhash

from recbandit_envs.core.arrays import Array, Ints, Mask

FIDELITY_RATINGS = 2**20
"""The most ratings to keep when they are needed only to measure fidelity."""


def hash_ids(ids: list[str]) -> Array:
    return np.array([xxhash.xxh3_64_intdigest(text.encode()) for text in ids], np.uint64)


def pair_hashes(users: Array, items: Array) -> Array:
    """One hash for each pair of unsigned 64-bit numbers."""
    mixed: Array = users ^ items
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed *= np.uint64(multiplier)
        mixed ^= mixed >> np.uint64(31)
    return mixed


class Events(NamedTuple):
    """Ratings, sorted by user, item, period and value, so that the input's order has no effect.

    Every array but `user_hashes` has an entry for each rating.
    """

    users: Ints
    """Positions in `user_hashes`."""
    items: Ints
    """Positions in the catalogue."""
    periods: Ints
    values: Array
    user_hashes: Array
    """The hash of each user's id, ascending."""

    def take(self, chosen: Mask) -> "Events":
        users, items, periods, values, user_hashes = self
        return Events(users[chosen], items[chosen], periods[chosen], values[chosen], user_hashes)

    def held_out(self) -> Mask:
        """A mask of about a tenth of the ratings, chosen by a hash of the user and the item.

        A user's repeated ratings of an item fall on the same side, so none leaks into training.
        """
        hashes = pair_hashes(self.user_hashes[self.users], self.items.astype(np.uint64))
        return hashes % np.uint64(10) == 0


@dataclass
class UserSample:
    """Every rating by the users whose id's hash is at most `max_hash`.

    `max_hash` is halved until no more than `capacity` ratings remain. Its final value depends only
    on the data, not on its order or on how it was split.
    """

    capacity: float
    max_hash: int = 2**64 - 1
    blocks: list[dict[str, Array]] = field(default_factory=list)
    """Each has the columns `user_hash`, `item`, `period` and `value`, with a row for each rating.
    """

    def add(self, hashes: Array, users: Ints, items: Ints, periods: Ints, values: Array) -> None:
        """Add the ratings of sampled users. `users` holds each rating's position in `hashes`."""
        kept = np.flatnonzero((hashes <= self.max_hash)[users])
        block = {
            "user_hash": hashes[users[kept]],
            "item": items[kept],
            "period": periods[kept].astype(np.int32),
            "value": values[kept].astype(np.float32),
        }
        self.blocks.append(block)
        self._shrink(self.max_hash)

    def merge(self, other: Self) -> None:
        self.blocks += other.blocks
        max_hash = min(self.max_hash, other.max_hash)
        # Starting from the higher limit makes `_shrink` filter the blocks by the lower one.
        self.max_hash = max(self.max_hash, other.max_hash)
        self._shrink(max_hash)

    def _shrink(self, max_hash: int) -> None:
        """Lower the limit to `max_hash`, and then halve it until the sample fits."""
        while True:
            if max_hash < self.max_hash:
                self.max_hash = max_hash
                masks = [block["user_hash"] <= max_hash for block in self.blocks]
                pairs = zip(self.blocks, masks, strict=True)
                self.blocks = [
                    {name: column[mask] for name, column in block.items()} for block, mask in pairs
                ]
            if sum(len(block["user_hash"]) for block in self.blocks) <= self.capacity:
                return
            max_hash //= 2

    def events(self) -> Events:
        """The sample as Events. It can be called only once: it frees each column as it goes."""
        distinct, codes = {}, []
        for name in ("user_hash", "item", "period", "value"):
            column = pa.array(np.concatenate([block.pop(name) for block in self.blocks]))
            encoded = column.dictionary_encode()
            distinct[name], ranks = np.unique(encoded.dictionary.to_numpy(), return_inverse=True)
            codes.append(ranks.astype(np.int32)[encoded.indices.to_numpy()])
        # Sorting one combined integer is many times faster than sorting by four columns.
        sizes = {name: max(1, len(values)) for name, values in distinct.items()}
        keys = np.ravel_multi_index(codes, list(sizes.values()))
        keys.sort()
        columns = []
        for name in ("value", "period", "item"):
            columns.append(distinct[name][keys % sizes[name]])
            keys //= sizes[name]
        values, periods, items = columns
        return Events(keys.astype(np.int32), items, periods, values, distinct["user_hash"])
