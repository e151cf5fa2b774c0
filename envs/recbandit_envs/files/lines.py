"""Ranges of a text file's lines, as streams of UTF-8."""

import codecs
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self
from zipfile import BadZipFile

import pyarrow as pa

from recbandit_envs.core.errors import InputError
from recbandit_envs.files.folder import File

PART_BYTES = 2**24
Replacements = Sequence[tuple[bytes, bytes]]


@dataclass(frozen=True)
class Lines:
    file: File
    encoding: str = "utf-8"
    byte_range: tuple[int, int] | None = None
    """The start and end offsets, both at line boundaries, or None for the whole file."""

    @property
    def size(self) -> int:
        start, end = self.byte_range or (0, self.file.location.size())
        return end - start

    @property
    def start(self) -> int:
        return self.byte_range[0] if self.byte_range else 0

    def split(self) -> list[Self]:
        """Into ranges of about PART_BYTES, unless it is compressed or is not UTF-8."""
        size = self.size
        if size <= PART_BYTES or not self.file.is_seekable or self.encoding != "utf-8":
            return [self]
        cuts = {0, size}
        with self.file.location.open() as stream:
            for target in range(PART_BYTES, size, PART_BYTES):
                stream.seek(target)
                if (line_end := stream.read(2**16).find(b"\n")) >= 0:
                    cuts.add(target + line_end + 1)
        return [type(self)(self.file, byte_range=ends) for ends in pairwise(sorted(cuts))]

    def stream(self, replacements: Replacements = ()) -> Any:
        if self.byte_range:
            with self.file.location.open() as file:
                file.seek(self.start)
                stream = pa.BufferReader(file.read_buffer(self.size))
        else:
            stream = pa.transcoding_input_stream(self.file.stream(), self.encoding, "utf-8")
        return pa.TransformInputStream(stream, _Replacer(replacements)) if replacements else stream

    def blocks(self, size: int) -> Iterator[bytes]:
        """Whole lines, about `size` bytes at a time."""
        try:
            with io.BufferedReader(self.stream()) as content:
                while block := content.read(size) + content.readline():
                    yield block.removeprefix(codecs.BOM_UTF8)
        except FileNotFoundError:
            raise
        except (OSError, UnicodeError, LookupError, BadZipFile) as error:
            raise InputError(f"cannot read {self.file}: {error}") from None

    def locate(self, row: int) -> str:
        """Name a row of this range by its number in the file, counting the lines before it."""
        bytes_before = self.start
        for chunk in self.file.chunks():
            if bytes_before <= 0:
                break
            row += chunk[:bytes_before].count(b"\n")
            bytes_before -= len(chunk)
        return f"{self.file}, row {row}"


class _Replacer:
    """Works on whole lines, so that nothing is missed where one read ends and the next begins."""

    def __init__(self, replacements: Replacements) -> None:
        self._replacements, self._rest = replacements, b""

    def __call__(self, read: Any) -> bytes:
        data = self._rest + bytes(read)
        end = 1 + max(data.rfind(b"\n"), data.rfind(b"\r")) if len(read) else len(data)
        data, self._rest = data[:end], data[end:]
        for old, new in self._replacements:
            data = data.replace(old, new)
        return data
