"""The tags that a column's cells list."""

import re
from collections.abc import Sequence

from recbandit_envs.files.lists import list_in

MARKS = "|;,"


def split_tags(cells: Sequence[str], separator: str | None, column: str = "") -> list[list[str]]:
    """Each cell's tags. RecBole marks a `column` of words with `:token_seq`."""
    lists = {cell: tags for cell in set(cells) if (tags := list_in(cell)) is not None}
    plain = [cell for cell in cells if cell not in lists]
    mark = separator or _separator(plain, " " if column.endswith(":token_seq") else "")
    lists |= {cell: _split(cell, mark) for cell in set(plain)}
    return [lists[cell] for cell in cells]


def _separator(cells: Sequence[str], spaces: str) -> str:
    """The first of MARKS that splits many cells, so that one odd cell decides nothing."""
    counts = {mark: sum(mark in cell for cell in cells) for mark in MARKS + spaces}
    most = max(counts.values())
    return next(m for m, count in counts.items() if count == most or 5 * count >= max(most, 10))


def _split(cell: str, mark: str) -> list[str]:
    return [re.sub(r"""^\s*(['"])(.*)\1\s*$""", r"\2", tag) for tag in cell.split(mark)]
