"""The form into which every ratings format is read. The rest of a build is the same for all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.catalogue import rate_counts
from recbandit_envs.files.rows import Column, Rows
from recbandit_envs.files.tables import Part

MAX_RATING = 1e6


class Ratings(NamedTuple):
    """A block of ratings, as columns of equal length. `times` is None if no dates were read."""

    users: Column
    items: Column
    values: Column
    times: Column | None


@dataclass(frozen=True)
class RatingsParser:
    """Parses a part's columns `user`, `item`, `rating` and `time` into blocks of Ratings."""

    scale: tuple[float, float] | None = None
    """The format's rating scale. Without one, the data's own range is taken."""
    counts: bool = False
    """Whether the `rating` column holds counts, such as plays, to be converted to ratings."""
    decimal: str | None = None
    time_format: str | None = None
    as_dates: bool = False
    """Whether times must be dates. Otherwise only their order is used."""
    prepare: Callable[[Iterable[Rows]], Iterable[Rows]] | None = None
    """Turns a part's rows into those columns, for a file that is not a plain table."""

    def __call__(self, part: Part) -> Iterator[Ratings]:
        for rows in self.prepare(part) if self.prepare else part:
            if len(rows):
                dated = "time" in rows.columns
                times = rows.times("time", self.time_format, self.as_dates) if dated else None
                yield Ratings(rows.ids("user"), rows.ids("item"), self.values(rows), times)

    def values(self, rows: Rows) -> Column:
        """The block's ratings as numbers. Raises an InputError if one is off the scale."""
        if "rating" not in rows.columns:  # Each row is a click.
            return Column(np.ones(1), np.zeros(len(rows), np.int32))
        values, codes = rows.numbers("rating", self.decimal)
        if self.counts:
            rows.require("rating", (values >= 0) & (values % 1 == 0), "is not a count")
            return Column(rate_counts(values), codes)
        low, high = self.scale or (-MAX_RATING, MAX_RATING)
        problem = f"is off the scale of {low:g} to {high:g}"
        rows.require("rating", (low <= values) & (values <= high), problem)
        return Column(values, codes)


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


def round_ratings(values: Floats) -> Floats:
    """Round ratings to four significant digits, or to whole numbers from 1,000 up.

    This bounds the number of distinct ratings, and so the size of a histogram.
    """
    magnitude = np.floor(np.log10(np.maximum(np.abs(values), 1e-6)))
    factor = 10.0 ** np.maximum(3 - magnitude, 0)
    return np.rint(values * factor) / factor
