"""Numbers and dates as people spell them. An ambiguous spelling is refused, never guessed."""

import re
import unicodedata
import warnings
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbandit_envs.core.arrays import Floats, Ints

NO_MONTH = -1
_WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([. ']\d{3})+(,\d*)?"),
}
_DAY_OR_MONTH_FIRST = r"^\d{1,2}[./-]\d{1,2}[./-]\d{2,4}"
_COMPACT = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d([0-5]\d){0,2}$"


class BadCell(Exception):
    """The text at `position` cannot be read."""

    def __init__(self, position: int, problem: str) -> None:
        self.position, self.problem = position, problem


@lru_cache(maxsize=2**16)
def folded(text: str) -> str:
    """A tag or a label, without the differences that typing makes."""
    return unicodedata.normalize("NFKC", text).strip().casefold().removesuffix(".")


def to_numbers(texts: pa.Array, decimal: str | None = None, continental: bool = False) -> Floats:
    """Finite numbers, or NaN for an empty text. `decimal` is the decimal mark, if known.

    In a `continental` file, separated by semicolons, 1.234 may well be a whole number.
    """
    if decimal == "." or not (decimal or continental):
        try:
            numbers = pc.if_else(pc.equal(texts, ""), None, texts).cast(pa.float64())
            if pc.all(pc.is_finite(numbers), min_count=0).as_py():
                return numbers.to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            pass
    spellings = texts.to_pylist()
    readings = [{mark: _read(text, mark) for mark in decimal or ".,"} for text in spellings]
    for position, reading in enumerate(readings):
        if all(meaning is None for meaning in reading.values()):
            raise BadCell(position, "is not a number")
    # A value that only one mark explains, such as 4,5, settles the mark for its column.
    marks = list(decimal or ".,")
    marks = [mark for mark in marks if all(read[mark] is not None for read in readings)] or marks
    values = []
    for position, reading in enumerate(readings):
        meanings = {reading[mark] for mark in marks} - {None}
        if len(meanings) > 1:
            raise BadCell(position, 'is ambiguous; set decimal to "." or ","')
        values.append(meanings.pop())
    return np.array(values, np.float64)


def _read(text: str, mark: str) -> float | None:
    if not text:
        return np.nan
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").lower()
    if _GROUPED[mark].fullmatch(text):
        text = re.sub(rf"[^-\d{mark}]", "", text)
    elif mark == "," and "." in text:
        return None
    text = _WORDS.get(text, text).replace(mark, ".")
    return float(text) if _PLAIN.fullmatch(text) and np.isfinite(float(text)) else None


def to_months(texts: pa.Array, time_format: str | None = None) -> Ints:
    """Dates as 12 * year + month - 1, in UTC. An empty text, or time 0, gives NO_MONTH."""
    if time_format is None:
        first = texts[:100]
        if pc.all(
            pc.match_substring_regex(first.filter(pc.not_equal(first, "")), _COMPACT)
        ).as_py():
            raise BadCell(
                int(not texts[0].as_py()),
                'may not be a Unix time; set time_format, such as "%Y%m%d%H%M%S"',
            )
        try:
            return _numeric_months(pc.if_else(pc.equal(texts, ""), "0", texts).cast(pa.float64()))
        except pa.ArrowInvalid:
            pass
        unclear = pc.index(pc.match_substring_regex(texts, _DAY_OR_MONTH_FIRST), True).as_py()
        if unclear >= 0:
            example = _guess_format(texts[unclear].as_py())
            problem = f'does not start with its year; set time_format, such as "{example}"'
            raise BadCell(unclear, problem)

    import pandas as pd

    spelled = texts.to_pandas()
    dates = pd.to_datetime(spelled, format=time_format or "ISO8601", errors="coerce", utc=True)
    unread = dates.isna() & (spelled != "")
    if time_format is None and unread.any():
        with_year = spelled[unread & spelled.str.contains(r"\d{4}")]
        dates = dates.fillna(pd.to_datetime(with_year, format="mixed", errors="coerce", utc=True))
        unread &= dates.isna()
    if unread.any():
        problem = "does not match time_format" if time_format else "is not a date; set time_format"
        raise BadCell(int(unread.argmax()), problem)
    return (12 * dates.dt.year + dates.dt.month - 1).fillna(NO_MONTH).to_numpy(np.int64)


def _guess_format(text: str) -> str:
    from pandas.tseries.api import guess_datetime_format

    with warnings.catch_warnings(action="ignore"):  # It warns when the day cannot be first.
        return guess_datetime_format(text, dayfirst=True) or "%d/%m/%y"


def _numeric_months(numbers: pa.Array) -> Ints:
    times = numbers.to_numpy()
    # Small numbers may be years, 20240131 or a spreadsheet's days. As seconds, they predate 1973.
    unclear = np.flatnonzero(~np.isfinite(times) | ((times != 0) & (times < 1e8)))
    if len(unclear):
        problem = 'is not a date or a Unix time; set time_format, such as "%Y" or "%Y%m%d"'
        raise BadCell(int(unclear[0]), problem)
    thousands = np.floor((np.log10(np.maximum(times, 1e8)) - 8) / 3)  # 1 for ms, 2 for us...
    seconds = (times / 1000**thousands).astype("datetime64[s]")
    return np.where(times == 0, NO_MONTH, seconds.astype("datetime64[M]").astype(np.int64) + 23640)
