"""A timeline's reference levels. What is open depends on what was shown, so they are played."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.compiled import inlined, kernel
from recbandit_envs.core.threads import at_most_threads
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.traffic import Traffic
from recbandit_envs.world.visits import Visits, pay, regrets, step_rewards


class PlayedLevels(NamedTuple):
    oracle: Floats
    """The expected reward of each step, as are the next two."""
    best_order: Floats
    """One order for everyone in each period, chosen with hindsight."""
    random: Floats
    grade_shares: Floats
    """How often each grade comes up at random."""


@lru_cache(maxsize=4)
def timeline_levels(env: Environment, slate: int, steps: int) -> PlayedLevels:
    with at_most_threads(1):
        return _play(env, slate, steps)


def _play(env: Environment, slate: int, steps: int) -> PlayedLevels:
    rng, by_grade = np.random.default_rng(0), np.zeros(len(env.reward.means))
    gains, offers = np.zeros((2, *env.open_arms.shape))
    random = []
    for visits in Traffic(env, np.random.default_rng(0), slate).blocks(steps):
        totals = (gains[visits.period], offers[visits.period], by_grade)
        random.append(_survey(visits, rng, *totals))

    orders = np.argsort(np.where(offers > 0, -gains / np.maximum(offers, 1), np.inf), kind="stable")
    oracle, best_order = [], []
    for visits in Traffic(env, np.random.default_rng(0), slate).blocks(steps):
        count, arms = len(visits.users), _follow(visits, orders[visits.period])
        expected = visits.means[visits.grades[visits.grade_index.repeat(slate), arms]]
        best_order.append(step_rewards(visits, expected, 0, count))
        oracle.append(best_order[-1] + regrets(visits, arms, 0, count))
    by_step = map(np.concatenate, (oracle, best_order, random))
    return PlayedLevels._make([*by_step, by_grade / by_grade.sum()])


@kernel
def _survey(
    visits: Visits, rng: np.random.Generator, gains: Floats, offers: Floats, by_grade: Floats
) -> Floats:
    """Choose at random, and give the mean of each step's open arms, which is less noisy.

    Each open arm is added to the totals, which are by arm and by grade.
    """
    found, arms = np.zeros(len(visits.users)), np.empty(visits.offsets[-1], np.int64)
    for step in range(len(found)):
        open_arms = np.flatnonzero(visits.masks[visits.mask_index[step]])
        grades = visits.grades[visits.grade_index[step]]
        for arm in open_arms:
            gains[arm] += visits.means[grades[arm]]
            offers[arm] += 1
            by_grade[grades[arm]] += 1 / len(open_arms)
            found[step] += visits.means[grades[arm]] / len(open_arms)
        for place in range(visits.offsets[step + 1] - visits.offsets[step]):
            other = place + int(rng.random() * (len(open_arms) - place))
            open_arms[place], open_arms[other] = open_arms[other], open_arms[place]
        _show_first_open(visits, step, open_arms, arms)
    return found


@kernel
def _follow(visits: Visits, order: Ints) -> Ints:
    """The arm of each row."""
    arms = np.empty(visits.offsets[-1], np.int64)
    for step in range(len(visits.users)):
        _show_first_open(visits, step, order, arms)
    return arms


@inlined
def _show_first_open(visits: Visits, step: int, order: Ints, arms: Ints) -> None:
    row, open_arms = visits.offsets[step], visits.masks[visits.mask_index[step]]
    for arm in order:
        if row == visits.offsets[step + 1]:
            break
        if open_arms[arm]:
            pay(visits, step, row, arm)
            arms[row] = arm
            row += 1
