"""The sums of products behind one user's regression, or one item's. Most of a fit's time goes here.

A *term* is an input of the regression, or its target. With the target last, one symmetric matrix
holds X'X, X'y and y'y. Only its lower triangle is filled.
"""

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.compiled import kernel, vectorised

WIDTH = 27
"""The most terms. Loops of a fixed length are unrolled, and products are taken 3 x 3 at a time."""
BLOCK = 112
"""So many ratings' terms fit in the CPU's first cache. It is a multiple of 16."""


def term_table(means: Floats, variances: Floats, weights: Floats, share: float) -> Floats:
    """For each user or item, its weighted terms and then that `share` of their variances.

    The terms are its factors, a 1 for the other side's bias, and the target if the rating were 0.
    Each half is padded with zeros to WIDTH, and a last row is all zeros.
    """
    # numpy asks for large pages, which make reading rows at random much quicker. numba does not.
    table = np.zeros((len(means) + 1, 2 * WIDTH + 1))
    _fill(table, means, variances, weights, share)
    return table


@kernel
def _fill(table: Floats, means: Floats, variances: Floats, weights: Floats, share: float) -> None:
    bias = means.shape[1] - 1
    for row in range(len(means)):
        terms, spreads, root = table[row], table[row, WIDTH:], np.sqrt(weights[row])
        for k in range(bias):
            terms[k], spreads[k] = root * means[row, k], share * root**2 * variances[row, k]
        terms[bias], terms[bias + 1] = root, -root * means[row, bias]
        spreads[bias + 1] = share * root**2 * variances[row, bias]


@vectorised
def add_listed(
    moments: Floats, size: int, table: Floats, others: Ints, values: Floats, design: Floats
) -> None:
    """Add the moments of ratings whose rows of `table` are `others`, and whose target is `size`.

    `design` is scratch space, of WIDTH + 1 x BLOCK. Its last row sums the terms' variances.
    """
    variances = design[WIDTH, : WIDTH + 1]
    variances[:] = 0.0
    for start in range(0, len(others), BLOCK):
        count = min(BLOCK, len(others) - start)
        padded = _gather(table, others[start : start + count], design, variances)
        targets, weights, block = design[size], design[size - 1], values[start:]
        for entry in range(count):
            targets[entry] += block[entry] * weights[entry]
        _add_products(moments, size + 1, design, padded)
    for k in range(size + 1):
        moments[k, k] += variances[k]


@vectorised
def add_clicks(moments: Floats, size: int, table: Floats, others: Ints, values: Floats) -> None:
    """As for `add_listed`, where `moments` already counts every pair as a rating of 0."""
    for entry in range(len(others)):
        terms = table[others[entry]]
        value = values[entry] * terms[size - 1]
        for k in range(size):
            moments[size, k] += value * terms[k]
        moments[size, size] += value * (value + 2 * terms[size])


@vectorised
def _gather(table: Floats, rows: Ints, design: Floats, variances: Floats) -> int:
    """Copy rows of `table` into columns of `design`. Returns their number, once padded with zeros.

    Four are read at a time, so that their cache misses overlap.
    """
    count, zeros = len(rows), len(table) - 1
    for at in range(0, count, 4):
        a = table[rows[at]]
        b = table[rows[at + 1] if at + 1 < count else zeros]
        c = table[rows[at + 2] if at + 2 < count else zeros]
        d = table[rows[at + 3] if at + 3 < count else zeros]
        for k in range(table.shape[1] - WIDTH):
            variances[k] += a[WIDTH + k] + b[WIDTH + k] + c[WIDTH + k] + d[WIDTH + k]
        for k in range(WIDTH):
            four = design[k, at:]
            four[0], four[1], four[2], four[3] = a[k], b[k], c[k], d[k]
    return -(-count // 4) * 4


@vectorised
def _add_products(moments: Floats, terms: int, design: Floats, count: int) -> None:
    """Add `design @ design.T`. Nine sums stay in registers, which at this size beats BLAS."""
    for i in range(0, terms, 3):
        a, b, c = design[i], design[i + 1], design[i + 2]
        for j in range(0, i + 1, 3):
            x, y, z = design[j], design[j + 1], design[j + 2]
            ax = ay = az = bx = by = bz = cx = cy = cz = 0.0
            for k in range(count):
                ax, ay, az = ax + a[k] * x[k], ay + a[k] * y[k], az + a[k] * z[k]
                bx, by, bz = bx + b[k] * x[k], by + b[k] * y[k], bz + b[k] * z[k]
                cx, cy, cz = cx + c[k] * x[k], cy + c[k] * y[k], cz + c[k] * z[k]
            for row, sums in enumerate(((ax, ay, az), (bx, by, bz), (cx, cy, cz))):
                for column in range(3):
                    moments[i + row, j + column] += sums[column]
