"""Intervals that hold for rare clicks and uneven weights, where the normal one is too narrow.

An estimate gets Clopper and Pearson's interval at an effective sample size (Korn and Graubard,
1998). Two of those give the interval of a difference, by Zou and Donner's (2008) method.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from recbandit_envs.core.arrays import Floats
from recbandit_tuning.evaluation.statistics import Estimate

Z = float(ndtri(0.975))
Z_TO_DETECT = Z + float(ndtri(0.8))
"""A gap of so many standard errors is found four times in five."""


class Valuation(NamedTuple):
    """An estimate of a policy's reward, with all that comparing it with another takes."""

    mean: float
    below: float
    """How far the 95% interval reaches below the mean for sampling error, and next, above it."""
    above: float
    size: float
    """The effective sample size of the interval."""
    error: float
    """The standard error."""
    influence: Floats
    """How far each group of rows moves the mean."""
    unseen: tuple[float, float] = (0.0, 0.0)
    """How much further down and up it reaches, for choices that the log never made."""

    @staticmethod
    def of(
        mean: float,
        influence: Floats,
        rows: float,
        scale: tuple[float, float],
        noise: float,
        usual: float,
    ) -> "Valuation":
        """`rows` is Kish's effective number. The whole log has the mean `usual`, and that `noise`.

        The size is the lesser of what the weights imply and what the groups' variance does. A
        reward between the ends of its scale varies less than a click would, so a row counts more.
        """
        low, high = scale
        if np.isnan(mean):
            return Valuation(mean, np.nan, np.nan, 0.0, np.inf, influence)
        share, variance = float(np.clip((mean - low) / (high - low), 0, 1)), variance_of(influence)
        size = rows * (
            (usual - low) * (high - usual) / noise if noise > 0 and low < usual < high else 1
        )
        if variance > 1e-24 * (high - low) ** 2 and 0 < share < 1:
            size = min(size, share * (1 - share) * (high - low) ** 2 / variance)
        size *= (Z / stdtrit(max(min(len(influence), rows) - 1, 1), 0.975)) ** 2
        lower, upper = (low + (high - low) * float(end) for end in clopper_pearson(share, size))
        error = np.sqrt(max(variance, noise / rows))
        return Valuation(mean, mean - lower, upper - mean, size, error, influence)

    def covering(self, coverage: float, scale: tuple[float, float]) -> "Valuation":
        """If it holds for only a share of the policy's choices, the rest could pay anything."""
        low, high = scale
        if np.isnan(self.mean):
            return self._replace(unseen=scale)
        room = (self.mean - self.below - low, high - self.mean - self.above)
        return self._replace(unseen=((1 - coverage) * room[0], (1 - coverage) * room[1]))

    @property
    def estimate(self) -> Estimate:
        if np.isnan(self.mean):  # Only the scale is known.
            return Estimate(self.mean, *self.unseen)
        reach = self.below + self.unseen[0], self.above + self.unseen[1]
        return Estimate(self.mean, self.mean - reach[0], self.mean + reach[1])

    def less(self, other: "Valuation") -> Estimate:
        """The difference, paired by group."""
        gap, rho = self.mean - other.mean, self._correlation(other)
        down = _combined(self.below, other.above, rho) + self.unseen[0] + other.unseen[1]
        up = _combined(self.above, other.below, rho) + self.unseen[1] + other.unseen[0]
        return Estimate(gap, gap - down, gap + up)

    def growth_to_detect(self, gap: float, other: "Valuation") -> float:
        """How many times as many rows would show that gap between the two, four times in five."""
        return (
            Z_TO_DETECT * _combined(self.error, other.error, self._correlation(other)) / gap
        ) ** 2

    def _correlation(self, other: "Valuation") -> float:
        lengths = np.linalg.norm(self.influence) * np.linalg.norm(other.influence)
        return float(self.influence @ other.influence / lengths) if lengths else 0.0


def variance_of(influence: Floats) -> float:
    groups = len(influence)
    return float(influence @ influence * groups / max(groups - 1, 1))


def clopper_pearson(share: Any, size: Any) -> tuple[Any, Any]:
    """The 95% bounds of a proportion. Neither the size nor the successes need be whole."""
    successes = np.clip(share, 0, 1) * size
    failures = size - successes
    low = np.where(successes > 0, betaincinv(successes, failures + 1, 0.025), 0.0)
    return low, np.where(failures > 0, betaincinv(successes + 1, failures, 0.975), 1.0)


def _combined(first: float, second: float, correlation: float) -> float:
    return float(np.sqrt(max(first**2 + second**2 - 2 * correlation * first * second, 0.0)))
