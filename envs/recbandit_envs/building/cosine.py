"""The environment of "Simulated Contextual Bandits for Personalization Tasks from Recommendation
Datasets": the most active users, the most rated items as arms, and a cosine for the reward.
"""

import numpy as np

from recbandit_envs.building.calibration import (
    cosine_reward,
)
from recbandit_envs.building.fidelity import measure_fidelity
from recbandit_envs.building.options import RatingsOptions
from recbandit_envs.building.popularity import check_pairs, choose_arms, top_by_count
from recbandit_envs.building.sample import Events, hash_ids
from recbandit_envs.building.tally import Tally, tag_contexts
from recbandit_envs.core.arrays import Floats, Ints, unit
from recbandit_envs.core.catalogue import Catalogue, Feedback
from recbandit_envs.core.facts import Fidelity, histogram_of
from recbandit_envs.core.history import Interactions
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.rewards import CosineReward


def cosine_environment(
    tally: Tally, catalogue: Catalogue, feedback: Feedback, options: RatingsOptions
) -> Environment:
    """Build the environment from a tally by user."""
    all_user_ids = [str(user) for user in tally.totals.row_of]
    totals = tally.totals.view
    active = top_by_count(totals.total_counts, options.users, all_user_ids)
    popular = choose_arms(options.arms, tally.item_counts, catalogue.ids)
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
    reward = cosine_reward(options.formula, contexts, arm_features, histogram)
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
            "fidelity": cosine_fidelity(reward, events, catalogue, feedback),
            "data_ratings": histogram_of(histogram),
            "arm_ratings": tally.item_counts[popular].tolist(),
        },
    )


def _with_non_clicks(clicks: Events, users: Ints, arms: Ints) -> Events:
    """Expand a log of only clicks to every pair of `users` and `arms`: 1 if clicked, else 0."""
    check_pairs(len(users) * len(arms), implicit=True, repeats=True)
    pair_users = np.repeat(np.sort(users), len(arms)).astype(np.int32)
    pair_items = np.tile(np.sort(arms), len(users)).astype(np.int32)
    stride = np.int64(2**31)  # Makes one integer of a (user, item) pair, which `isin` needs.
    clicked = np.isin(pair_users * stride + pair_items, clicks.users * stride + clicks.items)
    periods = np.zeros_like(pair_users)
    return Events(pair_users, pair_items, periods, clicked.astype(np.float32), clicks.user_hashes)


def cosine_fidelity(
    reward: CosineReward, events: Events, catalogue: Catalogue, feedback: Feedback
) -> Fidelity | None:
    """How well `reward` predicts held-out ratings, from contexts that are built without them."""

    def predict(train: Events, test: Events) -> Floats:
        known = Interactions(train.users, train.items, train.values)
        directions = unit(tag_contexts(catalogue, feedback, known, len(train.user_hashes)))
        event, feature = catalogue.entries(test.items)
        products = np.bincount(event, directions[test.users[event], feature], len(test.items))
        # A multi-hot vector's length is the square root of its number of features.
        cosines = products / np.sqrt(np.bincount(event, minlength=len(products)).clip(1))
        return reward.means[reward.grade(cosines)]

    return measure_fidelity(events, len(catalogue.ids), predict)
