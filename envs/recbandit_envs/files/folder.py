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
from recbandit_envs.files.partitions import is_partitioned, pieces_of

CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd"}


@dataclass(frozen=True)
class File:
    """A file, which may be compressed or be a member of a zip, or a folder that is one table."""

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
    def is_seekable(self) -> bool:
        """Whether a range of its bytes can be read without what comes before."""
        return not (self.member or self._codec)

    @property
    def _codec(self) -> str | None:
        return CODECS.get(str(self).rpartition(".")[2].lower())

    @property
    def _is_blank(self) -> bool:
        size = self.location.size()
        return not size or (size < 100 and not any(map(bytes.strip, self.chunks())))

    def pieces(self) -> list[tuple["File", dict[str, str]]]:
        """Itself, or a folder's files in order, each with the cells that its partition gives."""
        if self.member or self.location.is_file():
            return [(self, {})]
        every = ((File(location), cells) for location, cells in pieces_of(self.location))
        if not (found := [(file, cells) for file, cells in every if not file._is_blank]):
            raise InputError(f"{self} holds no files with rows")
        return sorted(found, key=lambda piece: natural_sort_key(piece[0]))

    def stream(self) -> Any:
        """Its content, decompressed, as an Arrow stream."""
        raw = self.location.open()
        if self.member:
            raw = zipfile.ZipFile(raw).open(self.member)  # noqa: SIM115
        return pa.input_stream(raw, compression=self._codec)

    def chunks(self, size: int = 2**22) -> Iterator[bytes]:
        """Its content, decompressed, up to `size` bytes at a time."""
        try:
            with self.stream() as stream:
                while chunk := stream.read(size):
                    yield chunk
        except (OSError, zipfile.BadZipFile) as error:
            raise InputError(f"cannot read {self}: {error}") from None

    def lines(self, encoding: str) -> Iterator[tuple[int, str]]:
        """Its lines that are not blank, with their numbers. For small files."""
        try:
            text = b"".join(self.chunks()).decode(encoding)
        except UnicodeError as error:
            raise InputError(f"{self} is not {encoding} text: {error}") from None
        for number, line in enumerate(io.StringIO(text, newline=None), start=1):
            if line.strip():
                yield number, line.rstrip("\n")

    def digest(self) -> str:
        """A digest of its bytes as they are stored."""
        hasher = xxhash.xxh3_128()
        with self.location.open() as stored:
            while chunk := stored.read_buffer(2**20):
                hasher.update(chunk)
        return hasher.hexdigest()


class Folder:
    """The files in a folder or a zip.

    If `source` is one table, these are the files beside it, and it is the `named_file`. Without
    `as_table`, a folder that is one table gives its own files.
    """

    def __init__(self, source: Location, as_table: bool = True) -> None:
        if not source.exists():
            raise InputError(f"{source} does not exist")
        self.named_file = File(source) if as_table and self.is_table(source) else None
        if self.is_zip(source):
            self.location, self.files = source, _members(source)
        else:
            self.location = source.parent if self.named_file else source
            self.files = [File(child) for child in self.location.children()]

    @staticmethod
    def is_zip(source: Location) -> bool:
        return source.name.lower().endswith(".zip") and source.is_file()

    @classmethod
    def is_table(cls, source: Location) -> bool:
        return not cls.is_zip(source) and (source.is_file() or is_partitioned(source))

    @property
    def contents(self) -> str:
        """For an error."""
        return ", ".join(file.name for file in self.files[:8]) or "nothing"

    def find(self, *patterns: str) -> list[File]:
        """Try the glob `patterns` in order, and return the matches of the first that has any."""
        for pattern in patterns:
            found: dict[str, File] = {}
            for file in self.files:
                # Unpacking leaves `a.csv` beside `a.csv.gz`, and the two are one file.
                if fnmatch(file.name, pattern.lower()) or str(file).endswith(f"/{pattern}"):
                    found.setdefault(str(file).rpartition("/")[0] + file.name, file)
            if found:
                return sorted(found.values(), key=natural_sort_key)
        return []

    def require(self, *patterns: str) -> list[File]:
        """Like `find`, but raises an InputError if nothing matches."""
        if found := self.find(*patterns):
            return found
        raise InputError(
            f"{self.location} has no {' or '.join(patterns)}; it holds {self.contents}"
        )


def natural_sort_key(file: File) -> str:
    """A key that compares digits as numbers, so that `part-2` sorts before `part-10`."""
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
