"""Setting ratings aside, a tenth at a time, to test a fit on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recbandit_envs.building.sample import pair_hashes
from recbandit_envs.core.arrays import Array, positions_in
from recbandit_envs.core.history import Interactions

FOLDS = 10
ENOUGH_RATINGS = 20_000
"""Folds are taken until they hold this many ratings, or clicks, between them."""
MOST_TESTS = 2**19
MOST_TESTED_ITEMS = 1000
HASHED_AT_ONCE = 2**15
"""So few stay in the CPU's cache."""


class Fold(NamedTuple):
    train: Interactions
    test: Interactions
    kept: float
    """The share of clicks that `train` has, since one that is set aside looks like a miss there."""


def folds(ratings: Interactions, shape: tuple[int, int], implicit: bool) -> Iterator[Fold]:
    """Large data gives one fold, and small data up to ten. None is empty on either side.

    If `implicit`, a test has misses too: its pairs are drawn from all users and the top items.
    """
    count = min(FOLDS, -(-ENOUGH_RATINGS * FOLDS // len(ratings.users)))
    candidates = _grid(ratings, shape, MOST_TESTS * FOLDS // count) if implicit else ratings
    listed = _fold_of(ratings)
    tested = _fold_of(candidates) if implicit else listed
    for fold in range(count):
        train, test = ratings.take(listed != fold), np.flatnonzero(tested == fold)
        if len(train.users) and len(test):
            thinned = test[:: -(-len(test) // MOST_TESTS)]
            yield Fold(train, candidates.take(thinned), 1 - 1 / FOLDS if implicit else 1.0)


def _fold_of(ratings: Interactions) -> Array:
    found = np.empty(len(ratings.users), np.int8)
    for start in range(0, len(found), HASHED_AT_ONCE):
        rows = slice(start, start + HASHED_AT_ONCE)
        users, items = ratings.users[rows].astype(np.uint64), ratings.items[rows].astype(np.uint64)
        found[rows] = pair_hashes(users * np.uint64(0x9E3779B97F4A7C15), items) % np.uint64(FOLDS)
    return found


def _grid(ratings: Interactions, shape: tuple[int, int], most: int) -> Interactions:
    """Up to `most` pairs, listed or not, of evenly spread users and the most rated items."""
    counts = np.bincount(ratings.items, minlength=shape[1])
    items = np.argsort(-counts, kind="stable")[:MOST_TESTED_ITEMS]
    users = np.arange(0, shape[0], -(-shape[0] * len(items) // most))
    rows, columns = positions_in(users, shape[0]), positions_in(items, shape[1])
    listed = ratings.take((rows[ratings.users] >= 0) & (columns[ratings.items] >= 0))
    values = np.zeros((len(users), len(items)))
    values[rows[listed.users], columns[listed.items]] = listed.values
    return Interactions(users.repeat(len(items)), np.tile(items, len(users)), values.ravel())
