"""Files and folders on a disk or an object store, written whole or not at all."""

import io
import os
import shutil
import uuid
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from pyarrow import fs

from recbandit_envs.core.errors import InputError


@dataclass(frozen=True)
class Location:
    """An absolute path, or a URI such as `s3://bucket/key`."""

    uri: str
    query: str = ""
    """An object store's options, such as `region=eu-west-1`. They hold for all that is below it."""

    @classmethod
    def of(cls, where: "Where", base: "Location | None" = None) -> "Location":
        """Resolve `where`. A relative path is taken from `base`, or from the working folder."""
        if isinstance(where, Location):
            return where
        text = str(where)
        if text.startswith("file://"):
            text = unquote(text.removeprefix("file://"))
        elif "://" in text:
            uri, _, query = text.partition("?")
            return cls(uri.rstrip("/"), query)
        path = Path(text).expanduser()
        if base is None or path.is_absolute():
            return cls(os.path.normpath(path.absolute()))
        return cls(os.path.normpath(base.uri / path)) if base.is_local else base / text.rstrip("/")

    def __str__(self) -> str:
        return f"{self.uri}?{self.query}" if self.query else self.uri

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.uri}/{name}", self.query)

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(self.uri.rpartition("/")[0] or "/", self.query)

    @property
    def is_local(self) -> bool:
        return "://" not in self.uri

    @property
    def _path(self) -> str:
        return self.uri if self.is_local else self.uri.partition("://")[2]

    @property
    def _fs(self) -> fs.FileSystem:
        root = Location("/".join(self.uri.split("/")[:3]), self.query)
        return _filesystem("/" if self.is_local else str(root))

    def exists(self) -> bool:
        return self._fs.get_file_info(self._path).type != fs.FileType.NotFound

    def is_file(self) -> bool:
        return self._fs.get_file_info(self._path).is_file

    def holds(self, name: str) -> bool:
        return not self.is_file() and (self / name).exists()

    def size(self) -> int:
        return self._fs.get_file_info(self._path).size

    def children(self) -> list["Location"]:
        """What is in this folder, by name, but for hidden files. A missing folder is empty."""
        found = self._fs.get_file_info(fs.FileSelector(self._path, allow_not_found=True))
        names = sorted(info.base_name for info in found)
        return [self / name for name in names if not name.startswith(".")]

    def open(self) -> Any:
        """A seekable binary file."""
        return self._fs.open_input_file(self._path)

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()

    def write(self, content: str | bytes | IO[bytes]) -> None:
        """Write text, bytes or the rest of an open file."""
        data = content.encode() if isinstance(content, str) else content
        source = io.BytesIO(data) if isinstance(data, bytes) else data
        if not self.is_local:  # An object appears only when its upload completes.
            with self._fs.open_output_stream(self._path, compression=None) as stream:
                shutil.copyfileobj(source, stream, 2**20)
            return
        path = Path(self.uri)
        draft = path.with_name(f".{uuid.uuid4().hex}.partial")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                shutil.copyfileobj(source, file, 2**20)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        except OSError as error:
            raise OSError(error.errno, error.strerror, self.uri) from None
        finally:
            draft.unlink(missing_ok=True)

    def delete_drafts(self) -> None:
        """Clear this folder of what killed writers left. Nobody may be writing to it."""
        for draft in Path(self.uri).glob(f".{'[0-9a-f]' * 32}.partial") if self.is_local else ():
            draft.unlink()

    def copy_to(self, target: "Location") -> None:
        if self.is_file():
            target.write(self.read())
        else:
            for child in self.children():
                child.copy_to(target / child.name)

    def delete(self) -> None:
        if self.is_file():
            self._fs.delete_file(self._path)
        elif self.exists():
            self._fs.delete_dir(self._path)


Where = str | Path | Location


@cache
def _filesystem(root: str) -> fs.FileSystem:
    try:
        return fs.FileSystem.from_uri(root)[0]
    except ValueError as error:
        raise InputError(f"cannot open {root}: {error}") from None
