"""The pieces of a table, each of which one worker can read by itself."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from recbandit_envs.core.errors import InputError
from recbandit_envs.files import lines
from recbandit_envs.files.folder import File
from recbandit_envs.files.raw import RawRows
from recbandit_envs.files.rows import Rows

PART_ROWS = 2**20
RAW_ROWS = 2**16
Table: TypeAlias = File | pa.Table


class Part(ABC):
    @property
    @abstractmethod
    def size(self) -> int:
        """Roughly how many bytes there are to read."""

    @abstractmethod
    def raw(self, rows: int = RAW_ROWS) -> Iterator[RawRows]:
        """Blocks as they were parsed. Those of a columnar table have up to so many `rows`."""

    def __iter__(self) -> Iterator[Rows]:
        for rows in self.raw(PART_ROWS):
            yield Rows.of(rows.arrays, rows.locate, rows.semicolon_separated)

    def filled(self) -> Iterator[RawRows]:
        """Raw blocks without their blank rows. None is empty."""
        return filter(len, (rows.without_blanks() for rows in self.raw()))


@dataclass(frozen=True)
class ArrowPart(Part):
    """Some rows of a DataFrame, or some row groups of a Parquet file."""

    table: Table
    columns: Mapping[str, str]
    """The name of each column to read, by role."""
    first_row: int
    """How many of the table's rows come before this part."""
    row_groups: Sequence[int] = ()
    size: int = 0

    def raw(self, rows: int = RAW_ROWS) -> Iterator[RawRows]:
        names = sorted(set(self.columns.values()))
        if isinstance(self.table, File):
            batches = open_parquet(self.table).iter_batches(rows, self.row_groups, names)
        else:
            batches = self.table.select(names).to_batches(rows)
        first = self.first_row + 1
        for batch in batches:
            where = name_of(self.table)
            arrays = {role: batch[name] for role, name in self.columns.items()}
            yield RawRows(arrays, lambda row, at=first, of=where: f"{of}, row {at + row}")  # type: ignore[misc]
            first += len(batch)


@dataclass(frozen=True)
class PartitionPart(Part):
    """A part of a file in a folder such as `rating=5`, whose name gives it another column."""

    part: Part
    cells: Mapping[str, str]
    """What every row holds, by role."""

    @property
    def size(self) -> int:
        return self.part.size

    def raw(self, rows: int = RAW_ROWS) -> Iterator[RawRows]:
        for block in self.part.raw(rows):
            more = {role: pa.repeat(text, len(block)) for role, text in self.cells.items()}
            yield replace(block, arrays=block.arrays | more)


@dataclass(frozen=True)
class Bundle(Part):
    """Small parts, whose blocks are joined, since every block has a fixed cost."""

    parts: Sequence[Part]

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def raw(self, rows: int = RAW_ROWS) -> Iterator[RawRows]:
        blocks = (block for part in self.parts for block in part.raw(rows))
        for _, alike in groupby(blocks, lambda block: block.kind):
            waiting, count = list[RawRows](), 0
            for block in alike:
                waiting.append(block)
                if (count := count + len(block)) >= rows:
                    yield RawRows.joined(waiting)
                    waiting, count = [], 0
            yield from [RawRows.joined(waiting)] if waiting else ()


class NumberedPart(NamedTuple):
    number: int
    part: Part

    @property
    def size(self) -> int:
        return self.part.size


def bundled(parts: Sequence[Part]) -> list[Part]:
    """With each run of small parts as one."""
    enough = max(1, lines.PART_BYTES // 4)
    ends = np.cumsum([part.size or enough for part in parts]) // enough
    runs = np.split(np.arange(len(parts)), np.flatnonzero(np.diff(ends)) + 1)
    return [
        Bundle([parts[at] for at in run]) if run[1:].size else parts[run[0]]
        for run in runs
        if run.size
    ]


def arrow_parts(table: Table, columns: Mapping[str, str]) -> list[ArrowPart]:
    if not isinstance(table, File):
        starts = range(0, len(table), PART_ROWS)
        return [ArrowPart(table.slice(start, PART_ROWS), columns, start) for start in starts]
    metadata = open_parquet(table).metadata
    parts, first_row = [], 0
    for index in range(metadata.num_row_groups):
        group = metadata.row_group(index)
        parts.append(ArrowPart(table, columns, first_row, [index], group.total_byte_size))
        first_row += group.num_rows
    return parts


def open_parquet(file: File) -> Any:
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
