"""Finding a text file's separator and header."""

import codecs
import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field

from recbandit_envs.core.errors import InputError
from recbandit_envs.core.options import Options
from recbandit_envs.files.cells import is_number
from recbandit_envs.files.folder import File
from recbandit_envs.files.header import ColumnSelection, matches
from recbandit_envs.files.lines import Replacements

SEPARATORS = (",", "\t", ";", "|", "::")
ROWS_ABOVE_HEADER = 30
_NAMED_SEPARATORS = {"tab": "\t", r"\t": "\t", "space": " "}
_STAND_IN = "\x1f"
"""Takes the place of a separator of several bytes, since Arrow's have one."""
ColumnNames = Annotated[
    list[str] | None,
    BeforeValidator(lambda given: given.split(",") if isinstance(given, str) else given),
]
Separator = Annotated[
    str, Field(pattern=r'^[^"\r\n]+$'), AfterValidator(lambda s: _NAMED_SEPARATORS.get(s, s))
]


class Dialect(Options):
    """Options for reading a text file that cannot be detected reliably from its content."""

    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    quoted: bool = True
    """Whether double quotes enclose cells. If not, they are ordinary text."""
    escaped: bool = False
    """Whether a quote inside a cell has a backslash before it, in place of being doubled."""
    separator: Separator | None = None
    """Tried before the usual ones, which another table of the same data may have."""
    columns: ColumnNames = None
    """The names for the main table, if it has no header."""

    def with_columns(self, names: list[str] | None = None) -> Self:
        """For a table beside the main one, such as the items."""
        return self.model_copy(update={"columns": names})


DEFAULT_DIALECT = Dialect()


@dataclass(frozen=True)
class Layout:
    """How to parse a delimited text file."""

    separator: str
    column_count: int
    positions: Mapping[str, int] = field(default_factory=dict)
    """The position of each column to read, by role."""
    skip_rows: int = 0
    """Lines before the first row of data."""
    encoding: str = "utf-8"
    quoted: bool = False
    escaped: bool = False
    rewrites: Replacements = ()
    """What a format changes in its lines to make them a table."""

    @property
    def delimiter(self) -> str:
        return self.separator if len(self.separator.encode()) == 1 else _STAND_IN

    @property
    def replacements(self) -> Replacements:
        """What turns the file into standard CSV, with `delimiter` between its cells."""
        separators = [(self.separator.encode(), self.delimiter.encode())]
        escapes = [(b"\\\\", b"\0"), (b'\\"', b'""'), (b"\0", b"\\")]
        return [
            *self.rewrites,
            *separators * (self.delimiter == _STAND_IN),
            *escapes * self.escaped,
        ]


def find_layout(file: File, wanted: ColumnSelection, dialect: Dialect) -> tuple[list[str], Layout]:
    """The names of a text file's columns, and its layout, with no positions yet."""
    lines = _first_lines(file, dialect.encoding)
    given = [dialect.separator] if dialect.separator else []
    if dialect.columns:
        found = _first_row(file, lines, dialect.columns, [*given, *SEPARATORS, " "])
    else:
        found = _header(lines, wanted, [*given, *SEPARATORS])
    skip, separator, names = found
    text = (dialect.encoding, dialect.quoted, dialect.escaped)
    return names, Layout(separator, len(names), {}, skip, *text)


def _header(
    lines: list[str], wanted: ColumnSelection, separators: list[str]
) -> tuple[int, str, list[str]]:
    """Each line is split at each separator, and the header has the most required columns.

    Ties go to one with several named columns, then to the earliest line, then to the longest.
    """

    def score(candidate: tuple[int, str, list[str]]) -> tuple[int, ...]:
        number, _, cells = candidate
        found = len(wanted.found(cells).keys() & wanted.required.keys())
        return found, sum(map(bool, cells)) > 1, -number, len(cells)

    return max(_splits(lines, separators), key=score)


def _first_row(
    file: File, lines: list[str], names: list[str], separators: list[str]
) -> tuple[int, str, list[str]]:
    """The data starts at the first line with a cell for each name, unless that is a header.

    What is above it must be a title or a comment, and so have no numbers for cells.
    """
    rows = {s: [cells for _, _, cells in _splits(lines, [s])] for s in separators}

    def fits(cells: list[str]) -> bool:
        return len(cells) >= len(names) and not any(cells[len(names) :])

    separator = max(separators, key=lambda each: sum(map(fits, rows[each])))
    for skip, cells in enumerate(rows[separator]):
        has_numbers = any(is_number(cell) for cell in cells if cell)
        if lines[skip].startswith(("# ", "% ")) or not any(cells[1:] if names[1:] else cells):
            continue
        if fits(cells):
            below = rows[separator][skip + 1 : skip + 2]
            is_header = not has_numbers and _is_header(file, cells, names, *below)
            return skip + is_header, separator, [n.strip() for n in names] + cells[len(names) :]
        if has_numbers:
            break
    line = next((line for line in lines if any(map(str.isdigit, line))), lines[0])
    fields = next((len(cells) for _, _, cells in _splits([line], separators) if cells[1:]), 1)
    raise InputError(
        f"{file}: {len(names)} columns are named, but {line.strip()!r:.80} has {fields} fields; "
        f"{'name them all' if fields > 1 else 'set separator'}"
    )


def _is_header(file: File, cells: list[str], names: list[str], below: Sequence[str] = ()) -> bool:
    for cell, name in zip(cells, names, strict=False):
        if cell and not matches(cell, name) and any(matches(cell, other) for other in names):
            raise InputError(
                f"{file} has a header, with {cell} where {name} is named; leave out the names"
            )
    return any(map(matches, cells, names)) or any(is_number(cell) for cell in below if cell)


def _splits(lines: list[str], separators: list[str]) -> Iterator[tuple[int, str, list[str]]]:
    for number, line in enumerate(lines, 1):
        for separator in separators:
            marked = [line[:100_000].replace(separator, _STAND_IN)]
            cells = next(csv.reader(marked, delimiter=_STAND_IN, skipinitialspace=True))
            yield number, separator, [cell.replace(_STAND_IN, separator).strip() for cell in cells]


def _first_lines(file: File, encoding: str) -> list[str]:
    try:
        decoder = codecs.getincrementaldecoder(encoding)()
        start = next(file.chunks(2**20), b"")
        head = decoder.decode(start, final=len(start) < 2**20).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"unknown encoding '{encoding}'") from None
    except UnicodeError:
        raise not_text(file, encoding) from None
    if "\0" in head[:64]:
        raise not_text(file, encoding)
    if not head.strip():
        raise InputError(f"{file} is empty")
    return list(islice(io.StringIO(head, newline=None), ROWS_ABOVE_HEADER))


def not_text(file: File, encoding: str) -> InputError:
    advice = "save it as UTF-8, or set encoding (such as cp1252 or utf-16)"
    return InputError(f"{file} is not {encoding} text; {advice}")


def check_header(file: File, names: list[str], wanted: ColumnSelection) -> None:
    """If `names` has none of the required columns, the cause may be that it is no header."""
    if not wanted.required or wanted.found(names).keys() & wanted.required.keys():
        return
    has_numbers = any(map(is_number, filter(None, names if names[1:] else "".join(names).split())))
    if len(names) == 1 < len(wanted.required) and not has_numbers:
        raise InputError(f"{file} has one column, {names[0]!r:.80}; set separator")
    if has_numbers:
        raise InputError(
            f"{file} has no header: it starts with {', '.join(names)!r:.80}. {wanted.header_advice}"
        )
