"""Finding the columns to read among a table's names."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Self

from recbandit_envs.core.errors import InputError, unknown

_RECBOLE_TYPE = r":(token|float)(_seq)?$"


@lru_cache(maxsize=2**14)
def normalise_name(name: str) -> str:
    """Normalise a column name's case, spaces and punctuation, so `User ID` matches `user_id`."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(rf"{_RECBOLE_TYPE}|[\W_]", "", folded) or name.strip()


def matches(name: str, pattern: str) -> bool:
    """Whatever the case and the punctuation. A `*` stands for any text."""
    loose = "*".join(map(normalise_name, re.split(r"\*+", pattern)))
    return fnmatchcase(normalise_name(name), loose)


def matching(patterns: Sequence[str], names: Sequence[str], where: str) -> list[str]:
    """The names that match a pattern. Each pattern must match one."""
    for pattern in patterns:
        if not any(matches(name, pattern) for name in names):
            raise InputError(f"{where}: {unknown('column', pattern, names)}")
    return [name for name in names if any(matches(name, pattern) for pattern in patterns)]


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
    advice: Mapping[str, str] = field(default_factory=dict)
    """For some roles, what else a user can do if the table has no such column."""
    excluded: Sequence[str] = ()
    """Columns that `others` leaves out."""
    header_advice: str = "Add one, or name its columns in their order with columns"
    """For a file that has no header."""

    def plus(self, names: Mapping[str, str]) -> Self:
        """Requiring these columns too, given by role."""
        more = {role: [name] for role, name in names.items()}
        return replace(self, required={**self.required, **more})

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
                otherwise = f". Or, {self.advice[role]}" if role in self.advice else ""
                if not (positions or otherwise) and self.options:
                    otherwise = f". Is that no header? {self.header_advice}"
                raise InputError(
                    f"{where} has no {role} column ({names}); {advice}"
                    f"its columns are {', '.join(header)!s:.300}{otherwise}"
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
