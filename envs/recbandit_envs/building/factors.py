"""Biased matrix factorisation, by alternating least squares."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from recbandit_envs.building.sample import Events
from recbandit_envs.core.arrays import Array, Floats, Ints
from recbandit_envs.core.compiled import kernel, vectorised

RANK = 24
SWEEPS = 6
BIAS_RIDGE = 3.0
FACTOR_RIDGE = 14.0
"""For ratings scaled to variance 1. Chosen on MovieLens 1M."""


class Factors(NamedTuple):
    """A predicted rating is the product of a user's row and an item's. Both include biases."""

    users: Floats
    items: Floats

    def predict(self, events: Events) -> Floats:
        predictions = np.zeros(len(events.users))
        for users, items in zip(self.users.T.copy(), self.items.T.copy(), strict=True):
            predictions += users[events.users] * items[events.items]
        return predictions


def fit_biases(events: Events, item_count: int) -> Factors:
    """The mean rating plus a term for the user and a term for the item."""
    users, items = events.users.astype(np.intp), events.items.astype(np.intp)
    mean = events.values.mean(dtype=np.float64)
    residuals = events.values - mean
    user_weight = np.bincount(users, minlength=len(events.hashes)) + BIAS_RIDGE
    item_weight = np.bincount(items, minlength=item_count) + BIAS_RIDGE
    user_bias = np.zeros(len(user_weight))
    for _ in range(4):
        item_bias = np.bincount(items, residuals - user_bias[users], item_count) / item_weight
        user_bias = np.bincount(users, residuals - item_bias[items], len(user_bias)) / user_weight
    return Factors(
        np.column_stack([mean + user_bias, np.ones_like(user_bias)]),
        np.column_stack([np.ones_like(item_bias), item_bias]),
    )


def fit_factors(events: Events, item_count: int, start: Factors | None = None) -> Factors:
    """Factors and biases together. `start` is a fit to nearly the same ratings."""
    mean = events.values.mean(dtype=np.float64)
    spread = float(events.values.std(dtype=np.float64)) or 1.0
    scaled = ((events.values - mean) / spread).astype(np.float32)
    # Built from row offsets, so that repeated ratings are not added together.
    offsets = np.searchsorted(events.users, np.arange(len(events.hashes) + 1)).astype(np.int32)
    by_user = csr_array((scaled, events.items, offsets), (len(events.hashes), item_count))
    by_item = by_user.tocsc()
    if start:
        items = start.items[:, : RANK + 1].copy()
    else:
        items = np.random.default_rng(0).normal(0, 0.1, (item_count, RANK + 1))
    for _ in range(2 if start else SWEEPS):
        users = _regress(by_user, items)
        items = _regress(by_item, users)
    factors, bias = spread * users[:, :RANK], mean + spread * users[:, RANK]
    return Factors(
        np.column_stack([factors, np.full(len(users), spread), bias]),
        np.column_stack([items, np.ones(len(items))]),
    )


def _regress(ratings: Any, others: Floats) -> Floats:
    """One side's factors and, last, its bias, by ridge regression on the other side's."""
    solved = np.empty((len(ratings.indptr) - 1, RANK + 1))

    def solve(first: int) -> None:
        offsets, rows = ratings.indptr[first : first + 513], solved[first : first + 512]
        _regress_rows(offsets, ratings.indices, ratings.data, others, rows)

    # The products are too small for BLAS's own threads to help.
    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(solve, range(0, len(solved), 512)))
    return solved


@kernel
def _regress_rows(
    offsets: Ints, columns: Ints, values: Array, others: Floats, solved: Floats
) -> None:
    # A line of the design is (the other's factors, 1, rating - the other's bias).
    design = np.ones((512, RANK + 2))
    moments, product = np.empty((RANK + 2, RANK + 2)), np.empty((RANK + 2, RANK + 2))
    for row in range(len(solved)):
        moments[:] = 0.0
        for k in range(RANK + 1):
            moments[k, k] = FACTOR_RIDGE if k < RANK else BIAS_RIDGE
        # A slab at a time, which stays in the cache however many ratings an item has.
        for start in range(offsets[row], offsets[row + 1], len(design)):
            count = min(len(design), offsets[row + 1] - start)
            for entry in range(count):
                other = np.uint64(columns[start + entry])
                for k in range(RANK):
                    design[entry, k] = others[other, k]
                design[entry, RANK + 1] = values[start + entry] - others[other, RANK]
            np.dot(design[:count].T, design[:count], product)
            moments += product
        _solve(moments, solved[row])


@vectorised
def _solve(moments: Floats, solution: Floats) -> None:
    """Solve the normal equations by Cholesky's method. At this size, calling LAPACK costs more.

    The last row of `moments` is the right-hand side, so factoring also substitutes forwards.
    """
    size = len(solution)
    for j in range(size):
        for i in range(j, size + 1):
            rest = moments[i, j]
            for k in range(j):
                rest -= moments[i, k] * moments[j, k]
            moments[i, j] = np.sqrt(rest) if i == j else rest / moments[j, j]
    for j in range(size - 1, -1, -1):
        rest = moments[size, j]
        for k in range(j + 1, size):
            rest -= moments[k, j] * solution[k]
        solution[j] = rest / moments[j, j]
