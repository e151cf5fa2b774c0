"""Functions that several formats use to read their lists of items."""

import re
from collections.abc import Iterable, Iterator

from recbandit_envs.core.errors import InputError
from recbandit_envs.files.cells import MISSING
from recbandit_envs.files.folder import File
from recbandit_envs.files.rows import Rows

NO_TAG = {*MISSING, "(no genres listed)"}
"""Placeholders that mean an item has no tag, in lower case."""


def split_lines(file: File, encoding: str, separator: str, count: int) -> Iterator[list[str]]:
    """Split each line of an unquoted file into `count` fields. The last takes the remainder."""
    for number, line in file.lines(encoding):
        found = line.split(separator, count - 1)
        if len(found) < count:
            problem = f"expected {count} fields but found {len(found)} in {line!r:.80}"
            raise InputError(f"{file}, row {number}: {problem}")
        yield [field.strip() for field in found]


def unique_ids(blocks: Iterable[Rows]) -> Iterator[Rows]:
    """Yield the blocks unchanged, raising an InputError at an `id` that is empty or repeated."""
    seen: set[str] = set()
    for rows in blocks:
        rows.filled("id")
        for position, text in enumerate(rows.texts("id")):
            if text in seen:
                raise InputError(f"{rows.locate(position)}: id {text!r:.60} is listed twice")
            seen.add(text)
        yield rows


def year_in_title(title: str) -> int | None:
    """The last year in brackets, as in `Heat (1995)`. A range gives its first year."""
    years = re.findall(r"\((\d{4})[-\N{EN DASH}]?(?:\d{4})?\)", title)
    return int(years[-1]) if years else None
