"""Biased matrix factorisation, by alternating least squares.

User u's rating of item i is predicted as

    mean + b_u + b_i + p_u . q_i,

with biases b, and factors p and q of length RANK. Each iteration solves a ridge regression for
every user with the items fixed, and then for every item with the users fixed.
"""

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
ITERATIONS = 6
BIAS_RIDGE = 3.0
FACTOR_RIDGE = 14.0
"""For ratings scaled to variance 1. Chosen on MovieLens 1M."""


class Factors(NamedTuple):
    """A fitted model. A predicted rating is the dot product of a user's row and an item's row.

    The biases are the last two columns, each of which meets a constant on the other side. With s
    the ratings' standard deviation, `fit_factors` gives

        users[u] = (s p_u, s, mean + s b_u)
        items[i] = (q_i, b_i, 1)

    where p, q and b are fitted to standardised ratings. `fit_biases` gives only (mean + b_u, 1) and
    (1, b_i).
    """

    users: Floats
    items: Floats

    def predict(self, events: Events) -> Floats:
        predictions = np.zeros(len(events.users))
        for users, items in zip(self.users.T.copy(), self.items.T.copy(), strict=True):
            predictions += users[events.users] * items[events.items]
        return predictions


def fit_biases(events: Events, item_count: int) -> Factors:
    """Fit the baseline without factors: the mean rating plus a user's bias and an item's bias."""
    users, items = events.users.astype(np.intp), events.items.astype(np.intp)
    mean = events.values.mean(dtype=np.float64)
    residuals = events.values - mean
    user_weight = np.bincount(users, minlength=len(events.user_hashes)) + BIAS_RIDGE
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
    """Fit factors and biases together.

    `start` is an earlier fit to nearly the same ratings, from which two iterations are enough.
    """
    mean = events.values.mean(dtype=np.float64)
    spread = float(events.values.std(dtype=np.float64)) or 1.0
    scaled = ((events.values - mean) / spread).astype(np.float32)
    # Built from row offsets, so that repeated ratings are not added together.
    offsets = np.searchsorted(events.users, np.arange(len(events.user_hashes) + 1)).astype(np.int32)
    by_user = csr_array((scaled, events.items, offsets), (len(events.user_hashes), item_count))
    by_item = by_user.tocsc()
    if start:
        items = start.items[:, : RANK + 1].copy()
    else:
        items = np.random.default_rng(0).normal(0, 0.1, (item_count, RANK + 1))
    for _ in range(2 if start else ITERATIONS):
        users = _regress(by_user, items)
        items = _regress(by_item, users)
    factors, bias = spread * users[:, :RANK], mean + spread * users[:, RANK]
    return Factors(
        np.column_stack([factors, np.full(len(users), spread), bias]),
        np.column_stack([items, np.ones(len(items))]),
    )


def _regress(ratings: Any, fixed: Floats) -> Floats:
    """Half an iteration: solve for the users with the items `fixed`, or the other way round.

    `ratings` is sparse, and compressed along the side to solve. `fixed` and the result have a row
    for each user or item: RANK factors and then the bias, together because one regression gives
    both.
    """
    solved = np.empty((len(ratings.indptr) - 1, RANK + 1))

    def solve(first: int) -> None:
        offsets, block = ratings.indptr[first : first + 513], solved[first : first + 512]
        _regress_rows(offsets, ratings.indices, ratings.data, fixed, block)

    # The products are too small for BLAS's threads to help.
    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(solve, range(0, len(solved), 512)))
    return solved


@kernel
def _regress_rows(
    offsets: Ints, columns: Ints, values: Array, fixed: Floats, solved: Floats
) -> None:
    """Fill each row of `solved` by ridge regression on its ratings, which are given in CSR form.

    A row of `design` is (the fixed side's factors, 1, rating - the fixed side's bias). The target
    is its last column so that, for speed, one matrix product gives both X'X and X'y in `moments`.
    """
    design = np.ones((512, RANK + 2))
    moments, product = np.empty((RANK + 2, RANK + 2)), np.empty((RANK + 2, RANK + 2))
    for row in range(len(solved)):
        moments[:] = 0.0
        for k in range(RANK + 1):
            moments[k, k] = FACTOR_RIDGE if k < RANK else BIAS_RIDGE
        # Ratings are taken in blocks that fit in the CPU's cache, however many an item has.
        for start in range(offsets[row], offsets[row + 1], len(design)):
            count = min(len(design), offsets[row + 1] - start)
            for entry in range(count):
                other = np.uint64(columns[start + entry])
                for k in range(RANK):
                    design[entry, k] = fixed[other, k]
                design[entry, RANK + 1] = values[start + entry] - fixed[other, RANK]
            np.dot(design[:count].T, design[:count], product)
            moments += product
        _solve(moments, solved[row])


@vectorised
def _solve(moments: Floats, solution: Floats) -> None:
    """Solve the normal equations by Cholesky factorisation. At this size, LAPACK is slower.

    `moments` holds X'X plus the ridge, with X'y as an extra last row, and is overwritten. Factoring
    that row with the others does the forward substitution, so only the back substitution remains.
    """
    size = len(solution)
    for j in range(size):
        for i in range(j, size + 1):
            remainder = moments[i, j]
            for k in range(j):
                remainder -= moments[i, k] * moments[j, k]
            moments[i, j] = np.sqrt(remainder) if i == j else remainder / moments[j, j]
    for j in range(size - 1, -1, -1):
        remainder = moments[size, j]
        for k in range(j + 1, size):
            remainder -= moments[k, j] * solution[k]
        solution[j] = remainder / moments[j, j]
