"""Intervals and comparisons over seeds or users, as plain functions of arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from recbandit_envs.core.arrays import Floats

ROUNDING = 1e-9
"""The same rewards, added in another order, differ by less than this."""


class Estimate(NamedTuple):
    """A mean with its 95% interval. From a single seed, the bounds are NaN."""

    mean: Any
    low: Any
    high: Any

    @property
    def is_negative(self) -> bool:
        return bool(self.high < -ROUNDING)

    @property
    def is_positive(self) -> bool:
        return bool(self.low > ROUNDING)


def estimate(samples: Floats) -> Estimate:
    """Student's t interval for the mean along the first axis."""
    count, mean = len(samples), samples.mean(axis=0)
    if count < 2:
        return Estimate(mean, mean * np.nan, mean * np.nan)
    margin = stdtrit(count - 1, 0.975) * samples.std(axis=0, ddof=1) / np.sqrt(count)
    return Estimate(mean, mean - margin, mean + margin)


def contenders(losses: Sequence[Floats]) -> list[int]:
    """The policy with the least loss, then those that paired samples cannot separate from it.

    It is the winner only if it is alone. Requiring a two-sided 95% test against every rival holds
    false winners to 5% with no further correction (Hung and Fithian, 2019).
    """
    leader, *rivals = np.argsort([loss.mean() for loss in losses], kind="stable").tolist()
    tied = (rival for rival in rivals if not estimate(losses[leader] - losses[rival]).is_negative)
    return [leader, *tied]
