"""The contextual environment: the most active users, the most rated items as arms, and a reward.

It follows "Simulated Contextual Bandits for Personalization Tasks from Recommendation Datasets",
and adds the fitted reward.
"""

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
from recbandit_envs.building.tally import Tally, TotalsView, add_ratings, packed_totals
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
    """Build the environment from a tally by user, with at most `users` users and `arms` arms."""
    all_user_ids = [str(user) for user in tally.totals.row_of]
    totals = tally.totals.view
    active = top_by_count(totals.total_counts, users, all_user_ids)
    popular = top_by_count(tally.item_counts, arms, catalogue.ids)
    user_ids = [all_user_ids[row] for row in active]
    contexts = feedback.contexts(totals.sums[active], totals.counts[active])
    arm_features = catalogue.vectors(popular)

    events = tally.sample.events()
    sampled_users = np.searchsorted(events.user_hashes, hash_ids(user_ids))
    histogram = dict(+tally.histogram)
    if len(histogram) == 1:  # The log has only clicks.
        events = _with_non_clicks(events, sampled_users, popular)
        clicks = int(events.values.sum())
        histogram = {0.0: len(events.values) - clicks, 1.0: clicks}
    levels, shares = rating_levels(histogram)

    reward: Reward
    if reward_kind == "cosine":
        reward = cosine_reward(formula, contexts, arm_features, histogram)
        fidelity = _cosine_fidelity(reward, events, catalogue, feedback)
    else:
        reward, fidelity = _fitted_reward(
            events, len(catalogue.ids), levels, sampled_users, popular
        )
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


def top_by_count(counts: Any, limit: int, ids: list[str]) -> Ints:
    """Positions of the highest counts above 0, highest first. Ties go to the smaller id."""
    cutoff = np.sort(counts)[-min(limit, len(counts))]
    candidates = np.flatnonzero(counts >= max(cutoff, 1))
    candidates = candidates[id_order([ids[position] for position in candidates])]
    return candidates[np.argsort(-counts[candidates], kind="stable")[:limit]]


def _with_non_clicks(clicks: Events, users: Ints, arms: Ints) -> Events:
    """Expand a log of only clicks to every pair of `users` and `arms`: 1 if clicked, else 0."""
    if len(users) * len(arms) > MAX_CLICK_PAIRS:
        raise InputError(f"with clicks alone, users x arms is limited to {MAX_CLICK_PAIRS:,}")
    pair_users = np.repeat(np.sort(users), len(arms)).astype(np.int32)
    pair_items = np.tile(np.sort(arms), len(users)).astype(np.int32)
    stride = np.int64(2**31)  # Makes one integer of a (user, item) pair, which `isin` needs.
    clicked = np.isin(pair_users * stride + pair_items, clicks.users * stride + clicks.items)
    periods = np.zeros_like(pair_users)
    return Events(pair_users, pair_items, periods, clicked.astype(np.float32), clicks.user_hashes)


def _cosine_fidelity(
    reward: CosineReward, events: Events, catalogue: Catalogue, feedback: Feedback
) -> Fidelity | None:
    """How well `reward` predicts held-out ratings, from contexts that are built without them."""

    def predict(train: Events, test: Events) -> Floats:
        packed = packed_totals(len(train.user_hashes), len(catalogue.feature_names))
        values = train.values.astype(np.float64)
        add_ratings(packed, train.users, train.items, values, catalogue.offsets, catalogue.features)
        totals = TotalsView.of(packed)
        directions = unit(feedback.contexts(totals.sums, totals.counts))
        event, feature = catalogue.entries(test.items)
        products = np.bincount(event, directions[test.users[event], feature])
        # A multi-hot vector's length is the square root of its number of features.
        cosines = products / np.sqrt(np.bincount(event))
        return reward.means[reward.grade(cosines)]

    return measure_fidelity(events, len(catalogue.ids), predict)


def _fitted_reward(
    events: Events, item_count: int, levels: Floats, users: Ints, arms: Ints
) -> tuple[FittedReward, Fidelity | None]:
    """Fit a factor model, and return its reward for these `users` and `arms`, and its fidelity.

    The first fit leaves out the held-out ratings, and its RMSE on them becomes the reward's noise.
    The final fit starts from the first and uses every rating.
    """
    train_fit: Factors | None = None

    def predict(train: Events, test: Events) -> Floats:
        nonlocal train_fit
        train_fit = fit_factors(train, item_count)
        return train_fit.predict(test).clip(levels[0], levels[-1])

    fidelity = measure_fidelity(events, item_count, predict)
    noise = fidelity["rmse"] if fidelity else float(events.values.std())
    factors = fit_factors(events, item_count, train_fit)
    # The last bits vary with the BLAS library and would change the environment's digest, so they
    # are rounded off. Adding 0.0 turns -0.0 into 0.0, for the same reason.
    arrays = (noisy_ratings(levels, round(noise, 6)), factors.users[users], factors.items[arms])
    return FittedReward(levels, *(array.round(9) + 0.0 for array in arrays)), fidelity
