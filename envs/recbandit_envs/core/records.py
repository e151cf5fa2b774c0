"""The stored formats: versioned JSON records, npz arrays, and folders that hold one of each.

Such a folder's record is its *manifest*. It marks the folder as ours and names the arrays' file.
"""

import io
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from recbandit_envs.core.arrays import Array
from recbandit_envs.core.digests import digest
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.location import Location

FORMAT_VERSION = 2


def read_record(file: Location) -> dict[str, Any]:
    """Read a JSON file that `write_record` wrote, in this release or an earlier one."""
    return _read_versioned(file)[0]


def write_record(file: Location, record: Mapping[str, Any]) -> None:
    file.write(json.dumps({"format_version": FORMAT_VERSION, **record}, ensure_ascii=False))


def read_arrays(file: Location) -> dict[str, Array]:
    try:
        with np.load(io.BytesIO(file.read())) as archive:
            return dict(archive)
    except (BadZipFile, EOFError, ValueError):
        raise InputError(f"{file} is damaged") from None


def write_arrays(file: Location, arrays: Mapping[str, Any]) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    file.write(buffer.getvalue())


class FolderFormat(NamedTuple):
    """One kind of folder that we write, such as an environment's."""

    manifest: str
    """The manifest's file name."""
    kind: str
    """What errors call such a folder, with its article."""

    def is_at(self, folder: Location) -> bool:
        return folder.holds(self.manifest)

    def require(self, folder: Location) -> None:
        if not self.is_at(folder):
            raise InputError(f"{folder} is not {self.kind}: it has no {self.manifest}")

    def check_free(self, folder: Location) -> None:
        """Refuse to write to `folder`, unless it is new, empty or already of this kind."""
        if folder.is_file() or (folder.children() and not self.is_at(folder)):
            raise InputError(
                f"{folder} holds other files and is not {self.kind}; choose a new folder"
            )

    def claim(self, folder: Location) -> None:
        """Mark `folder` with an empty manifest, before anything else is written to it."""
        self.check_free(folder)
        if not self.is_at(folder):
            write_record(folder / self.manifest, {})

    def write(self, folder: Location, record: dict[str, Any], arrays: dict[str, Array]) -> None:
        """Save to a claimed folder. If this is cut short, what it held before stays whole."""
        name = f"arrays-{digest(*arrays, *arrays.values())}.npz"
        write_arrays(folder / name, arrays)
        write_record(folder / self.manifest, record | {"arrays": name})
        for file in folder.children():
            if re.fullmatch(r"arrays-[0-9a-f]{16}\.npz", file.name) and file.name != name:
                file.delete()

    def read(self, folder: Location) -> tuple[dict[str, Any], dict[str, Array], int]:
        """The record, the arrays, and the format version that they were written in."""
        if not folder.exists():
            raise InputError(f"{folder} does not exist")
        self.require(folder)
        record, version = _read_versioned(folder / self.manifest)
        if "arrays" not in record or not (folder / record["arrays"]).exists():
            raise InputError(f"{folder} was not saved or copied completely")
        return record, read_arrays(folder / record["arrays"]), version


def _read_versioned(file: Location) -> tuple[dict[str, Any], int]:
    try:
        record = json.loads(file.read())
        version = record.pop("format_version")
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{file} is damaged, or was not written by recbandit") from None
    if version > FORMAT_VERSION:
        raise InputError(f"{file} has format version {version}; upgrade recbandit to open it")
    return record, version
