"""A contextual environment with a history: users, arms, what a policy may know, and the reward.

Arms, contexts and arm features come from the history alone. Only the reward knows the rest.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import takewhile

import numpy as np

from recbandit_envs.building.calibration import cosine_reward
from recbandit_envs.building.contexts import ContextRule, as_rewards
from recbandit_envs.building.cosine import cosine_fidelity
from recbandit_envs.building.drift import with_drift
from recbandit_envs.building.features import learnt_features, tag_features
from recbandit_envs.building.fitted import RewardModel
from recbandit_envs.building.options import RatingsOptions
from recbandit_envs.building.popularity import (
    MOST_FITTED_RATINGS,
    check_pairs,
    choose_arms,
    items_to_fit,
)
from recbandit_envs.building.sample import Events
from recbandit_envs.building.split import Dates, SplitGroup, SplitRatings
from recbandit_envs.core.arrays import Floats, Ints, Mask, positions_in
from recbandit_envs.core.catalogue import Catalogue, Feedback
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.facts import histogram_of
from recbandit_envs.core.history import Interactions
from recbandit_envs.core.lifespans import Lifespans
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.rewards import ObservedReward, Reward

MAX_PERIOD_CELLS = 5 * 10**7


def contextual_environment(
    split: SplitRatings,
    catalogue: Catalogue,
    feedback: Feedback,
    histogram: Mapping[float, int],
    options: RatingsOptions,
) -> Environment:
    """`histogram` counts the data's ratings. If they are all one value, the data is clicks."""
    implicit = options.is_implicit or len(histogram) == 1
    counts = split.item_counts
    known_counts = split.history_counts if options.has_history else counts
    if not (known_counts.any() or split.dates):
        raise InputError("the history is empty; give it a larger share, or set split: none")

    shape = (len(split.user_ids), len(catalogue.ids))
    users = min(options.users, shape[0])
    lifespans = split.dates and _lifespans(split.dates, options.lifetime)
    arms = _choose_arms(options, known_counts, counts, catalogue.ids, lifespans)
    check_pairs(users * len(arms), implicit, options.repeats)

    notes: list[str] = []
    if options.contexts == "learned" and known_counts.any():
        items = items_to_fit(known_counts, arms, catalogue.ids)
        notes += _fit_notes("Contexts are learnt from", items, known_counts)
        known = _rewards(split, items, options.has_history, options.liked)
        features = learnt_features(known, shape[0], implicit, catalogue, arms)
        del known  # The reward's fit needs the room.
    else:
        features = tag_features(catalogue, arms)
    rule = ContextRule(catalogue, feedback, features.embedding, options.liked, implicit)
    contexts = rule.contexts_by_group(_by_group(split, users, options.has_history))

    model = None
    if options.reward == "fitted":
        items = items_to_fit(counts, arms, catalogue.ids)
        model = RewardModel.of(_rewards(split, items, False, options.liked), shape, implicit)
        notes += _fit_notes("The reward is fitted to", items, counts)
    history, history_times = _of_arms(split, users, arms, options.liked, in_history=True)
    held_out, held_out_times = _of_arms(split, users, arms, options.liked, in_history=False)

    if implicit:
        rewards = np.concatenate([history.values, held_out.values])
        paid, times = np.unique(rewards, return_counts=True)
        hits = Counter(dict(zip(paid.tolist(), times.tolist(), strict=True)))
        hits[0.0] += users * len(arms) - len(rewards)
        histogram = {1.0 if options.liked is not None else feedback.high: 0, **hits}
    data_ratings = histogram_of(histogram)
    levels, fidelity = np.array(data_ratings["levels"]), None
    if not (implicit or feedback.counts):  # A scale that was given owes nothing to the data.
        levels = np.union1d(levels, [feedback.low, feedback.high])
    reward: Reward
    if model:
        reward, fidelity = model.reward(levels, users, arms), model.fidelity
    elif options.reward == "observed":
        reward = ObservedReward.of(held_out, (users, len(arms)), (levels[0], levels[-1]))
    else:
        reward = cosine_reward(options.formula, contexts, features.arms, histogram)
        fidelity = cosine_fidelity(reward, _events(split), catalogue, feedback)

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
        visitors=~split.has_history[:users] if options.split == "users" else None,
        latest_contexts=rule.contexts_by_group(_by_group(split, users, False))
        if options.has_history and not split.dates
        else None,
        facts={
            "fidelity": fidelity,
            "data_ratings": data_ratings,
            "arm_ratings": counts[arms].tolist(),
            "notes": notes,
        },
    )
    if split.dates and lifespans:
        of_arms = Lifespans._make(column[arms] for column in lifespans)
        periods = map(split.dates.periods_of, (history_times, held_out_times))
        environment = _on_timeline(environment, split.dates.labels, of_arms, *periods)
        environment.facts["notes"] = [*notes, *_timeline_notes(environment, options)]
    return environment


def _rewards(
    split: SplitRatings, items: Mask, history_only: bool, liked: float | None
) -> Interactions:
    """The ratings of those items, on the reward's scale."""
    ratings = split.select(lambda group: items[group.ratings.items] & group.known(history_only))
    return ratings._replace(values=as_rewards(ratings.values, liked))


def _fit_notes(subject: str, items: Mask, counts: Ints) -> Iterator[str]:
    if counts[~items].any():
        yield f"{subject} {np.count_nonzero(items):,} items: the arms and the most rated others."


def _by_group(
    split: SplitRatings, users: int, history_only: bool
) -> Iterator[tuple[Interactions, int]]:
    """The ratings of the first so many users, in the form for `contexts_by_group`."""
    for group in takewhile(lambda group: group.users.start < users, split.groups):
        first, stop = group.users.start, min(group.users.stop, users)
        rows = np.flatnonzero((group.ratings.users < stop) & group.known(history_only))
        ratings = group.ratings.take(rows)
        yield ratings._replace(users=ratings.users - first), stop - first


def _of_arms(
    split: SplitRatings, users: int, arms: Ints, liked: float | None, in_history: bool
) -> tuple[Interactions, Floats]:
    """One side of the split, as the environment's users' rewards by arm, and their times."""
    arm_of = positions_in(arms, len(split.item_counts))

    def choose(group: SplitGroup) -> Mask:
        is_ours = (group.ratings.users < users) & (arm_of[group.ratings.items] >= 0)
        return is_ours & (group.in_history == in_history)

    (rows, items, values), times = split.oldest_first(choose)
    return Interactions(rows, arm_of[items], as_rewards(values, liked)), times


def _events(split: SplitRatings) -> Events:
    """The ratings of evenly spread users: all of them, unless there are too many."""
    stride = -(-int(split.item_counts.sum()) // MOST_FITTED_RATINGS)
    users, items, values = split.select(lambda group: group.ratings.users % stride == 0)
    return Events(users, items, np.zeros_like(users), values, split.hashes.users)


def _choose_arms(
    options: RatingsOptions, known: Ints, counts: Ints, ids: list[str], lifespans: Lifespans | None
) -> Ints:
    """Positions in the catalogue, given each item's number of ratings in the history and in all."""
    if lifespans is None:
        return choose_arms(options.arms, known + (counts > 0), ids)
    arms = choose_arms(options.arms, counts * (lifespans.retirements > 0), ids)
    # The order of their ratings would tell a policy which items are going to do well.
    return arms[np.lexsort([arms, lifespans.arrivals[arms]])]


def _lifespans(dates: Dates, lifetime: int | None) -> Lifespans:
    """By item in the catalogue."""
    never = np.full(len(dates.arrivals), len(dates.labels), np.int32)
    return Lifespans(dates.arrivals, dates.arrivals + lifetime if lifetime else never)


def _on_timeline(
    env: Environment,
    labels: list[str],
    lifespans: Lifespans,
    history_periods: Ints,
    held_out_periods: Ints,
) -> Environment:
    if len(labels) * len(env.arm_ids) > MAX_PERIOD_CELLS:
        raise InputError(
            f"periods x arms is limited to {MAX_PERIOD_CELLS:,}, and this has {len(labels):,} x "
            f"{len(env.arm_ids):,}; use longer periods, fewer of them, or fewer arms"
        )
    if not len(held_out_periods):
        raise InputError("no user rated an arm from first_period on, so nobody would come")
    env = replace(
        env,
        periods=labels,
        open_arms=lifespans.open_in(np.arange(len(labels))),
        lifespans=lifespans,
        history_periods=history_periods,
        held_out_periods=held_out_periods,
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
