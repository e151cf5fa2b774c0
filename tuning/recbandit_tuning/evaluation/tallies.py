"""Off-policy estimates, from sums over a log's rows.

A row's *weight* is the policy's chance of the logged item at that position, over its propensity.
Rows are dealt into groups by user, or by step where there are few users, and intervals are over
those groups.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from recbandit_envs.core.arrays import Floats
from recbandit_tuning.evaluation.intervals import (
    Z_TO_DETECT,
    Valuation,
    clopper_pearson,
    variance_of,
)
from recbandit_tuning.evaluation.statistics import Estimate

GROUPS = 256
Rows = Literal["all", "earlier", "later"]
HALVES: dict[Rows, slice] = {"all": slice(None), "earlier": slice(0, 1), "later": slice(1, 2)}
LEAST_ROWS = 20
"""With fewer effective rows, a policy's estimate is too rough to rank it by."""
WORTH_FINDING = 0.1
CLEAR = 3.5
"""So many standard errors put the mean weight clearly above or below 1."""
ROUNDED = 0.02
"""Propensities that were rounded can move it this far."""


class Sums(NamedTuple):
    rows: Any
    rewards: Any
    squared_rewards: Any
    squared_errors: Any
    """Of the reward model, at the logged arm."""
    weights: Any
    squared_weights: Any
    weighted_rewards: Any
    weighted_errors: Any
    predictions: Any
    """Of the reward model, at the policy's own choice."""

    @staticmethod
    def of(array: Floats) -> "Sums":
        """From an array whose last axis has these fields."""
        return Sums._make(np.moveaxis(array, -1, 0))


@dataclass(frozen=True, eq=False)
class Tally:
    """One policy's sums over some of a log's rows, averaged over seeds."""

    groups: Sums
    """By group."""
    effective_rows: float
    """Kish's: as many rows of equal weight would say as much."""
    scale: tuple[float, float]

    @classmethod
    def of(cls, by_seed: Floats, scale: tuple[float, float]) -> Self:
        """From seeds x groups x fields."""
        by_seed = by_seed[:, Sums.of(by_seed[0]).rows > 0]
        each, groups = Sums.of(by_seed), Sums.of(by_seed.mean(axis=0))
        rows, weight = groups.rows.sum(), groups.weights.sum()
        if not weight:
            return cls(groups, 0.0, scale)
        # No seed knows a row's mean weight. Averaging evens out rows as much as it does groups.
        even, fair = weight**2 / rows, groups.rows * weight / rows
        spreads = [np.mean((sums.weights - fair) ** 2) for sums in (groups, each)]
        evening = spreads[0] / spreads[1] if spreads[1] > 0 else 1.0
        squares = even + evening * max(groups.squared_weights.sum() - even, 0.0)
        return cls(groups, float(weight**2 / squares), scale)

    @property
    def rows(self) -> int:
        return round(self.groups.rows.sum())

    @cached_property
    def logged(self) -> Valuation:
        """The logging policy's own reward."""
        mean, influence = _ratio(self.groups.rewards, self.groups.rows)
        return Valuation.of(mean, influence, self.rows, self.scale, self._noise, mean)

    @cached_property
    def self_normalised(self) -> Valuation:
        return self._valuation(
            *_ratio(self.groups.weighted_rewards, self.groups.weights), self._noise
        )

    @cached_property
    def doubly_robust(self) -> Valuation:
        """The model's prediction for the policy's choices, plus its self-normalised error."""
        groups = self.groups
        parts = (
            _ratio(groups.predictions, groups.rows),
            _ratio(groups.weighted_errors, groups.weights),
        )
        (predicted, influence), (error, more) = parts
        mean, noise = (
            np.clip(predicted + error, *self.scale),
            groups.squared_errors.sum() / self.rows,
        )
        return self._valuation(float(mean), influence + more, noise)

    @property
    def gain(self) -> Estimate:
        """The self-normalised estimate less the logging policy's reward."""
        return self.self_normalised.less(self.logged)

    @cached_property
    def mean_weight(self) -> Estimate:
        """It is 1 if the propensities are right, and the log makes all of the policy's choices."""
        mean, influence = _ratio(self.groups.weights, self.groups.rows)
        margin = max(CLEAR * np.sqrt(variance_of(influence)), ROUNDED)
        return Estimate(mean, mean - margin, mean + margin)

    @property
    def coverage(self) -> float:
        """The share of the policy's choices that the log says anything about."""
        return self.mean_weight.mean if self.mean_weight.high < 1 else 1.0

    @property
    def is_overweight(self) -> bool:
        """Whether the propensities are clearly too small."""
        return bool(self.mean_weight.low > 1)

    @property
    def is_estimable(self) -> bool:
        return self.effective_rows >= LEAST_ROWS and self.coverage >= 0.5

    @property
    def loss(self) -> float:
        """Less is better. A policy that cannot be estimated comes after any that can."""
        if self.is_estimable:
            return -self.self_normalised.mean
        low, high = self.scale
        return -low + (high - low) / (1 + self.coverage * self.effective_rows)

    @property
    def gain_worth_finding(self) -> float:
        """A share of the logged reward, counted from the bottom of the scale."""
        low, high = self.scale
        return WORTH_FINDING * (self.logged.mean - low or (high - low) / self.rows)

    def growth_to_tell(self, other: Valuation) -> tuple[float, float]:
        """A gap from another estimate, and how many times as many rows would show it.

        The gap is one worth finding, unless these rows already put it lower.
        """
        own, worth = self.self_normalised, self.gain_worth_finding
        seen = own.less(other)
        gap = min(worth, max(abs(seen.mean), (seen.high - seen.low) / 8)) or worth
        return gap, own.growth_to_detect(gap, other)

    def uniform_rows_to_tell(self, arms: int) -> float:
        """How many rows of uniformly random choices would show that gain, for any one policy."""
        low, high = self.scale
        noise = self._noise or (high - low) ** 2 / self.rows
        return arms * noise * (Z_TO_DETECT / self.gain_worth_finding) ** 2

    @cached_property
    def _noise(self) -> float:
        """The variance of the logged rewards, which all rows measure."""
        mean = self.groups.rewards.sum() / self.rows
        return max(float(self.groups.squared_rewards.sum() / self.rows - mean**2), 0.0)

    def _valuation(self, mean: float, influence: Floats, noise: float) -> Valuation:
        found = Valuation.of(
            mean, influence, self.effective_rows, self.scale, noise, self.logged.mean
        )
        return found.covering(self.coverage, self.scale)

    def curve(self, running: Floats) -> Estimate:
        """The self-normalised estimate so far, from checkpoints x fields. Its band is rougher."""
        sums, (low, high), whole = Sums.of(running), self.scale, self.self_normalised
        with np.errstate(invalid="ignore", divide="ignore"):
            means, kish = (
                sums.weighted_rewards / sums.weights,
                sums.weights**2 / sums.squared_weights,
            )
            bounds = clopper_pearson((means - low) / (high - low), whole.size * kish / kish[-1])
        lower, upper = (low + (high - low) * self.coverage * bound for bound in bounds)
        return Estimate(means, lower, upper + (high - low) * (1 - self.coverage))


def _ratio(totals: Floats, sizes: Floats) -> tuple[float, Floats]:
    """Their sums' ratio, and how far each group moves it. Without any size, the ratio is NaN."""
    if not (size := sizes.sum()):
        return np.nan, np.zeros(len(sizes))
    mean = float(totals.sum() / size)
    return mean, (totals - mean * sizes) / size
