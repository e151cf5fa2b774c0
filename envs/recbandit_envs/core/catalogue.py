"""Items with their features (the first paper's eq. 1), and ratings as contexts (its eq. 2)."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints, gather_rows


def id_order(ids: Sequence[str]) -> list[int]:
    """Positions of `ids` from smallest to largest: whole numbers by value, then other text."""

    def key(position: int) -> tuple[int, int, str, str]:
        text = ids[position]
        digits = text.lstrip("0")
        return (0, len(digits), digits, text) if text.isdecimal() else (1, 0, "", text)

    return sorted(range(len(ids)), key=key)


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Items that have features. Item `i` has `features[offsets[i]:offsets[i + 1]]`."""

    ids: list[str]
    titles: list[str]
    feature_names: list[str]
    offsets: Ints
    features: Ints

    @classmethod
    def of(cls, items: Iterable[tuple[str, str, Collection[str]]]) -> Self:
        """From (id, title, feature names), leaving out items with none and ordered by id."""
        kept = [item for item in items if item[2]]
        kept = [kept[position] for position in id_order([item[0] for item in kept])]
        names = sorted({name for item in kept for name in item[2]})
        column = {name: position for position, name in enumerate(names)}
        rows = [sorted({column[name] for name in item[2]}) for item in kept]
        return cls(
            ids=[item[0] for item in kept],
            titles=[item[1] for item in kept],
            feature_names=names,
            offsets=np.cumsum([0, *map(len, rows)], dtype=np.int64),
            features=np.fromiter(chain.from_iterable(rows), np.int32),
        )

    @cached_property
    def positions(self) -> dict[str, int]:
        return {item: position for position, item in enumerate(self.ids)}

    @cached_property
    def padded_features(self) -> Ints:
        """A row for each item, padded with one past the last feature. Even rows loop faster."""
        rows, features = self.entries(np.arange(len(self.ids)))
        padded = np.full((len(self.ids), np.diff(self.offsets).max()), len(self.feature_names))
        padded[rows, np.arange(len(rows)) - self.offsets[rows]] = features
        return padded.astype(np.uint16)

    def entries(self, items: Ints) -> tuple[Ints, Ints]:
        """Each feature of each of `items`, as (position in `items`, feature)."""
        return gather_rows(self.offsets, self.features, items)

    def vectors(self, items: Ints) -> Floats:
        """The multi-hot vectors of `items`."""
        vectors = np.zeros((len(items), len(self.feature_names)))
        vectors[self.entries(items)] = 1.0
        return vectors


@dataclass(frozen=True)
class Feedback:
    """How a rating becomes eq. 2's feedback: `low` to `high` maps to [-1, 1], or to [0, 1]."""

    low: float
    high: float
    signed: bool = True
    counts: bool = False
    """Whether the data's values are counts, which `rate_counts` turns into ratings."""

    def contexts(self, sums: Floats | Ints, counts: Floats | Ints) -> Floats:
        """Contexts from each user's total rating and number of ratings, by feature."""
        if self.signed:
            return (2 * sums - (self.low + self.high) * counts) / (self.high - self.low)
        return (sums - self.low * counts) / (self.high - self.low)


def rate_counts(counts: Floats) -> Floats:
    """A point for each doubling: 0 plays rate 0, 1 rates 1, 2-3 rate 2, 4-7 rate 3, and so on."""
    return np.frexp(counts)[1].astype(np.float64)
