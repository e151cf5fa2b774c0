"""The second paper's environment: each feature is an arm, whose ratings change by period."""

from typing import Any

import numpy as np

from recbandit_envs.building.calibration import rating_levels
from recbandit_envs.building.fidelity import measure_fidelity
from recbandit_envs.building.sample import Events
from recbandit_envs.building.tally import Tally
from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.catalogue import Catalogue, Feedback
from recbandit_envs.core.errors import InputError
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.facts import Facts, Fidelity
from recbandit_envs.world.rewards import PeriodReward

MAX_CELLS = 10**8
"""The most periods x arms x distinct ratings."""


def genre_environment(
    tally: Tally, catalogue: Catalogue, feedback: Feedback, monthly: bool
) -> Environment:
    if len(+tally.histogram) == 1:
        raise InputError("every rating is the same, so no genre is better than another")
    keys = np.array(list(tally.totals.rows))
    periods, period_rows = np.unique(keys[:, 0].astype(int), return_inverse=True)
    levels = np.unique([feedback.low, *keys[:, 1], feedback.high])
    rated = np.flatnonzero(tally.totals.counts.any(axis=0))
    if len(periods) * len(rated) * len(levels) > MAX_CELLS:
        raise InputError(f"periods x genres x distinct ratings is over the limit of {MAX_CELLS:,}")
    counts = np.zeros((len(periods), len(rated), len(levels)))
    counts[period_rows, :, np.searchsorted(levels, keys[:, 1])] = tally.totals.counts[:, rated]

    names = [catalogue.feature_names[feature] for feature in rated]
    labels = [f"{key // 12}-{key % 12 + 1:02}" if monthly else str(key) for key in periods]
    data_levels, shares = rating_levels(+tally.histogram)
    facts: Facts = {
        "fidelity": _fidelity(tally.sample.events(), catalogue),
        "data_ratings": {"levels": data_levels.tolist(), "shares": shares.tolist()},
        "arm_ratings": counts.sum(axis=(0, 2)).astype(int).tolist(),
    }
    return from_rating_counts(counts, levels, names, labels, facts)


def from_rating_counts(
    counts: Floats, levels: Floats, arms: list[str], periods: list[str], facts: Facts
) -> Environment:
    """From periods x arms x levels. An arm without ratings is closed, and pays the lowest level."""
    totals = counts.sum(axis=2, keepdims=True)
    chances = np.where(totals > 0, counts / np.maximum(totals, 1), levels == levels[0])
    chances = chances.reshape(-1, len(levels))
    open_arms = totals[:, :, 0] > 0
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


def _fidelity(events: Events, catalogue: Catalogue) -> Fidelity | None:
    """A rating is predicted by the mean, over the film's genres, of what they pay in its period."""
    periods = np.unique(events.periods)
    width = len(catalogue.feature_names)

    def cells(part: Events) -> tuple[Any, Any]:
        rows, features = catalogue.entries(part.items)
        return rows, np.searchsorted(periods, part.periods)[rows] * width + features

    def predict(train: Events, test: Events) -> Floats:
        rows, cell = cells(train)
        counts = np.bincount(cell, minlength=len(periods) * width)
        sums = np.bincount(cell, train.values[rows], len(counts))
        means = np.where(counts > 0, sums / np.maximum(counts, 1), train.values.mean(dtype=float))
        rows, cell = cells(test)
        return np.bincount(rows, means[cell]) / np.bincount(rows)

    return measure_fidelity(events, len(catalogue.ids), predict)
