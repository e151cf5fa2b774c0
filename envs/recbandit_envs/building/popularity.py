"""Choosing an environment's users and arms: the most active, and the most rated."""

from typing import Any

import numpy as np

from recbandit_envs.core.arrays import Ints, Mask
from recbandit_envs.core.catalogue import id_order
from recbandit_envs.core.errors import InputError

MAX_IMPLICIT_PAIRS = 10**8
"""Where unlisted pairs are misses, something has to go through every one."""
MAX_REMEMBERED_PAIRS = 2 * 10**9
"""Without repeats, a run keeps two bits for every user and arm."""
MOST_FITTED_RATINGS = 2**23
"""Beyond this many, a fit leaves out the least rated items."""


def top_by_count(counts: Any, limit: int, ids: list[str]) -> Ints:
    """Positions of the highest counts above 0, highest first. Ties go to the smaller id."""
    cutoff = np.sort(counts)[-min(limit, len(counts))]
    candidates = np.flatnonzero(counts >= max(cutoff, 1))
    candidates = candidates[id_order([ids[position] for position in candidates])]
    return candidates[np.argsort(-counts[candidates], kind="stable")[:limit]]


def choose_arms(arms: int | list[str], counts: Ints, ids: list[str]) -> Ints:
    """Positions in `ids` of the items that `arms` lists, or of that many of the most rated."""
    if isinstance(arms, int):
        return top_by_count(counts, arms, ids)
    positions = {item: position for position, item in enumerate(ids) if counts[position]}
    if missing := [item for item in arms if item not in positions]:
        raise InputError(
            f"arms lists {len(missing):,} items that have no usable ratings, such as "
            f"{missing[0]!r:.60}; the data's ids look like {next(iter(positions))!r:.60}"
        )
    return np.array([positions[item] for item in dict.fromkeys(arms)])


def items_to_fit(counts: Ints, arms: Ints, ids: list[str]) -> Mask:
    """The arms, and then the most rated items, up to MOST_FITTED_RATINGS in all.

    However many ratings the arms have, there is room for half as many again.
    """
    of_arms, others = int(counts[arms].sum()), counts.copy()
    room, others[arms] = max(MOST_FITTED_RATINGS - of_arms, of_arms // 2), 0
    if others.sum() <= room:
        return np.ones(len(counts), bool)
    ranked = top_by_count(others, len(others), ids)
    chosen = np.zeros(len(counts), bool)
    chosen[arms] = chosen[ranked[others[ranked].cumsum() <= room]] = True
    return chosen


def check_pairs(pairs: int, implicit: bool, repeats: bool) -> None:
    """Raise an InputError if that many users x arms is over a limit."""
    for applies, limit, kind in (
        (implicit, MAX_IMPLICIT_PAIRS, "with clicks alone, events or liked"),
        (not repeats, MAX_REMEMBERED_PAIRS, "without repeats"),
    ):
        if applies and pairs > limit:
            raise InputError(
                f"{kind}, users x arms is limited to {limit:,}; this has {pairs:,}, so set fewer"
            )
