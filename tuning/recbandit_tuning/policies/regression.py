"""Bayesian linear regression, one observation at a time, for several models side by side.

The posterior covariance is kept as a triangular root S, with covariance S S' times the noise's
variance. Unlike an inverse that is updated in place, it cannot lose positive definiteness.
Each model has a row of `roots`, in which column j of S starts at j (j + 1) / 2.
"""

from typing import NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.compiled import inlined, vectorised
from recbandit_envs.core.history import ArmPrior
from recbandit_envs.core.problem import Problem

INTERCEPT_RIDGE = 0.1
"""Nearly flat, so that it does not matter where on its scale the rewards lie."""
LEAST_SHARE = 1e-7
"""Carrying less evidence than this is carrying none."""


class Prior(NamedTuple):
    """By input. The first is the intercept's."""

    means: Floats
    precisions: Floats

    @staticmethod
    def of(problem: Problem, ridge: float, intercept: ArmPrior | None = None) -> "Prior":
        mean, pulls = intercept or ((problem.low + problem.high) / 2, INTERCEPT_RIDGE)
        precisions = np.array([max(pulls, INTERCEPT_RIDGE)] + [ridge] * problem.features)
        return Prior(np.append(mean, np.zeros(problem.features)), precisions)

    def models(self, count: int) -> tuple[Floats, Floats]:
        """The weights, as inputs x models, and the roots."""
        size = len(self.means)
        roots = np.zeros((count, size * (size + 1) // 2))
        roots[:, np.cumsum(np.arange(1, size + 1)) - 1] = self.precisions**-0.5
        return self.means[:, None].repeat(count, axis=1), roots


@inlined
def predicted(weights: Floats, model: int, x: Floats) -> float:
    total = 0.0
    for j in range(len(x)):
        total += weights[j, model] * x[j]
    return total


@vectorised
def deviation(roots: Floats, model: int, x: Floats) -> float:
    """The posterior deviation of x . w, in units of the noise's."""
    variance, column = 0.0, 0
    for j in range(len(x)):
        variance += _project(roots, model, column, j, x) ** 2
        column += j + 1
    return np.sqrt(variance)


@inlined
def intercept_deviation(roots: Floats, model: int, size: int) -> float:
    """The posterior deviation of the first weight alone, which costs far less."""
    variance, column = 0.0, 0
    for j in range(size):
        variance += roots[model, column] ** 2
        column += j + 1
    return np.sqrt(variance)


@vectorised
def regress(
    weights: Floats, roots: Floats, model: int, x: Floats, y: float, variance: float, gain: Floats
) -> float:
    """Carlson's update for the observation y = x . w + noise. `gain` is scratch space.

    Returns the squared error of the prediction over its variance, whose mean is the noise's.
    """
    error, column = y, 0
    for j in range(len(x)):
        error -= weights[j, model] * x[j]
        projection = _project(roots, model, column, j, x)
        before, variance = variance, variance + projection**2
        shrink = np.sqrt(before / variance)
        turn = projection * shrink / before
        gain[j] = 0.0
        for i in range(j + 1):
            entry = roots[model, np.uint64(column + i)]
            roots[model, np.uint64(column + i)] = shrink * entry - turn * gain[i]
            gain[i] += entry * projection
        column += j + 1
    for j in range(len(x)):
        weights[j, model] += gain[j] * (error / variance)
    return error**2 / variance


@vectorised
def fade(
    weights: Floats,
    roots: Floats,
    model: int,
    share: float,
    means: Floats,
    precisions: Floats,
    scratch: Floats,
) -> None:
    """Keep a share of the evidence, so that the posterior goes toward the prior and no further.

    That share of all that is known is kept. The rest of the prior, whose `means` and `precisions`
    are by input, is then observed again. `scratch` is 2 x inputs.
    """
    if share < LEAST_SHARE:
        roots[model] = 0.0
        for j in range(len(means)):
            weights[j, model], roots[model, j * (j + 3) // 2] = means[j], precisions[j] ** -0.5
    elif share < 1:
        widening = share**-0.5
        for entry in range(roots.shape[1]):
            roots[model, entry] *= widening
        x, gain = scratch[0], scratch[1]
        for j in range(len(means)):
            x[:] = 0.0
            x[j] = 1.0
            regress(weights, roots, model, x, means[j], 1 / ((1 - share) * precisions[j]), gain)


@vectorised
def _project(roots: Floats, model: int, column: int, j: int, x: Floats) -> float:
    total = 0.0
    for i in range(j + 1):
        # An unsigned index needs no check for wrapping, which would stop this from vectorising.
        total += roots[model, np.uint64(column + i)] * x[i]
    return total
