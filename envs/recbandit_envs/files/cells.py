"""Parsing text as numbers and dates. Ambiguous text is an error, never a guess."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbandit_envs.core.arrays import Floats, Mask

NO_TIME = -np.inf
"""The time of a missing date, which so comes before any other."""
EARLIEST_UNIX_TIME = 1e8
MISSING = ("", r"\n", "na", "n/a", "#n/a", "<na>", "nan", "null", "none")
"""How a missing value is written, in lower case."""
_BOOLEANS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_WITH_THOUSANDS = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([. ']\d{3})+(,\d*)?"),
}
"""By decimal mark, the pattern of a number with thousands separators, such as 1,234.5."""
_YEAR_LAST = r"^(?P<first>\d{1,2})(?P<mark>[./-])(?P<second>\d{1,2})[./-](?P<year>\d{4}|\d\d)"
_COMPACT_DATETIME = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d([0-5]\d){0,2}$"
"""A date and time without separators, such as 2024013112, which is also a valid Unix time."""


class BadCell(Exception):
    """The text at `position` cannot be read."""

    def __init__(self, position: int, problem: str) -> None:
        self.position, self.problem = position, problem


@lru_cache(maxsize=2**16)
def normalise_text(text: str) -> str:
    """Text in a form for comparing: NFKC, lower case, no outer spaces and no final full stop."""
    return unicodedata.normalize("NFKC", text).strip().casefold().removesuffix(".")


def is_among(texts: pa.Array, known: Collection[str]) -> Mask:
    return pc.is_in(texts, pa.array(known, pa.string())).to_numpy(zero_copy_only=False)


def to_numbers(
    texts: pa.Array, decimal: str | None = None, semicolon_separated: bool = False
) -> Floats:
    """Parse each text as a finite number, or as NaN if it is empty. Raises BadCell otherwise.

    `decimal` is the decimal mark, if known. Without it, both "." and "," are tried, except that a
    column of ordinary numbers such as 1.234 is read with ".". That exception is not made for a
    `semicolon_separated` file, whose locale may write 1234 as 1.234.
    """
    if decimal == "." or not (decimal or semicolon_separated):
        try:
            numbers = pc.if_else(pc.equal(texts, ""), None, texts).cast(pa.float64())
            if pc.all(pc.is_finite(numbers), min_count=0).as_py():
                return numbers.to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            pass
    # Each text's value under each possible decimal mark.
    readings = [
        {mark: _parse_number(text, mark) for mark in decimal or ".,"} for text in texts.to_pylist()
    ]
    for position, reading in enumerate(readings):
        if all(meaning is None for meaning in reading.values()):
            raise BadCell(position, "is not a number")
    # A value that parses with only one mark, such as 4,5, decides the mark for the whole column.
    marks = list(decimal or ".,")
    marks = [mark for mark in marks if all(read[mark] is not None for read in readings)] or marks
    values = []
    for position, reading in enumerate(readings):
        meanings = {reading[mark] for mark in marks} - {None}
        if len(meanings) > 1:
            raise BadCell(position, 'is ambiguous; set decimal to "." or ","')
        values.append(meanings.pop())
    return np.array(values, np.float64)


def is_number(text: str) -> bool:
    """With either decimal mark."""
    return any(_parse_number(text, mark) is not None for mark in ".,")


@lru_cache(maxsize=2**8)
def as_flag(text: str) -> bool | None:
    """None unless it is a way to write 0 or 1."""
    value = _parse_number(text, ".")
    return bool(value) if value in (0, 1) else None


def _parse_number(text: str, mark: str) -> float | None:
    """The value of `text` with this decimal mark: NaN if it is empty, None if it is invalid."""
    if not text:
        return np.nan
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").lower()
    if _WITH_THOUSANDS[mark].fullmatch(text):
        text = re.sub(rf"[^-\d{mark}]", "", text)
    elif mark == "," and "." in text:
        return None
    text = _BOOLEANS.get(text, text).replace(mark, ".")
    return float(text) if _NUMBER.fullmatch(text) and np.isfinite(float(text)) else None


def to_times(texts: pa.Array, time_format: str | None = None, as_dates: bool = True) -> Floats:
    """Parse each date as seconds since 1970, in UTC. Raises BadCell otherwise.

    `time_format` is a `strptime` format. Without it, a date may be a Unix time, be in ISO 8601 or
    have a month's name. An empty text, or Unix time 0, gives NO_TIME. Without `as_dates`, only
    their order matters, so any number will do.
    """
    if time_format is None:
        first = texts[:100].filter(pc.not_equal(texts[:100], ""))
        if as_dates and pc.all(pc.match_substring_regex(first, _COMPACT_DATETIME)).as_py():
            raise BadCell(
                int(not texts[0].as_py()),
                'may not be a Unix time; set time_format, such as "%Y%m%d%H%M%S"',
            )
        try:
            numbers = pc.if_else(pc.equal(texts, ""), "0", texts).cast(pa.float64())
            return unix_seconds(numbers.to_numpy(), as_dates)
        except pa.ArrowInvalid:
            pass
        texts = _year_first(texts)

    import pandas as pd

    strings = texts.to_pandas()
    dates = pd.to_datetime(strings, format=time_format or "ISO8601", errors="coerce", utc=True)
    unparsed = dates.isna() & (strings != "")
    if time_format is None and unparsed.any():
        with_year = strings[unparsed & strings.str.contains(r"\d{4}")]
        dates = dates.fillna(pd.to_datetime(with_year, format="mixed", errors="coerce", utc=True))
        unparsed &= dates.isna()
    if unparsed.any():
        problem = "does not match time_format" if time_format else "is not a date; set time_format"
        problem += "" if as_dates else ", or time_column: none to do without times"
        raise BadCell(int(unparsed.argmax()), problem)
    seconds = (dates - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds()
    return seconds.fillna(NO_TIME).to_numpy(np.float64)


def _year_first(texts: pa.Array) -> pa.Array:
    """Rewrite dates such as 31/01/2024, if a number above 12 shows which is the day."""
    found = pc.extract_regex(texts, _YEAR_LAST)
    if (position := pc.index(found.is_valid(), True).as_py()) < 0:
        return texts
    first, mark, second, year = (field.drop_null() for field in found.flatten())
    day_first, month_first = (pc.max(n.cast(pa.int8())).as_py() > 12 for n in (first, second))
    if day_first != month_first and pc.min(pc.utf8_length(year)).as_py() == 4:
        return pc.replace_substring_regex(
            texts, _YEAR_LAST, r"\4-\3-\1" if day_first else r"\4-\1-\3"
        )
    orders = [("d", "m")] * (day_first or not month_first) + [("m", "d")] * (
        month_first or not day_first
    )
    end = ("Y" if len(year[0].as_py()) == 4 else "y") + _clock_format(texts[position].as_py())
    formats = (f'"%{a}{mark[0]}%{b}{mark[0]}%{end}"' for a, b in orders)
    raise BadCell(
        position, f"may be read two ways; set time_format, such as {' or '.join(formats)}"
    )


def _clock_format(date: str) -> str:
    """The `strptime` format of what follows the year."""
    rest = re.sub(_YEAR_LAST, "", date)
    hour = "%I" if re.search("[ap]m", rest, re.IGNORECASE) else "%H"
    for pattern, code in (
        (r"[+-]\d\d:?\d\d$|Z$", "%z"),
        (r"\d\d?:\d\d", f"{hour}:%M"),
        (r":\d\d", ":%S"),
        (r"\.\d+", ".%f"),
        ("(?i)[ap]m", "%p"),
    ):
        rest = re.sub(pattern, code, rest, count=1)
    return rest


def unix_seconds(times: Floats, as_dates: bool) -> Floats:
    """Each time's size shows its unit: s, ms, us or ns."""
    # Small numbers may be years, 20240131 or a spreadsheet's days. As seconds, they predate 1973.
    ambiguous = np.flatnonzero(
        ~np.isfinite(times) | (as_dates & (times != 0) & (times < EARLIEST_UNIX_TIME))
    )
    if len(ambiguous):
        problem = 'is not a date or a Unix time; set time_format, such as "%Y" or "%Y%m%d"'
        raise BadCell(int(ambiguous[0]), problem)
    if times.max(initial=0) >= 1000 * EARLIEST_UNIX_TIME:
        digits = np.log10(np.maximum(times, EARLIEST_UNIX_TIME))
        times = times / 1000 ** np.floor((digits - 8) / 3)  # The power is 1 for ms, 2 for us...
    return np.where(times == 0, NO_TIME, times)
