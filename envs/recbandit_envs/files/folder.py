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
    """A file, which may be compressed or be a member of a zip."""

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
    def shard_group(self) -> str:
        """The letters of its stem, which shards such as `ratings-1` and `ratings-2` share."""
        return re.sub(r"[\W\d_]", "", self.stem)

    @property
    def is_seekable(self) -> bool:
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

    If `source` is any other file, these are the files in its parent folder, and `named` is that
    file. Otherwise `named` is None.
    """

    def __init__(self, source: Location) -> None:
        if not source.exists():
            raise InputError(f"{source} does not exist")
        self.named_file = File(source) if source.is_file() and not self.is_zip(source) else None
        if self.is_zip(source):
            self.location, self.files = source, _members(source)
        else:
            self.location = source.parent if self.named_file else source
            self.files = [File(child) for child in self.location.children()]

    @staticmethod
    def is_zip(source: Location) -> bool:
        return source.name.lower().endswith(".zip") and source.is_file()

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
        held = ", ".join(file.name for file in self.files[:8]) or "nothing"
        raise InputError(f"{self.location} has no {' or '.join(patterns)}; it holds {held}")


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
