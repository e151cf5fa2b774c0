"""Items' feature vectors, and how a user's ratings become a context.

An item is a multi-hot vector of its features. A user's context is the sum, over the items that they
rated, of feedback times the item's vector. These are eqs. 1 and 2 of "Simulated Contextual Bandits
for Personalization Tasks from Recommendation Datasets".
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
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
    """Items and their features, as a sparse items x features matrix in CSR form.

    Item `i` has the features `features[offsets[i]:offsets[i + 1]]`, which are positions in
    `feature_names`.
    """

    ids: list[str]
    titles: list[str]
    feature_names: list[str]
    offsets: Ints
    features: Ints

    @classmethod
    def of(cls, items: Iterable[tuple[str, str, Collection[str]]]) -> Self:
        """Build from (id, title, feature names), ordered by id."""
        kept = list(items)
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

    def with_items(self, items: Iterable[tuple[str, str, Collection[str]]]) -> Self:
        """With any of these that it lacks, at its end. Tags that are no features are left out."""
        new = [item for item in items if item[0] not in self.positions]
        column = {name.casefold(): position for position, name in enumerate(self.feature_names)}
        tags = ({tag.strip().casefold() for tag in item[2]} & column.keys() for item in new)
        rows = [sorted(map(column.__getitem__, each)) for each in tags]
        ends = self.offsets[-1] + np.cumsum([len(row) for row in rows], dtype=np.int64)
        return replace(
            self,
            ids=self.ids + [item[0] for item in new],
            titles=self.titles + [item[1] for item in new],
            offsets=np.append(self.offsets, ends),
            features=np.append(self.features, np.fromiter(chain.from_iterable(rows), np.int32)),
        )

    @cached_property
    def positions(self) -> dict[str, int]:
        return {item: position for position, item in enumerate(self.ids)}

    @cached_property
    def padded_features(self) -> Ints:
        """Each item's features as a row, of shape items x the most features that any item has.

        Shorter rows are padded with `len(feature_names)`, because compiled loops are faster over
        rows of equal length.
        """
        rows, features = self.entries(np.arange(len(self.ids)))
        padded = np.full((len(self.ids), np.diff(self.offsets).max()), len(self.feature_names))
        padded[rows, np.arange(len(rows)) - self.offsets[rows]] = features
        return padded.astype(np.uint16)

    def entries(self, items: Ints) -> tuple[Ints, Ints]:
        """The non-zero entries of `vectors(items)`, as two arrays of equal length.

        The first holds positions in `items`, and the second holds features.
        """
        return gather_rows(self.offsets, self.features, items)

    def vectors(self, items: Ints) -> Floats:
        """The multi-hot vectors of the items at these positions, as items x features."""
        vectors = np.zeros((len(items), len(self.feature_names)))
        vectors[self.entries(items)] = 1.0
        return vectors


@dataclass(frozen=True)
class Feedback:
    """The linear map from ratings in [low, high] to feedback in [-1, 1], or [0, 1] if unsigned."""

    low: float
    high: float
    signed: bool = True
    counts: bool = False
    """Whether the data's values are amounts, which rate a point for each doubling."""

    def contexts(self, sums: Floats | Ints, counts: Floats | Ints) -> Floats:
        """Users' contexts (eq. 2), from the sum and the number of their ratings of each feature.

        Both arguments and the result are users x features. Feedback is linear in the rating, so
        these totals are enough.
        """
        if self.signed:
            return (2 * sums - (self.low + self.high) * counts) / (self.high - self.low)
        return (sums - self.low * counts) / (self.high - self.low)
