"""Finding a table's separator, header and columns."""

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal

from recbandit_envs.core.errors import InputError
from recbandit_envs.core.options import Options
from recbandit_envs.files.folder import File

SEPARATORS = ",\t;|"
ROWS_ABOVE_HEADER = 30
ENCODING_ADVICE = "save it as UTF-8, or set encoding (such as cp1252 or utf-16)"


def normalise_name(name: str) -> str:
    """Normalise a column name's case, spaces and punctuation, so `User ID` matches `user_id`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold()) or name.strip()


def align(
    names: Sequence[str], expected: Sequence[str], names_from: str, expected_from: str
) -> list[int]:
    """The position in `names` of each of `expected`.

    Both must list the same features. If they do not, the error calls their tables `names_from` and
    `expected_from`.
    """
    exact = {name: at for at, name in enumerate(names)}
    loose = {normalise_name(name): at for at, name in enumerate(names)}
    positions = []
    for name in expected:
        if (position := exact.get(name, loose.get(normalise_name(name)))) is None:
            raise InputError(f"the feature '{name}' is in {expected_from} but not in {names_from}")
        positions.append(position)
    for position in set(range(len(names))) - set(positions):
        raise InputError(
            f"the feature '{names[position]}' is in {names_from} but not in {expected_from}"
        )
    return positions


@dataclass(frozen=True)
class ColumnSelection:
    """The columns to read from a table.

    A column's *role* is what the code calls it, such as `user`. `required` and `optional` map each
    role to the names that it may have in a header, in order of preference.
    """

    required: Mapping[str, Sequence[str]]
    optional: Mapping[str, Sequence[str]] = field(default_factory=dict)
    others: bool = False
    """Whether to read every other column too, with its name as its role."""
    options: Mapping[str, str] = field(default_factory=dict)
    """For each role, the option that sets its column's name. Errors suggest it."""
    excluded: Sequence[str] = ()
    """Columns that `others` leaves out."""

    def found(self, header: Sequence[str]) -> dict[str, int]:
        """The position in `header` of each required or optional role that it has."""
        names = [normalise_name(name) for name in header]
        positions = {}
        for role, spellings in {**self.required, **self.optional}.items():
            if name := next((name for name in spellings if normalise_name(name) in names), None):
                positions[role] = (
                    header.index(name) if name in header else names.index(normalise_name(name))
                )
        return positions

    def positions(self, header: Sequence[str], where: object) -> dict[str, int]:
        """The position in `header` of every column to read, by role.

        Raises an InputError, which calls the table `where`, if a required column is missing or a
        column to read appears twice.
        """
        positions = self.found(header)
        for role, spellings in self.required.items():
            if role not in positions:
                names = " or ".join(f"'{name}'" for name in spellings[:3])
                advice = f"name it with {self.options[role]}, as " if role in self.options else ""
                raise InputError(
                    f"{where} has no {role} column ({names}); {advice}"
                    f"its columns are {', '.join(header)!s:.300}"
                )
        if self.others:
            excluded = set(map(normalise_name, self.excluded))
            taken = {at for at, name in enumerate(header) if normalise_name(name) in excluded}
            taken |= set(positions.values())
            # A column without a name is a spreadsheet's margin or a DataFrame's index.
            rest = {name: at for at, name in enumerate(header) if name and at not in taken}
            positions |= {name: at for name, at in rest.items() if name not in positions}
        for position in positions.values():
            if header.count(header[position]) > 1:
                raise InputError(f"{where} has two columns named '{header[position]}'")
        return positions


class Dialect(Options):
    """Options for reading a text file that cannot be detected reliably from its content."""

    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    quoted: bool = True
    """Whether double quotes enclose cells. If not, they are ordinary text."""


DEFAULT_DIALECT = Dialect()


@dataclass(frozen=True)
class Layout:
    """How to parse a delimited text file."""

    separator: str
    column_count: int
    positions: Mapping[str, int]
    """The position of each column to read, by role."""
    skip_rows: int = 0
    """Lines before the first row of data."""
    encoding: str = "utf-8"
    quoted: bool = False


def find_layout(file: File, wanted: ColumnSelection, dialect: Dialect = DEFAULT_DIALECT) -> Layout:
    skip, separator, header = find_header(file, wanted, dialect)
    positions = wanted.positions(header, file)
    return Layout(separator, len(header), positions, skip, dialect.encoding, dialect.quoted)


def find_header(
    file: File, wanted: ColumnSelection, dialect: Dialect
) -> tuple[int, str, list[str]]:
    """Detect a text file's header: its line's number, the separator, and the names.

    Each of the first lines is split at each common separator. The header is the candidate with the
    most required columns. Ties go to one with several named columns, then to the earliest line,
    then to the one with the most columns.
    """
    encoding = dialect.encoding
    try:
        decoder = codecs.getincrementaldecoder(encoding)()
        start = next(file.chunks(2**20), b"")
        head = decoder.decode(start, final=len(start) < 2**20).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"unknown encoding '{encoding}'") from None
    except UnicodeError:
        raise InputError(f"{file} is not {encoding} text; {ENCODING_ADVICE}") from None
    if "\0" in head[:64]:
        raise InputError(f"{file} is not {encoding} text; {ENCODING_ADVICE}")
    candidates = []
    for skip, line in enumerate(islice(io.StringIO(head, newline=None), ROWS_ABOVE_HEADER), 1):
        for separator in SEPARATORS:
            cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))
            header = [cell.strip() for cell in cells]
            matches = len(wanted.found(header).keys() & wanted.required.keys())
            score = (matches, sum(map(bool, header)) > 1, -skip, len(header))
            candidates.append((score, skip, separator, header))
    if not head.strip():
        raise InputError(f"{file} is empty")
    return max(candidates)[1:]
