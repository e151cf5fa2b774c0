"""Splitting text files, Parquet files and DataFrames into parts that can be read in parallel."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Protocol, TypeAlias
from zipfile import BadZipFile

import pyarrow as pa
from pyarrow import csv

from recbandit_envs.core.errors import InputError
from recbandit_envs.files.folder import File
from recbandit_envs.files.header import (
    DEFAULT_DIALECT,
    ENCODING_ADVICE,
    ColumnSelection,
    Dialect,
    Layout,
    find_header,
    find_layout,
)
from recbandit_envs.files.quotes import LineCounter, check_quotes
from recbandit_envs.files.raw import RawRows
from recbandit_envs.files.rows import Rows

PART_BYTES = 2**24
PART_ROWS = 2**20
RAW_ROWS = 2**16
Table: TypeAlias = File | pa.Table
TableOption: TypeAlias = str | pa.Table | None
"""An option that names a table, or is one."""


class Part(Protocol):
    """A piece of a table that one worker can read by itself, as blocks of rows."""

    @property
    def size(self) -> int:
        """Roughly how many bytes there are to read."""

    def __iter__(self) -> Iterator[Rows]: ...

    def raw(self) -> Iterator[RawRows]: ...


@dataclass(frozen=True)
class TextPart:
    """A delimited text file, or a range of its lines."""

    file: File
    layout: Layout
    byte_range: tuple[int, int] | None = None
    """The start and end offsets, both at line boundaries, or None for the whole file."""
    rewrite: Callable[[bytes], bytes] | None = None
    """Applied to the bytes before they are parsed. Only for a whole file without quoting."""

    @property
    def size(self) -> int:
        start, end = self.byte_range or (0, self.file.location.size())
        return end - start

    def __iter__(self) -> Iterator[Rows]:
        for arrays, locate in self.batches():
            yield Rows.of(arrays, locate, self.layout.separator)

    def raw(self) -> Iterator[RawRows]:
        return (RawRows(*batch, self.layout.separator == ";") for batch in self.batches())

    def batches(self) -> Iterator[tuple[dict[str, pa.Array], Callable[[int], str]]]:
        """Blocks of raw columns, each with a function that names a row's place in the file."""
        layout = self.layout
        skip = 0 if self.byte_range and self.byte_range[0] else layout.skip_rows
        blank_rows: list[int] = []
        ragged_rows: list[Any] = []

        def on_ragged_row(row: Any) -> str:
            if row.text.strip(f" \t\x1a{layout.separator}"):
                ragged_rows.append(row)
                return "error"
            blank_rows.append(row.number)
            return "skip"

        def locate_parsed(row: int) -> str:
            # Skipped rows are missing from the batches, but count in the file's numbering.
            for number in blank_rows:
                row += number <= row
            return self._locate(row)

        columns = sorted({str(position) for position in layout.positions.values()})
        first, counter = skip + 1, LineCounter()
        try:
            for batch in csv.open_csv(
                self._content(counter if layout.quoted else self.rewrite),
                csv.ReadOptions(
                    use_threads=False,  # Threads would lose the row numbers.
                    block_size=PART_BYTES + 2**20,
                    skip_rows=skip,
                    column_names=[str(position) for position in range(layout.column_count)],
                    encoding=layout.encoding,
                ),
                csv.ParseOptions(
                    delimiter=layout.separator,
                    quote_char='"' if layout.quoted else False,
                    newlines_in_values=layout.quoted,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_ragged_row,
                ),
                csv.ConvertOptions(
                    include_columns=columns, column_types=dict.fromkeys(columns, pa.string())
                ),
            ):
                arrays = {role: batch[str(at)] for role, at in layout.positions.items()}
                yield arrays, lambda row, first=first: locate_parsed(first + row)  # type: ignore[misc]
                first += len(batch)
            # More lines than rows: some cell spans lines, perhaps because of an unclosed quote.
            if counter.lines >= first + len(blank_rows):
                check_quotes(self.file, layout)
        except FileNotFoundError:
            raise
        except (pa.ArrowInvalid, OSError, UnicodeError, BadZipFile) as error:
            # An unclosed quote also shows as a ragged row, or a cell that "straddles" blocks.
            if layout.quoted and (ragged_rows or "straddl" in str(error)):
                check_quotes(self.file, layout)
            if ragged_rows:
                row = ragged_rows[0]
                raise InputError(
                    f"{self._locate(row.number)}: expected {layout.column_count} fields but found "
                    f"{row.actual_columns} in {row.text!r:.80}"
                ) from None
            if isinstance(error, UnicodeError) or "UTF8" in str(error):
                message = f"{self.file} is not {layout.encoding} text; {ENCODING_ADVICE}"
                raise InputError(message) from None
            raise InputError(f"cannot read {self.file}: {error}") from None

    def _content(self, rewrite: Callable[[bytes], bytes] | None) -> Any:
        if self.byte_range:
            with self.file.location.open() as file:
                file.seek(self.byte_range[0])
                return pa.BufferReader(file.read_buffer(self.size))
        if rewrite:
            return pa.TransformInputStream(self.file.stream(), lambda data: rewrite(bytes(data)))
        return self.file.stream()

    def _locate(self, row: int) -> str:
        """Name a row of this part by its number in the file, counting the lines before the part."""
        bytes_before = self.byte_range[0] if self.byte_range else 0
        for chunk in self.file.chunks():
            if bytes_before <= 0:
                break
            row += chunk[:bytes_before].count(b"\n")
            bytes_before -= len(chunk)
        return f"{self.file}, row {row}"


@dataclass(frozen=True)
class ArrowPart:
    """Some rows of a DataFrame, or some row groups of a Parquet file."""

    table: Table
    columns: Mapping[str, str]
    """The name of each column to read, by role."""
    size: int
    first_row: int
    """How many of the table's rows come before this part."""
    row_groups: Sequence[int] = ()

    def __iter__(self) -> Iterator[Rows]:
        return (Rows.of(rows.arrays, rows.locate) for rows in self.raw(PART_ROWS))

    def raw(self, size: int = RAW_ROWS) -> Iterator[RawRows]:
        names = sorted(set(self.columns.values()))
        if isinstance(self.table, File):
            batches = _parquet(self.table).iter_batches(size, self.row_groups, names)
        else:
            batches = self.table.select(names).to_batches(size)
        first = self.first_row + 1
        for batch in batches:
            where = name_of(self.table)
            arrays = {role: batch[name] for role, name in self.columns.items()}
            yield RawRows(arrays, lambda row, at=first, of=where: f"{of}, row {at + row}")  # type: ignore[misc]
            first += len(batch)


def split(
    table: Table, wanted: ColumnSelection, dialect: Dialect = DEFAULT_DIALECT
) -> Sequence[Part]:
    """Find the `wanted` columns in a table's header, and split the table into parts."""
    if isinstance(table, File) and _is_text(table):
        return split_text(table, find_layout(table, wanted, dialect))
    header = header_of(table, wanted, dialect)
    columns = {role: header[at] for role, at in wanted.positions(header, name_of(table)).items()}
    if not isinstance(table, File):
        starts = range(0, len(table), PART_ROWS)
        return [ArrowPart(table.slice(start, PART_ROWS), columns, 0, start) for start in starts]
    metadata = _parquet(table).metadata
    parts, first_row = [], 0
    for index in range(metadata.num_row_groups):
        group = metadata.row_group(index)
        parts.append(ArrowPart(table, columns, group.total_byte_size, first_row, [index]))
        first_row += group.num_rows
    return parts


def header_of(table: Table, wanted: ColumnSelection, dialect: Dialect) -> list[str]:
    """The names of a table's columns. `wanted` tells a text file's header from what is above it."""
    if isinstance(table, File) and _is_text(table):
        return find_header(table, wanted, dialect)[2]
    header = _parquet(table).schema_arrow.names if isinstance(table, File) else table.column_names
    return ["" if name.startswith("__index_level") else name for name in header]


def _is_text(file: File) -> bool:
    if file.name.endswith((".xlsx", ".xls")):
        raise InputError(f"{file} is a workbook; save it as CSV")
    return not file.name.endswith((".parquet", ".pq"))


def split_text(file: File, layout: Layout) -> list[TextPart]:
    """Split a text file at line ends, into parts of about PART_BYTES.

    It stays in one part if it is compressed, is not UTF-8, or has quotes, which may enclose a line
    end.
    """
    size = file.location.size()
    if size <= PART_BYTES or not file.is_seekable or layout.encoding != "utf-8":
        return [TextPart(file, layout)]
    if layout.quoted and any(b'"' in chunk for chunk in file.chunks(2**18)):
        return [TextPart(file, layout)]
    cuts = [0]
    with file.location.open() as stream:
        for target in range(PART_BYTES, size, PART_BYTES):
            stream.seek(target)
            if (line_end := stream.read(2**16).find(b"\n")) >= 0:
                cuts.append(target + line_end + 1)
    unquoted = replace(layout, quoted=False)
    return [TextPart(file, unquoted, byte_range) for byte_range in pairwise(sorted({*cuts, size}))]


def read(
    shards: Sequence[Table], wanted: ColumnSelection, dialect: Dialect = DEFAULT_DIALECT
) -> Iterator[Rows]:
    """Yield the rows of each shard in turn, in this thread."""
    for table in shards:
        for part in split(table, wanted, dialect):
            yield from part


def as_arrow(value: Any) -> Any:
    """Convert a pandas DataFrame to an Arrow table. Any other value is returned unchanged."""
    pandas = sys.modules.get("pandas")
    if not (pandas and isinstance(value, pandas.DataFrame)):
        return value
    frame = value.reset_index() if value.index.name not in (None, *value.columns) else value
    columns = []
    for _, column in frame.items():
        try:
            columns.append(pa.array(column, from_pandas=True))
        except pa.ArrowException:  # Its values are of mixed types.
            columns.append(pa.array(column.map(str, na_action="ignore"), from_pandas=True))
    return pa.table(columns, names=list(map(str, frame.columns)))


def _parquet(file: File) -> Any:
    from pyarrow import parquet

    try:
        content = (
            file.location.open() if file.is_seekable else pa.py_buffer(b"".join(file.chunks()))
        )
        return parquet.ParquetFile(content)
    except pa.ArrowInvalid as error:
        raise InputError(f"cannot read {file}: {error}") from None


def name_of(table: Table) -> str:
    return str(table) if isinstance(table, File) else "the DataFrame"
