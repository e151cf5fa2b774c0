"""Ids that went through a float or a spreadsheet: restored if no digit is lost, or else refused."""

import re
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbandit_envs.core.arrays import Mask
from recbandit_envs.files.cells import BadCell, is_among

PLACEHOLDERS = (
    *("", "NULL", "null", "(null)", r"\N", "None", "NaN", "nan", "NA", "<NA>", "N/A", "n/a"),
    *("undefined", "#N/A", "#VALUE!", "#REF!", "#NAME?", "#DIV/0!"),
)
"""What tools write where there is no id. Case matters, since Nan is also a name."""
_FLOAT = r"^-?(\d{16,}\.0+|\d([.,]\d+)?[eE]\+\d{1,3}|\d\.\d+E\d{1,3})$"
_CUT_TO_15_DIGITS = re.compile(r"-?[1-9]\d{14}00+")
_DAMAGED = (
    "has lost digits to a spreadsheet or a float, so different ids may now be the same; "
    "export the data again, with ids as text or as integers"
)


def is_placeholder(ids: pa.Array) -> Mask:
    return is_among(ids, PLACEHOLDERS)


def without_point(texts: pa.Array) -> pa.Array:
    """7.0 becomes 7."""
    if not _may_hold(texts, b"."):
        return texts
    return pc.replace_substring_regex(texts, r"^(-?\d{1,15})\.0+$", r"\1")


def whole_ids(texts: pa.Array, parsed: pa.Array) -> pa.Array:
    """The ids, with 1e+05 as 100000. `parsed` has them in their own type. Raises BadCell."""
    if pa.types.is_floating(parsed.type):
        values = np.abs(parsed.to_numpy(zero_copy_only=False))
        for position in np.flatnonzero(np.spacing(values) > 1)[:1]:
            raise BadCell(int(position), _DAMAGED)
    # A spreadsheet keeps 15 digits. Chance will not make so many ids end in zeros just there.
    long = [text for text in texts[:50].to_pylist() if len(text.lstrip("-")) > 16]
    is_cut = len(long) >= 10 and all(map(_CUT_TO_15_DIGITS.fullmatch, long))
    if is_cut and any(text.lstrip("-")[14] != "0" for text in long):
        raise BadCell(texts[:50].to_pylist().index(long[0]), _DAMAGED)
    if not (_may_hold(texts, b"+") or _may_hold(texts, b".")):
        return texts
    is_float = pc.match_substring_regex(texts, _FLOAT)
    restored = [_whole(texts[at].as_py(), int(at)) for at in np.flatnonzero(is_float)]
    return pc.replace_with_mask(texts, is_float, pa.array(restored, pa.string()))


def _whole(text: str, position: int) -> str:
    """R and Java leave out only zeros. A spreadsheet's `E+`, and C's six digits, leave out any."""
    value = Decimal(text.replace(",", "."))
    _, digits, exponent = value.as_tuple()
    is_rounded = int(exponent) > 0 and ("E+" in text or ("e+" in text and len(digits) == 6))
    if is_rounded or abs(value) >= 2**53:
        raise BadCell(position, _DAMAGED)
    return str(int(value)) if value == int(value) else text


def _may_hold(texts: pa.Array, mark: bytes) -> bool:
    """Many times faster than a search of each text."""
    return mark in (texts.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
