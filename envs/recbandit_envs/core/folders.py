"""Folders that are saved all or nothing: an environment's, or a policy's.

A folder's *manifest* is a record that names every other file in it, with a checksum. Those files
are named after their content, so a save never changes one that the old manifest names. Replacing
the manifest is the one step that turns the old version into the new.
"""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from recbandit_envs.core.arrays import Array
from recbandit_envs.core.digests import digest
from recbandit_envs.core.errors import DamagedError, InputError
from recbandit_envs.core.location import Location
from recbandit_envs.core.locks import folder_lock
from recbandit_envs.core.records import (
    decode_arrays,
    decode_record,
    encode_arrays,
    encode_record,
    read_record,
)

log = logging.getLogger("recbandit")
Files = Mapping[str, bytes]
"""By path within a folder."""
Opened = TypeVar("Opened")
ARRAYS = r"arrays-[0-9a-f]{16}\.npz"


class LazyFiles(Files):
    """Each file is made when it is asked for, so that large ones are never all in memory."""

    def __init__(self, makers: Mapping[str, Callable[[], bytes]]) -> None:
        self.makers = makers

    def __getitem__(self, path: str) -> bytes:
        return self.makers[path]()

    def __iter__(self) -> Iterator[str]:
        return iter(self.makers)

    def __len__(self) -> int:
        return len(self.makers)


class Stored(NamedTuple):
    """One version of a folder, as its manifest describes it."""

    folder: Location
    record: dict[str, Any]
    version: int
    """Of the format."""
    revision: str
    """Changes with any of its content."""

    def part(self, name: str) -> Location:
        """A subfolder. Format 1 did not name those after their content."""
        return self.folder / self.record.get("parts", {}).get(name, name)

    def read(self, file: Location) -> bytes:
        path = file.uri.removeprefix(f"{self.folder.uri}/")
        if not file.is_file():
            raise DamagedError(f"{self.folder} was not saved or copied completely: it lacks {path}")
        content, checksum = file.read(), self.record.get("checksums", {}).get(path)
        if checksum and checksum != digest(content):
            raise DamagedError(f"{file} is damaged, or was changed after it was saved")
        return content

    def arrays(self) -> dict[str, Array]:
        file = self.folder / self.record["arrays"]
        return decode_arrays(self.read(file), file)

    @property
    def files(self) -> list[Location]:
        return [
            self.folder / path for path in self.record.get("checksums", [self.record["arrays"]])
        ]


Approval = Callable[[Location, Stored | None], bool]
"""May refuse the replacement of what a folder holds, which is None if its manifest is damaged.

It returns whether that is something else, and not an earlier version of what is saved.
"""


class FolderFormat(NamedTuple):
    """One kind of folder that we write."""

    manifest: str
    """The manifest's file name."""
    kind: str
    """What errors call such a folder, with its article."""
    parts: tuple[str, ...] = ()
    """The subfolders that it may have."""

    def is_at(self, folder: Location) -> bool:
        return folder.holds(self.manifest)

    def is_marked(self, folder: Location) -> bool:
        """Whether it has a manifest that we wrote, if only the empty one of an unfinished save."""
        with suppress(DamagedError):
            return self.is_at(folder) and read_record(folder / self.manifest) is not None
        return False

    def require(self, folder: Location) -> None:
        if not folder.exists():
            raise InputError(f"{folder} does not exist")
        if not self.is_at(folder):
            raise InputError(f"{folder} is not {self.kind}: it has no {self.manifest}")

    def check_free(self, folder: Location, approve: Approval | None = None) -> bool:
        """Refuse to write to `folder`, unless it is new, empty or already of this kind."""
        if folder.is_file() or (folder.children() and not self._is_ours(folder)):
            raise InputError(
                f"{folder} holds other files and is not {self.kind}; choose a new folder"
            )
        if (
            approve
            and self.is_at(folder)
            and ((old := self.found(folder)) or not self.is_marked(folder))
        ):
            return approve(folder, old)
        return False

    def pack(
        self, record: dict[str, Any], arrays: dict[str, Array], parts: Mapping[str, Files] = {}
    ) -> Files:
        """All that the folder will hold, with the manifest last."""
        content = encode_arrays(arrays)
        first = f"arrays-{digest(content)}.npz"
        makers: dict[str, Callable[[], bytes]] = {first: lambda: content}
        checksums, names = {first: digest(content)}, {}
        for part, members in parts.items():
            sums = {path: digest(member) for path, member in members.items()}
            name = names[part] = f"{part}-{digest(sums)}"
            checksums |= {f"{name}/{path}": checksum for path, checksum in sums.items()}
            makers |= {f"{name}/{path}": partial(members.__getitem__, path) for path in members}
        manifest = encode_record(record | {"arrays": first, "parts": names, "checksums": checksums})
        return LazyFiles(makers | {self.manifest: lambda: manifest})

    def write(self, folder: Location, files: Files, approve: Approval | None = None) -> None:
        """Save what `pack` gave."""
        self.check_free(folder)  # Before the lock's file is made there.
        with folder_lock(folder):
            if self.check_free(folder, approve):
                log.info("Replacing what %s held", folder)
            old = self.found(folder)
            if not self.is_at(folder):  # So that a save that is cut short can be tried again.
                (folder / self.manifest).write(encode_record({}))
            for path, content in files.items():
                (folder / path).write(content)
            with suppress(OSError):  # It is saved, and the next save will clear up.
                self._prune(folder, files, old)

    def found(self, folder: Location) -> Stored | None:
        """The folder's version, if it has a manifest that names one. Nothing else is checked."""
        with suppress(DamagedError):
            return self._current(folder) if self.is_at(folder) else None
        return None

    def open(self, folder: Location, read: Callable[[Stored], Opened]) -> Opened:
        """What `read` makes of the folder. If a save overtakes it, it reads the new version."""
        self.require(folder)
        while True:
            stored = self._current(folder)
            try:
                return read(stored)
            except (InputError, FileNotFoundError):
                if self._current(folder).revision == stored.revision:
                    raise
            except (LookupError, TypeError, ValueError) as error:
                cause = f"{type(error).__name__}: {error}"
                raise DamagedError(f"the parts of {folder} do not agree ({cause})") from error

    def _is_ours(self, folder: Location) -> bool:
        """Other tools write files with our manifests' names, but not beside arrays like ours."""
        has_arrays = (re.fullmatch(ARRAYS, child.name) for child in folder.children())
        return self.is_marked(folder) or (self.is_at(folder) and any(has_arrays))

    def _current(self, folder: Location) -> Stored:
        content = (folder / self.manifest).read()
        record, version = decode_record(content, folder / self.manifest)
        if "arrays" not in record:
            raise DamagedError(f"{folder} was not saved or copied completely")
        return Stored(folder, record, version, digest(content))

    def _prune(self, folder: Location, files: Files, old: Stored | None) -> None:
        """Delete what earlier saves wrote, finished or not. Other files are the user's."""
        kept = {path.partition("/")[0] for path in files}
        ours = [ARRAYS, *(part + "-[0-9a-f]{16}" for part in self.parts)]
        if old and "parts" not in old.record:  # Format 1 did not name them after their content.
            ours += [part for part in self.parts if part == "environment" or old.record.get(part)]
        for child in folder.children():
            if child.name not in kept and re.fullmatch("|".join(ours), child.name):
                child.delete()
        folder.delete_drafts()
