"""Text, JSON, Parquet, a folder of those or a DataFrame, as parts to be read in parallel."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from recbandit_envs.core.errors import InputError
from recbandit_envs.files.delimited import text_parts
from recbandit_envs.files.folder import File
from recbandit_envs.files.header import ColumnSelection
from recbandit_envs.files.json_lines import json_parts, keys_in
from recbandit_envs.files.layout import DEFAULT_DIALECT, Dialect, Layout, check_header, find_layout
from recbandit_envs.files.parts import Part, PartitionPart, arrow_parts, open_parquet
from recbandit_envs.files.parts import Table as Table
from recbandit_envs.files.parts import name_of as name_of
from recbandit_envs.files.raw import RawRows
from recbandit_envs.files.rows import Rows

TableOption: TypeAlias = str | pa.Table | None
"""An option that names a table, or is one."""
_JSON = (".json", ".jsonl", ".ndjson")


class Columns(NamedTuple):
    header: list[str]
    names: dict[str, str]
    """Of those that would be read, by role."""


def split(
    table: Table, wanted: ColumnSelection, dialect: Dialect = DEFAULT_DIALECT
) -> Sequence[Part]:
    """Find the `wanted` columns in a table's header, and split the table into parts."""
    return list(_parts(table, wanted, dialect))


def header_of(table: Table, wanted: ColumnSelection, dialect: Dialect) -> list[str]:
    """The names of a table's columns. `wanted` tells a text file's header from what is above it."""
    piece, cells = _pieces(table)[0]
    return _names(piece, cells, wanted, dialect)[0]


def columns_in(table: Table, wanted: ColumnSelection, dialect: Dialect) -> Columns:
    """Unlike `header_of`, this raises an InputError if a required column is missing."""
    piece, cells = _pieces(table)[0]
    header, layout = _names(piece, cells, wanted, dialect)
    positions = _positions(piece, header, layout, wanted)
    return Columns(header, {role: header[at] for role, at in positions.items()})


def read(
    shards: Sequence[Table], wanted: ColumnSelection, dialect: Dialect = DEFAULT_DIALECT
) -> Iterator[Rows]:
    """Yield the rows of each shard in turn, in this thread."""
    for table in shards:
        for part in _parts(table, wanted, dialect):
            yield from part


def read_raw(
    shards: Sequence[Table], wanted: ColumnSelection, dialect: Dialect
) -> Iterator[RawRows]:
    """Like `read`, for columns in which most values differ. No block is empty."""
    for table in shards:
        for part in _parts(table, wanted, dialect):
            yield from part.filled()


def first_rows(table: Table, wanted: ColumnSelection, dialect: Dialect) -> RawRows | None:
    """Up to a thousand, to see what kind of values a column has."""
    return next((rows.head(1000) for rows in read_raw([table], wanted, dialect)), None)


def as_arrow(value: Any) -> Any:
    """Convert a pandas DataFrame to an Arrow table. Any other value is returned unchanged."""
    pandas = sys.modules.get("pandas")
    if not (pandas and isinstance(value, pandas.DataFrame)):
        return value
    levels = [name for name in value.index.names if name not in (None, *value.columns)]
    frame = value.reset_index(levels) if levels else value
    columns = []
    for _, column in frame.items():
        try:
            columns.append(pa.array(column, from_pandas=True))
        except (pa.ArrowException, OverflowError):  # Its values are of mixed types, or huge.
            columns.append(pa.array(column.map(str, na_action="ignore"), from_pandas=True))
    return pa.table(columns, names=list(map(str, frame.columns)))


def _pieces(table: Table) -> Sequence[tuple[Table, dict[str, str]]]:
    return table.pieces() if isinstance(table, File) else [(table, {})]


def _parts(table: Table, wanted: ColumnSelection, dialect: Dialect) -> Iterator[Part]:
    for piece, cells in _pieces(table):
        header, layout = _names(piece, cells, wanted, dialect)
        positions, width = _positions(piece, header, layout, wanted), len(header) - len(cells)
        given = {role: cells[header[at]] for role, at in positions.items() if at >= width}
        own = {role: at for role, at in positions.items() if at < width}
        names = {role: header[at] for role, at in own.items()}
        parts: Sequence[Part]
        if layout:
            parts = text_parts(piece, replace(layout, positions=own))
        elif isinstance(piece, File) and piece.name.endswith(_JSON):
            parts = json_parts(piece, dialect.encoding, names)
        else:
            parts = arrow_parts(piece, names)
        yield from (PartitionPart(part, given) if given else part for part in parts)


def _names(
    piece: Table, cells: dict[str, str], wanted: ColumnSelection, dialect: Dialect
) -> tuple[list[str], Layout | None]:
    """Its own columns and then its partition's, and its layout if it is delimited text."""
    layout = None
    if not isinstance(piece, File):
        header = piece.column_names
    elif piece.name.endswith((".parquet", ".pq")) or _is_bare_parquet(piece):
        header = open_parquet(piece).schema_arrow.names
    elif piece.name.endswith(_JSON):
        header = keys_in(piece, dialect.encoding)
    elif piece.name.endswith((".xlsx", ".xls")):
        raise InputError(f"{piece} is a workbook; save it as CSV")
    else:
        header, layout = find_layout(piece, wanted, dialect)
    own = ["" if name.startswith("__index_level") or name in cells else name for name in header]
    return [*own, *cells], layout


def _is_bare_parquet(file: File) -> bool:
    """Athena and BigQuery give their files no suffix."""
    return "." not in file.name and next(file.chunks(4), b"") == b"PAR1"


def _positions(
    piece: Table, header: list[str], layout: Layout | None, wanted: ColumnSelection
) -> dict[str, int]:
    if layout:
        check_header(piece, header, wanted)
    return wanted.positions(header, name_of(piece))
