"""Splitting ratings into a history, which policies may know, and the rest, which they may not.

The split never depends on a rating's value. With a table of later ratings, neither the history's
order nor that of its users depends on that table.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recbandit_envs.building.collection import Collection
from recbandit_envs.building.grouping import LATER, Group, GroupedRatings, group_by_user, least
from recbandit_envs.building.options import RatingsOptions
from recbandit_envs.building.periods import MAX_PERIODS, Calendar
from recbandit_envs.building.repeats import distinct_pairs, one_rating_each
from recbandit_envs.building.sample import hash_ids, pair_hashes
from recbandit_envs.building.spool import Spool
from recbandit_envs.building.threads import in_threads
from recbandit_envs.core.arrays import Array, Floats, Ints, Mask
from recbandit_envs.core.compiled import kernel
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.history import Interactions


class Dates(NamedTuple):
    """Where there are periods. The run's are numbered from 0, and the history's are negative."""

    calendar: Calendar
    first: int
    """The calendar's number for the run's first period."""
    labels: list[str]
    """Of the run's periods."""
    arrivals: Ints
    """By item: the period of its first rating, by any user."""

    def periods_of(self, times: Floats) -> Ints:
        return (self.calendar.periods_of(times) - self.first).astype(np.int32)


class SplitGroup(NamedTuple):
    """One rating for each pair of a user and an item, sorted by user and then by item."""

    users: range
    ratings: Interactions
    times: Floats
    in_history: Mask

    def known(self, history_only: bool) -> Mask:
        return self.in_history | (not history_only)


class Hashes(NamedTuple):
    """Of the users' ids and the items', which decide ties in time."""

    users: Array
    items: Array

    def oldest_first(self, users: Ints, items: Ints, times: Floats) -> Ints:
        return _by_time(
            times, lambda rows: pair_hashes(self.users[users[rows]], self.items[items[rows]])
        )


@dataclass(frozen=True)
class SplitRatings:
    """The ratings wait on disk, so that a build holds only those that it is working on."""

    user_ids: list[str]
    """Most active first."""
    groups: Spool[SplitGroup]
    hashes: Hashes
    item_counts: Ints
    history_counts: Ints
    """By item, as are the `item_counts`: its number of ratings in the history."""
    has_history: Mask
    """By user."""
    users_left_out: int
    repeats_left_out: int
    """A user's further ratings of an item, after the history or the period of the first ended."""
    dates: Dates | None

    def select(self, choose: Callable[[SplitGroup], Mask]) -> Interactions:
        """The chosen ratings, sorted by user and then by item."""
        return Interactions(*self._columns(choose, lambda group: group.ratings))

    def oldest_first(self, choose: Callable[[SplitGroup], Mask]) -> tuple[Interactions, Floats]:
        """The chosen ratings in the order of time, and their times."""
        columns = self._columns(choose, lambda group: (*group.ratings, group.times))
        order = self.hashes.oldest_first(columns[0], columns[1], columns[-1])
        for number in range(len(columns)):
            columns[number] = columns[number][order]
        return Interactions(*columns[:-1]), columns[-1]

    def _columns(
        self, choose: Callable[[SplitGroup], Mask], of: Callable[[SplitGroup], Sequence[Array]]
    ) -> list[Array]:
        def take(group: SplitGroup) -> list[Array]:
            rows = np.flatnonzero(choose(group))
            return [column[rows] for column in of(group)]

        # Room for every rating costs no memory until it is written, and saves joining the pieces.
        columns, filled, most = list[Array](), 0, int(self.item_counts.sum())
        for pieces in in_threads(take, self.groups):
            columns = columns or [np.empty(most, piece.dtype) for piece in pieces]
            for column, piece in zip(columns, pieces, strict=True):
                column[filled : filled + len(piece)] = piece
            filled += len(pieces[0])
        return [column[:filled] for column in columns]


def split_ratings(
    ratings: Collection, item_ids: list[str], options: RatingsOptions, are_counts: bool
) -> SplitRatings:
    """If some `ratings` are later ones, the rest are the history. Otherwise a share of them are.

    Ratings that a user gave to one item count as one, at the time of the first.
    """
    grouped = group_by_user(ratings, item_ids, options.users, options.has_timeline)
    ratings.blocks.close()
    hashes = Hashes(hash_ids(grouped.user_ids), hash_ids([f"item {i}" for i in item_ids]))
    calendar, is_history = options.calendar, _history_rule(grouped, hashes, options)

    def split(group: Group) -> tuple[SplitGroup, int]:
        """Also counts the repeats that it leaves out."""
        rows, times = group.ratings, group.times
        users, items, pair_of = distinct_pairs(rows)
        first_times = least(pair_of, times, len(users))
        in_history = is_history(users, items, first_times)
        # Neither the history nor a period may know how an item was rated again once it had ended.
        if calendar:
            kept = calendar.periods_of(times) == calendar.periods_of(first_times)[pair_of]
        else:
            ends = least(users, np.where(in_history, np.inf, first_times), group.users.stop)
            kept = ~in_history[pair_of] | ((times <= ends[rows.users]) & (times < LATER))
        values = one_rating_each(
            pair_of[kept], rows.values[kept], options.is_implicit or are_counts
        )
        found = SplitGroup(group.users, Interactions(users, items, values), first_times, in_history)
        return found, int(np.count_nonzero(~kept))

    groups, repeats, latest = Spool[SplitGroup](), 0, -np.inf
    counts, history_counts = np.zeros((2, len(item_ids)), np.int64)
    has_history = np.zeros(len(grouped.user_ids), bool)
    for number, (group, left_out) in enumerate(in_threads(split, grouped)):
        groups[number], (users, items, _) = group, group.ratings
        counts += np.bincount(items, minlength=len(counts))
        history_counts += np.bincount(items, group.in_history, len(counts)).astype(np.int64)
        has_history[users[group.in_history]] = True
        repeats, latest = repeats + left_out, max(latest, group.times.max())
    dates = _dates(calendar, grouped, latest) if calendar else None
    tallies = (counts, history_counts, has_history, grouped.users_left_out, repeats)
    return SplitRatings(grouped.user_ids, groups, hashes, *tallies, dates)


def _history_rule(
    grouped: GroupedRatings, hashes: Hashes, options: RatingsOptions
) -> Callable[[Ints, Ints, Floats], Mask]:
    """Given the users, items and times of a group's distinct pairs, it marks the history."""
    if calendar := options.calendar:
        first = _first_period(calendar, grouped)
        return lambda users, items, times: calendar.periods_of(times) < first
    if options.held_out is not None:
        return lambda users, items, times: times < LATER
    if options.split == "users":
        turns = np.argsort(_by_time(grouped.user_times, hashes.users.take))
        came_first = turns < _count(options.history, len(turns))
        return lambda users, items, times: came_first[users]
    if options.split == "none":
        return lambda users, items, times: np.zeros(len(users), bool)

    def are_earlier(users: Ints, items: Ints, times: Floats) -> Mask:
        order, within = hashes.oldest_first(users, items, times), users - users[0]
        return _turns(within, order) < _count(options.history, np.bincount(within))[within]

    return are_earlier


def _first_period(calendar: Calendar, grouped: GroupedRatings) -> int:
    return max(int(calendar.periods_of(grouped.user_times.min())), calendar.first or 0)


def _dates(calendar: Calendar, grouped: GroupedRatings, latest: float) -> Dates:
    ends = calendar.periods_of(np.array([grouped.user_times.min(), latest]))
    first, last = _first_period(calendar, grouped), int(ends[1])
    span = " to ".join(calendar.labels(ends))
    if first > last:
        raise InputError(f"first_period is after the last rating; they run from {span}")
    if last - first >= MAX_PERIODS:
        raise InputError(
            f"the ratings run from {span}, which is over the limit of {MAX_PERIODS:,} periods; "
            "use longer ones, or set first_period and last_period"
        )
    # An item that has no ratings has no time, and is no arm.
    arrivals = calendar.periods_of(grouped.item_times.clip(max=latest)) - first
    labels = calendar.labels(np.arange(first, last + 1))
    return Dates(calendar, first, labels, arrivals.astype(np.int32))


def _by_time(times: Floats, hashes_of: Callable[[Ints], Array]) -> Ints:
    """The rows in the order of time. A stable sort is slow, so only ties are put through one."""
    order = np.argsort(times)
    ordered = times[order]
    same = ordered[1:] == ordered[:-1]
    places = np.flatnonzero(np.append(same, False) | np.append(False, same))
    tied = order[places]
    tied = tied[np.argsort(hashes_of(tied))]
    order[places] = tied[np.argsort(times[tied], kind="stable")]
    return order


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
