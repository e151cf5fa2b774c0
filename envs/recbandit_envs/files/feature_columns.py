"""Finding an environment's features among the columns of another table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.log_file import CONTEXT
from recbandit_envs.files.cells import normalise_text
from recbandit_envs.files.header import ColumnSelection, normalise_name
from recbandit_envs.files.raw import RawRows


@dataclass(frozen=True)
class FeatureColumns:
    """A feature has a column of numbers, or if it is named like `device=phone`, one of text.

    Either column's name may start as in a log, with `context.`.
    """

    names: Sequence[str]
    numeric: dict[str, int]
    """By column, its feature."""
    categorical: dict[str, dict[str, int]]
    """By column, and then by normalised value."""

    @classmethod
    def among(cls, header: Sequence[str], names: Sequence[str]) -> Self:
        exact = {feature_name(name): name for name in sorted(header, key=len) if name}
        # A database turns `context.age` into `context_age`.
        loose = {normalise_name(n).removeprefix(normalise_name(CONTEXT)): n for n in header if n}
        loose |= {normalise_name(name): column for name, column in exact.items()}
        found = cls(names, {}, {})
        for feature, name in enumerate(names):
            stem, is_category, value = name.partition("=")
            if column := exact.get(name) or loose.get(normalise_name(name)):
                found.numeric[column] = feature
            elif is_category and (column := exact.get(stem) or loose.get(normalise_name(stem))):
                found.categorical.setdefault(column, {})[normalise_text(value)] = feature
        return found

    @property
    def lacking(self) -> list[str]:
        """The columns that the table would need, to give every feature."""
        given = {
            *self.numeric.values(),
            *(f for c in self.categorical.values() for f in c.values()),
        }
        names = (name for feature, name in enumerate(self.names) if feature not in given)
        return list(dict.fromkeys(name.partition("=")[0] for name in names))

    @property
    def columns(self) -> list[str]:
        return [*self.numeric, *self.categorical]

    def added_to(self, wanted: ColumnSelection) -> ColumnSelection:
        return wanted.plus({_role(column): column for column in self.columns})

    def read(self, rows: RawRows, decimal: str | None) -> Floats:
        """Rows x features, with NaN for a number that is missing. An unknown category sets none."""
        values = np.full((len(rows), len(self.names) + 1), np.nan)
        for column, feature in self.numeric.items():
            values[:, feature] = rows.numbers(_role(column), decimal)
        for column, features in self.categorical.items():
            distinct, codes = rows.text(_role(column)).columns[_role(column)]
            marked = [features.get(normalise_text(text), -1) for text in distinct.to_pylist()]
            values[:, list(features.values())] = 0.0
            values[np.arange(len(rows)), np.array(marked)[codes]] = 1.0
        return values[:, :-1]

    def read_one(self, row: Mapping[str, Any]) -> Floats:
        """Likewise for one row of Python's values, without the cost of making a table."""
        values = np.full(len(self.names), np.nan)
        for column, feature in self.numeric.items():
            try:
                values[feature] = row[column]
            except (TypeError, ValueError):
                raise InputError(f"{column} {row[column]!r:.60} is not a number") from None
        for column, features in self.categorical.items():
            text = normalise_text(str(row[column])).removesuffix(".0")
            values[list(features.values())] = [value == text for value in features]
        return values


def feature_name(column: str) -> str:
    """Without a log's prefix, in whatever case."""
    return column[len(CONTEXT) :] if column.lower().startswith(CONTEXT) else column


def _role(column: str) -> str:
    return f"column {column!r}"
