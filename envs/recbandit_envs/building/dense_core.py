"""The *core* of large data: its most active users' ratings of its most rated items.

A factor that a fit to the core drops never comes back, so the core is never made thin.
"""

from typing import Any, NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Ints

LARGE_RATINGS = 2**21
"""Data with no more than this has no core. The core's users have at least this many in all."""
LEAST_USERS = 10_000
LEAST_ITEMS = 1000
LEAST_RATINGS = 2**20
LEAST_RATINGS_PER_USER = 100
LARGEST_SHARE = 0.75
"""A core with more of the ratings would save too little."""


class Core(NamedTuple):
    users: Ints
    items: Ints


def core_of(by_user: Any) -> Core | None:
    """`by_user` is a users x items matrix in CSR form."""
    if by_user.nnz <= LARGE_RATINGS:
        return None
    users = _largest(np.diff(by_user.indptr), LEAST_USERS, LARGE_RATINGS)
    counts = np.bincount(by_user[users].indices)
    items = _largest(counts, LEAST_ITEMS, max(LEAST_RATINGS, LEAST_RATINGS_PER_USER * len(users)))
    return Core(users, items) if counts[items].sum() <= LARGEST_SHARE * by_user.nnz else None


def _largest(counts: Ints, least: int, total: int) -> Ints:
    """Ascending positions of the `least` largest counts above 0, and of more until the `total`."""
    ranked = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return np.sort(ranked[: max(least, counts[ranked].cumsum().searchsorted(total) + 1)])
