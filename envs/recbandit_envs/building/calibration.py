"""Putting rewards on a rating scale, by a published formula or by a fit to the data.

The formulas are from "Simulated Contextual Bandits for Personalization Tasks from Recommendation
Datasets". A *level* is a rating that can be paid, and a *grade* is a distribution over the levels.
"""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from recbandit_envs.core.arrays import Floats, unit
from recbandit_envs.core.facts import histogram_of
from recbandit_envs.world.rewards import CosineReward

Formula = Literal["movielens", "imdb", "imdb-text", "calibrated"]
FITTED_GRADES = 2001
CLICK_GRADES = 20_001
"""More, since click rates can be tiny."""

# Each formula is a step function of the cosine c, so it is stored as (levels, thresholds): the
# reward rises by one level at each threshold.
_STEP_FUNCTIONS = {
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
    """A reward that rises with the cosine of a user's context and an arm's features.

    `contexts` is users x features and `arm_features` is arms x features. The `calibrated` formula
    puts its thresholds at quantiles of the cosines, so that over all users and arms each level is
    paid as often as it occurs in `histogram`, the data's count of each rating.
    """
    directions = unit(arm_features)
    if formula == "calibrated":
        data = histogram_of(histogram)
        levels, shares = np.array(data["levels"]), data["shares"]
        # About two million cosines are enough for the quantiles.
        stride = 1 + len(contexts) * len(directions) // 2_000_000
        cosines = unit(contexts[::stride]) @ directions.T
        thresholds = np.quantile(cosines, np.cumsum(shares)[:-1].clip(0, 1)).round(12)
    else:
        levels, thresholds = _STEP_FUNCTIONS[formula]
    return CosineReward(levels, np.eye(len(levels)), thresholds, directions)


def hits_and_misses(levels: Floats, values: Floats) -> Floats:
    """As for `noisy_ratings`, where most pairs pay the lowest level, which is 0.

    A hit pays one of the data's `values` above 0, at random. Past the mean of those, where there
    are no misses left, more and more hits pay the highest level.
    """
    if len(levels) == 2:
        return noisy_ratings(levels, 0.0)
    nearest = np.rint(np.interp(values[values > 0], levels, np.arange(len(levels)))).astype(int)
    hit = np.bincount(nearest, minlength=len(levels)) / len(nearest)
    corners = np.array([levels == levels[0], hit, levels == levels[-1]])
    means = np.linspace(levels[0], levels[-1], CLICK_GRADES)
    return np.column_stack([np.interp(means, corners @ levels, c) for c in corners.T]).round(12)


def noisy_ratings(levels: Floats, noise: float) -> Floats:
    """The probability of each level in each grade of a fitted reward, as grades x levels.

    Each row is a Gaussian with standard deviation `noise`, restricted to `levels`. The rows' means
    are evenly spaced from the lowest level to the highest.
    """
    if len(levels) == 2:
        return np.linspace([1.0, 0.0], [0.0, 1.0], CLICK_GRADES)
    scaled = (levels - levels[0]) / (levels[-1] - levels[0])
    deviation = max(noise / (levels[-1] - levels[0]), 1e-3)
    means = np.linspace(0, 1, FITTED_GRADES)
    # Truncating a Gaussian moves its mean, so bisect for the centre that gives each wanted mean.
    low, high = np.full(len(means), -1e3), np.full(len(means), 1e3)
    for _ in range(60):
        centre = (low + high) / 2
        exponents = (centre[:, None] - scaled / 2) * scaled / deviation**2
        chances = np.exp(exponents - exponents.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        too_low = chances @ scaled < means
        low, high = np.where(too_low, centre, low), np.where(too_low, high, centre)
    return chances.round(9)  # The last bits vary by machine, and would change the digest.
