"""From the parsed blocks of a log to its environment, without ever holding its rows twice."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from recbandit_envs.building import log_contexts
from recbandit_envs.building.log_contexts import MOST_CATEGORIES, Categories
from recbandit_envs.building.log_offers import Offers, spans_of
from recbandit_envs.building.log_order import Timed
from recbandit_envs.building.log_rows import ParsedRows
from recbandit_envs.building.log_survey import Survey
from recbandit_envs.building.periods import MAX_PERIODS, Calendar
from recbandit_envs.building.recipe import check_size
from recbandit_envs.core.arrays import Floats, Ints, first_and_last
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.facts import Facts, histogram_of
from recbandit_envs.core.lifespans import Lifespans
from recbandit_envs.core.real_log import LoggedRows, RealLog
from recbandit_envs.core.request import UNKNOWN_USER
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.rewards import UnknownReward


def log_environment(
    blocks: Iterable[ParsedRows],
    numeric: list[str],
    categorical: list[str],
    scale: tuple[float, float] | None,
    calendar: Calendar | None,
) -> Environment:
    """`numeric` and `categorical` name the context's columns. `blocks` is gone through twice."""
    survey = Survey(blocks)
    arm_ids, feature_names, categories, notes = survey.arm_ids, list(numeric), [], []
    for index, name in enumerate(categorical):
        found = Categories.of(name, survey.spellings[index], len(feature_names))
        feature_names += found.names
        categories.append(found)
        if found.left_out:
            notes.append(f"Only the {MOST_CATEGORIES} commonest values of {name} are features.")
    check_size(len(arm_ids), len(feature_names))

    offers = Offers(arm_ids)
    pa.default_memory_pool().release_unused()
    rows, times = _joined(blocks, survey, categories, offers).in_order(len(arm_ids))[:2]
    if gaps := log_contexts.fill_gaps(rows.numbers):
        notes.append(f"{gaps:,} missing numbers in the contexts have their column's mean.")
    periods, starts = _periods(times, calendar) if calendar else survey.periods
    del times
    spans = spans_of(rows, len(arm_ids), may_retire=not survey.has_offers)
    log = RealLog(rows, offers.table, spans, starts)
    lives, changing = _lifespans(log), np.diff(spans).ravel() < len(log)
    for ends, verb in ((spans[:, 0] > 0, "arrive"), (spans[:, 1] < len(log), "retire")):
        if ends.any():
            count, example = np.count_nonzero(ends), f"{arm_ids[ends.argmax()]!r:.60}"
            notes.append(f"Items that {verb} during the log: {count:,}, such as {example}.")
    if rows.propensities.min() == 1:
        notes.append("Every propensity is 1: its policy never explored, so it can judge no other.")
    open_arms = lives.open_in(np.arange(len(periods)))
    open_arms[-1] &= log.spans[:, 1] == len(log)
    user_ids, contexts = _people(rows, survey.users, len(feature_names))
    return Environment(
        name="",
        feature_names=feature_names,
        user_ids=user_ids,
        contexts=contexts,
        context_moments=log_contexts.context_moments(rows, feature_names),
        arm_ids=arm_ids,
        arm_titles=arm_ids,
        arm_features=np.zeros((len(arm_ids), len(feature_names))),
        periods=periods,
        open_arms=open_arms,
        lifespans=lives if changing.any() and len(periods) > 1 else None,
        reward=UnknownReward.on(scale or _range_of(rows.rewards)),
        log=log,
        facts=_facts(log, notes, survey.rows - len(log)),
    )


def _joined(
    blocks: Iterable[ParsedRows], survey: Survey, categories: list[Categories], offers: Offers
) -> Timed:
    """The rows in the order of the files."""
    count, arms, first = survey.rows, pa.array(survey.arm_ids), 0
    numbers, texts, keys = ((count, width) for width in survey.shapes)
    rows = LoggedRows(
        users=np.full(count, UNKNOWN_USER, np.int32),
        opens_step=np.ones(count, bool),
        positions=np.empty(count, np.int16),
        arms=np.empty(count, np.int32),
        rewards=np.empty(count),
        propensities=np.empty(count),
        offers=np.empty(count, np.int32),
        numbers=np.empty(numbers, np.float32),
        categories=np.empty(texts, np.uint16),
        keys=np.empty(keys, np.uint64),
    )
    times = np.empty(count) if survey.has_times else None
    requests = np.empty(count, np.uint64) if survey.has_requests else None
    for block in blocks:
        part, first = slice(first, first + len(block.rewards)), first + len(block.rewards)
        for name in ("positions", "rewards", "propensities", "numbers", "keys"):
            getattr(rows, name)[part] = getattr(block, name)
        rows.arms[part], rows.offers[part] = block.items.positions_in(arms), offers.of(block)
        for index, column in enumerate(block.categories):
            rows.categories[part, index] = categories[index].encode(column)
        if block.users:
            rows.users[part] = survey.users_by_block.pop(0)[block.users.codes]
        if times is not None:
            times[part] = block.times
        if requests is not None and block.requests is not None:
            requests[part] = block.requests
    return Timed(rows, times, requests)


def _periods(times: Floats | None, calendar: Calendar) -> tuple[list[str], Ints]:
    if times is None or not times.all():
        raise InputError("periods needs a date in every row")
    numbers = calendar.periods_of(times)
    if (count := numbers[-1] + 1 - numbers[0]) > MAX_PERIODS:
        raise InputError(f"the log spans {count:,} periods; the limit is {MAX_PERIODS:,}")
    every = np.arange(numbers[0], numbers[-1] + 1)
    return calendar.labels(every), numbers.searchsorted(every)


def _lifespans(log: RealLog) -> Lifespans:
    first, stop = log.spans.T
    arrivals = log.period_starts.searchsorted(first, "right") - 1
    return Lifespans(arrivals, log.period_starts.searchsorted(stop - 1, "right"))


def _people(rows: LoggedRows, users: pa.Array, features: int) -> tuple[list[str], Floats]:
    """The users in the order in which they first came, which `rows` takes up, and their contexts.

    A user's context is that of their latest row.
    """
    if not len(users):
        return [], np.zeros((0, features))
    # The extra last entry takes the rows whose user is unknown.
    first, last = first_and_last(rows.users, len(users) + 1)
    order = np.argsort(first[:-1], kind="stable")
    rows.users[:] = np.append(np.argsort(order), UNKNOWN_USER).astype(np.int32)[rows.users]
    return users.take(order).to_pylist(), rows.contexts(last[order], features)


def _range_of(rewards: Floats) -> tuple[float, float]:
    low, high = float(rewards.min()), float(rewards.max())
    if low == high:
        advice = "a log needs the rows that paid and those that did not"
        raise InputError(f"every reward is {low:g}, so there is nothing to learn; {advice}")
    return low, high


def _facts(log: RealLog, notes: list[str], repeated: int) -> Facts:
    rewards = log.rows.rewards
    spaced: Any = np.unique(rewards[:: -(-len(rewards) // 10**6)], return_counts=True)
    return {
        "rows": len(log),
        "slate": log.slate,
        "logged_reward": float(rewards.mean()),
        "least_propensity": float(log.rows.propensities.min()),
        "data_ratings": histogram_of(dict(zip(*(part.tolist() for part in spaced), strict=True))),
        "arm_ratings": np.bincount(log.rows.arms).tolist(),
        "dropped": {"repeated": repeated} if repeated else {},
        "notes": notes,
    }
