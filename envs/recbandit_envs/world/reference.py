"""The levels of reward that a policy is judged against: random, the best arm and the oracle."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import bdtrc

from recbandit_envs.core.arrays import Floats, Ints, Mask
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.facts import Histogram, ReferenceLevels, histogram_of
from recbandit_envs.world.passes import pass_length, visit_counts
from recbandit_envs.world.rewards import Grades
from recbandit_envs.world.traffic import Traffic

INVENTED_USERS = 200_000
"""Enough for a standard error of 0.002 stars."""
SAMPLE_CELLS = 10**8
"""The most (user, arm) pairs that are looked at, where the users are a sample."""


def reference_levels(environment: Environment, slate: int = 1, steps: int = 1) -> ReferenceLevels:
    """The levels over all periods. Without repeats they fall as a pass goes on, so they are those
    of its first `steps`: by default, of a user's first visit.

    With repeats, a closed arm that is shown all the same pays the least. A build finds those levels
    for single arms, from every user. A run has to wait for any others, so a very large
    environment's come from a sample of its users.
    """
    env = _with_invented_users(environment) if environment.simulated_ratings else environment
    reward, arms, (low, _) = env.reward, len(env.arm_ids), env.scale
    counts = visit_counts(env, slate) if env.is_contextual else np.ones(1, np.int64)
    share = steps / pass_length(env, slate) if env.visits else 1.0
    visitors = np.flatnonzero(counts)
    if slate > 1 or env.visits:
        visitors = visitors[:: math.ceil(len(visitors) * arms / SAMPLE_CELLS)]

    def blocks() -> Iterator[tuple[Ints, Grades, Floats, Mask]]:
        """A few users at a time: their visits, grades, expected rewards and open arms."""
        for period in range(len(env.periods)):
            for users, grades in env.grade_blocks(period, visitors):
                masks, expected = env.open_to(users, period), reward.means[grades]
                np.copyto(expected, low, where=~masks)
                yield counts[users], grades, expected, masks

    by_arm, open_to, by_grade = np.zeros(arms), np.zeros(arms), np.zeros(len(reward.means))
    oracle = 0.0
    for visits, grades, expected, masks in blocks():
        by_grade += _random_choices(grades, masks, visits, len(by_grade))
        by_arm += expected.sum(axis=0)
        if env.visits:
            open_to += masks.sum(axis=0)
            oracle += _pass_total(np.sort(expected, axis=1)[:, ::-1], visits, slate, share)
        else:
            oracle += best_slate_means(expected, masks, slate).sum()

    total = counts[visitors].sum() * len(env.periods)
    best_arm: float
    if env.visits:
        # An arm is judged on the users to whom it is open. The others added the lowest level.
        above_low = by_arm - low * len(visitors) * len(env.periods)
        order = np.argsort(-above_low / np.maximum(open_to, 1), kind="stable")
        title = "the best arms left"
        best_arm = sum(
            _pass_total(_open_first(expected, masks, order), visits, slate, share)
            for visits, _, expected, masks in blocks()
        )
    else:
        title = env.arm_titles[by_arm.argmax()] if slate == 1 else f"the {slate} best"
        best_arm = np.sort(by_arm)[-slate:].mean()
    if reward.chances.size:
        shares = by_grade @ reward.chances / total
        paid: Histogram = {"levels": reward.levels.tolist(), "shares": shares.tolist()}
    else:
        paid = histogram_of(dict(zip(reward.levels, shares := by_grade / total, strict=True)))
    return {
        "random": float(shares @ reward.levels),
        "best_arm": float(best_arm / total),
        "best_arm_title": title,
        "oracle": float(oracle / total),
        "simulated_ratings": paid,
    }


def _open_first(expected: Floats, masks: Mask, order: Ints) -> Floats:
    """Each row's expected rewards with the arms in `order`, and its closed arms moved last."""
    places = np.argsort(~masks[:, order], axis=1, kind="stable")
    return np.take_along_axis(expected, order[places], axis=1)


def _pass_total(ranked: Floats, visits: Ints, slate: int, share: float) -> float:
    """The reward of a pass in which each user is shown their row of `ranked`, from the left.

    A run that is a `share` of a pass is less likely to reach a user's later visits. Its total is
    scaled up to a whole pass.
    """
    by_visit = ranked[:, : visits.max() * slate].reshape(len(visits), -1, slate).mean(axis=2)
    earlier, share = np.arange(visits.max()), min(share, 1.0)
    reached = bdtrc(earlier, np.maximum(visits[:, None], earlier), share)
    return float(np.sum(by_visit * reached)) / share


def best_slate_means(expected: Floats, masks: Mask, slate: int) -> Floats:
    """For each row of expected rewards, the mean of its `slate` best open arms."""
    if slate == 1:
        return expected.max(axis=1, where=masks, initial=-np.inf)
    best = np.partition(np.where(masks, expected, -np.inf), -slate, axis=1)[:, -slate:]
    return best.mean(axis=1, where=np.isfinite(best))


def _random_choices(grades: Grades, masks: Mask, visits: Ints, grade_count: int) -> Floats:
    """How often each grade is expected, if each visit is shown one open arm at random."""
    if len(masks) == 1:
        is_open = masks[0]
        open_grades = grades if is_open.all() else grades[:, is_open]
        counts = np.bincount(open_grades.ravel(), minlength=grade_count)
        return counts * visits[0] / is_open.sum()
    chances = masks * (visits / masks.sum(axis=1))[:, None]
    return np.bincount(grades.ravel(), chances.ravel(), grade_count).astype(np.float64)


def _with_invented_users(environment: Environment) -> Environment:
    traffic = Traffic(environment, np.random.default_rng(0))
    count = min(INVENTED_USERS, SAMPLE_CELLS // len(environment.arm_ids))
    contexts = np.concatenate([traffic.arrivals(1000)[1] for _ in range(count // 1000)])
    return replace(environment, contexts=contexts, user_ids=[""] * len(contexts))
