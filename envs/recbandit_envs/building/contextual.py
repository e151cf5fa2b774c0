"""A contextual environment with a history: users, arms, what a policy may know, and the reward.

Arms, contexts and arm features come from the history alone. Only the reward knows the rest.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from recbandit_envs.building.calibration import cosine_reward, hits_and_misses, noisy_ratings
from recbandit_envs.building.contexts import ContextRule, as_rewards, rounded
from recbandit_envs.building.cosine import cosine_fidelity
from recbandit_envs.building.drift import with_drift
from recbandit_envs.building.factors import fit_model
from recbandit_envs.building.features import learnt_features, tag_features
from recbandit_envs.building.options import RatingsOptions
from recbandit_envs.building.popularity import check_pairs, choose_arms
from recbandit_envs.building.sample import Events, hash_ids
from recbandit_envs.building.split import Dates, SplitRatings
from recbandit_envs.core.arrays import Floats, Ints, positions_in
from recbandit_envs.core.catalogue import Catalogue, Feedback
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.facts import Fidelity, histogram_of
from recbandit_envs.core.history import Interactions
from recbandit_envs.core.lifespans import Lifespans
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.rewards import FittedReward, ObservedReward, Reward

MAX_PERIOD_CELLS = 5 * 10**7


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
    implicit = options.is_implicit or len(histogram) == 1
    known = split.in_history if options.has_history else np.ones(len(split.in_history), bool)
    if not (known.any() or split.dates):
        raise InputError("the history is empty; give it a larger share, or set split: none")

    shape = (len(split.user_ids), len(catalogue.ids))
    users = min(options.users, shape[0])
    counts = np.bincount(ratings.items, minlength=shape[1])
    known_counts = np.bincount(ratings.items[known], minlength=shape[1])
    lifespans = split.dates and _lifespans(split.dates, positions, shape[1], options.lifetime)
    arms = _choose_arms(options, known_counts, counts, catalogue.ids, lifespans)
    check_pairs(users * len(arms), implicit, options.repeats)

    if options.contexts == "learned" and known.any():
        features = learnt_features(rewards.take(known), shape[0], implicit, catalogue, arms)
    else:
        features = tag_features(catalogue, arms)
    rule = ContextRule(catalogue, feedback, features.embedding, options.liked, implicit)
    is_ours = ratings.users < users
    contexts = rule.contexts(ratings.take(is_ours & known), users)

    by_arm = rewards._replace(items=positions_in(arms, shape[1])[rewards.items])
    rows = split.oldest_first[(is_ours & (by_arm.items >= 0))[split.oldest_first]]
    history, held_out = (by_arm.take(rows[split.in_history[rows] == side]) for side in (1, 0))

    if implicit:
        paid, times = np.unique(rewards.values[rows], return_counts=True)
        hits = Counter(dict(zip(paid.tolist(), times.tolist(), strict=True)))
        hits[0.0] += users * len(arms) - len(rows)
        histogram = {1.0 if options.liked is not None else feedback.high: 0, **hits}
    data_ratings = histogram_of(histogram)
    levels, fidelity = np.array(data_ratings["levels"]), None
    if not (implicit or feedback.counts):  # A scale that was given owes nothing to the data.
        levels = np.union1d(levels, [feedback.low, feedback.high])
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

    is_new = np.bincount(ratings.users[split.in_history], minlength=users)[:users] == 0
    environment = Environment(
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
        visits=0 if options.repeats else options.visits,
        **rule._asdict(),
        reward=reward,
        held_out=held_out,
        visitors=is_new if options.split == "users" else None,
        latest_contexts=rule.contexts(ratings.take(is_ours), users)
        if options.has_history
        else None,
        facts={
            "fidelity": fidelity,
            "data_ratings": data_ratings,
            "arm_ratings": counts[arms].tolist(),
        },
    )
    if split.dates and lifespans:
        of_arms = Lifespans._make(column[arms] for column in lifespans)
        environment = _on_timeline(
            environment, split.dates.labels, of_arms, split.dates.periods[rows]
        )
        environment.facts["notes"] = list(_timeline_notes(environment, options))
    return environment


def _choose_arms(
    options: RatingsOptions, known: Ints, counts: Ints, ids: list[str], lifespans: Lifespans | None
) -> Ints:
    """Positions in the catalogue, given each item's number of ratings in the history and in all."""
    if lifespans is None:
        return choose_arms(options.arms, known + (counts > 0), ids)
    arms = choose_arms(options.arms, counts * (lifespans.retirements > 0), ids)
    # The order of their ratings would tell a policy which items are going to do well.
    return arms[np.lexsort([arms, lifespans.arrivals[arms]])]


def _lifespans(dates: Dates, positions: Ints, items: int, lifetime: int | None) -> Lifespans:
    """By item in the catalogue, given the position there of each rated one."""
    arrivals = np.zeros(items, np.int32)
    arrivals[positions[positions >= 0]] = dates.arrivals[positions >= 0]
    never = np.full(items, len(dates.labels), np.int32)
    return Lifespans(arrivals, arrivals + lifetime if lifetime else never)


def _on_timeline(
    env: Environment, labels: list[str], lifespans: Lifespans, periods: Ints
) -> Environment:
    """`periods` has that of each of its ratings, oldest first."""
    if len(labels) * len(env.arm_ids) > MAX_PERIOD_CELLS:
        raise InputError(
            f"periods x arms is limited to {MAX_PERIOD_CELLS:,}, and this has {len(labels):,} x "
            f"{len(env.arm_ids):,}; use longer periods, fewer of them, or fewer arms"
        )
    if not (periods >= 0).any():
        raise InputError("no user rated an arm from first_period on, so nobody would come")
    env = replace(
        env,
        periods=labels,
        open_arms=lifespans.open_in(np.arange(len(labels))),
        lifespans=lifespans,
        history_periods=periods[periods < 0],
        held_out_periods=periods[periods >= 0],
        visits=env.visits and len(env.arm_ids),
        latest_contexts=env.contexts,
    )
    if not env.is_observed:
        return with_drift(env)
    assert env.held_out
    shape = (len(env.user_ids), len(env.arm_ids))
    return replace(
        env, reward=ObservedReward.of(env.held_out, shape, env.scale, env.held_out_periods)
    )


def _timeline_notes(env: Environment, options: RatingsOptions) -> Iterator[str]:
    if not env.has_history:
        yield "Nothing comes before the first period, so there is no history; see first_period."
    if len(env.arm_ids) == options.arms:
        yield "The arms are the most rated over all periods, which flatters new items."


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
    if implicit:
        chances = hits_and_misses(levels, ratings.values)
    else:
        chances = noisy_ratings(levels, round(noise, 4))
    return FittedReward(levels, chances, rounded(by_user), rounded(by_arm)), fidelity
