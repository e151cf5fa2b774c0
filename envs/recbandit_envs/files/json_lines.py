"""Reading JSON: an object for each row, on a line each or in one array.

A key of an object inside a row is the column `outer.inner`.
"""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.json

from recbandit_envs.core.errors import InputError
from recbandit_envs.files import lines
from recbandit_envs.files.folder import File
from recbandit_envs.files.layout import not_text
from recbandit_envs.files.lines import Lines
from recbandit_envs.files.parts import RAW_ROWS, Part
from recbandit_envs.files.raw import RawRows

SAMPLE_ROWS = 1000
"""A key is a column if one of so many first rows has it."""
_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


@dataclass(frozen=True)
class JsonPart(Part):
    lines: Lines
    columns: Mapping[str, str]
    """The name of each column to read, by role."""

    @property
    def size(self) -> int:
        return self.lines.size

    def raw(self, rows: int = RAW_ROWS) -> Iterator[RawRows]:
        first, names = 1, set(self.columns.values())
        for block in _blocks(self.lines, lines.PART_BYTES):
            if (found := _as_typed(block, names, _rows(block, first, self.lines))) is None:
                cells = [[row.get(n) for n in names] for row in _rows(block, first, self.lines)]
                found = dict(zip(names, map(_as_text, zip(*cells, strict=True)), strict=True))
            arrays = {role: found[name] for role, name in self.columns.items()}
            yield (read := RawRows(arrays, lambda row, at=first: self.lines.locate(at + row)))  # type: ignore[misc]
            first += len(read)


def json_parts(file: File, encoding: str, columns: Mapping[str, str]) -> list[JsonPart]:
    whole = Lines(file, encoding)
    return [JsonPart(each, columns) for each in ([whole] if _is_array(whole) else whole.split())]


def keys_in(file: File, encoding: str) -> list[str]:
    whole = Lines(file, encoding)
    rows = islice(_rows(next(_blocks(whole, 2**20), b""), 1, whole), SAMPLE_ROWS)
    if not (keys := dict.fromkeys(key for row in rows for key in row)):
        raise InputError(f"{file} is empty")
    return list(keys)


def _is_array(source: Lines) -> bool:
    return not source.start and next(source.blocks(2**12), b"").lstrip().startswith(b"[")


def _blocks(source: Lines, size: int) -> Iterator[bytes]:
    """An array is read whole, and given as lines."""
    if not _is_array(source):
        return source.blocks(size)
    rows = _loads(b"".join(source.blocks(size)), source, 1)
    return iter(["\n".join(map(json.dumps, rows)).encode()] if rows else [])


def _as_typed(
    block: bytes, names: set[str], rows: Iterator[dict[str, Any]]
) -> dict[str, pa.Array] | None:
    """Arrow's parser, for columns that keep the plain type with which they start."""
    sample = list(islice(rows, 100))
    kinds = {name: {type(row.get(name)) for row in sample} - {type(None)} for name in names}
    types = {
        name: float if kind == {int, float} else min(kind, key=str, default=str)
        for name, kind in kinds.items()
    }
    count = block.count(b"\n{") + 1
    is_plain = all(kind in _TYPES and "." not in name for name, kind in types.items())
    # Arrow skips blank lines, which would lose the row numbers, and crashes at a line of `null`.
    if is_plain and block.startswith(b"{") and count == block.rstrip().count(b"\n") + 1:
        schema = pa.schema({name: _TYPES[kind] for name, kind in types.items()})
        with suppress(pa.ArrowInvalid):
            table = pyarrow.json.read_json(
                pa.BufferReader(block),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
                pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
            )
            table.validate(full=True)
            return {name: table[name].combine_chunks() for name in names}
    return None


def _rows(block: bytes, first: int, source: Lines) -> Iterator[dict[str, Any]]:
    """A blank line is a row without keys."""
    for number, line in enumerate(io.BytesIO(block), first):
        if not isinstance(row := _loads(line.strip() or b"{}", source, number), dict):
            raise InputError(f"{source.locate(number)}: {line.strip()[:60]!r} is not a JSON object")
        for key, inner in [(key, cell) for key, cell in row.items() if isinstance(cell, dict)]:
            row |= {f"{key}.{name}": cell for name, cell in inner.items()}
            if "id" in inner:  # Otherwise it may be a list of tags, with their weights.
                del row[key]
        yield row


def _loads(text: bytes, source: Lines, first: int) -> Any:
    try:
        return json.loads(text.decode())
    except UnicodeError:
        raise not_text(source.file, source.encoding) from None
    except (ValueError, RecursionError) as error:
        where = source.locate(first + getattr(error, "lineno", 1) - 1)
        problem = f"is not valid JSON ({getattr(error, 'msg', error)})"
        raise InputError(f"{where} {problem}; each line should hold one whole object") from None


def _as_text(cells: tuple[Any, ...]) -> pa.Array:
    texts = (cell if isinstance(cell, str | None) else json.dumps(cell) for cell in cells)
    return pa.array([text and text.encode(errors="replace") for text in texts], pa.string())
