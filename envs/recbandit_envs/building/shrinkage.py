"""Genres' mean ratings by period, each pulled toward the whole by as much as the data supports.

A cell's mean is the overall mean, plus the genre's effect, plus the period's, plus what is left.
Each kind of effect is taken to be Gaussian, with the variance that makes the data most likely.
"""

import numpy as np

from recbandit_envs.core.arrays import Floats

SIZES = np.geomspace(1e-6, 10, 120)
"""The variances that are tried, as shares of one rating's."""
LEAST_EVIDENCE = 5.0
"""In log-likelihood. Effects that gain less than this over none at all are taken to be noise."""
POOLED_RATINGS = 20
"""A genre's variance starts as that of all ratings, which is worth this many of its own."""


def shrunken_means(counts: Floats, sums: Floats, squares: Floats) -> Floats:
    """Periods x genres, from each cell's number of ratings, their sum and their sum of squares."""
    overall = sums.sum() / counts.sum()
    pooled = max(squares.sum() / counts.sum() - overall**2, 1e-12)
    by_genre = counts.sum(axis=0)
    errors = squares.sum(axis=0) - sums.sum(axis=0) ** 2 / np.maximum(by_genre, 1)
    precisions = counts * (by_genre + POOLED_RATINGS) / (errors + POOLED_RATINGS * pooled)

    residuals, means = sums / np.maximum(counts, 1) - overall, np.full(counts.shape, overall)
    for axis in ((0,), (1,), ()):  # The genres' effects, the periods', and each cell's own.
        weights = precisions.sum(axis, keepdims=True)
        effects = (precisions * residuals).sum(axis, keepdims=True) / np.maximum(weights, 1e-300)
        means += effects * shares_to_keep(effects, weights, pooled)
        residuals = residuals - effects
    return means


def shares_to_keep(effects: Floats, precisions: Floats, pooled: float) -> Floats:
    """How much of each measured effect to keep."""

    def shares(size: float) -> Floats:
        return 1 - 1 / (1 + size * pooled * precisions)

    def evidence(size: float) -> float:
        kept = shares(size)
        return float(np.sum(np.log1p(-kept) + kept * precisions * effects**2)) / 2

    best = max(SIZES, key=evidence)
    return shares(best if evidence(best) > LEAST_EVIDENCE else 0.0)
