"""Blocks of a table's rows as they were parsed, for columns in which most values differ.

`Rows` holds text, and works on each distinct value. That is slow for a million different numbers,
so these are cast by Arrow. Whatever Arrow refuses goes to `Rows`, which names the bad cell.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbandit_envs.core.arrays import Floats, Mask
from recbandit_envs.core.errors import InputError
from recbandit_envs.files.cells import MISSING, BadCell, is_among, unix_seconds
from recbandit_envs.files.rows import Column, Rows, as_text


@dataclass
class RawRows:
    arrays: dict[str, pa.Array]
    """By role."""
    locate: Callable[[int], str]
    semicolon_separated: bool = False

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    @property
    def kind(self) -> object:
        """What blocks must share to be `joined`."""
        return [(role, array.type) for role, array in self.arrays.items()], self.semicolon_separated

    @classmethod
    def joined(cls, blocks: Sequence["RawRows"]) -> "RawRows":
        if len(blocks) == 1:
            return blocks[0]
        starts, places = np.cumsum([0, *map(len, blocks)]), [block.locate for block in blocks]

        def locate(row: int) -> str:
            block = int(starts.searchsorted(row, "right")) - 1
            return places[block](row - int(starts[block]))

        roles = blocks[0].arrays
        arrays = {role: pa.concat_arrays([b.arrays[role] for b in blocks]) for role in roles}
        return cls(arrays, locate, blocks[0].semicolon_separated)

    def take(self, kept: Mask) -> "RawRows":
        arrays = {role: array.filter(kept) for role, array in self.arrays.items()}
        return RawRows(
            arrays,
            lambda row: self.locate(int(np.flatnonzero(kept)[row])),
            self.semicolon_separated,
        )

    def head(self, rows: int) -> "RawRows":
        return replace(self, arrays={role: array[:rows] for role, array in self.arrays.items()})

    def without_blanks(self) -> "RawRows":
        is_blank = np.ones(len(self), bool)
        for role in self.arrays:
            is_blank &= self.text(role).is_empty(role)
            if not is_blank.any():
                return self
        return self.take(~is_blank)

    def text(self, role: str) -> Rows:
        column = as_text(self.arrays[role], role, self.locate, is_code=True)
        return Rows({role: column}, self.locate, self.semicolon_separated)

    def present(self, role: str) -> Rows:
        """The column's text, in which every way to write a missing value has become empty."""
        distinct, codes = (rows := self.text(role)).columns[role]
        is_missing = is_among(pc.utf8_lower(distinct), MISSING)
        rows.columns[role] = Column(pc.if_else(is_missing, "", distinct), codes)
        return rows

    def numbers(self, role: str, decimal: str | None) -> Floats:
        """A missing value is NaN."""
        array = self.arrays[role]
        is_plain = decimal == "." or not (decimal or self.semicolon_separated)
        if is_plain or not pa.types.is_string(array.type):
            with suppress(pa.ArrowException):
                numbers = array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
                if not np.isinf(numbers).any():
                    return numbers
        return self.present(role).numbers_or_nan(role, decimal).values()

    def times(self, role: str, time_format: str | None, as_dates: bool) -> Floats:
        """As for `to_times`, but a missing value is NaN."""
        array = self.arrays[role]
        if not (time_format or array.null_count):
            if pa.types.is_integer(array.type) or pa.types.is_floating(array.type):
                with suppress(BadCell):
                    if not as_dates:  # Only its text shows that 2024013112 may be no Unix time.
                        return unix_seconds(array.to_numpy().astype(np.float64), as_dates)
            else:
                for zone in ("UTC", None):
                    with suppress(pa.ArrowException):
                        array[:1].cast(pa.timestamp("us", zone), safe=False)  # Failing is slow.
                        stamps = array.cast(pa.timestamp("us", zone), safe=False)
                        return stamps.cast(pa.int64()).to_numpy() / 1e6
        rows = self.present(role)
        times = rows.times(role, time_format, as_dates).values()
        return np.where(rows.is_empty(role), np.nan, times)

    def require(self, role: str, acceptable: Mask, problem: str) -> None:
        """Raise an InputError at the first row that is not acceptable."""
        if not acceptable.all():
            self.refuse(role, int(acceptable.argmin()), problem)

    def refuse(self, role: str, row: int, problem: str) -> NoReturn:
        (text,) = as_text(self.arrays[role][row : row + 1], role, self.locate, True).values()
        cell = f"{role} {text!r:.60}" if text else role
        raise InputError(f"{self.locate(row)}: {cell} {problem}")
