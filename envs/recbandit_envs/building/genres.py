"""The genre environment: each feature is an arm, whose ratings change from period to period.

It follows "Inheriting Thompson Sampling for Movie Recommendation" (Shi, 2024). With the observed
reward, pulling an arm draws one of that genre's real ratings in the current period. With the fitted
one, it draws a rating around a mean that is shrunken toward the genre's whole.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from recbandit_envs.building.calibration import noisy_ratings
from recbandit_envs.building.fidelity import measure_fidelity
from recbandit_envs.building.options import RatingsOptions
from recbandit_envs.building.sample import Events
from recbandit_envs.building.shrinkage import shrunken_means
from recbandit_envs.building.tally import Tally
from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.catalogue import Catalogue, Feedback
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.facts import Facts, Fidelity, histogram_of
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.rewards import FittedPeriodReward, PeriodReward, grade_of

MAX_COUNT_CELLS = 10**8
"""The most periods x arms x distinct ratings."""


def genre_environment(
    tally: Tally, catalogue: Catalogue, feedback: Feedback, options: RatingsOptions
) -> Environment:
    """Build the environment from a tally by (period, rating). Unrated genres are left out."""
    if len(+tally.histogram) == 1:
        raise InputError("every rating is the same, so no genre is better than another")
    key_periods, key_ratings = np.array(list(tally.totals.row_of)).T
    key_counts = tally.totals.view.counts
    periods, period_index = np.unique(key_periods.astype(int), return_inverse=True)
    levels = np.unique([feedback.low, *key_ratings, feedback.high])
    rated = np.flatnonzero(key_counts.any(axis=0))
    if len(periods) * len(rated) * len(levels) > MAX_COUNT_CELLS:
        raise InputError(
            f"periods x genres x distinct ratings is over the limit of {MAX_COUNT_CELLS:,}"
        )
    counts = np.zeros((len(periods), len(rated), len(levels)))
    counts[period_index, :, np.searchsorted(levels, key_ratings)] = key_counts[:, rated]

    names = [catalogue.feature_names[feature] for feature in rated]
    assert options.calendar
    labels, is_fitted = options.calendar.labels(periods), options.reward == "fitted"
    facts: Facts = {
        "fidelity": _fidelity(tally.sample.events(), catalogue, is_fitted),
        "data_ratings": histogram_of(+tally.histogram),
        "arm_ratings": counts.sum(axis=(0, 2)).astype(int).tolist(),
    }
    observed = from_rating_counts(counts, levels, names, labels, facts)
    if not is_fitted:
        return observed
    # A genre that nobody rated in a month could still be shown. One without a release could not.
    open_arms = observed.open_arms | options.needs_dates
    reward = _fitted_reward(counts, levels, np.array(facts["data_ratings"]["levels"]))
    return replace(observed, reward=reward, open_arms=open_arms)


def from_rating_counts(
    counts: Floats, levels: Floats, arms: list[str], periods: list[str], facts: Facts
) -> Environment:
    """A genre environment from the number of ratings, as periods x arms x levels.

    In a period where an arm has no ratings, it is closed and pays the lowest level.
    """
    totals = counts.sum(axis=2, keepdims=True)
    chances = np.where(totals > 0, counts / np.maximum(totals, 1), levels == levels[0])
    chances = chances.reshape(-1, len(levels))
    open_arms = totals[:, :, 0] > 0
    # Each (period, arm) is a grade, and grades must ascend by mean. Closed arms go first in a tie.
    order = np.lexsort([open_arms.ravel(), chances @ levels])
    table = np.argsort(order).astype(np.int32).reshape(open_arms.shape)
    return Environment(
        name="",
        feature_names=[],
        user_ids=[],
        contexts=np.zeros((0, 0)),
        arm_ids=arms,
        arm_titles=arms,
        arm_features=np.zeros((len(arms), 0)),
        reward=PeriodReward(levels, chances[order], table),
        periods=periods,
        open_arms=open_arms,
        facts=facts,
    )


def _fitted_reward(counts: Floats, ratings: Floats, levels: Floats) -> FittedPeriodReward:
    """From how many of each of `ratings` there are, as periods x arms x ratings."""
    cells, sums, squares = (counts @ ratings**power for power in range(3))
    means = shrunken_means(cells, sums, squares)
    noise = np.sqrt(max(np.sum(squares - 2 * means * sums + means**2 * cells), 0) / cells.sum())
    chances = noisy_ratings(levels, round(noise, 4))
    return FittedPeriodReward(levels, chances, grade_of(means, levels, len(chances)))


def _fidelity(events: Events, catalogue: Catalogue, is_fitted: bool) -> Fidelity | None:
    """Predict a held-out rating by the average of its item's genres' mean ratings in its period."""
    periods = np.unique(events.periods)
    feature_count = len(catalogue.feature_names)

    def cells(split: Events) -> tuple[Any, Any]:
        """For each genre of each event: the event, and its flat index in periods x features."""
        event, feature = catalogue.entries(split.items)
        return event, np.searchsorted(periods, split.periods)[event] * feature_count + feature

    def predict(train: Events, test: Events) -> Floats:
        event, cell = cells(train)
        values, shape = train.values.astype(np.float64), (len(periods), feature_count)
        counts, sums, squares = (
            np.bincount(cell, values[event] ** power, shape[0] * shape[1])
            .reshape(shape)
            .astype(np.float64)
            for power in range(3)
        )
        if is_fitted:
            means = shrunken_means(counts, sums, squares)
        else:
            means = np.where(counts > 0, sums / np.maximum(counts, 1), values.mean())
        event, cell = cells(test)
        return np.bincount(event, means.ravel()[cell]) / np.bincount(event)

    return measure_fidelity(events, len(catalogue.ids), predict)
