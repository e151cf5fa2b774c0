"""The levels of reward that a policy is judged against: random, the best arm and the oracle."""

import math
from dataclasses import replace

import numpy as np

from recbandit_envs.core.arrays import Floats, Mask
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.facts import ReferenceLevels
from recbandit_envs.world.rewards import Grades
from recbandit_envs.world.traffic import Traffic

INVENTED_USERS = 200_000
"""Enough for a standard error of 0.002 stars."""
SAMPLE_CELLS = 10**8
"""The most (user, arm) pairs that are looked at, where the users are a sample."""


def reference_levels(environment: Environment, slate: int = 1) -> ReferenceLevels:
    """The levels over all periods. A closed arm that is shown all the same pays the least.

    A build finds them for single arms, from every user. For slates a run has to wait for them,
    so a very large environment's come from a sample of its users.
    """
    env = _with_invented_users(environment) if environment.simulated_ratings else environment
    reward, arms, (low, _) = env.reward, len(env.arm_ids), env.scale
    stride = 1 if slate == 1 else math.ceil(len(env.population[0]) * arms / SAMPLE_CELLS)
    by_arm, by_grade = np.zeros(arms), np.zeros(len(reward.means))
    oracle, visits = 0.0, 0
    for period in range(len(env.periods)):
        for users, grades in env.grade_blocks(period, stride):
            masks = env.open_to(users, period)
            expected = reward.means[grades]
            np.copyto(expected, low, where=~masks)
            by_grade += _random_choices(grades, masks, len(by_grade))
            by_arm += expected.sum(axis=0)
            oracle += best_slate_means(expected, masks, slate).sum()
            visits += len(users)
    shares = by_grade @ reward.chances / visits
    return {
        "random": float(shares @ reward.levels),
        "best_arm": float(np.sort(by_arm)[-slate:].mean() / visits),
        "best_arm_title": env.arm_titles[by_arm.argmax()] if slate == 1 else f"the {slate} best",
        "oracle": float(oracle / visits),
        "simulated_ratings": {"levels": reward.levels.tolist(), "shares": shares.tolist()},
    }


def best_slate_means(expected: Floats, masks: Mask, slate: int) -> Floats:
    """For each row of expected rewards, the mean of its `slate` best open arms."""
    if slate == 1:
        return expected.max(axis=1, where=masks, initial=-np.inf)
    best = np.partition(np.where(masks, expected, -np.inf), -slate, axis=1)[:, -slate:]
    return best.mean(axis=1, where=np.isfinite(best))


def _random_choices(grades: Grades, masks: Mask, grade_count: int) -> Floats:
    """How often each grade is expected, if each user is shown one open arm at random."""
    if len(masks) == 1:
        is_open = masks[0]
        open_grades = grades if is_open.all() else grades[:, is_open]
        return np.bincount(open_grades.ravel(), minlength=grade_count) / is_open.sum()
    chances = masks / masks.sum(axis=1, keepdims=True)
    return np.bincount(grades.ravel(), chances.ravel(), grade_count).astype(np.float64)


def _with_invented_users(environment: Environment) -> Environment:
    traffic = Traffic(environment, np.random.default_rng(0))
    count = min(INVENTED_USERS, SAMPLE_CELLS // len(environment.arm_ids))
    contexts = np.concatenate([traffic.arrivals(1000)[1] for _ in range(count // 1000)])
    return replace(environment, contexts=contexts, user_ids=[""] * len(contexts))
