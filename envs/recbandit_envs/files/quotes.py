"""Finding the stray quotes at which Arrow would silently garble a cell, or swallow later rows."""

import csv
import io
import threading
from typing import Any

from recbandit_envs.core.errors import InputError
from recbandit_envs.files.layout import Layout
from recbandit_envs.files.lines import Lines

_FIELD_LIMIT_LOCK = threading.Lock()
"""The csv module has one limit on a cell's size for the process, and files are read in threads."""


class QuoteWatch:
    """Passes a stream of bytes on unchanged, and notes what makes `check_quotes` worth its time."""

    def __init__(self) -> None:
        self._line_feeds = self._carriage_returns = 0
        self._last = b"\n"
        self.saw_backslash = False
        """Before a quote."""

    def __call__(self, read: Any) -> bytes:
        if data := bytes(read):
            self._line_feeds += data.count(b"\n")
            self._carriage_returns += 0 if self._line_feeds else data.count(b"\r")
            self.saw_backslash |= self._last + data[:1] == b'\\"' or (
                b"\\" in data and b'\\"' in data
            )
            self._last = data[-1:]
        return data

    @property
    def lines(self) -> int:
        return (self._line_feeds or self._carriage_returns) + (self._last not in b"\r\n")


def check_quotes(lines: Lines, layout: Layout) -> None:
    """Raise an InputError at a badly quoted row that spans lines, or has an escaped quote."""
    with _FIELD_LIMIT_LOCK:
        limit = csv.field_size_limit(2**24)
        try:
            _read_strictly(lines, layout)
        finally:
            csv.field_size_limit(limit)


def _read_strictly(lines: Lines, layout: Layout) -> None:
    content = lines.stream(layout.replacements)
    text, row = io.TextIOWrapper(content, "utf-8-sig", "replace", newline=""), list[str]()
    recorded = (row.append(line) or line for line in text)  # type: ignore[func-returns-value]
    reader = csv.reader(recorded, delimiter=layout.delimiter, strict=True)
    while True:
        row.clear()
        try:
            if next(reader, None) is None:
                return
        except csv.Error:
            where = f"{lines.file}, line {reader.line_num - len(row) + 1}"
            if '\\"' in row[0] + row[-1] and not layout.escaped:
                problem = 'a quote has a backslash before it; if \\" stands for a quote in this '
                raise InputError(f"{where}: {problem}file, set escaped to true") from None
            if len(row) > 1:
                problem = "a quote is not closed; if quotes in this file are ordinary text, set "
                raise InputError(f"{where}: {problem}quoted to false") from None
