"""The aggregation: one pass over the ratings, in memory bounded by users and items.

Raw ratings and counts are summed, and normalised only at the end. Sums are exact, so a tally does
not depend on the order of the ratings or on how they were split.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from recbandit_envs.building.dataset import Dataset, Ratings, RatingsParser, round_ratings
from recbandit_envs.building.periods import Calendar, without_dropped
from recbandit_envs.building.sample import UserSample, hash_ids
from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.catalogue import Catalogue, Feedback
from recbandit_envs.core.compiled import kernel
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.history import Interactions
from recbandit_envs.files.parts import Part
from recbandit_envs.files.rows import Column

MAX_TOTALS_CELLS = 10**9
"""The most users x features. Their sums and counts take 16 GB."""
_QUANTUM = 2.0**-20
"""Ratings are rounded to a multiple of this, so that float64 adds them without error."""


def packed_totals(keys: int, features: int) -> Floats:
    """Zeroed totals, as keys x (2 * features + 1). Read them through `TotalsView`.

    A row holds a key's sums by feature, then its counts by feature, then its total count. They are
    packed for speed: adding a rating then touches one place in memory instead of three.
    """
    return np.zeros((keys, 2 * features + 1))


class TotalsView(NamedTuple):
    """Named views of an array from `packed_totals`."""

    sums: Floats
    """Keys x features: the sum of the ratings of items that have the feature."""
    counts: Floats
    """Keys x features: the number of those ratings."""
    total_counts: Floats
    """For each key, its number of ratings."""

    @classmethod
    def of(cls, packed: Floats) -> "TotalsView":
        features = packed.shape[1] // 2
        return cls(packed[:, :features], packed[:, features:-1], packed[:, -1])


@kernel
def add_ratings(
    packed: Floats, rows: Ints, items: Ints, values: Floats, offsets: Ints, features: Ints
) -> None:
    """Add ratings to an array from `packed_totals`.

    `rows`, `items` and `values` hold each rating's row of `packed`, position in the catalogue and
    value. `offsets` and `features` are the catalogue's.
    """
    counts_start = packed.shape[1] // 2
    for event in range(len(rows)):
        row, item = rows[event], items[event]
        packed[row, -1] += 1
        for entry in range(offsets[item], offsets[item + 1]):
            packed[row, features[entry]] += values[event]
            packed[row, counts_start + features[entry]] += 1


def tag_contexts(
    catalogue: Catalogue, feedback: Feedback, ratings: Interactions, users: int
) -> Floats:
    """Users x tags: the first paper's eq. 2, from ratings that are in memory."""
    packed = packed_totals(users, len(catalogue.feature_names))
    values = ratings.values.astype(np.float64)
    add_ratings(packed, ratings.users, ratings.items, values, catalogue.offsets, catalogue.features)
    totals = TotalsView.of(packed)
    return feedback.contexts(totals.sums, totals.counts)


class Totals:
    """The sum and the number of ratings by feature, for a growing set of keys such as user ids."""

    def __init__(self, feature_count: int) -> None:
        self.row_of: dict[object, int] = {}
        self.feature_count = feature_count
        self._packed = packed_totals(0, feature_count)

    @property
    def view(self) -> TotalsView:
        """The totals, with a row for each key in the order of `row_of`."""
        return TotalsView.of(self._packed[: len(self.row_of)])

    def add(
        self,
        keys: Sequence[object],
        codes: Ints,
        items: Ints,
        values: Floats,
        aggregator: "Aggregator",
    ) -> None:
        """Add ratings. Rating `i` gives `values[i]` to `items[i]`, under `keys[codes[i]]`."""
        rows = self._assign_rows(keys)[codes]
        add_ratings(self._packed, rows, items, values, aggregator.offsets, aggregator.features)

    def merge(self, other: Self) -> None:
        rows = self._assign_rows(list(other.row_of))
        for start in range(0, len(rows), 1024):  # Indexing copies the rows, so take few at a time.
            block = rows[start : start + 1024]
            self._packed[block] += other._packed[start : start + len(block)]

    def _assign_rows(self, keys: Sequence[object]) -> Ints:
        """Each key's row. A new key takes the next row, and the array grows if it must."""
        known = self.row_of
        rows = np.array([known.setdefault(key, len(known)) for key in keys], np.int32)
        if len(known) * self.feature_count > MAX_TOTALS_CELLS:
            raise InputError(f"users x features is over the limit of {MAX_TOTALS_CELLS:,}")
        if len(known) > len(self._packed):
            grown = packed_totals(len(known) * 3 // 2, self.feature_count)
            grown[: len(self._packed)] = self._packed
            self._packed = grown
        return rows


@dataclass
class Tally:
    """Everything that a build needs from the ratings of some parts."""

    totals: Totals
    """Keyed by user id, or by (period, rating) for a genre environment."""
    item_counts: Ints
    """For each item in the catalogue, its number of ratings."""
    histogram: Counter[float]
    """How often each rating occurs. A count may be 0, which `+histogram` leaves out."""
    dropped: Counter[str]
    """How many ratings were left out, by cause."""
    sample: UserSample

    def merge(self, other: Self) -> Self:
        self.totals.merge(other.totals)
        self.item_counts += other.item_counts
        self.histogram.update(other.histogram)
        self.dropped.update(other.dropped)
        self.sample.merge(other.sample)
        return self


@dataclass(frozen=True)
class Periods:
    """Assigns ratings to periods: by their dates, or by their items' years of release."""

    calendar: Calendar
    item_periods: Ints | None
    """Each item's, or NO_PERIOD, if that decides."""

    def assign(self, ratings: Ratings, items: Ints) -> Ints:
        """Each rating's period, or NO_PERIOD if it has none."""
        if self.item_periods is not None:
            return self.item_periods[items]
        assert ratings.times
        return self.calendar.periods_of(ratings.times.distinct)[ratings.times.codes]


@dataclass(frozen=True)
class Aggregator:
    """Reads parts of the ratings into a Tally. Ray workers receive a pickled copy."""

    reading: RatingsParser
    item_ids: pa.Array
    """The catalogue's items, followed by the listed items that have no features."""
    offsets: Ints
    features: Ints
    """With `offsets`, each item's features, as in Catalogue."""
    feature_count: int
    sample_size: float
    """The most individual ratings to keep. Infinity keeps them all."""
    periods: Periods | None

    @classmethod
    def of(
        cls, data: Dataset, catalogue: Catalogue, sample_size: float, periods: Periods | None = None
    ) -> Self:
        featureless = [item for item, _, _ in data.items if item not in catalogue.positions]
        ids = pa.array(catalogue.ids + featureless, pa.string())
        features = (catalogue.offsets, catalogue.features, len(catalogue.feature_names))
        return cls(data.reading, ids, *features, sample_size, periods)

    def tally(self, parts: Sequence[Part]) -> Tally:
        item_counts = np.zeros(len(self.offsets) - 1, np.int64)
        sample = UserSample(self.sample_size)
        tally = Tally(Totals(self.feature_count), item_counts, Counter(), Counter(), sample)
        for part in parts:
            for ratings in self.reading(part, tally.dropped):
                self._add(tally, ratings)
        return tally

    def _add(self, tally: Tally, ratings: Ratings) -> None:
        items = ratings.items.positions_in(self.item_ids)
        causes = {"unknown_item": items < 0, "no_features": items >= len(tally.item_counts)}
        periods: Ints = np.zeros(len(items), np.int32)
        if self.periods:
            periods = self.periods.assign(ratings, items.clip(0, len(tally.item_counts) - 1))
            causes |= self.periods.calendar.unusable(periods, keep_earlier=False)
        keep = without_dropped(causes, tally.dropped)
        users, codes = ratings.users.codes, ratings.values.codes
        if not keep.all():
            users, items, periods, codes = users[keep], items[keep], periods[keep], codes[keep]

        levels = round_ratings(ratings.values.distinct)
        tally.histogram.update(Column(levels, codes).counts())
        tally.item_counts += np.bincount(items, minlength=len(tally.item_counts))
        user_ids = ratings.users.distinct.to_numpy(zero_copy_only=False).tolist()
        values = (np.rint(ratings.values.distinct / _QUANTUM) * _QUANTUM)[codes]
        tally.sample.add(hash_ids(user_ids), users, items, periods, levels[codes])
        if self.periods:
            # Group by (period, rating), combined into one integer so that `unique` is fast.
            pairs, groups = np.unique(periods * np.int64(len(levels)) + codes, return_inverse=True)
            keys = [(int(pair // len(levels)), float(levels[pair % len(levels)])) for pair in pairs]
            tally.totals.add(keys, groups, items, values, self)
        else:
            tally.totals.add(user_ids, users, items, values, self)
