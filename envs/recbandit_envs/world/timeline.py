"""Users who come when they really came: once for each item that they first touched in a period."""

from functools import lru_cache

import numpy as np

from recbandit_envs.core.arrays import Ints, Mask
from recbandit_envs.core.compiled import kernel
from recbandit_envs.world.environment import Environment


@lru_cache(maxsize=4)
def real_visits(environment: Environment, slate: int) -> tuple[Ints, Ints]:
    """The user and the period of each visit, in the order of time.

    Every policy must meet the same visits, so one is left out if any policy could have used up the
    user's open arms by then.
    """
    env, periods = environment, environment.held_out_periods
    assert env.held_out and periods is not None and env.lifespans
    users, arms, _ = env.held_out
    # A stay is all of one user's visits in one period.
    stays, stay_of = np.unique(users * np.int64(len(env.periods)) + periods, return_inverse=True)
    stay_users, stay_periods = np.divmod(stays, len(env.periods))
    wanted = np.bincount(stay_of)
    allowed: Ints
    if env.opens_only_rated:  # They would all be shown, whatever the policy. So half are.
        is_open = env.open_arms[periods, arms]
        allowed = np.bincount(stay_of[is_open], minlength=len(stays)) // (2 * slate)
    else:
        counts = _open_counts(env, stay_users, stay_periods)
        if env.visits:
            arrivals = env.lifespans.arrivals
            oldest = np.array(
                [arrivals[row].min(initial=at) for at, row in enumerate(env.open_arms)]
            )
            new = np.bincount(arrivals[arrivals >= 0], minlength=len(env.periods))
            allowed = _safe_visits(stay_users, stay_periods, wanted, counts, oldest, new, slate)
        else:
            allowed = wanted * (counts >= slate)
    kept = _spread_evenly(stay_of, wanted, allowed)
    return users[kept], periods[kept]


def _open_counts(env: Environment, users: Ints, periods: Ints) -> Ints:
    """How many arms `open_to` gives each of these users in their period.

    A rating closes an arm for the rest of its life. So each stay loses the spans that have begun
    and not ended, which takes no pass over users x arms.
    """
    counts, last = np.count_nonzero(env.open_arms, axis=1)[periods], len(env.periods)
    if env.open_pairs is None:
        return counts
    assert env.history and env.held_out and env.held_out_periods is not None and env.lifespans
    raters = np.append(env.history.users, env.held_out.users)
    arms = np.append(env.history.items, env.held_out.items)
    after = np.append(np.zeros(len(env.history.users), np.int64), env.held_out_periods + 1)
    starts = np.maximum(after, env.lifespans.arrivals[arms]).clip(max=last)
    ends = env.lifespans.retirements[arms].clip(starts, last)
    stays, firsts = users * (last + 1) + periods, raters * np.int64(last + 1)
    begun, ended = (np.sort(firsts + at).searchsorted(stays, "right") for at in (starts, ends))
    return counts - begun + ended


@kernel
def _safe_visits(
    users: Ints, periods: Ints, wanted: Ints, counts: Ints, oldest: Ints, new: Ints, slate: int
) -> Ints:
    """For each stay, how many visits are sure to find a slate. They are by user, and then period.

    A stay's open arms, `counts`, may have been shown in any period since the `oldest` of them
    arrived. Those that are `new` cannot have been.
    """
    allowed, first, shown = np.zeros(len(users), np.int64), 0, 0
    for stay in range(len(users)):
        while users[first] != users[stay] or periods[first] < oldest[periods[stay]]:
            shown -= slate * allowed[first]
            first += 1
        allowed[stay] = min(wanted[stay], max(counts[stay] - shown, new[periods[stay]]) // slate)
        shown += slate * allowed[stay]
    return allowed


@kernel
def _spread_evenly(stay_of: Ints, wanted: Ints, allowed: Ints) -> Mask:
    """Which visits to keep, so that each stay has as many as it is allowed."""
    kept, credit = np.zeros(len(stay_of), np.bool_), np.zeros(len(wanted), np.int64)
    for visit, stay in enumerate(stay_of):
        credit[stay] += allowed[stay]
        if credit[stay] >= wanted[stay]:
            credit[stay] -= wanted[stay]
            kept[visit] = True
    return kept
