"""Letting each item's level change from period to period, by as much as the data supports.

Each kind of change has the size that makes the held-out ratings most likely. One that is not
clearly better than no change at all is left out.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.special import gammaln

from recbandit_envs.building.contexts import rounded
from recbandit_envs.building.shrinkage import LEAST_EVIDENCE, POOLED_RATINGS, shares_to_keep
from recbandit_envs.building.threads import in_threads
from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.history import click_worth
from recbandit_envs.core.lifespans import age_groups
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.rewards import LEAST_CHANCE, DriftingClicks, DriftingRatings, FittedReward

SIZES = np.geomspace(0.002, 2, 7)
"""The variances of an item's own drift that are tried, as shares of one rating's."""
PERSISTENCES = (0.0, 0.5, 0.8, 0.95, 0.99)
"""Its correlations from one period to the next."""
PRIOR_CLICKS = np.geomspace(0.03, 3000, 26)
"""What a lift of 1 may be worth."""


def with_drift(env: Environment) -> Environment:
    """`env` has a timeline, and a fitted reward that does not change."""
    steady = env.reward
    assert isinstance(steady, FittedReward) and env.lifespans
    arrivals, arrival_of = np.unique(env.lifespans.arrivals, return_inverse=True)
    ages = age_groups(np.arange(len(env.periods))[:, None] - arrivals).astype(np.int8)
    ages = ages.take(arrival_of, axis=1)
    kind, find = (DriftingClicks, _lifts) if env.implicit else (DriftingRatings, _shifts)
    arrays = (steady.levels, steady.chances, steady.user_factors, steady.arm_factors)
    changes = find(env, steady, ages)
    changes *= env.open_arms
    return replace(env, reward=kind(*arrays, rounded(changes)))


def _shifts(env: Environment, steady: FittedReward, ages: Ints) -> Floats:
    """Periods x arms: what all items share at an age, plus an autoregression for each."""
    assert env.held_out and env.held_out_periods is not None
    (users, arms, values), periods = env.held_out, env.held_out_periods
    sides = zip(steady.user_factors.T, steady.arm_factors.T, strict=True)
    errors = values - sum(by_user[users] * by_arm[arms] for by_user, by_arm in sides)
    errors -= (offset := errors.mean())
    pooled, count = max(float(errors.var()), 1e-12), len(env.arm_ids)
    squares = np.bincount(arms, errors**2, count) + POOLED_RATINGS * pooled
    weights = ((np.bincount(arms, minlength=count) + POOLED_RATINGS) / squares)[arms]

    def means_by(groups: Ints, size: int) -> tuple[Floats, Floats]:
        precisions = np.bincount(groups, weights, size).astype(np.float64, copy=False)
        sums = np.bincount(groups, weights * errors, size)
        return np.divide(sums, precisions, out=sums, where=precisions > 0), precisions

    effects, precisions = means_by(ages[periods, arms], int(ages.max()) + 1)
    by_age = effects * shares_to_keep(effects, precisions, pooled)
    errors -= by_age[ages[periods, arms]]
    means, precisions = (p.reshape(ages.shape) for p in means_by(periods * count + arms, ages.size))
    shifts = smoothed(means, precisions, pooled * SIZES)
    for of_period, its_ages in zip(shifts, ages, strict=True):
        of_period += offset + by_age[its_ages]
    return shifts


def smoothed(means: Floats, precisions: Floats, sizes: Floats) -> Floats:
    """The expected autoregression behind each column of `means`, which is periods x arms."""

    def filtered(size: float, persistence: float) -> Iterator[tuple[Floats, Floats]]:
        """For each period, the level and its variance as the earlier periods predict them."""
        level, variance = np.zeros(means.shape[1]), np.full(means.shape[1], size)
        for mean, precision in zip(means, precisions, strict=True):
            yield level, variance
            variance = variance / (1 + variance * precision)
            level = persistence * (level + variance * precision * (mean - level))
            variance = size + persistence**2 * (variance - size)

    def evidence(guess: tuple[float, float]) -> float:
        total = 0.0
        for mean, precision, (level, variance) in zip(
            means, precisions, filtered(*guess), strict=True
        ):
            spread = 1 + variance * precision
            total += precision @ (mean**2 - (mean - level) ** 2 / spread) - np.log(spread).sum()
        return total / 2

    guesses = list(product(sizes, PERSISTENCES))
    evidences = list(in_threads(evidence, guesses))
    best = guesses[np.argmax(evidences)]
    found, later = np.zeros(means.shape), np.zeros(means.shape[1])
    if max(evidences) > LEAST_EVIDENCE:  # The backward pass of de Jong's smoother.
        for at, (level, variance) in reversed(list(enumerate(filtered(*best)))):
            later = precisions[at] * (means[at] - level) + best[1] * later
            later /= 1 + variance * precisions[at]
            found[at] = level + variance * later
    return found


def _lifts(env: Environment, steady: FittedReward, ages: Ints) -> Floats:
    """Periods x arms: a product of lifts for the period, the age, the item and then the cell."""
    assert env.held_out and env.held_out_periods is not None
    (users, arms, values), periods = env.held_out, env.held_out_periods
    clicks, expected = np.zeros((2, *ages.shape))
    np.add.at(clicks, (periods, arms), values * env.open_arms[periods, arms])
    stays = np.unique(users * np.int64(len(ages)) + periods)
    stay_users, stay_periods = np.divmod(stays, len(ages))
    once = replace(env, visits=1)  # A click counts once, even if it may be shown again.
    for period, rows in env.in_blocks(stay_periods):
        chances = steady.predictions(period, stay_users[rows]).clip(LEAST_CHANCE)
        expected[period] += chances.sum(axis=0, where=once.open_to(stay_users[rows], period))

    clicks, expected = np.array([clicks, expected]) / click_worth(values)
    lifts = np.full(ages.shape, clicks.sum() / max(expected.sum(), 1e-300))
    by_period, by_arm = np.indices(ages.shape)
    for groups in (by_period, ages, by_arm, by_period * ages.shape[1] + by_arm):
        totals = np.array(
            [np.bincount(groups.ravel(), cells.ravel()) for cells in (clicks, lifts * expected)]
        )
        lifts *= shrunken_ratios(*totals)[groups]
    return lifts


def shrunken_ratios(counts: Floats, expected: Floats) -> Floats:
    """Poisson counts over what was expected of them, under the likeliest gamma prior around 1."""
    seen, rate = counts[expected > 0], expected[expected > 0]

    def evidence(prior: float) -> float:
        """The negative binomial's log-likelihood, less the Poisson's."""
        spread = gammaln(prior + seen) - gammaln(prior) - seen * np.log(prior + rate)
        return float(np.sum(spread - prior * np.log1p(rate / prior) + rate))

    best = max(PRIOR_CLICKS, key=evidence)
    if evidence(best) <= LEAST_EVIDENCE:
        return np.ones(len(counts))
    return (counts + best) / (expected + best)
