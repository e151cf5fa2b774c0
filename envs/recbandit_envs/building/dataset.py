"""The form into which every ratings format is read. The rest of a build is the same for all."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from recbandit_envs.building.values import ValueRule
from recbandit_envs.core.arrays import Floats
from recbandit_envs.files.cells import is_among
from recbandit_envs.files.parts import Part
from recbandit_envs.files.rows import Column, Rows


class Ratings(NamedTuple):
    """A block of ratings, as columns of equal length. `times` is None if no dates were read."""

    users: Column
    items: Column
    values: Column
    times: Column | None


@dataclass(frozen=True)
class RatingsParser:
    """Parses a part's columns `user`, `item`, `rating` or `event`, and `time`."""

    values: ValueRule
    time_format: str | None = None
    as_dates: bool = False
    """Whether times must be dates. Otherwise only their order is used."""
    prepare: Callable[[Iterable[Rows]], Iterable[Rows]] | None = None
    """Turns a part's rows into those columns, for a file that is not a plain table."""
    placeholders: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For `user` and `item`, the texts that mean a row has none, where the format allows that."""

    def __call__(self, part: Part, dropped: Counter[str]) -> Iterator[Ratings]:
        """Rows without a user, an item or a rating are counted in `dropped`."""
        for rows in self.prepare(part) if self.prepare else part:
            for role, texts in self.placeholders.items():
                before = len(rows)
                rows = rows.without(role, is_among(rows.columns[role].distinct, texts))
                dropped[f"no_{role}"] += before - len(rows)
            if len(rows := self.values.rated(rows, dropped)):
                dated = "time" in rows.columns
                times = rows.times("time", self.time_format, self.as_dates) if dated else None
                users, items = rows.filled("user"), rows.filled("item")
                yield Ratings(users, items, self.values.ratings(rows), times)


@dataclass(frozen=True)
class Dataset:
    """A dataset's items, in memory, and its ratings, as parts that have not been read yet."""

    items: list[tuple[str, str, Sequence[str]]]
    """Every listed item's id, title and tags. If there is no list, the ratings name the items."""
    parts: Sequence[Part]
    reading: RatingsParser
    years: dict[str, int] = field(default_factory=dict)
    """Release years by item id, where known."""
    notes: list[str] = field(default_factory=list)
    thinned: frozenset[str] = frozenset()
    """Items that have tags, but none that became a feature."""
    columns: dict[str, str] = field(default_factory=dict)
    """As in Facts."""

    def having_features(self, or_tags: bool) -> list[tuple[str, str, Sequence[str]]]:
        return [item for item in self.items if item[2] or (or_tags and item[0] in self.thinned)]


def round_ratings(values: Floats) -> Floats:
    """Round ratings to four significant digits, or to whole numbers from 1,000 up.

    This bounds the number of distinct ratings, and so the size of a histogram.
    """
    magnitude = np.floor(np.log10(np.maximum(np.abs(values), 1e-6)))
    factor = 10.0 ** np.maximum(3 - magnitude, 0)
    return np.rint(values * factor) / factor
