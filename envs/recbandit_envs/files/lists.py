"""The elements of a cell that holds a list, however the tool that wrote it spells one."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_LIST = re.compile(
    r"""\[.*\]|\{.*\}|\(\s*['"].*\)|(c|array|Array|ArraySeq|ArrayBuffer|WrappedArray|List)\(.*\)""",
    re.DOTALL,
)
"""JSON, Python and numpy, PostgreSQL, R, and Spark."""
_WRAPPERS = re.compile(r"np\.str_(?=\()|\b(array|list)(?=\(\[)|,\s*dtype=[^)]*|^\w+(?=\()")
_QUOTED = r"""(?P<quote>['"])(?P<quoted>(\\.|[^\\])*?)(?P=quote)(?=[\s,\])}]|$)"""
_ELEMENT = re.compile(rf"[\s,\[{{(]*({_QUOTED}[\])}}]*|(?P<bare>[^,\[\]{{}}]*)[\]}}]*)", re.DOTALL)
_ESCAPE = re.compile(r"""\\(['"\\nrt]|x[0-9a-f]{2}|u[0-9a-c][0-9a-f]{3})""")
_NAME_KEYS = ("name", "tag", "label", "title", "value", "description")


def list_in(cell: str) -> list[str] | None:
    """Lists inside it are flattened. None if the cell is no list."""
    if cell == "character(0)":  # R's empty one.
        return []
    if not _LIST.fullmatch(cell) or re.search(r"\]\s*[|;]\s*\[", cell):
        return None
    with suppress(ValueError, RecursionError):
        return list(_names(json.loads(cell)))
    if re.search(r"""['"]\s*:""", cell):  # Python's dictionaries. It would misread numpy's lists.
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return list(_names(ast.literal_eval(cell)))
    inside = _WRAPPERS.sub("", cell).strip()[1:-1]
    if re.fullmatch(r"[\d\s]*", inside):
        return inside.split()
    found = (element["quoted"] or element["bare"] or "" for element in _ELEMENT.finditer(inside))
    return [_ESCAPE.sub(_unescaped, tag) for tag in found if tag.strip(" )")]


def _unescaped(escape: re.Match[str]) -> str:
    return escape[0].encode().decode("unicode_escape")


def _names(value: Any) -> Iterator[str]:
    """A record gives its name. Any other dictionary gives its keys, as when it weighs tags."""
    if isinstance(value, dict):
        key = next((key for key in _NAME_KEYS if isinstance(value.get(key), str)), None)
        value = value[key] if key else [tag for tag, weight in value.items() if weight]
    if isinstance(value, list | tuple | set):
        for each in value:
            yield from _names(each)
    elif value is not None:
        yield str(value).removesuffix(".0") if isinstance(value, float) else str(value)
