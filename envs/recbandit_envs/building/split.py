"""Splitting ratings into a history, which policies may know, and the rest, which they may not.

Nothing here looks at a rating's value, and with a table of later ratings, the history's order and
the order of its users do not depend on that table.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from recbandit_envs.building.collection import Ids, times_of
from recbandit_envs.building.dataset import Ratings
from recbandit_envs.building.popularity import top_by_count
from recbandit_envs.building.sample import hash_ids, pair_hashes
from recbandit_envs.core.arrays import Array, Floats, Ints, Mask, positions_in
from recbandit_envs.core.catalogue import id_order
from recbandit_envs.core.compiled import kernel
from recbandit_envs.core.history import Interactions

Split = Literal["ratings", "users", "none"]
FIT_RATINGS = 2**22
"""Users beyond the environment's are read too, most active first, up to this many ratings."""


@dataclass(frozen=True)
class SplitRatings:
    """One rating for each pair of a user and an item, sorted by user and then by item."""

    user_ids: list[str]
    """Most active first."""
    item_ids: list[str]
    ratings: Interactions
    in_history: Mask
    oldest_first: Ints
    """The rows in the order of time, with ties decided by hash."""
    users_left_out: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.user_ids), len(self.item_ids)


def split_ratings(
    blocks: list[Ratings], later: list[Ratings], users: int, split: Split, share: float
) -> SplitRatings:
    """If there are `later` ratings, `blocks` are the history. Otherwise `share` of them are.

    Ratings that a user gave to one item count as one: their mean, at the time of the first.
    """
    every = [*blocks, *later]
    people, things = Ids.of([b.users for b in every]), Ids.of([b.items for b in every])
    activity = people.counts(len(blocks))
    ranked = top_by_count(activity + 1, max(users, FIT_RATINGS), people.names)
    ranked = ranked[: max(users, activity[ranked].cumsum().searchsorted(FIT_RATINGS))]
    by_id = np.array(id_order(things.names))
    user_ids, item_ids = [people.names[at] for at in ranked], [things.names[at] for at in by_id]

    user_rows, item_rows = positions_in(ranked, len(activity)), positions_in(by_id, len(by_id))
    pieces = []
    for number, block in enumerate(every):
        rows = user_rows[people.by_block[number].values()]
        items = item_rows[things.by_block[number].values()]
        keys = 2 * (rows * np.int64(len(item_ids)) + items) + (number >= len(blocks))
        pieces.append([c[rows >= 0] for c in (keys, block.values.values(), times_of(block))])
    keys, values, times = _by_key(*map(np.concatenate, zip(*pieces, strict=True)))
    rows, items = (column.astype(np.int32) for column in np.divmod(keys // 2, len(item_ids)))

    user_hashes, item_hashes = hash_ids(user_ids), hash_ids([f"item {i}" for i in item_ids])
    oldest_first = _by_time(times, pair_hashes(user_hashes[rows], item_hashes[items]))
    if later:
        in_history = keys % 2 == 0
    elif split == "ratings":
        in_history = _turns(rows, oldest_first) < _count(share, np.bincount(rows))[rows]
    elif split == "users":
        arrivals = np.minimum.reduceat(times, np.flatnonzero(np.diff(rows, prepend=-1)))
        turns = np.argsort(_by_time(arrivals, user_hashes))
        in_history = (turns < _count(share, len(turns)))[rows]
    else:
        in_history = np.zeros(len(rows), bool)
    ratings, left_out = Interactions(rows, items, values), len(activity) - len(ranked)
    return SplitRatings(user_ids, item_ids, ratings, in_history, oldest_first, left_out)


def _by_key(keys: Ints, values: Floats, times: Floats) -> tuple[Ints, Floats, Floats]:
    """The distinct keys, ascending, each with its mean value and its first time."""
    order = np.argsort(keys)
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    means = np.add.reduceat(values[order], starts) / np.diff(starts, append=len(keys))
    # Rounded, so that the order of a sum has no effect.
    return keys[starts], means.round(9), np.minimum.reduceat(times[order], starts)


def _by_time(times: Floats, hashes: Array) -> Ints:
    order = np.argsort(hashes, kind="stable")
    return order[np.argsort(times[order], kind="stable")]


def _count(share: float, totals: Ints | int) -> Ints:
    """That share of each total, to the nearest whole number. A half is rounded up."""
    return np.floor(share * np.asarray(totals) + 0.5).astype(np.int64)


@kernel
def _turns(users: Ints, order: Ints) -> Ints:
    """For each row, how many of its user's rows come before it in `order`."""
    seen, turns = np.zeros(users.max() + 1, np.int64), np.empty(len(users), np.int64)
    for row in order:
        turns[row] = seen[users[row]]
        seen[users[row]] += 1
    return turns
