"""The rules of a visit: which arms are open, what an arm pays, and what a choice costs in regret.

The simulator's loop and Gymnasium both play by these. A *grade* is one of a reward's distributions
over the rating levels, and a higher grade has a mean that is no lower.
"""

from typing import Any, NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints, Mask
from recbandit_envs.core.compiled import inlined, kernel
from recbandit_envs.core.log import Log
from recbandit_envs.core.top import find_top, insert_top
from recbandit_envs.world.rewards import Grades


class Visits(NamedTuple):
    """Consecutive steps of one period, with the truth about each. No policy is handed this.

    Each arm that a step shows is a *row*, as in a Log. Step `t` has the rows from `offsets[t]`
    to `offsets[t + 1]`: as many as the slate has places, or as there are arms open if fewer.
    """

    period: int
    first_step: int
    """How many steps of the run came before these."""
    users: Ints
    """For each step: the user's position, or -1 if the user is unknown."""
    contexts: Floats
    """Steps x features."""
    offsets: Ints
    masks: Mask
    """Masks x arms. Step `t` has the open arms `masks[mask_index[t]]`."""
    oracle_masks: Mask
    """The same for an oracle, which remembers its own choices."""
    mask_index: Ints
    closes: bool
    """Whether showing an arm closes it. Each mask is then one user's."""
    grades: Grades
    """Users x arms. Step `t` has the grades `grades[grade_index[t]]`."""
    grade_index: Ints
    quantiles: Floats
    """For each row: the quantile of its arm's rewards that is paid, whichever arm is chosen."""
    cumulative: Floats
    """Grades x levels: the chance of each level or a lower one. See `Reward.chances`."""
    levels: Floats
    means: Floats
    """Each grade's expected reward."""


def with_lists(visits: Visits, *more: str) -> Visits:
    """For calling `pay` from Python, which indexes lists several times as fast as arrays."""
    names = ("mask_index", "grade_index", "quantiles", *more)
    columns: dict[str, Any] = {name: getattr(visits, name).tolist() for name in names}
    columns["masks"] = list(visits.masks)
    return visits._replace(**columns)


@kernel
def level_at(cumulative: Floats, levels: Floats, grade: int, quantile: float) -> float:
    """The reward at a quantile of a grade's distribution."""
    level = 0 if cumulative.shape[1] else grade
    for lower in range(cumulative.shape[1] - 1):  # Counting is quicker than a branching search.
        level += cumulative[grade, lower] <= quantile
    return levels[level]


@inlined
def pay(visits: Visits, step: int, row: int, arm: int) -> float:
    """Show `arm`, for its reward. A closed arm, which only Gymnasium allows, pays the least."""
    open_arms = visits.masks[visits.mask_index[step]]
    if not open_arms[arm]:
        return float(visits.levels[0])
    if visits.closes:
        open_arms[arm] = False
    grade = visits.grades[visits.grade_index[step], arm]
    return level_at(visits.cumulative, visits.levels, grade, visits.quantiles[row])


@kernel
def pay_each(visits: Visits, steps: Ints, position: int, arms: Ints) -> Floats:
    """The rewards for showing one arm in each of `steps`, at the same position of their slates."""
    rewards = np.empty(len(steps))
    for index, step in enumerate(steps):
        rewards[index] = pay(visits, step, visits.offsets[step] + position, arms[index])
    return rewards


@kernel
def regrets(visits: Visits, arms: Ints, first: int, stop: int) -> Floats:
    """The regret of each step from `first` to `stop`, given the arm of every row.

    It is the mean expected reward of the oracle's slate, less that of the slate shown. Where arms
    close, the oracle may have used its best already, so one step's regret can be negative. Each
    step must then be asked for once, in order.
    """
    found, ranked = np.empty(stop - first), np.empty((2, visits.grades.shape[1]), np.int32)
    _find_regrets(visits, arms, first, ranked[0], ranked[1], found)
    return found


@inlined
def _find_regrets(
    visits: Visits, arms: Ints, first: int, best: Grades, shown: Grades, found: Floats
) -> None:
    """`best` and `shown` are space for the grades of two slates."""
    offsets, grades, means, previous = visits.offsets, visits.grades, visits.means, (-1, -1)
    for step in range(first, first + len(found)):
        user, mask = visits.grade_index[step], visits.mask_index[step]
        size = offsets[step + 1] - offsets[step]
        if visits.closes or (user, mask) != previous:
            find_top(grades[user], visits.oracle_masks[mask], np.int32(0), best, size)
            previous = (user, mask)
        if visits.closes:
            _close(grades[user], visits.oracle_masks[mask], best[:size])
        if size == 1:
            found[step - first] = means[best[0]] - means[grades[user, arms[offsets[step]]]]
            continue
        # Both slates are sorted and compared in pairs, so that rounding leaves a best slate at 0.
        for place in range(size):
            shown[place] = 0
            insert_top(shown, place + 1, grades[user, arms[offsets[step] + place]])
        total = 0.0
        for place in range(size):
            total += means[best[place]] - means[shown[place]]
        found[step - first] = total / size


@inlined
def _close(grades: Grades, open_arms: Mask, chosen: Grades) -> None:
    """Close the first open arms that have the `chosen` grades, which are the highest, in order."""
    least, above = chosen[-1], 0
    for grade in chosen:
        above += grade > least
    tied = len(chosen) - above
    for arm in range(len(grades)):
        if grades[arm] >= least and open_arms[arm] and (tied or grades[arm] > least):
            open_arms[arm] = False
            tied, above = tied - (grades[arm] == least), above - (grades[arm] > least)
            if not (tied or above):
                break


def log_of(visits: Visits, arms: Ints, rewards: Floats, first: int, stop: int) -> Log:
    """The log of the steps from `first` to `stop`, given the arm and the reward of every row."""
    offsets = visits.offsets[first : stop + 1]
    steps, rows = np.arange(first, stop).repeat(np.diff(offsets)), slice(offsets[0], offsets[-1])
    return Log(
        step=visits.first_step + steps,
        period=np.full(len(steps), visits.period),
        user=visits.users[steps],
        context=visits.contexts.take(steps, axis=0),
        position=np.arange(rows.start, rows.stop) - visits.offsets[steps],
        arm=arms[rows].copy(),
        reward=rewards[rows].copy(),
        propensity=np.full(len(steps), np.nan),
    )


def step_rewards(visits: Visits, rewards: Floats, first: int, stop: int) -> Floats:
    """The reward of each of those steps, which is the mean over its rows."""
    offsets = visits.offsets[first : stop + 1]
    by_row = rewards[offsets[0] : offsets[-1]]
    if len(by_row) == stop - first:
        return by_row
    return np.add.reduceat(by_row, offsets[:-1] - offsets[0]) / np.diff(offsets)
