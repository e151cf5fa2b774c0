"""Half a sweep of a factor model's fit: a Bayesian regression for every user, or for every item.

A rating is predicted as b_u + b_i + p_u . q_i. With the items held fixed, user u's ratings less the
items' biases are regressed on (q_i, 1), which gives (p_u, b_u). The items' own uncertainty is added
to the diagonal of the normal equations, and that is what makes the fit variational.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from recbandit_envs.building.moments import BLOCK, WIDTH, add_clicks, add_listed, term_table
from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.compiled import inlined, kernel, vectorised

TASK_RATINGS = 2**15
UNCERTAINTY_SHARE = 2 / 3
"""How much of the fixed side's variance counts. With all of it, sparse data loses real tastes."""


class Gaussians(NamedTuple):
    """Independent beliefs about factors and then a bias, which is the last column."""

    means: Floats
    variances: Floats


class FixedSide(NamedTuple):
    """The side that is held fixed, in the form that the other side's regressions read."""

    table: Floats
    """From `term_table`."""
    unlisted: Floats
    """The moments of rating everything 0. It is empty unless unlisted pairs are such ratings."""
    size: int
    """The number of factors, and one for the bias."""

    @classmethod
    def of(cls, beliefs: Gaussians, weights: Floats, implicit: bool) -> "FixedSide":
        table, size = term_table(*beliefs, weights, UNCERTAINTY_SHARE), beliefs.means.shape[1]
        if not implicit:
            return cls(table, np.zeros((0, 0)), size)
        terms, variances = table[:, : size + 1], table[:, WIDTH : WIDTH + size + 1]
        return cls(table, terms.T @ terms + np.diag(variances.sum(axis=0)), size)


def regress(
    ratings: Any, fixed: FixedSide, prior: Gaussians, row_weights: Floats
) -> tuple[Gaussians, Floats]:
    """Each row's posterior, and the sum of its expected squared errors, weighted as `fixed` is.

    `ratings` is sparse, and compressed along the side to solve. A rating's precision is the product
    of its two weights.
    """
    table, unlisted, size = fixed
    offsets, rows = ratings.indptr, len(ratings.indptr) - 1
    solved, errors = Gaussians(*np.empty((2, rows, size))), np.empty(rows)

    def solve(first: int, stop: int) -> None:
        data = (offsets[first : stop + 1], ratings.indices, ratings.data, table, unlisted)
        part = Gaussians(solved.means[first:stop], solved.variances[first:stop])
        _regress_rows(*data, prior, row_weights[first:stop], part, errors[first:stop])

    work = offsets + 16 * np.arange(rows + 1)  # A row costs about as much as 16 ratings do.
    cuts = np.unique([*work.searchsorted(range(0, work[-1], TASK_RATINGS)), rows])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(solve, cuts[:-1], cuts[1:]))
    return solved, errors


@kernel
def _regress_rows(
    offsets: Ints,
    others: Ints,
    values: Floats,
    table: Floats,
    unlisted: Floats,
    prior: Gaussians,
    weights: Floats,
    solved: Gaussians,
    errors: Floats,
) -> None:
    size = solved.means.shape[1]
    design = np.empty((WIDTH + 1, BLOCK))
    moments, system = np.empty((WIDTH, WIDTH)), np.zeros((WIDTH + 3, WIDTH))
    for row in range(len(errors)):
        listed = slice(offsets[row], offsets[row + 1])
        if len(unlisted):
            moments[: size + 1, : size + 1] = unlisted
            add_clicks(moments, size, table, others[listed], values[listed])
        else:
            moments[:] = 0.0
            add_listed(moments, size, table, others[listed], values[listed], design)
        means, variances = solved.means[row], solved.variances[row]
        errors[row] = _posterior(moments, weights[row], prior, system, means, variances)


@vectorised
def _posterior(
    moments: Floats,
    weight: float,
    prior: Gaussians,
    system: Floats,
    means: Floats,
    variances: Floats,
) -> float:
    """Fill in one row's means and variances, and return its expected squared error.

    Only the lower triangle of `moments` is read. `system` is scratch space.
    """
    size = len(means)
    for i in range(size + 1):
        for j in range(i + 1):
            system[i, j] = weight * moments[i, j]
    for k in range(size):
        system[k, k] += 1 / prior.variances[k]
        system[size, k] += prior.means[k] / prior.variances[k]
        variances[k] = 1 / system[k, k]
    _solve(system, means)
    # The normal equations give X'X times the means, so the squared error needs no product.
    error = moments[size, size]
    for k in range(size):
        pull = (prior.means[k] - means[k]) / (weight * prior.variances[k])
        error += variances[k] * moments[k, k] + means[k] * (pull - moments[size, k])
    return error


@inlined
def _solve(system: Floats, solution: Floats) -> None:
    """Solve the normal equations by Cholesky factorisation. At this size, LAPACK is slower.

    `system` holds X'X plus the prior, with X'y as an extra last row, and is overwritten. Factoring
    that row with the others does the forward substitution, so only the back substitution remains.
    Three rows of zeros must follow it.
    """
    size = len(solution)
    for j in range(size):
        pivot, scale = system[j], 0.0
        for i in range(j, size + 1, 4):  # Four sums at once, so that none waits for the last.
            a, b, c, d = system[i], system[i + 1], system[i + 2], system[i + 3]
            w, x, y, z = a[j], b[j], c[j], d[j]
            for k in range(j):
                w, x = w - a[k] * pivot[k], x - b[k] * pivot[k]
                y, z = y - c[k] * pivot[k], z - d[k] * pivot[k]
            scale = 1 / np.sqrt(w) if i == j else scale
            a[j], b[j], c[j], d[j] = w * scale, x * scale, y * scale, z * scale
    for j in range(size - 1, -1, -1):
        remainder = system[size, j]
        for k in range(j + 1, size):
            remainder -= system[k, j] * solution[k]
        solution[j] = remainder / system[j, j]
