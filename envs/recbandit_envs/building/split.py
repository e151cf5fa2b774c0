"""Splitting ratings into a history, which policies may know, and the rest, which they may not.

The split never depends on a rating's value. With a table of later ratings, neither the history's
order nor that of its users depends on that table.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recbandit_envs.building.collection import Ids, times_of
from recbandit_envs.building.dataset import Ratings
from recbandit_envs.building.options import RatingsOptions
from recbandit_envs.building.periods import MAX_PERIODS, Calendar
from recbandit_envs.building.popularity import top_by_count
from recbandit_envs.building.repeats import distinct_pairs, one_rating_each
from recbandit_envs.building.sample import hash_ids, pair_hashes
from recbandit_envs.core.arrays import Array, Floats, Ints, Mask, positions_in
from recbandit_envs.core.catalogue import id_order
from recbandit_envs.core.compiled import kernel
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.history import Interactions

LATER = np.inf
"""The time of every rating in a table of later ones."""
FIT_RATINGS = 2**22
"""Users beyond the environment's are read too, most active first, up to this many ratings."""


class Dates(NamedTuple):
    """Where there are periods. The run's are numbered from 0, and the history's are negative."""

    labels: list[str]
    """Of the run's periods."""
    periods: Ints
    """By rating."""
    arrivals: Ints
    """By item: the period of its first rating, by any user."""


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
    repeats_left_out: int
    """A user's further ratings of an item, after the history or the period of the first ended."""
    dates: Dates | None


def split_ratings(
    blocks: list[Ratings], later: list[Ratings], options: RatingsOptions, are_counts: bool
) -> SplitRatings:
    """If there are `later` ratings, `blocks` are the history. Otherwise a share of them are.

    Ratings that a user gave to one item count as one, at the time of the first.
    """
    every = [*blocks, *later]
    people, things = Ids.of([b.users for b in every]), Ids.of([b.items for b in every])
    activity = people.counts(len(blocks))
    ranked = top_by_count(activity + 1, max(options.users, FIT_RATINGS), people.names)
    ranked = ranked[: max(options.users, activity[ranked].cumsum().searchsorted(FIT_RATINGS))]
    by_id = np.array(id_order(things.names))
    user_ids, item_ids = [people.names[at] for at in ranked], [things.names[at] for at in by_id]

    user_rows, item_rows = positions_in(ranked, len(activity)), positions_in(by_id, len(by_id))
    pieces, calendar, item_times = [], options.calendar, np.full(len(by_id), np.inf)
    for number, block in enumerate(every):
        users = user_rows[people.by_block[number].values()]
        items = item_rows[things.by_block[number].values()]
        times = times_of(block) if number < len(blocks) else np.full(len(users), LATER)
        if calendar:
            np.minimum.at(item_times, items, times)
        pieces.append([c[users >= 0] for c in (users, items, block.values.values(), times)])
    *columns, times = map(np.concatenate, zip(*pieces, strict=True))
    rows = Interactions(*columns)
    users, items, pair_of = distinct_pairs(rows)
    first_times = _least(pair_of, times, len(users))

    user_hashes, item_hashes = hash_ids(user_ids), hash_ids([f"item {i}" for i in item_ids])
    oldest_first = _by_time(first_times, pair_hashes(user_hashes[users], item_hashes[items]))
    dates = _dates(calendar, first_times, item_times) if calendar else None
    if dates:
        in_history = dates.periods < 0
    elif later:
        in_history = first_times < LATER
    elif options.split == "ratings":
        in_history = (
            _turns(users, oldest_first) < _count(options.history, np.bincount(users))[users]
        )
    elif options.split == "users":
        turns = np.argsort(_by_time(_least(users, first_times, len(user_ids)), user_hashes))
        in_history = (turns < _count(options.history, len(turns)))[users]
    else:
        in_history = np.zeros(len(users), bool)

    # Neither the history nor a period may know how an item was rated again once it had ended.
    if calendar:
        kept = calendar.periods_of(times) == calendar.periods_of(first_times)[pair_of]
    else:
        ends = _least(users[~in_history], first_times[~in_history], len(user_ids))
        kept = ~in_history[pair_of] | ((times <= ends[rows.users]) & (times < LATER))
    values = one_rating_each(pair_of[kept], rows.values[kept], options.is_implicit or are_counts)
    left_out = (len(activity) - len(ranked), int(np.count_nonzero(~kept)))
    ratings = Interactions(users, items, values)
    return SplitRatings(user_ids, item_ids, ratings, in_history, oldest_first, *left_out, dates)


def _dates(calendar: Calendar, times: Floats, item_times: Floats) -> Dates:
    periods = calendar.periods_of(times)
    earliest, last = int(periods.min()), int(periods.max())
    first = max(earliest, calendar.first or 0)
    span = " to ".join(calendar.labels(np.array([earliest, last])))
    if first > last:
        raise InputError(f"first_period is after the last rating; they run from {span}")
    if last - first >= MAX_PERIODS:
        raise InputError(
            f"the ratings run from {span}, which is over the limit of {MAX_PERIODS:,} periods; "
            "use longer ones, or set first_period and last_period"
        )
    # An item whose ratings were all dropped has no time, and is no arm.
    arrivals = calendar.periods_of(item_times.clip(max=times.max())) - first
    labels = calendar.labels(np.arange(first, last + 1))
    return Dates(labels, (periods - first).astype(np.int32), arrivals)


def _least(groups: Ints, values: Floats, count: int) -> Floats:
    """The least value in each of `count` groups, or infinity if it has none."""
    least = np.full(count, np.inf)
    np.minimum.at(least, groups, values)
    return least


def _by_time(times: Floats, hashes: Array) -> Ints:
    order = np.argsort(hashes)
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
