"""Reading CSV, and text with any other separator."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any
from zipfile import BadZipFile

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from recbandit_envs.core.errors import InputError
from recbandit_envs.files import lines
from recbandit_envs.files.folder import File
from recbandit_envs.files.layout import Layout, not_text
from recbandit_envs.files.lines import Lines
from recbandit_envs.files.parts import RAW_ROWS, Part
from recbandit_envs.files.quotes import QuoteWatch, check_quotes
from recbandit_envs.files.raw import RawRows


@dataclass(frozen=True)
class TextPart(Part):
    lines: Lines
    layout: Layout

    @property
    def size(self) -> int:
        return self.lines.size

    def raw(self, rows: int = RAW_ROWS) -> Iterator[RawRows]:
        layout, file = self.layout, self.lines.file
        skip = 0 if self.lines.start else layout.skip_rows
        blank_rows: list[int] = []
        ragged_rows: list[Any] = []

        def on_ragged_row(row: Any) -> str:
            if row.text.strip(f" \t\x1a{layout.delimiter}"):
                ragged_rows.append(row)
                return "error"
            blank_rows.append(row.number)
            return "skip"

        def locate(row: int) -> str:
            # Skipped rows are missing from the batches, but count in the file's numbering.
            for number in blank_rows:
                row += number <= row
            return self.lines.locate(row)

        first, watch = skip + 1, QuoteWatch()
        try:
            content = self.lines.stream(layout.replacements)
            content = pa.TransformInputStream(content, watch) if layout.quoted else content
            for batch in self._parse(content, skip, on_ragged_row):
                yield RawRows(
                    {role: self._restored(batch[str(at)]) for role, at in layout.positions.items()},
                    lambda row, first=first: locate(first + row),  # type: ignore[misc]
                    layout.separator == ";",
                )
                first += len(batch)
            # With more lines than rows, some cell spans lines.
            if watch.lines >= first + len(blank_rows) or watch.saw_backslash:
                check_quotes(self.lines, layout)
        except FileNotFoundError:
            raise
        except (pa.ArrowInvalid, OSError, UnicodeError, BadZipFile) as error:
            if isinstance(error, UnicodeError) or "UTF8" in str(error):
                raise not_text(file, self.lines.encoding) from None
            # A stray quote also shows as a ragged row, or a cell that "straddles" blocks.
            if layout.quoted and (ragged_rows or "straddl" in str(error)):
                check_quotes(self.lines, layout)
            for row in ragged_rows[:1]:
                text = row.text.replace(layout.delimiter, layout.separator)
                raise InputError(
                    f"{self.lines.locate(row.number)}: expected {layout.column_count} fields but "
                    f"found {row.actual_columns} in {text!r:.80}"
                ) from None
            raise InputError(f"cannot read {file}: {error}") from None

    def _parse(self, content: Any, skip: int, on_ragged_row: Any) -> Any:
        layout, most = self.layout, lines.PART_BYTES + 2**20
        columns = sorted({str(position) for position in layout.positions.values()})
        return csv.open_csv(
            content,
            csv.ReadOptions(
                use_threads=False,  # Threads would lose the row numbers.
                block_size=min(most, 4 * self.size + 2**12)
                if self.lines.file.is_seekable
                else most,
                skip_rows=skip,
                column_names=[str(position) for position in range(layout.column_count)],
            ),
            csv.ParseOptions(
                delimiter=layout.delimiter,
                quote_char='"' if layout.quoted else False,
                newlines_in_values=layout.quoted,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged_row,
            ),
            csv.ConvertOptions(
                include_columns=columns, column_types=dict.fromkeys(columns, pa.string())
            ),
        )

    def _restored(self, cells: pa.Array) -> pa.Array:
        """A quoted cell may hold the separator, which was replaced like any other."""
        if self.layout.quoted and self.layout.delimiter != self.layout.separator:
            return pc.replace_substring(cells, self.layout.delimiter, self.layout.separator)
        return cells


def text_parts(file: File, layout: Layout) -> list[TextPart]:
    """A file with quotes stays in one part, since they may enclose a line end."""
    ranges = (whole := Lines(file, layout.encoding)).split()
    if len(ranges) == 1 or (layout.quoted and any(b'"' in chunk for chunk in file.chunks(2**18))):
        return [TextPart(whole, layout)]
    return [TextPart(each, replace(layout, quoted=False)) for each in ranges]
