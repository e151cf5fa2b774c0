"""Detecting an unclosed quote, after which Arrow silently reads later rows as part of one cell."""

import csv
import io
import threading

from recbandit_envs.core.errors import InputError
from recbandit_envs.files.folder import File
from recbandit_envs.files.header import Layout

_FIELD_LIMIT_LOCK = threading.Lock()
"""The csv module has one limit on a cell's size for the process, and files are read in threads."""


class LineCounter:
    """Counts the lines in a stream of bytes, which it passes on unchanged.

    If a file parses to fewer rows than it has lines, some cell spans lines, and `check_quotes` is
    needed.
    """

    def __init__(self) -> None:
        self._line_feeds = self._carriage_returns = 0
        self._ends_mid_line = False

    def __call__(self, data: bytes) -> bytes:
        if data:
            self._line_feeds += data.count(b"\n")
            self._carriage_returns += 0 if self._line_feeds else data.count(b"\r")
            self._ends_mid_line = data[-1:] not in b"\r\n"
        return data

    @property
    def lines(self) -> int:
        return (self._line_feeds or self._carriage_returns) + self._ends_mid_line


def check_quotes(file: File, layout: Layout) -> None:
    """Raise an InputError if a cell spans several lines and is not quoted properly."""
    with _FIELD_LIMIT_LOCK:
        limit = csv.field_size_limit(2**24)
        try:
            _read_strictly(file, layout)
        finally:
            csv.field_size_limit(limit)


def _read_strictly(file: File, layout: Layout) -> None:
    with io.TextIOWrapper(file.stream(), layout.encoding, "replace", newline="") as text:
        reader, start = csv.reader(text, delimiter=layout.separator, strict=True), 1
        while True:
            try:
                if next(reader, None) is None:
                    return
            except csv.Error:
                if reader.line_num > start:
                    raise InputError(
                        f"{file}, line {start}: a quote is not closed; if quotes in this "
                        "file are ordinary text, set quoted to false"
                    ) from None
            start = reader.line_num + 1
