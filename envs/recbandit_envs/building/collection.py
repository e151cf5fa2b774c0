"""Reading every rating into memory, for a build that fits a model or sets a history apart."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbandit_envs.building.dataset import Ratings, RatingsParser, round_ratings
from recbandit_envs.building.periods import Calendar, without_dropped
from recbandit_envs.core.arrays import Floats, Ints, Mask
from recbandit_envs.files.cells import NO_TIME
from recbandit_envs.files.parts import Part
from recbandit_envs.files.rows import Column


@dataclass
class Collection:
    """Blocks of ratings, each with ids of its own."""

    blocks: list[Ratings]
    histogram: Counter[float]
    dropped: Counter[str]
    """How many ratings were left out, by cause."""

    def merge(self, other: Self) -> Self:
        self.blocks += other.blocks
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

    def collect(self, parts: Sequence[Part]) -> Collection:
        collection = Collection([], Counter(), Counter())
        for part in parts:
            for read in self.reading(part, collection.dropped):
                ratings = self._usable(read, collection.dropped)
                values = Column(round_ratings(ratings.values.distinct), ratings.values.codes)
                collection.histogram.update(values.counts())
                collection.blocks.append(ratings._replace(values=values))
        return collection

    def _usable(self, ratings: Ratings, dropped: Counter[str]) -> Ratings:
        (ids, codes), causes = ratings.items, dict[str, Mask]()
        if len(self.listed):
            unknown = ~pc.is_in(ids, self.listed).to_numpy(False)
            featureless = pc.is_in(ids, self.featureless).to_numpy(False)
            if (unknown | featureless).any():
                causes |= {"unknown_item": unknown[codes], "no_features": featureless[codes]}
        if self.calendar:
            periods = self.calendar.periods_of(times_of(ratings))
            causes |= self.calendar.unusable(periods, keep_earlier=True)
        if not causes or (kept := without_dropped(causes, dropped)).all():
            return ratings
        return Ratings._make(column and column.take(kept) for column in ratings)


class Ids(NamedTuple):
    """The users, or the items, of several blocks."""

    names: list[str]
    by_block: list[Column]
    """Each block's column, as positions in `names`."""

    @classmethod
    def of(cls, columns: Sequence[Column]) -> "Ids":
        encoded = pa.concat_arrays([column.distinct for column in columns]).dictionary_encode()
        ends = np.cumsum([len(column.distinct) for column in columns])
        positions = np.split(encoded.indices.to_numpy(), ends[:-1])
        by_block = [Column(at, column.codes) for at, column in zip(positions, columns, strict=True)]
        return cls(encoded.dictionary.to_pylist(), by_block)

    def counts(self, blocks: int) -> Ints:
        """How many rows each id has in the first so many blocks."""
        counts = np.zeros(len(self.names), np.int64)
        for positions, codes in self.by_block[:blocks]:
            np.add.at(counts, positions, np.bincount(codes, minlength=len(positions)))
        return counts


def times_of(block: Ratings) -> Floats:
    return block.times.values() if block.times else np.full(len(block.users.codes), NO_TIME)
