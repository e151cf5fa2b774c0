"""Real feedback for a served policy, and which of it the policy has yet to learn."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recbandit_envs.building.log_keys import keys_of, occurrences
from recbandit_envs.building.log_order import opens_slate
from recbandit_envs.core.arrays import Array, Floats, Ints, Mask
from recbandit_envs.core.history import LOG_ROWS
from recbandit_envs.core.log import Log
from recbandit_envs.core.request import UNKNOWN_USER
from recbandit_envs.world.environment import Environment
from recbandit_tuning.artifacts.feedback_record import FeedbackRecord

VARIED = 16
"""With fewer different rows, two tables may hold the same ones by chance."""


class FeedbackRows(NamedTuple):
    arms: Ints
    users: Ints
    rewards: Floats
    positions: Ints
    propensities: Floats
    times: Floats
    contexts: Floats
    """Rows x features, or rows x 0 if the table has none."""
    keys: Array
    """A hash of what says which row this is, or failing that, of all that it holds."""
    is_unique: Mask
    """Whether another row with its key can only be itself again."""


NO_ROWS = FeedbackRows._make(
    [*np.zeros((6, 0), np.int64), np.zeros((0, 0)), np.zeros(0, np.uint64), np.zeros(0, bool)]
)


@dataclass(frozen=True, eq=False)
class Feedback:
    """The rows that have their rewards, in the table's order."""

    rows: FeedbackRows
    arm_ids: list[str]
    """What the rows' arms are positions in. Another version of a policy may order new ones anew."""
    is_identified: bool
    """Whether a row can be known by its key in any table. Rows that share one are counted."""
    waiting: int
    """The rows that have no reward yet."""

    def unlearnt(self, record: FeedbackRecord) -> tuple[Ints, Array]:
        """The rows that are new, in time order, and the keys that will stand for them.

        Rows that do not say which they are may well be alike, so only a whole table can be known
        again: by itself or as the start of a longer one, and if its rows vary, in any order.
        """
        keys = self.rows.keys
        if self.is_identified:
            earlier = occurrences(keys)
            is_new = (earlier >= record.counts(keys)) & ~(self.rows.is_unique & (earlier > 0))
            new = np.flatnonzero(is_new)
            marks = keys[new]
        else:
            totals = np.cumsum([keys_of(keys, np.arange(len(keys))), keys], axis=1)
            known = np.flatnonzero(record.counts(totals).any(axis=0)).max(initial=-1) + 1
            new, varies = np.arange(known, len(keys)), len(np.unique(keys[:1000])) >= VARIED
            marks = totals[: 1 + varies, new[-1:]].ravel()
        return new[np.argsort(self.rows.times[new], kind="stable")], marks

    def arms_in(self, environment: Environment) -> Ints:
        return np.array([environment.arm_rows[item] for item in self.arm_ids])[self.rows.arms]

    def logs(self, chosen: Ints, environment: Environment) -> Iterator[Log]:
        """A row without a context has its user's, or if they are unknown, the typical one."""
        rows, arms = self.rows, self.arms_in(environment)
        users, positions = rows.users[chosen], rows.positions[chosen]
        steps = opens_slate(users, positions).cumsum() - 1
        for start in range(0, len(chosen), LOG_ROWS):
            part, taken = slice(start, start + LOG_ROWS), chosen[start : start + LOG_ROWS]
            contexts = np.tile(environment.typical_context, (len(taken), 1))
            is_known = users[part] != UNKNOWN_USER
            contexts[is_known] = environment.contexts[users[part][is_known]]
            if rows.contexts.size:
                np.copyto(contexts, given := rows.contexts[taken], where=~np.isnan(given))
            yield Log.of(
                arms[taken],
                rows.rewards[taken],
                contexts,
                step=steps[part],
                period=len(environment.periods) - 1,
                user=users[part],
                position=positions[part],
                propensity=rows.propensities[taken],
            )
