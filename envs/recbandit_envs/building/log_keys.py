"""Telling one logged row from another, in any file. Keys are stored, so they must never change."""

import numpy as np
import pyarrow as pa
import xxhash

from recbandit_envs.core.arrays import Array, Floats, Ints
from recbandit_envs.core.errors import InputError
from recbandit_envs.files.rows import Column


def keys_of(*columns: Column | Array) -> Array:
    """A 64-bit hash of each row of these columns."""
    keys: Array = np.zeros(1, np.uint64)
    for column in columns:
        if isinstance(column, Column):
            hashes = map(xxhash.xxh3_64_intdigest, column.distinct.cast(pa.binary()).to_pylist())
            bits = np.fromiter(hashes, np.uint64, len(column.distinct))[column.codes]
        else:
            bits = (column + 0.0 if column.dtype.kind == "f" else column).view(np.uint64)
        keys = keys ^ bits
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's mixing.
            keys = (keys ^ (keys >> np.uint64(31))) * np.uint64(multiplier) + np.uint64(1)
    return keys


def timed_keys(users: Column | None, items: Column, times: Floats) -> Array:
    """For rows that name no request. Times count to the millisecond, which a spreadsheet keeps."""
    nobody = Column(pa.array([""]), np.zeros(len(times), np.int32))
    return keys_of(users or nobody, items, np.round(times, 3))


def occurrences(keys: Array) -> Ints:
    """For each row, how many earlier ones have its key."""
    order, counts = np.argsort(keys, kind="stable"), np.empty(len(keys), np.int64)
    counts[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    return counts


def first_rows(keys: Array, rewards: Floats) -> Ints:
    """The first of each key's rows, which must agree on their reward."""
    _, firsts, index = np.unique(keys, return_index=True, return_inverse=True)
    for row in np.flatnonzero(rewards != rewards[firsts[index]])[:1]:
        raise InputError(
            f"rows {firsts[index[row]] + 1:,} and {row + 1:,} of the data are the same item in the "
            "same request, with different rewards; keep one row, with the final reward"
        )
    return np.sort(firsts)
