"""The levels of reward that a policy is judged against: random, the best arm and the oracle."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from recbandit_envs.core.arrays import Floats, Ints, Mask
from recbandit_envs.core.facts import Histogram, ReferenceLevels, histogram_of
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


def reference_levels(environment: Environment, slate: int = 1, steps: int = 0) -> ReferenceLevels:
    """The levels over all periods. Where there are passes, they are those of a run of `steps`.

    Without `steps`, they are those of a user's first visit, or of a whole timeline.

    A build finds the levels of single arms with repeats from every user. A very large environment's
    other levels come from a sample of its users, since a run has to wait for them.
    """
    if environment.has_timeline:
        return _of_timeline(environment, slate, steps)
    env = _with_invented_users(environment) if environment.simulated_ratings else environment
    by_arm, by_grade = np.zeros(len(env.arm_ids)), np.zeros(len(env.reward.means))
    oracle, visits = 0.0, 0
    for block in _blocks(env, slate):
        by_grade += _random_choices(block, len(by_grade))
        visits += int(block.visits.sum())
        if not env.visits:
            by_arm += block.expected.sum(axis=0)
            oracle += best_slate_means(block.expected, block.masks, slate).sum()
    random, paid = _paid(env.reward, by_grade / visits)
    levels: ReferenceLevels = {
        "random": random,
        "best_arm": float(np.sort(by_arm)[-slate:].mean() / visits),
        "best_arm_title": env.arm_titles[by_arm.argmax()] if slate == 1 else f"the {slate} best",
        "oracle": float(oracle / visits),
        "simulated_ratings": paid,
    }
    if env.open_pairs is not None:  # No one arm can be shown to everyone.
        (pass_oracle,), (levels["best_arm"],) = _pass_levels(
            env, slate, [steps if env.visits and steps else 1]
        )
        levels["best_arm_title"] = "the best arms left"
        levels["oracle"] = pass_oracle if env.visits else levels["oracle"]
    return levels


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
    gains, users = np.zeros((2, len(env.arm_ids)))
    for _, _, expected, masks in _blocks(env, slate):
        gains += (expected - env.scale[0]).sum(axis=0)
        users += masks.sum(axis=0)
    order = np.argsort(-gains / np.maximum(users, 1), kind="stable")

    shares = np.array(ends)[:, None, None] / pass_length(env, slate)
    totals, visits = np.zeros((2, len(ends))), 0
    for counts, _, expected, masks in _blocks(env, slate):
        open_first = order[np.argsort(~masks[:, order], axis=1, kind="stable")]
        ranked = np.stack([-np.sort(-expected), np.take_along_axis(expected, open_first, axis=1)])
        earlier, (distinct, which) = np.arange(counts.max()), np.unique(counts, return_inverse=True)
        by_visit = ranked[..., : len(earlier) * slate].reshape(2, len(counts), -1, slate).mean(-1)
        # Ends x users x visits: the chance that a user has come that often by then.
        reached = bdtrc(earlier, np.maximum(distinct[:, None], earlier), shares)[:, which]
        totals += np.einsum("luv,euv->le", by_visit, reached)
        visits += int(counts.sum())
    return (np.diff(totals, prepend=0) / np.diff(visits * shares.ravel(), prepend=0)).tolist()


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
            masks, expected = env.open_to(users, period), env.reward.means[grades]
            np.copyto(expected, env.scale[0], where=~masks)
            yield _Block(counts[users], grades, expected, masks)


def _random_choices(block: _Block, grade_count: int) -> Floats:
    """How often each grade is expected, if each visit is shown one open arm at random."""
    visits, grades, _, masks = block
    if len(masks) == 1:
        is_open = masks[0]
        open_grades = grades if is_open.all() else grades[:, is_open]
        return np.bincount(open_grades.ravel(), minlength=grade_count) * visits[0] / is_open.sum()
    chances = masks * (visits / masks.sum(axis=1))[:, None]
    return np.bincount(grades.ravel(), chances.ravel(), grade_count).astype(np.float64)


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
