"""Choosing the most active users and the most rated items."""

from typing import Any

import numpy as np

from recbandit_envs.core.arrays import Ints
from recbandit_envs.core.catalogue import id_order
from recbandit_envs.core.errors import InputError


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
