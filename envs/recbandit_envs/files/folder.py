"""Finding a dataset's files in a folder or a zip, plain or compressed."""

import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from typing import Any

import pyarrow as pa
import xxhash

from recbandit_envs.core.errors import InputError
from recbandit_envs.core.location import Location

CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd"}


@dataclass(frozen=True)
class File:
    location: Location
    member: str | None = None
    """Its name inside the zip at `location`."""

    def __str__(self) -> str:
        return f"{self.location}/{self.member}" if self.member else str(self.location)

    @property
    def name(self) -> str:
        """Its name in lower case, without a compression suffix."""
        name = str(self).rpartition("/")[2].lower()
        return name.rpartition(".")[0] if self._codec else name

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[0] or self.name

    @property
    def family(self) -> str:
        """What numbered shards have in common."""
        return re.sub(r"[\W\d_]", "", self.stem)

    @property
    def is_plain(self) -> bool:
        """Whether a range of its bytes can be read without what comes before."""
        return not (self.member or self._codec)

    @property
    def _codec(self) -> str | None:
        return CODECS.get(str(self).rpartition(".")[2].lower())

    def stream(self) -> Any:
        """Its content, decompressed, as an Arrow stream."""
        raw = self.location.open()
        if self.member:
            raw = zipfile.ZipFile(raw).open(self.member)  # noqa: SIM115
        return pa.input_stream(raw, compression=self._codec)

    def pieces(self, size: int = 2**22) -> Iterator[bytes]:
        try:
            with self.stream() as stream:
                while piece := stream.read(size):
                    yield piece
        except (OSError, zipfile.BadZipFile) as error:
            raise InputError(f"cannot read {self}: {error}") from None

    def lines(self, encoding: str) -> Iterator[tuple[int, str]]:
        """Its lines that are not blank, with their numbers. For small files."""
        try:
            text = b"".join(self.pieces()).decode(encoding)
        except UnicodeError as error:
            raise InputError(f"{self} is not {encoding} text: {error}") from None
        for number, line in enumerate(io.StringIO(text, newline=None), start=1):
            if line.strip():
                yield number, line.rstrip("\n")

    def digest(self) -> str:
        """A digest of its bytes as they are stored."""
        hasher = xxhash.xxh3_128()
        with self.location.open() as stored:
            while piece := stored.read_buffer(2**20):
                hasher.update(piece)
        return hasher.hexdigest()


class Folder:
    """The files of a folder or a zip. Given another file, `named`, the folder that it is in."""

    def __init__(self, source: Location) -> None:
        if not source.exists():
            raise InputError(f"{source} does not exist")
        self.named = File(source) if source.is_file() and not self.is_zip(source) else None
        if self.is_zip(source):
            self.location, self.files = source, _members(source)
        else:
            self.location = source.parent if self.named else source
            self.files = [File(child) for child in self.location.children()]

    @staticmethod
    def is_zip(source: Location) -> bool:
        return source.name.lower().endswith(".zip") and source.is_file()

    def find(self, *patterns: str) -> list[File]:
        """The files that match the first of `patterns` that any file matches."""
        for pattern in patterns:
            found: dict[str, File] = {}
            for file in self.files:
                # Unpacking leaves `a.csv` beside `a.csv.gz`, and the two are one file.
                if fnmatch(file.name, pattern.lower()) or str(file).endswith(f"/{pattern}"):
                    found.setdefault(str(file).rpartition("/")[0] + file.name, file)
            if found:
                return sorted(found.values(), key=in_number_order)
        return []

    def need(self, *patterns: str) -> list[File]:
        if found := self.find(*patterns):
            return found
        held = ", ".join(file.name for file in self.files[:8]) or "nothing"
        raise InputError(f"{self.location} has no {' or '.join(patterns)}; it holds {held}")


def in_number_order(file: File) -> str:
    """Sorts `part-2` before `part-10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file))


def _members(archive: Location) -> list[File]:
    try:
        names = sorted(zipfile.ZipFile(archive.open()).namelist())
    except zipfile.BadZipFile:
        raise InputError(f"{archive} is not a complete zip file") from None
    hidden = ("/.", "/__MACOSX/")
    return [
        File(archive, name)
        for name in names
        if not name.endswith("/") and not any(mark in f"/{name}" for mark in hidden)
    ]
