"""Choosing the most active users, and sorting their ratings on disk into groups of whole users."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbandit_envs.building.collection import Block, Collection
from recbandit_envs.building.popularity import top_by_count
from recbandit_envs.building.spool import Spool
from recbandit_envs.building.threads import in_threads
from recbandit_envs.core.arrays import Array, Floats, Ints
from recbandit_envs.core.history import Interactions

LATER = np.inf
"""The time of every rating in a table of later ones."""
FIT_RATINGS = 2**22
"""Users beyond the environment's are read too, most active first, up to this many ratings."""
GROUP_RATINGS = 2**19
"""About how many ratings a group has. One user's are never divided."""


class Group(NamedTuple):
    """All ratings by a range of users, in any order."""

    users: range
    ratings: Interactions
    times: Floats


@dataclass(frozen=True)
class GroupedRatings:
    """Iterating gives the groups, in the order of their users."""

    user_ids: list[str]
    """Most active first."""
    users_left_out: int
    user_times: Floats
    """Of each user's first rating."""
    item_times: Floats
    """Of each item's first rating by any user at all, if those were asked for."""
    ranges: list[range]
    pieces: Spool[tuple[int, list[Array]]]
    """A group's number, and the columns of its rows in one block."""

    def __iter__(self) -> Iterator[Group]:
        for group, pieces in groupby(self.pieces, itemgetter(0)):
            *columns, times = map(np.concatenate, zip(*map(itemgetter(1), pieces), strict=True))
            yield Group(self.ranges[group], Interactions(*columns), times)


def group_by_user(
    ratings: Collection, item_ids: Sequence[str], users: int, date_items: bool
) -> GroupedRatings:
    """At least so many `users` are kept, by their number of ratings that are not later ones."""
    ids, activity = ratings.users.totals()
    later_ids, later_activity = ratings.later_users.totals()
    only_later = later_ids.filter(pc.invert(pc.is_in(later_ids, ids)))
    ids, activity = pa.concat_arrays([ids, only_later]), np.pad(activity, (0, len(only_later)))
    ranked = _most_active(activity, users, ids)
    chosen, items = ids.take(ranked), pa.array(item_ids, pa.string())
    as_later = pc.index_in(chosen, later_ids).fill_null(-1).to_numpy()
    sizes = activity[ranked] + np.append(later_activity, 0)[as_later]
    numbers = (sizes.cumsum() - sizes) // GROUP_RATINGS
    _, starts, group_of = np.unique(numbers, return_index=True, return_inverse=True)
    group_of = group_of.astype(np.min_scalar_type(len(starts)))  # So that sorting is by radix.

    def sort(block: Block) -> tuple[Ints, list[Array], Floats | float]:
        """Where each group's rows start, their columns, and the items' first times."""
        users, positions = block.users.positions_in(chosen), block.items.positions_in(items)
        rows = np.flatnonzero(users >= 0)
        groups = group_of[users[rows]]
        rows = rows[np.argsort(groups, kind="stable")]
        values = block.values.distinct[block.values.codes[rows]]
        times = np.broadcast_to(LATER if block.is_later else block.times, len(users))
        bounds = np.append(0, np.bincount(groups).cumsum())
        firsts = least(positions, times, len(items)) if date_items else np.inf
        return bounds, [users[rows], positions[rows], values, times[rows]], firsts

    pieces = Spool[tuple[int, list[Array]]]()
    user_times, item_times = np.full(len(chosen), np.inf), np.full(len(items), np.inf)
    for number, (bounds, columns, firsts) in enumerate(in_threads(sort, ratings.blocks)):
        np.minimum(user_times, least(columns[0], columns[-1], len(chosen)), out=user_times)
        np.minimum(item_times, firsts, out=item_times)
        for group in np.flatnonzero(np.diff(bounds)).tolist():
            rows = slice(bounds[group], bounds[group + 1])
            pieces[group, number] = (group, [column[rows] for column in columns])
    ranges = [range(*ends) for ends in pairwise([*starts.tolist(), len(chosen)])]
    left_out = len(ids) - len(chosen)
    return GroupedRatings(chosen.to_pylist(), left_out, user_times, item_times, ranges, pieces)


def _most_active(activity: Ints, users: int, ids: pa.Array) -> Ints:
    enough = np.sort(activity)[::-1].cumsum().searchsorted(FIT_RATINGS)
    return top_by_count(activity + 1, max(users, min(int(enough), FIT_RATINGS)), ids.to_pylist())


def least(groups: Ints, values: Floats, count: int) -> Floats:
    """The least value in each of `count` groups, or infinity if it has none."""
    found = np.full(count, np.inf)
    # The fast form of `at` needs numpy's own dtype, which an unpickled array has only a copy of.
    np.minimum.at(found, groups, values.view(np.float64))
    return found
