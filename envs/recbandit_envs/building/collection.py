"""Reading every rating on to disk, for a build that fits a model or sets a history apart."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbandit_envs.building.dataset import Ratings, RatingsParser, round_ratings
from recbandit_envs.building.id_counts import IdCounts
from recbandit_envs.building.periods import Calendar, without_dropped
from recbandit_envs.building.spool import Spool
from recbandit_envs.core.arrays import Floats, Mask
from recbandit_envs.files.cells import NO_TIME
from recbandit_envs.files.parts import NumberedPart
from recbandit_envs.files.rows import Column

TASK_BYTES = 2**25
"""The most that a Ray task reads, since it returns every rating."""


class Block(NamedTuple):
    """Ratings with ids of their own."""

    users: Column
    items: Column
    values: Column
    times: Floats | float
    """By rating, or one for them all."""
    is_later: bool


@dataclass
class Collection:
    blocks: Spool[Block] = field(default_factory=Spool)
    users: IdCounts = field(default_factory=IdCounts)
    later_users: IdCounts = field(default_factory=IdCounts)
    """Those in a table of later ratings, which `users` does not count."""
    items: IdCounts = field(default_factory=IdCounts)
    """Counted only if no items are listed."""
    latest: float = NO_TIME
    """The time of the last rating."""
    histogram: Counter[float] = field(default_factory=Counter)
    dropped: Counter[str] = field(default_factory=Counter)
    """How many ratings were left out, by cause."""

    def merge(self, other: Self) -> Self:
        self.blocks.merge(other.blocks)
        self.users.merge(other.users)
        self.later_users.merge(other.later_users)
        self.items.merge(other.items)
        self.latest = max(self.latest, other.latest)
        self.histogram.update(other.histogram)
        self.dropped.update(other.dropped)
        return self


@dataclass(frozen=True)
class Collector:
    """Reads parts of the ratings into a Collection. Ray workers receive a pickled copy."""

    reading: RatingsParser
    listed: pa.Array
    """The ids of the listed items. If there are any, ratings of other items are dropped."""
    featureless: pa.Array
    """Those whose ratings are dropped for lack of features."""
    calendar: Calendar | None
    """With one, ratings that are undated or after its last period are dropped."""
    is_later: bool = False
    """Whether the parts are of a table of later ratings."""

    def collect(self, parts: Sequence[NumberedPart]) -> Collection:
        found = Collection()
        for number, part in parts:
            for index, read in enumerate(self.reading(part, found.dropped)):
                users, items, values, dates = self._usable(read, found.dropped)
                values = Column(round_ratings(values.distinct), values.codes)
                times = dates.values() if dates else NO_TIME
                found.histogram.update(values.counts())
                found.latest = float(np.max(times, initial=found.latest))
                (found.later_users if self.is_later else found.users).add(users)
                if not len(self.listed):
                    found.items.add(items)
                block = Block(_narrow(users), _narrow(items), _narrow(values), times, self.is_later)
                found.blocks[self.is_later, number, index] = block
        return found

    def _usable(self, ratings: Ratings, dropped: Counter[str]) -> Ratings:
        (ids, codes), causes = ratings.items, dict[str, Mask]()
        if len(self.listed):
            unknown = ~pc.is_in(ids, self.listed).to_numpy(False)
            featureless = pc.is_in(ids, self.featureless).to_numpy(False)
            if (unknown | featureless).any():
                causes |= {"unknown_item": unknown[codes], "no_features": featureless[codes]}
        if self.calendar:
            times = ratings.times.values() if ratings.times else np.full(len(codes), NO_TIME)
            periods = self.calendar.periods_of(times)
            causes |= self.calendar.unusable(periods, keep_earlier=True)
        if not causes or (kept := without_dropped(causes, dropped)).all():
            return ratings
        return Ratings._make(column and column.take(kept) for column in ratings)


def _narrow(column: Column) -> Column:
    """With codes of as few bytes as will do."""
    return column._replace(codes=column.codes.astype(np.min_scalar_type(len(column.distinct))))
