"""The first paper's environment: active users, popular items and a reward between them."""

from typing import Any, Literal

import numpy as np

from recbandit_envs.building.calibration import (
    Formula,
    cosine_reward,
    noisy_ratings,
    rating_levels,
)
from recbandit_envs.building.factors import Factors, fit_factors
from recbandit_envs.building.fidelity import measure_fidelity
from recbandit_envs.building.sample import Events, hash_ids
from recbandit_envs.building.tally import Tally, add_ratings
from recbandit_envs.core.arrays import Floats, Ints, unit
from recbandit_envs.core.catalogue import Catalogue, Feedback, id_order
from recbandit_envs.core.errors import InputError
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.facts import Fidelity
from recbandit_envs.world.rewards import CosineReward, FittedReward, Reward

MAX_CLICK_PAIRS = 50_000_000


def contextual_environment(
    tally: Tally,
    catalogue: Catalogue,
    feedback: Feedback,
    users: int,
    arms: int,
    reward_kind: Literal["cosine", "fitted"],
    formula: Formula,
) -> Environment:
    every_user = [str(user) for user in tally.totals.rows]
    active = most_counted(tally.totals.events, users, every_user)
    popular = most_counted(tally.item_counts, arms, catalogue.ids)
    user_ids = [every_user[row] for row in active]
    contexts = feedback.contexts(tally.totals.sums[active], tally.totals.counts[active])
    arm_features = catalogue.vectors(popular)

    events = tally.sample.events()
    user_rows = np.searchsorted(events.hashes, hash_ids(user_ids))
    histogram = dict(+tally.histogram)
    if len(histogram) == 1:
        events = _with_non_clicks(events, user_rows, popular)
        clicks = int(events.values.sum())
        histogram = {0.0: len(events.values) - clicks, 1.0: clicks}
    levels, shares = rating_levels(histogram)

    reward: Reward
    if reward_kind == "cosine":
        reward = cosine_reward(formula, contexts, arm_features, histogram)
        fidelity = _cosine_fidelity(reward, events, catalogue, feedback)
    else:
        reward, fidelity = _fit(events, len(catalogue.ids), levels, user_rows, popular)
    return Environment(
        name="",
        feature_names=catalogue.feature_names,
        user_ids=user_ids,
        contexts=contexts,
        arm_ids=[catalogue.ids[item] for item in popular],
        arm_titles=[catalogue.titles[item] for item in popular],
        arm_features=arm_features,
        reward=reward,
        periods=["all"],
        open_arms=np.ones((1, len(popular)), bool),
        catalogue=catalogue,
        feedback=feedback,
        facts={
            "fidelity": fidelity,
            "data_ratings": {"levels": levels.tolist(), "shares": shares.tolist()},
            "arm_ratings": tally.item_counts[popular].tolist(),
        },
    )


def most_counted(counts: Any, limit: int, ids: list[str]) -> Ints:
    """Positions of the highest counts above 0, highest first. Ties go to the smaller id."""
    cutoff = np.sort(counts)[-min(limit, len(counts))]
    candidates = np.flatnonzero(counts >= max(cutoff, 1))
    candidates = candidates[id_order([ids[position] for position in candidates])]
    return candidates[np.argsort(-counts[candidates], kind="stable")[:limit]]


def _with_non_clicks(clicks: Events, users: Ints, arms: Ints) -> Events:
    """For a log of clicks alone: every pair of these users and arms, as clicked or not."""
    if len(users) * len(arms) > MAX_CLICK_PAIRS:
        raise InputError(f"with clicks alone, users x arms is limited to {MAX_CLICK_PAIRS:,}")
    rows = np.repeat(np.sort(users), len(arms)).astype(np.int32)
    items = np.tile(np.sort(arms), len(users)).astype(np.int32)
    clicked = np.isin(rows * np.int64(2**31) + items, clicks.users * np.int64(2**31) + clicks.items)
    return Events(rows, items, np.zeros_like(rows), clicked.astype(np.float32), clicks.hashes)


def _cosine_fidelity(
    reward: CosineReward, events: Events, catalogue: Catalogue, feedback: Feedback
) -> Fidelity | None:
    def predict(train: Events, test: Events) -> Floats:
        width = len(catalogue.feature_names)
        cells = np.zeros((len(train.hashes), 2 * width + 1))
        values = train.values.astype(np.float64)
        add_ratings(cells, train.users, train.items, values, catalogue.offsets, catalogue.features)
        directions = unit(feedback.contexts(cells[:, :width], cells[:, width:-1]))
        rows, features = catalogue.entries(test.items)
        products = np.bincount(rows, directions[test.users[rows], features])
        return reward.means[reward.grade(products / np.sqrt(np.bincount(rows)))]

    return measure_fidelity(events, len(catalogue.ids), predict)


def _fit(
    events: Events, item_count: int, levels: Floats, users: Ints, arms: Ints
) -> tuple[FittedReward, Fidelity | None]:
    """Fit without the held-out ratings, to measure the noise, and then go on with all of them."""
    trial_fit: Factors | None = None

    def predict(train: Events, test: Events) -> Floats:
        nonlocal trial_fit
        trial_fit = fit_factors(train, item_count)
        return trial_fit.predict(test).clip(levels[0], levels[-1])

    fidelity = measure_fidelity(events, item_count, predict)
    noise = fidelity["rmse"] if fidelity else float(events.values.std())
    factors = fit_factors(events, item_count, trial_fit)
    # Rounded, so that the last bits, which vary with the BLAS library, do not rename the result.
    arrays = (noisy_ratings(levels, round(noise, 6)), factors.users[users], factors.items[arms])
    return FittedReward(levels, *(array.round(9) + 0.0 for array in arrays)), fidelity
