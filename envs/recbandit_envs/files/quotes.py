"""Catching a stray quote, which makes Arrow swallow the rows that follow without an error."""

import csv
import io

from recbandit_envs.core.errors import InputError
from recbandit_envs.files.folder import File
from recbandit_envs.files.header import Layout


class LineCounter:
    """Passes bytes through. Fewer rows than lines means that some cell spans several."""

    def __init__(self) -> None:
        self._feeds = self._returns = 0
        self._is_open = False

    def __call__(self, data: bytes) -> bytes:
        if data:
            self._feeds += data.count(b"\n")
            self._returns += 0 if self._feeds else data.count(b"\r")
            self._is_open = data[-1:] not in b"\r\n"
        return data

    @property
    def lines(self) -> int:
        return (self._feeds or self._returns) + self._is_open


def check_quotes(file: File, layout: Layout) -> None:
    """Refuse a cell of several lines, unless it is quoted properly."""
    limit = csv.field_size_limit(2**24)
    try:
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
    finally:
        csv.field_size_limit(limit)
