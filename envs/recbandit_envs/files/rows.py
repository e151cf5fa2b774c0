"""Blocks of a table's rows, held as dictionary-encoded text, with errors that name the bad cell."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbandit_envs.core.arrays import Array, Ints, Mask
from recbandit_envs.core.errors import InputError
from recbandit_envs.files.cells import BadCell, to_numbers, to_times
from recbandit_envs.files.ids import whole_ids, without_point

ID_ROLES = ("user", "item", "id", "tags_join", "label", "request")
"""The roles of columns that hold ids."""
REPEAT_SAMPLE = 2**13


class Column(NamedTuple):
    """A dictionary-encoded column: row `i` holds `distinct[codes[i]]`.

    Parsing and checking then cost one operation for each distinct value instead of each row.
    """

    distinct: Any
    """An Arrow array of text, or a numpy array once parsed. Cleaning may leave duplicates."""
    codes: Ints
    """For each row, a position in `distinct`."""

    def values(self) -> Array:
        return np.asarray(self.distinct)[self.codes]

    def positions_in(self, ids: pa.Array) -> Ints:
        """Each row's position among `ids`, or -1 if its text is not there."""
        return pc.index_in(self.distinct, ids).fill_null(-1).to_numpy()[self.codes]

    def counts(self) -> Counter[Any]:
        """How many rows hold each value."""
        counts: Counter[Any] = Counter()
        by_code = np.bincount(self.codes, minlength=len(self.distinct))
        for value, count in zip(self.distinct.tolist(), by_code.tolist(), strict=True):
            counts[value] += count
        return counts

    def take(self, kept: Mask) -> "Column":
        """The rows where `kept` is true. Values that no kept row holds leave `distinct`."""
        codes = self.codes[kept]
        used = np.bincount(codes, minlength=len(self.distinct)) > 0
        renumbered = (np.cumsum(used, dtype=np.int32) - 1)[codes]
        return Column(self.distinct.take(np.flatnonzero(used)), renumbered)


@dataclass
class Rows:
    """A block of a table's rows."""

    columns: dict[str, Column]
    """By role, each column's text without surrounding spaces. A missing value is empty text."""
    locate: Callable[[int], str]
    """Given a row's position in this block, returns its file and row number for an error."""
    semicolon_separated: bool = False

    @classmethod
    def of(
        cls, arrays: dict[str, pa.Array], locate: Callable[[int], str], semicolons: bool = False
    ) -> "Rows":
        """Convert Arrow arrays of any type to text, leaving out rows whose cells are all empty."""
        columns = {
            name: as_text(array, name, locate, name in ID_ROLES) for name, array in arrays.items()
        }
        rows = cls(columns, locate, semicolons)
        if any(pc.index(column.distinct, "").as_py() < 0 for column in rows.columns.values()):
            return rows
        return rows.take(~np.logical_and.reduce([rows.is_empty(name) for name in arrays]))

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())).codes)

    def take(self, kept: Mask) -> "Rows":
        columns = {name: column.take(kept) for name, column in self.columns.items()}
        return Rows(
            columns,
            lambda row: self.locate(int(np.flatnonzero(kept)[row])),
            self.semicolon_separated,
        )

    def without(self, name: str, unwanted: Mask) -> "Rows":
        """`unwanted` has a flag for each of the column's distinct values."""
        return self.take(~unwanted[self.columns[name].codes]) if unwanted.any() else self

    def is_empty(self, name: str) -> Mask:
        distinct, codes = self.columns[name]
        return pc.equal(distinct, "").to_numpy(zero_copy_only=False)[codes]

    def texts(self, name: str) -> list[str]:
        return self.columns[name].values().tolist()

    def filled(self, name: str) -> Column:
        """The column's text. Raises an InputError if any cell is empty."""
        column = self.columns[name]
        if (position := pc.index(column.distinct, "").as_py()) >= 0:
            self.refuse(name, position, "is empty")
        return column

    def numbers(self, name: str, decimal: str | None = None) -> Column:
        self.filled(name)
        return self.numbers_or_nan(name, decimal)

    def numbers_or_nan(self, name: str, decimal: str | None) -> Column:
        return self.convert(
            name, lambda texts: to_numbers(texts, decimal, self.semicolon_separated)
        )

    def times(self, name: str, time_format: str | None, as_dates: bool) -> Column:
        return self.convert(name, lambda texts: to_times(texts, time_format, as_dates))

    def require(self, name: str, acceptable: Mask, problem: str) -> None:
        """Raise an InputError unless `acceptable`, a flag for each distinct value, is all true."""
        if not acceptable.all():
            self.refuse(name, int(acceptable.argmin()), problem)

    def refuse(self, name: str, position: int, problem: str) -> NoReturn:
        """Raise an error at the first row that holds the column's distinct value at `position`."""
        distinct, codes = self.columns[name]
        text = distinct[position].as_py()
        cell = f"{name} {text!r:.60}" if text else name
        raise InputError(f"{self.locate(int(np.argmax(codes == position)))}: {cell} {problem}")

    def convert(self, name: str, convert: Callable[[pa.Array], Array]) -> Column:
        distinct, codes = self.columns[name]
        try:
            return Column(convert(distinct), codes)
        except BadCell as bad:
            self.refuse(name, bad.position, bad.problem)


def as_text(array: pa.Array, name: str, locate: Callable[[int], str], is_code: bool) -> Column:
    """Encode an array as trimmed NFC text. A list becomes JSON, and a code 7.0 becomes 7."""
    try:
        is_unique = name == "time" and _seldom_repeats(array)
        distinct, codes = (
            (array, np.arange(len(array), dtype=np.int32)) if is_unique else _encoded(array)
        )
        texts = _texts(distinct)
    except pa.ArrowException:
        problem = f"{name} holds {array.type}, which cannot be read as text or numbers"
        raise InputError(f"{locate(0)}: {problem}") from None
    if is_code:
        texts = without_point(texts)
        if name in ID_ROLES:
            rows = Rows({name: Column(texts, codes)}, locate)
            return rows.convert(name, lambda ids: whole_ids(ids, distinct))
    return Column(texts, codes)


def _seldom_repeats(array: pa.Array) -> bool:
    """Whether it starts with numbers that mostly differ. Those are quicker to read than to hash."""
    head = array[:REPEAT_SAMPLE]
    if len(head) < REPEAT_SAMPLE or not (
        pa.types.is_string(head.type) or pa.types.is_integer(head.type)
    ):
        return False
    is_numbers = pc.all(pc.ascii_is_decimal(head.cast(pa.string()))).as_py()
    return bool(is_numbers and len(head.unique()) > 0.5 * len(head))


def _encoded(array: pa.Array) -> tuple[pa.Array, Ints]:
    """A missing value is the last of the distinct ones."""
    if pa.types.is_nested(array.type):
        cells = array.to_pylist(maps_as_pydicts="lossy")
        array = pa.array([json.dumps(c, default=str) if c else "" for c in cells], pa.string())
    if pa.types.is_dictionary(array.type):  # Its categories may include unused ones.
        array = array.dictionary_decode()
    array = array.dictionary_encode()
    distinct, codes = array.dictionary, array.indices.cast(pa.int32())
    if codes.null_count:
        codes = codes.fill_null(len(distinct))
        distinct = pa.concat_arrays([distinct, pa.nulls(1, distinct.type)])
    return distinct, codes.to_numpy()


def _texts(values: pa.Array) -> pa.Array:
    if pa.types.is_floating(values.type):
        # pandas turns whole-number ids into floats, which Arrow would spell as 1e+10.
        is_whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**53))
        digits = pc.if_else(is_whole, values, None).cast(pa.int64(), safe=False).cast(pa.string())
        values = pc.coalesce(digits, values.cast(pa.string()))
    texts = pc.utf8_trim_whitespace(values.cast(pa.string()).fill_null(""))
    if pc.any(pc.invert(pc.string_is_ascii(texts))).as_py():
        return pa.array([normalize("NFC", text) for text in texts.to_pylist()])
    return texts
