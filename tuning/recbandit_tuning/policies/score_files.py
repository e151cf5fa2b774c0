"""Reading the table of scores that `fixed` ranks by."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from recbandit_envs.core.arrays import Array, Floats, Ints
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.location import Location
from recbandit_envs.files import tables
from recbandit_envs.files.columns import ITEM_NAMES, USER_NAMES
from recbandit_envs.files.folder import File
from recbandit_envs.files.header import ColumnSelection
from recbandit_envs.files.ids import is_placeholder

COLUMNS = ColumnSelection(
    {"item": (*ITEM_NAMES, "arm"), "score": ("score", "prediction", "rating")}, {"user": USER_NAMES}
)
Scores = tuple[Floats, Ints, Ints, Floats, float]
"""The fields of a ScoreTable."""


def read_scores(path: Path, user_ids: Sequence[str], arm_ids: Sequence[str]) -> Scores:
    """Rows without a user hold for everyone, and a user's own rows replace them.

    If every row has a user, what a user's rows leave out comes last, and a user who has no rows
    gets each arm's mean score.
    """
    file = File(Location.of(path))
    return _read(file, file.digest(), user_ids, arm_ids)


@lru_cache(maxsize=2)
def _read(file: File, content: str, user_ids: Sequence[str], arm_ids: Sequence[str]) -> Scores:
    """`content` is only for the cache, which saves parsing the file for each seed."""
    known_users, known_arms = (pa.array(ids, pa.string()) for ids in (user_ids, arm_ids))
    # The empty first block gives a table without rows its columns, and all positions 64 bits.
    blocks: list[tuple[Array, ...]] = [
        (np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0), np.zeros(0, bool))
    ]
    for rows in tables.read([file], COLUMNS):
        users: Ints = np.full(len(rows), -1)
        is_shared = np.ones(len(rows), bool)
        if "user" in rows.columns:
            people = rows.columns["user"]
            users = people.positions_in(known_users)
            is_shared = is_placeholder(people.distinct)[people.codes] & (users < 0)
        arms = rows.filled("item").positions_in(known_arms)
        blocks.append((users, arms, rows.numbers("score").values(), is_shared))
    users, arms, scores, is_shared = map(np.concatenate, zip(*blocks, strict=True))

    own, shared = (arms >= 0) & (users >= 0), (arms >= 0) & is_shared
    if not (arms >= 0).any():
        raise InputError(f"{file} scores none of the arms, whose ids look like {arm_ids[0]!r:.60}")
    if not ((users >= 0).any() or is_shared.all()):
        example = f", whose ids look like {user_ids[0]!r:.60}" if user_ids else ""
        raise InputError(f"{file} names none of the environment's users{example}")
    pairs = np.sort((users + 1)[own | shared] * len(arm_ids) + arms[own | shared])
    for pair in pairs[1:][np.diff(pairs) == 0][:1]:
        user, arm = divmod(int(pair), len(arm_ids))
        whose = f" for user {user_ids[user - 1]!r:.60}" if user else ""
        raise InputError(f"{file} has two scores of item {arm_ids[arm]!r:.60}{whose}")

    last = float(scores.min() - max(1.0, abs(scores.min())))
    averaged = shared if shared.any() else arms >= 0
    counts = np.bincount(arms[averaged], minlength=len(arm_ids))
    sums = np.bincount(arms[averaged], scores[averaged], len(arm_ids))
    by_arm = np.where(counts > 0, sums / np.maximum(counts, 1), last)
    entries = np.flatnonzero(own)[np.argsort(users[own], kind="stable")]
    offsets = users[entries].searchsorted(np.arange(len(user_ids) + 1))
    return by_arm, offsets, arms[entries], scores[entries], np.nan if shared.any() else last
