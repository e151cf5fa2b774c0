"""Pieces that the readers of item lists share."""

import re
from collections.abc import Iterable, Iterator

from recbandit_envs.core.errors import InputError
from recbandit_envs.files.folder import File
from recbandit_envs.files.rows import Rows

NO_TAG = {"", r"\n", "na", "n/a", "nan", "null", "none", "(no genres listed)"}
"""How files say that there is no tag, in lower case."""


def fields(file: File, encoding: str, separator: str, count: int) -> Iterator[list[str]]:
    """Each line's fields, for files without quoting. The last field takes the rest of the line."""
    for number, line in file.lines(encoding):
        found = line.split(separator, count - 1)
        if len(found) < count:
            problem = f"expected {count} fields but found {len(found)} in {line!r:.80}"
            raise InputError(f"{file}, row {number}: {problem}")
        yield [field.strip() for field in found]


def unique_ids(blocks: Iterable[Rows]) -> Iterator[Rows]:
    """The same blocks, refusing an `id` that is empty or listed twice."""
    seen: set[str] = set()
    for rows in blocks:
        rows.ids("id")
        for position, text in enumerate(rows.texts("id")):
            if text in seen:
                raise InputError(f"{rows.locate(position)}: id {text!r:.60} is listed twice")
            seen.add(text)
        yield rows


def year_in_title(title: str) -> int | None:
    years = re.findall(r"\((\d{4})[-\N{EN DASH}]?(?:\d{4})?\)", title)
    return int(years[-1]) if years else None
