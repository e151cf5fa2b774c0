"""What a served policy has been given, so that nothing counts twice. It is saved with it."""

from typing import NamedTuple, Self

import numpy as np

from recbandit_envs.core.arrays import Array, Ints
from recbandit_envs.world.environment import Environment

ARM_BITS = 32


class FeedbackRecord(NamedTuple):
    keys: Array
    """Ascending hashes: of each row that says which it is, and of each table whose rows do not."""
    pairs: Ints
    """Ascending: the users and arms that feedback has brought together, packed into one number."""
    item_list: Array
    """One text: the digest of the latest list of items."""

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(0, np.uint64), np.zeros(0, np.int64), np.array(""))

    @classmethod
    def after(cls, environment: Environment, steps: int) -> Self:
        """That of a policy that has just run, and so has learnt any log's first rows."""
        if environment.log is None:
            return cls.empty()
        return cls.empty()._replace(keys=np.sort(environment.log.rows.keys[:steps].ravel()))

    def counts(self, keys: Array) -> Ints:
        return self.keys.searchsorted(keys, "right") - self.keys.searchsorted(keys)

    def with_rows(self, keys: Array, users: Ints, arms: Ints) -> Self:
        pairs = users.astype(np.int64) << ARM_BITS | arms
        return self._replace(keys=_merged(self.keys, keys), pairs=_merged(self.pairs, pairs))

    def arms_of(self, user: int) -> Ints:
        first, stop = self.pairs.searchsorted([user << ARM_BITS, (user + 1) << ARM_BITS])
        return self.pairs[first:stop] & (2**ARM_BITS - 1)


def _merged(ascending: Array, more: Array) -> Array:
    more = np.sort(more)
    return np.insert(ascending, ascending.searchsorted(more), more)
