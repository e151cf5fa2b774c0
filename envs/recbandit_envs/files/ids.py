"""Ids that went through a float or a spreadsheet: restored if no digit is lost, or else refused."""

import math
import re
from collections.abc import Callable, Collection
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
_LONG = re.compile(r"-?[1-9]\d{15,39}")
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
    first = texts[:50].to_pylist()
    long = {abs(int(text)): text for text in first if _LONG.fullmatch(text)}
    if _are_rounded(long, 10, lambda n: len(str(n)) - 15) or _are_rounded(
        long, 2, lambda n: n.bit_length() - 53
    ):
        raise BadCell(first.index(next(iter(long.values()))), _DAMAGED)
    if not (_may_hold(texts, b"+") or _may_hold(texts, b".")):
        return texts
    is_float = pc.match_substring_regex(texts, _FLOAT)
    positions = np.flatnonzero(is_float).tolist()
    restored = [_whole(texts[at].as_py(), at, 2 * len(positions) > len(texts)) for at in positions]
    return pc.replace_with_mask(texts, is_float, pa.array(restored, pa.string()))


def _are_rounded(ids: Collection[int], base: int, lost_digits: Callable[[int], int]) -> bool:
    """Whether too many for chance end in zeros, just past what a spreadsheet or a float keeps."""
    grains = {n: base ** lost_digits(n) for n in ids if lost_digits(n) > 0}
    is_unlikely = math.prod(grains.values()) >= 10**6 and len(grains) >= 5
    on_grain = all(n % grain == 0 for n, grain in grains.items())
    return is_unlikely and on_grain and any(n % (grain * base) for n, grain in grains.items())


def _whole(text: str, position: int, is_usual: bool) -> str:
    """R and Java leave out only zeros, from the odd id. A spreadsheet and C round every one."""
    value = Decimal(text.replace(",", "."))
    _, digits, exponent = value.as_tuple()
    is_cs = "e+" in text and (3 if is_usual else 6) <= len(digits) <= 6
    if (int(exponent) > 0 and ("E+" in text or is_cs)) or abs(value) >= 2**53:
        raise BadCell(position, _DAMAGED)
    return str(int(value)) if value == int(value) else text


def _may_hold(texts: pa.Array, mark: bytes) -> bool:
    """Many times faster than a search of each text."""
    return mark in (texts.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
