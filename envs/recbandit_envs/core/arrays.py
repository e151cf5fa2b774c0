"""Array types, and the few array operations that several layers share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def unit(vectors: Floats) -> Floats:
    """Scale each row to length 1. A zero row stays zero, so its cosine with anything is 0."""
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None]
    return vectors / np.where(lengths > 0, lengths, 1.0)


def gather_rows(offsets: Ints, values: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """Some rows of a ragged table, in which row `r` is `values[offsets[r]:offsets[r + 1]]`.

    Returns two arrays with an entry for each value: its row's position in `rows`, and the value.
    """
    starts = offsets[rows]
    lengths = offsets[rows + 1] - starts
    owners = np.repeat(np.arange(len(rows)), lengths)
    within = np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]
    return owners, values[starts[owners] + within]


def extended(old: Array, larger: Array) -> Array:
    """A copy of `larger`, whose first entries along each axis are those of `old`."""
    joined = larger.copy()
    joined[tuple(map(slice, old.shape))] = old
    return joined


def with_mean(array: Array, count: int) -> Array:
    """With `count` more entries along its last axis, each the mean of those that it has."""
    return np.concatenate([array, array.mean(-1, keepdims=True).repeat(count, -1)], -1)


def first_and_last(codes: Ints, count: int) -> tuple[Ints, Ints]:
    """Where each of `count` codes first and last occurs, or len(codes) and 0 if it never does."""
    numbers = np.arange(len(codes), dtype=np.int32)
    first, last = np.full(count, len(codes), np.int32), np.zeros(count, np.int32)
    np.minimum.at(first, codes, numbers)
    np.maximum.at(last, codes, numbers)
    return first, last


def positions_in(chosen: Ints, count: int) -> Ints:
    """For each number below `count`, its position in `chosen`, or -1 if it is not there."""
    positions = np.full(count, -1, np.int32)
    positions[chosen] = np.arange(len(chosen))
    return positions
