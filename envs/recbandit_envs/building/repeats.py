"""Making one rating of those that a user gave to the same item."""

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.history import Interactions


def distinct_pairs(ratings: Interactions) -> tuple[Ints, Ints, Ints]:
    """The pairs' users and items, sorted by user and then by item, and each rating's pair."""
    keys = ratings.users.astype(np.int64) << 32 | ratings.items
    distinct, pair_of = np.unique(keys, return_inverse=True)
    return (distinct >> 32).astype(np.int32), distinct.astype(np.int32), pair_of


def one_rating_each(pair_of: Ints, values: Floats, by_highest: bool) -> Floats:
    """Each pair's mean rating, or its highest, where a further view or play takes nothing away."""
    if not by_highest:  # Rounded, so that the order of a sum has no effect.
        return (np.bincount(pair_of, values) / np.bincount(pair_of)).round(9)
    highest = np.full(pair_of.max() + 1, -np.inf)
    np.maximum.at(highest, pair_of, values)
    return highest


def without_repeats(ratings: Interactions, by_highest: bool) -> Interactions:
    users, items, pair_of = distinct_pairs(ratings)
    return Interactions(users, items, one_rating_each(pair_of, ratings.values, by_highest))
