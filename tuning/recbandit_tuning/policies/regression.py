"""Bayesian linear regression, one observation at a time, for several models side by side.

The posterior covariance is kept as a triangular root S, with covariance S S' times the noise's
variance. Unlike an inverse that is updated in place, it cannot lose positive definiteness.
Each model has a row of `roots`, in which column j of S starts at j (j + 1) / 2.
"""

import numpy as np

from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.compiled import inlined, vectorised
from recbandit_envs.core.history import ArmPrior
from recbandit_envs.core.problem import Problem

INTERCEPT_RIDGE = 0.1
"""Nearly flat, so that it does not matter where on its scale the rewards lie."""


def prior(
    problem: Problem, ridge: float, models: int, intercept: ArmPrior | None = None
) -> tuple[Floats, Floats]:
    """The weights, as inputs x models, and the roots. The first input is the intercept's."""
    size = problem.features + 1
    weights, roots = np.zeros((size, models)), np.zeros((models, size * (size + 1) // 2))
    weights[0], pulls = intercept or ((problem.low + problem.high) / 2, INTERCEPT_RIDGE)
    precisions = np.array([max(pulls, INTERCEPT_RIDGE)] + [ridge] * problem.features)
    roots[:, np.cumsum(np.arange(1, size + 1)) - 1] = precisions**-0.5
    return weights, roots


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
def _project(roots: Floats, model: int, column: int, j: int, x: Floats) -> float:
    total = 0.0
    for i in range(j + 1):
        # An unsigned index needs no check for wrapping, which would stop this from vectorising.
        total += roots[model, np.uint64(column + i)] * x[i]
    return total
