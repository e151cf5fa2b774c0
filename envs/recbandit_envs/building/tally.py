"""The aggregation: one pass over the ratings, in memory bounded by users and items.

Raw ratings and counts are summed, and normalised only at the end. Sums are exact, so a tally does
not depend on the order of the ratings or on how they were split.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbandit_envs.building.dataset import Dataset, Ratings, Reading, to_levels
from recbandit_envs.building.sample import Sample, hash_ids
from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.catalogue import Catalogue
from recbandit_envs.core.compiled import kernel
from recbandit_envs.core.errors import InputError
from recbandit_envs.files.cells import NO_MONTH
from recbandit_envs.files.tables import Part

MAX_CELLS = 10**9
"""The most users x features. Their sums and counts take 16 GB."""
_QUANTUM = 2.0**-20
"""Ratings are rounded to a multiple of this, so that float64 adds them without error."""


class Totals:
    """For each key, such as a user: the sum and the number of ratings, by feature."""

    def __init__(self, features: int) -> None:
        self.rows: dict[object, int] = {}
        self.features = features
        self._cells = np.zeros((0, 2 * features + 1))

    @property
    def sums(self) -> Floats:
        return self._cells[: len(self.rows), : self.features]

    @property
    def counts(self) -> Floats:
        return self._cells[: len(self.rows), self.features : -1]

    @property
    def events(self) -> Floats:
        return self._cells[: len(self.rows), -1]

    def add(
        self, keys: Sequence[object], codes: Ints, items: Ints, values: Floats, of: "Plan"
    ) -> None:
        rows = self._rows_of(keys)[codes]
        add_ratings(self._cells, rows, items, values, of.offsets, of.features)

    def merge(self, other: Self) -> None:
        rows = self._rows_of(list(other.rows))
        for start in range(0, len(rows), 1024):  # All at once would copy all of them.
            block = rows[start : start + 1024]
            self._cells[block] += other._cells[start : start + len(block)]

    def _rows_of(self, keys: Sequence[object]) -> Ints:
        known = self.rows
        rows = np.array([known.setdefault(key, len(known)) for key in keys], np.int32)
        if len(known) * self.features > MAX_CELLS:
            raise InputError(f"users x features is over the limit of {MAX_CELLS:,}")
        if len(known) > len(self._cells):
            grown = np.zeros((len(known) * 3 // 2, self._cells.shape[1]))
            grown[: len(self._cells)] = self._cells
            self._cells = grown
        return rows


@kernel
def add_ratings(
    cells: Floats, rows: Ints, items: Ints, values: Floats, offsets: Ints, features: Ints
) -> None:
    """Add each rating to its row of `cells`: sums by feature, counts by feature, then a count."""
    width = cells.shape[1] // 2
    for event in range(len(rows)):
        row, item = rows[event], items[event]
        cells[row, -1] += 1
        for entry in range(offsets[item], offsets[item + 1]):
            cells[row, features[entry]] += values[event]
            cells[row, width + features[entry]] += 1


@dataclass
class Tally:
    totals: Totals
    """By user id, or by (period, rating) when the plan has periods."""
    item_counts: Ints
    histogram: Counter[float]
    dropped: Counter[str]
    sample: Sample

    def merge(self, other: Self) -> Self:
        self.totals.merge(other.totals)
        self.item_counts += other.item_counts
        self.histogram.update(other.histogram)
        self.dropped.update(other.dropped)
        self.sample.merge(other.sample)
        return self


@dataclass(frozen=True)
class Periods:
    """Which period a rating falls in. A period is a year, or 12 * year + month - 1."""

    first: float
    last: float
    months: int
    """How many months make a period, when the rating's own date decides."""
    of_item: Ints | None
    """Each item's period, when its release decides."""

    def of(self, ratings: Ratings, items: Ints) -> Ints:
        if self.of_item is not None:
            return self.of_item[items]
        assert ratings.months
        return (ratings.months.distinct // self.months)[ratings.months.codes]  # NO_MONTH stays.


@dataclass(frozen=True)
class Plan:
    """All that a worker needs to tally some parts."""

    reading: Reading
    item_ids: pa.Array
    """The catalogue's items, followed by the listed items that have no features."""
    offsets: Ints
    features: Ints
    width: int
    sample_size: float
    periods: Periods | None

    @classmethod
    def of(
        cls, data: Dataset, catalogue: Catalogue, sample_size: float, periods: Periods | None = None
    ) -> Self:
        featureless = [item for item, _, features in data.items if not features]
        ids = pa.array(catalogue.ids + featureless, pa.string())
        features = (catalogue.offsets, catalogue.features, len(catalogue.feature_names))
        return cls(data.reading, ids, *features, sample_size, periods)

    def tally(self, parts: Sequence[Part]) -> Tally:
        item_counts = np.zeros(len(self.offsets) - 1, np.int64)
        sample = Sample(self.sample_size)
        tally = Tally(Totals(self.width), item_counts, Counter(), Counter(), sample)
        for part in parts:
            for ratings in self.reading(part):
                self._add(tally, ratings)
        return tally

    def _add(self, tally: Tally, ratings: Ratings) -> None:
        found = pc.index_in(ratings.items.distinct, self.item_ids).fill_null(-1)
        items = found.to_numpy()[ratings.items.codes]
        causes = {"unknown_item": items < 0, "no_features": items >= len(tally.item_counts)}
        periods: Ints = np.zeros(len(items), np.int32)
        if self.periods:
            periods = self.periods.of(ratings, items.clip(0, len(tally.item_counts) - 1))
            causes["no_period"] = periods == NO_MONTH
            causes["outside_periods"] = (periods < self.periods.first) | (
                periods > self.periods.last
            )
        keep = np.ones(len(items), bool)
        for cause, applies in causes.items():
            tally.dropped[cause] += int(np.count_nonzero(applies & keep))
            keep &= ~applies
        users, codes = ratings.users.codes, ratings.values.codes
        if not keep.all():
            users, items, periods, codes = users[keep], items[keep], periods[keep], codes[keep]

        levels = to_levels(ratings.values.distinct)
        counts = np.bincount(codes, minlength=len(levels))
        for level, count in zip(levels.tolist(), counts.tolist(), strict=True):
            tally.histogram[level] += count
        tally.item_counts += np.bincount(items, minlength=len(tally.item_counts))
        user_ids = ratings.users.distinct.to_numpy(zero_copy_only=False).tolist()
        values = (np.rint(ratings.values.distinct / _QUANTUM) * _QUANTUM)[codes]
        tally.sample.add(hash_ids(user_ids), users, items, periods, levels[codes])
        if self.periods:
            pairs, groups = np.unique(periods * np.int64(len(levels)) + codes, return_inverse=True)
            keys = [(int(pair // len(levels)), float(levels[pair % len(levels)])) for pair in pairs]
            tally.totals.add(keys, groups, items, values, self)
        else:
            tally.totals.add(user_ids, users, items, values, self)
