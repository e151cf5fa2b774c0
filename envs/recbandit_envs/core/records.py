"""The stored formats: versioned JSON records, and npz arrays."""

import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from recbandit_envs.core.arrays import Array
from recbandit_envs.core.errors import DamagedError, InputError
from recbandit_envs.core.location import Location

FORMAT_VERSION = 2


def read_record(file: Location) -> dict[str, Any]:
    """Read a JSON file that `write_record` wrote, in this release or an earlier one."""
    return decode_record(file.read(), file)[0]


def read_if_whole(file: Location) -> dict[str, Any]:
    """For a record that can be made again: it is empty if it is missing or damaged."""
    try:
        return read_record(file)
    except (DamagedError, FileNotFoundError):
        return {}


def write_record(file: Location, record: Mapping[str, Any]) -> None:
    file.write(encode_record(record))


def read_arrays(file: Location) -> dict[str, Array]:
    return decode_arrays(file.read(), file)


def write_arrays(file: Location, arrays: Mapping[str, Any]) -> None:
    file.write(encode_arrays(arrays))


def encode_record(record: Mapping[str, Any]) -> bytes:
    return json.dumps({"format_version": FORMAT_VERSION, **record}, ensure_ascii=False).encode()


def decode_record(content: bytes, file: Location) -> tuple[dict[str, Any], int]:
    """The record, and the format version that it was written in."""
    try:
        record = json.loads(content)
        version = int(record.pop("format_version"))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise DamagedError(f"{file} is damaged, or was not written by recbandit") from None
    if version > FORMAT_VERSION:
        raise InputError(f"{file} has format version {version}; upgrade recbandit to open it")
    return record, version


def encode_arrays(arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def decode_arrays(content: bytes, file: Location) -> dict[str, Array]:
    try:
        with np.load(io.BytesIO(content)) as archive:
            return dict(archive)
    except MemoryError:
        raise
    except Exception:  # The zip and npy readers raise a dozen kinds, by where the damage is.
        raise DamagedError(f"{file} is damaged") from None
