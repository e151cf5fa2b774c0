"""Putting rewards on a rating scale: the paper's formulas, and fits to the data."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from recbandit_envs.core.arrays import Floats, unit
from recbandit_envs.world.rewards import CosineReward

Formula = Literal["movielens", "imdb", "imdb-text", "calibrated"]
MAX_LEVELS = 32
FITTED_GRADES = 2001

# Each formula is a staircase in the cosine c, so it is written as its levels and its steps.
_STAIRCASES = {
    # clip(ceil(2 + 10 c) / 2, 0.5, 5)
    "movielens": (np.arange(1, 11) / 2, np.arange(-1, 8) / 10),
    # clip(round(9 sqrt((1 + c) / 2)), 1, 10)
    "imdb": (np.arange(1.0, 11), 2 * (np.arange(1.5, 10) / 9) ** 2 - 1),
    # ceil(10 sqrt((1 + c) / 2)), at least 1
    "imdb-text": (np.arange(1.0, 11), 2 * (np.arange(1, 10) / 10) ** 2 - 1),
}


def cosine_reward(
    formula: Formula, contexts: Floats, arm_features: Floats, histogram: Mapping[float, int]
) -> CosineReward:
    """A calibrated reward pays each level as often, over all users and arms, as the data has it."""
    directions = unit(arm_features)
    if formula == "calibrated":
        levels, shares = rating_levels(histogram)
        stride = 1 + len(contexts) * len(directions) // 2_000_000
        cosines = unit(contexts[::stride]) @ directions.T
        thresholds = np.quantile(cosines, np.cumsum(shares)[:-1].clip(0, 1)).round(12)
    else:
        levels, thresholds = _STAIRCASES[formula]
    return CosineReward(levels, np.eye(len(levels)), thresholds, directions)


def rating_levels(histogram: Mapping[float, int]) -> tuple[Floats, Floats]:
    """The distinct ratings and their shares. Too many are rounded to an even grid."""
    levels = np.array(sorted(histogram))
    counts = np.array([histogram[level] for level in levels], np.float64)
    if len(levels) > MAX_LEVELS:
        grid = np.linspace(levels[0], levels[-1], MAX_LEVELS)
        nearest = np.rint((levels - grid[0]) / (grid[1] - grid[0])).astype(int)
        levels, counts = grid, np.bincount(nearest, counts).astype(np.float64)
    return levels, counts / counts.sum()


def noisy_ratings(levels: Floats, noise: float) -> Floats:
    """Grades x levels: bell curves of width `noise`, with means spread evenly over the scale."""
    scaled = (levels - levels[0]) / (levels[-1] - levels[0])
    width = max(noise / (levels[-1] - levels[0]), 1e-3)
    means = np.linspace(0, 1, FITTED_GRADES)
    # The scale's ends cut a bell curve off and so move its mean. Bisect for the centre.
    low, high = np.full(len(means), -1e3), np.full(len(means), 1e3)
    for _ in range(60):
        centre = (low + high) / 2
        exponents = (centre[:, None] - scaled / 2) * scaled / width**2
        chances = np.exp(exponents - exponents.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        too_low = chances @ scaled < means
        low, high = np.where(too_low, centre, low), np.where(too_low, high, centre)
    return chances
