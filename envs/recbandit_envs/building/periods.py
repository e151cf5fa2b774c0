"""Periods of the calendar: which one a rating is in, and what each is called."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints, Mask
from recbandit_envs.core.errors import InputError
from recbandit_envs.files.cells import NO_TIME

PeriodKind = Literal["release-year", "rating-year", "rating-month", "rating-week", "rating-day"]
NO_PERIOD = -1
"""That of a rating without a date, or of an item without a year."""
MAX_PERIODS = 10_000
_UNITS = {"year": ("Y", 1), "month": ("M", 1), "week": ("D", 7), "day": ("D", 1)}
"""A period is so many of one of numpy's units."""
_ORIGIN = "0001-01-01"
"""A Monday, as is the first day of each week."""


@dataclass(frozen=True)
class Calendar:
    """Periods are numbered from the year 1, in UTC."""

    unit: str
    first: int | None = None
    last: int | None = None

    @classmethod
    def of(cls, kind: PeriodKind, first: str | None, last: str | None) -> Self:
        """`first` and `last` are years, months or days. Each means the periods it touches."""
        whole = cls(kind.partition("-")[2])
        start = None if first is None else whole._span("first_period", first)[0]
        end = None if last is None else whole._span("last_period", last)[1]
        if start is not None and end is not None and start > end:
            raise InputError("first_period is after last_period")
        return cls(whole.unit, start, end)

    def periods_of(self, times: Floats) -> Ints:
        """From seconds since 1970."""
        dates = np.floor(np.where(times == NO_TIME, 0, times)).astype("datetime64[s]")
        return np.where(times == NO_TIME, NO_PERIOD, self._numbers(dates))

    def labels(self, periods: Ints) -> list[str]:
        """Such as 2016, 2016-06 or 2016-06-06. A week has the date of its Monday."""
        code, length = _UNITS[self.unit]
        return (
            (np.datetime64(_ORIGIN).astype(f"M8[{code}]") + length * periods).astype(str).tolist()
        )

    def unusable(self, periods: Ints, keep_earlier: bool) -> dict[str, Mask]:
        """By cause, the ratings to drop."""
        first = 0 if keep_earlier or self.first is None else self.first
        outside = (periods < first) | (periods > (np.inf if self.last is None else self.last))
        return {"no_period": periods == NO_PERIOD, "outside_periods": outside}

    def _numbers(self, dates: np.ndarray) -> Ints:
        code, length = _UNITS[self.unit]
        origin = np.datetime64(_ORIGIN).astype(f"M8[{code}]")
        return (dates.astype(f"M8[{code}]") - origin).astype(np.int64) // length

    def _span(self, key: str, text: str) -> list[int]:
        """The periods of the first and the last day of `text`. `key` names it in an error."""
        forms = ["2000", "2000-06", "2000-06-30"][: 1 + "YMD".index(_UNITS[self.unit][0])]
        problem = f"{key}: '{text}' should be a period such as {' or '.join(forms)}"
        if not re.fullmatch(rf"\d{{4}}(-\d\d?){{0,{len(forms) - 1}}}", text):
            raise InputError(problem)
        try:
            date = np.datetime64("-".join(part.zfill(2) for part in text.split("-")))
        except ValueError:
            raise InputError(problem) from None
        days = np.array([date, date + 1]).astype("M8[D]") - np.arange(2)
        return self._numbers(days).tolist()


def without_dropped(causes: dict[str, Mask], dropped: Counter[str]) -> Mask:
    """The ratings that no cause applies to. Each of the others is counted under its first."""
    keep: Mask = np.ones(len(next(iter(causes.values()))), bool)
    for cause, applies in causes.items():
        dropped[cause] += int(np.count_nonzero(applies & keep))
        keep &= ~applies
    return keep
