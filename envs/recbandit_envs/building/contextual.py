"""A contextual environment with a history: users, arms, what a policy may know, and the reward.

Arms, contexts and arm features come from the history alone. Only the reward knows the rest.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from recbandit_envs.building.calibration import cosine_reward, noisy_ratings
from recbandit_envs.building.contexts import as_rewards, contexts_of, rounded
from recbandit_envs.building.cosine import cosine_fidelity
from recbandit_envs.building.factors import fit_model
from recbandit_envs.building.options import RatingsOptions
from recbandit_envs.building.popularity import choose_arms
from recbandit_envs.building.sample import Events, hash_ids
from recbandit_envs.building.split import SplitRatings
from recbandit_envs.core.arrays import Floats, Ints, Mask, positions_in
from recbandit_envs.core.catalogue import Catalogue, Feedback
from recbandit_envs.core.embedding import Embedding
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.history import Interactions
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.facts import Fidelity, histogram_of
from recbandit_envs.world.rewards import FittedReward, ObservedReward, Reward

MAX_IMPLICIT_PAIRS = 10**8
"""A warm start on clicks alone learns from every user's miss of every arm."""
MAX_PAIRS = 2 * 10**9
"""A run remembers two bits for every user and arm."""


class _Features(NamedTuple):
    names: list[str]
    arms: Floats
    embedding: Embedding | None


def contextual_environment(
    split: SplitRatings,
    catalogue: Catalogue,
    feedback: Feedback,
    histogram: Mapping[float, int],
    options: RatingsOptions,
) -> Environment:
    """`histogram` counts the data's ratings. If they are all one value, the data is clicks."""
    positions = np.array([catalogue.positions.get(item, -1) for item in split.item_ids], np.int32)
    ratings = split.ratings._replace(items=positions[split.ratings.items])
    rewards = ratings._replace(values=as_rewards(ratings.values, options.liked))
    implicit = options.liked is not None or len(histogram) == 1
    known = split.in_history if options.has_history else np.ones(len(split.in_history), bool)
    if not known.any():
        raise InputError("the history is empty; give it a larger share, or set split: none")

    items, users = len(catalogue.ids), min(options.users, len(split.user_ids))
    is_rated = np.bincount(ratings.items, minlength=items) > 0
    counts = np.bincount(ratings.items[known], minlength=items) + is_rated
    arms = choose_arms(options.arms, counts, catalogue.ids)
    limit, pairs = MAX_IMPLICIT_PAIRS if implicit else MAX_PAIRS, users * len(arms)
    if pairs > limit and (implicit or not options.repeats):
        kind = "with clicks alone or liked" if implicit else "without repeats"
        raise InputError(f"{kind}, users x arms is limited to {limit:,}, and this has {pairs:,}")

    shape = (len(split.user_ids), items)
    if options.contexts == "learned":
        features = _learnt_features(rewards.take(known), shape, implicit, arms)
    else:
        features = _Features(catalogue.feature_names, catalogue.vectors(arms), None)

    def contexts_from(rows: Mask) -> Floats:
        given = ratings.take(rows & (ratings.users < users))
        how = (catalogue, feedback, features.embedding, options.liked, implicit)
        return contexts_of(given, users, *how)

    def of_arms(rows: Mask) -> Interactions:
        """Those of the environment's users and arms, oldest first."""
        by_arm = rewards._replace(items=positions_in(arms, items)[rewards.items])
        kept = rows & (by_arm.users < users) & (by_arm.items >= 0)
        return by_arm.take(split.oldest_first[kept[split.oldest_first]])

    contexts, history, held_out = contexts_from(known), of_arms(known), of_arms(~split.in_history)
    if implicit:
        hits = int(rewards.values[(rewards.users < users) & np.isin(rewards.items, arms)].sum())
        histogram = {0.0: max(0, pairs - hits), 1.0: hits}
    data_ratings = histogram_of(histogram)
    levels, fidelity = np.array(data_ratings["levels"]), None

    reward: Reward
    if options.reward == "fitted":
        reward, fidelity = _fitted_reward(rewards, shape, implicit, levels, users, arms)
    elif options.reward == "observed":
        reward = ObservedReward.of(held_out, (users, len(arms)), (levels[0], levels[-1]))
    else:
        reward = cosine_reward(options.formula, contexts, features.arms, histogram)
        periods, hashes = np.zeros_like(ratings.users), hash_ids(split.user_ids)
        events = Events(ratings.users, ratings.items, periods, ratings.values, hashes)
        fidelity = cosine_fidelity(reward, events, catalogue, feedback)

    has_history = np.bincount(ratings.users[split.in_history], minlength=users)[:users] > 0
    return Environment(
        name="",
        feature_names=features.names,
        user_ids=split.user_ids[:users],
        contexts=contexts,
        arm_ids=[catalogue.ids[item] for item in arms],
        arm_titles=[catalogue.titles[item] for item in arms],
        arm_features=features.arms,
        periods=["all"],
        open_arms=np.ones((1, len(arms)), bool),
        history=history if options.has_history else None,
        implicit=implicit,
        visits=0 if options.repeats else options.visits,
        catalogue=catalogue,
        feedback=feedback,
        embedding=features.embedding,
        liked=options.liked,
        reward=reward,
        held_out=held_out,
        visitors=~has_history if options.split == "users" else None,
        latest_contexts=contexts_from(np.ones_like(known)) if options.has_history else None,
        facts={
            "fidelity": fidelity,
            "data_ratings": data_ratings,
            "arm_ratings": np.bincount(ratings.items, minlength=items)[arms].tolist(),
        },
    )


def _learnt_features(
    history: Interactions, shape: tuple[int, int], implicit: bool, arms: Ints
) -> _Features:
    """A context times an arm's features is what that user adds to the arm's mean rating."""
    _, factors, embedding, _ = fit_model(history, shape, implicit)
    names = [*(f"taste {number}" for number in range(1, factors.items.shape[1])), "level"]
    vectors = np.column_stack([factors.items[arms, :-1], np.ones(len(arms))])
    stable = Embedding(embedding.items, *map(rounded, embedding[1:]))
    return _Features(names, rounded(vectors), stable)


def _fitted_reward(
    ratings: Interactions,
    shape: tuple[int, int],
    implicit: bool,
    levels: Floats,
    users: int,
    arms: Ints,
) -> tuple[FittedReward, Fidelity | None]:
    """The model's error on ratings that it has not seen becomes the reward's noise."""
    mean, factors, _, fidelity = fit_model(ratings, shape, implicit)
    noise = fidelity["rmse"] if fidelity else float(ratings.values.std())
    tastes, vectors = factors.users[:users], factors.items[arms]
    # Each side's level meets a 1 on the other, so that a prediction is one dot product.
    by_user = np.column_stack([tastes[:, :-1], np.ones(users), mean + tastes[:, -1]])
    by_arm = np.column_stack([vectors, np.ones(len(arms))])
    arrays = (noisy_ratings(levels, round(noise, 4)), rounded(by_user), rounded(by_arm))
    return FittedReward(levels, *arrays), fidelity
