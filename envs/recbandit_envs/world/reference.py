"""The levels of reward that a policy is judged against: random, the best arm and the oracle."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from recbandit_envs.core.arrays import Array, Floats, Ints, Mask
from recbandit_envs.core.facts import Histogram, ReferenceLevels, histogram_of
from recbandit_envs.core.threads import at_most_threads
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.passes import pass_length, visit_counts
from recbandit_envs.world.rewards import Grades, Reward
from recbandit_envs.world.timeline_levels import timeline_levels
from recbandit_envs.world.traffic import Traffic

INVENTED_USERS = 200_000
"""Enough for a standard error of 0.002 stars."""
SAMPLE_CELLS = 10**8
"""The most (user, arm) pairs that are looked at, where the users are a sample."""
TIMELINE_STEPS = 100_000
"""A build thins a longer timeline to find its levels."""


class _Block(NamedTuple):
    """A few users in one period. Each array has a row for each, or `masks` one for all."""

    visits: Ints
    grades: Grades
    expected: Floats
    """A closed arm has the lowest level."""
    masks: Mask


class _Survey(NamedTuple):
    """Means over all visits."""

    grade_shares: Floats
    """How often each grade comes up at random."""
    by_arm: Floats
    oracle: float
    """With repeats."""
    by_visit: Floats
    """Where open arms depend on the user: 2 x counts x visits.

    For the oracle and for the best order: what the users who come so often, for each distinct
    count, would earn at each visit.
    """


def reference_levels(environment: Environment, slate: int = 1, steps: int = 0) -> ReferenceLevels:
    """The levels over all periods. Where there are passes, they are those of a run of `steps`.

    Without `steps`, they are those of a user's first visit, or of a whole timeline.

    A build finds the levels of single arms with repeats from every user. A very large environment's
    other levels come from a sample of its users, since a run has to wait for them.
    """
    if environment.has_timeline:
        return _of_timeline(environment, slate, steps)
    env = _with_invented_users(environment) if environment.simulated_ratings else environment
    found = _survey(env, slate)
    random, paid = _paid(env.reward, found.grade_shares)
    title = env.arm_titles[found.by_arm.argmax()] if slate == 1 else f"the {slate} best"
    levels: ReferenceLevels = {
        "random": random,
        "best_arm": float(np.sort(found.by_arm)[-slate:].mean()),
        "best_arm_title": title,
        "oracle": found.oracle,
        "simulated_ratings": paid,
    }
    if env.open_pairs is not None:  # No one arm can be shown to everyone.
        (pass_oracle,), (levels["best_arm"],) = _pass_levels(
            env, slate, [steps if env.visits and steps else 1]
        )
        levels["best_arm_title"] = "the best arms left"
        levels["oracle"] = pass_oracle if env.visits else levels["oracle"]
    return levels


@lru_cache(maxsize=1)
def _survey(env: Environment, slate: int) -> _Survey:
    """Two passes over the users serve a run of any length."""
    by_grade, (by_arm, offers) = np.zeros(len(env.reward.means)), np.zeros((2, len(env.arm_ids)))
    oracle, visits, users = 0.0, 0, 0
    with at_most_threads(1):
        for block in _blocks(env, slate):
            by_grade += _random_choices(block, len(by_grade))
            by_arm += block.expected.sum(axis=0)
            offers += _counts(block.masks, axis=0)
            visits, users = visits + int(block.visits.sum()), users + len(block.visits)
            if not env.visits:
                oracle += best_slate_means(block.expected, block.masks, slate).sum()
        by_visit = np.zeros((2, 0, 0))
        if env.open_pairs is not None:
            gains = (by_arm - users * env.scale[0]) / np.maximum(offers, 1)
            # Rounded, so that arms which pay the same stay in their order.
            by_visit = _by_visit(env, slate, np.argsort(-gains.round(12), kind="stable"))
    return _Survey(by_grade / visits, by_arm / visits, float(oracle / visits), by_visit / visits)


def _by_visit(env: Environment, slate: int, order: Ints) -> Floats:
    """What a survey's `by_visit` is the mean of. `order` is the best for everyone."""
    distinct = np.unique(visit_counts(env, slate))
    totals = np.zeros((2, len(distinct), distinct[-1]))
    for counts, _, expected, masks in _blocks(env, slate):
        shown = int(counts.max()) * slate
        best = np.sort(np.partition(expected, -shown, axis=1)[:, -shown:])[:, ::-1]
        head = order[: shown + len(order) - _counts(masks, axis=1).min()]  # It has enough open.
        followed = head[np.argsort(~masks[:, head], axis=1, kind="stable")[:, :shown]]
        for total, ranked in zip(
            totals, (best, np.take_along_axis(expected, followed, 1)), strict=True
        ):
            means = ranked.reshape(len(counts), -1, slate).mean(axis=2)
            np.add.at(total[:, : means.shape[1]], distinct.searchsorted(counts), means)
    return totals


def _of_timeline(env: Environment, slate: int, steps: int) -> ReferenceLevels:
    played = timeline_levels(env, slate, steps or min(pass_length(env, slate), TIMELINE_STEPS))
    random, paid = _paid(env.reward, played.grade_shares)
    return {
        "random": random,
        "best_arm": float(played.best_order.mean()),
        "best_arm_title": "the best arms left in each period",
        "oracle": float(played.oracle.mean()),
        "simulated_ratings": paid,
    }


def level_curves(env: Environment, slate: int, ends: list[int]) -> dict[str, list[float]]:
    """The levels that change in a pass: for the steps up to each of `ends`, from the one before."""
    if not env.has_timeline:
        return dict(zip(("oracle", "best order"), _pass_levels(env, slate, ends), strict=True))
    played, starts = timeline_levels(env, slate, ends[-1]), [0, *ends[:-1]]
    by_step = {"oracle": played.oracle, "best order": played.best_order, "random": played.random}
    lengths = np.subtract(ends, starts)
    return {name: (np.add.reduceat(at, starts) / lengths).tolist() for name, at in by_step.items()}


def _pass_levels(env: Environment, slate: int, ends: list[int]) -> list[list[float]]:
    """The oracle's reward a step, and that of the best order for everyone, as a pass goes on.

    Each has a level for the steps up to each of `ends`, from the one before. They fall, since
    users have had the best arms already.
    """
    by_visit, shares = _survey(env, slate).by_visit, np.array(ends) / pass_length(env, slate)
    counts, earlier = np.unique(visit_counts(env, slate)), np.arange(by_visit.shape[2])
    # Ends x counts x visits: the chance that a user has come that often by then.
    reached = bdtrc(earlier, np.maximum(counts[:, None], earlier), shares[:, None, None])
    totals = np.einsum("lcv,ecv->le", by_visit, reached)
    return (np.diff(totals, prepend=0) / np.diff(shares, prepend=0)).tolist()


def best_slate_means(expected: Floats, masks: Mask, slate: int) -> Floats:
    """For each row of expected rewards, the mean of its `slate` best open arms."""
    if slate == 1:
        return expected.max(axis=1, where=masks, initial=-np.inf)
    best = np.partition(np.where(masks, expected, -np.inf), -slate, axis=1)[:, -slate:]
    return best.mean(axis=1, where=np.isfinite(best))


def _blocks(env: Environment, slate: int) -> Iterator[_Block]:
    counts = visit_counts(env, slate) if env.is_contextual else np.ones(1, np.int64)
    visitors = np.flatnonzero(counts)
    if slate > 1 or env.visits:
        visitors = visitors[:: math.ceil(len(visitors) * len(env.arm_ids) / SAMPLE_CELLS)]
    for period in range(len(env.periods)):
        for users, grades in env.grade_blocks(period, visitors):
            masks, expected = env.open_to(users, period), env.reward.means.take(grades)
            np.copyto(expected, env.scale[0], where=~masks)
            yield _Block(counts[users], grades, expected, masks)


def _random_choices(block: _Block, grade_count: int) -> Floats:
    """How often each grade is expected, if each visit is shown one open arm at random."""
    visits, grades, _, masks = block
    if len(masks) == 1:
        is_open = masks[0]
        open_grades = grades if is_open.all() else grades[:, is_open]
        return np.bincount(open_grades.ravel(), minlength=grade_count) * visits[0] / is_open.sum()
    chances = masks * (visits / _counts(masks, axis=1))[:, None]
    return np.bincount(grades.ravel(), chances.ravel(), grade_count).astype(np.float64)


def _counts(masks: Mask, axis: int) -> Array:
    """This is several times as fast as summing truth values."""
    return masks.view(np.uint8).sum(axis, dtype=np.int32)


def _paid(reward: Reward, grade_shares: Floats) -> tuple[float, Histogram]:
    """The mean and the spread of the rewards, given how often each grade comes up."""
    if not reward.chances.size:
        shares = dict(zip(reward.levels, grade_shares, strict=True))
        return float(grade_shares @ reward.levels), histogram_of(shares)
    by_level = grade_shares @ reward.chances
    spread: Histogram = {"levels": reward.levels.tolist(), "shares": by_level.tolist()}
    return float(by_level @ reward.levels), spread


def _with_invented_users(environment: Environment) -> Environment:
    traffic = Traffic(environment, np.random.default_rng(0))
    count = min(INVENTED_USERS, SAMPLE_CELLS // len(environment.arm_ids))
    contexts = np.concatenate([traffic.arrivals(1000)[1] for _ in range(count // 1000)])
    return replace(environment, contexts=contexts, user_ids=[""] * len(contexts))
