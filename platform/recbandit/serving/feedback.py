"""Real feedback for a served policy, from a decision log or any table of items and rewards."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from recbandit_envs.building.log_rows import (
    filled_blocks,
    ids_in,
    keys_of,
    read_positions,
    read_times,
)
from recbandit_envs.core.arrays import Array, Floats, Ints, Mask
from recbandit_envs.core.catalogue import rate_counts
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.log import Log
from recbandit_envs.core.log_file import CONTEXT
from recbandit_envs.core.problem import Problem
from recbandit_envs.core.request import UNKNOWN_USER
from recbandit_envs.datasets.logs import LogColumns
from recbandit_envs.files import tables
from recbandit_envs.files.columns import RATING_NAMES
from recbandit_envs.files.feature_columns import FeatureColumns
from recbandit_envs.files.header import ColumnSelection, normalise_name
from recbandit_envs.files.raw import RawRows
from recbandit_envs.world.environment import Environment
from recbandit_tuning.artifacts.feedback_record import FeedbackRecord

LOG_ROWS = 2**13
VARIED = 16
"""With fewer different rows, two tables may hold the same ones by chance."""


class _Columns(NamedTuple):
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


_NO_ROWS = _Columns._make([*np.zeros((6, 0), np.int64), np.zeros((0, 0)), np.zeros(0, np.uint64)])


@dataclass(frozen=True, eq=False)
class Feedback:
    """The rows that have their rewards, in the table's order."""

    rows: _Columns
    arm_ids: list[str]
    """What the rows' arms are positions in. Another version of a policy may order new ones anew."""
    is_identified: bool
    """Whether each key tells its row from any other, in any table."""
    waiting: int
    """The rows that have no reward yet."""

    def unlearnt(self, record: FeedbackRecord) -> tuple[Ints, Array]:
        """The rows that are new, in time order, and the keys that will stand for them.

        Rows that do not say which they are may well be alike, so only a whole table can be known
        again: by itself or as the start of a longer one, and if its rows vary, in any order.
        """
        keys = self.rows.keys
        if self.is_identified:
            new = np.sort(np.unique(keys, return_index=True)[1])
            new = new[~record.has(keys[new])]
            marks = keys[new]
        else:
            totals = np.cumsum([keys_of(keys, np.arange(len(keys))), keys], axis=1)
            known = np.flatnonzero(record.has(totals).any(axis=0)).max(initial=-1) + 1
            new, varies = np.arange(known, len(keys)), len(np.unique(keys[:1000])) >= VARIED
            marks = totals[: 1 + varies, new[-1:]].ravel()
        return new[np.argsort(self.rows.times[new], kind="stable")], marks

    def arms_in(self, environment: Environment) -> Ints:
        return np.array([environment.arm_rows[item] for item in self.arm_ids])[self.rows.arms]

    def logs(self, chosen: Ints, environment: Environment) -> Iterator[Log]:
        """A row without a context has its user's, or if they are unknown, the typical one."""
        rows, arms = self.rows, self.arms_in(environment)
        users, positions = rows.users[chosen], rows.positions[chosen]
        opens = (np.diff(positions, prepend=positions[:1]) <= 0) | (np.diff(users, prepend=-2) != 0)
        steps = opens.cumsum() - 1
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


class FeedbackReader:
    def __init__(self, environment: Environment, problem: Problem, options: LogColumns) -> None:
        self.environment, self.problem, self.options = environment, problem, options
        self._built_with: dict[str, Any] = environment.facts.get("options", {})

    def read(self, table: tables.Table) -> Feedback:
        """All of the table is checked before any of it is learnt."""
        wanted, where = self._selection(), tables.name_of(table)
        header = tables.header_of(table, wanted, self.options)
        roles = wanted.positions(header, where)
        self._features = self._context_columns(header, "user" in roles, where)
        self._is_rating = normalise_name(header[roles["reward"]]) != "reward"
        wanted = self._features.added_to(wanted) if self._features else wanted
        blocks, waiting, has_users = [], 0, "user" in roles
        for part in tables.split(table, wanted, self.options):
            for rows in filled_blocks(part):
                is_due = ~np.isnan(rows.numbers("reward", self.options.decimal))
                has_users = has_users and not rows.text("user").is_empty("user").any()
                waiting += int(np.count_nonzero(~is_due))
                blocks += [self._parse(rows.take(is_due))] if is_due.any() else []
        found = _Columns._make(map(np.concatenate, zip(*blocks or [_NO_ROWS], strict=True)))
        found.positions[:] -= found.positions.min(initial=1)
        # Without users, a time says which row this is only if it is exact enough to do so here.
        is_timed = "time" in roles and (has_users or _are_distinct(found.keys))
        is_once = bool(self.environment.visits) and has_users
        is_identified = "request" in roles or is_timed or is_once
        return Feedback(found, self.environment.arm_ids, is_identified, waiting)

    def _selection(self) -> ColumnSelection:
        """Columns may also have the names that the environment was built from."""
        wanted = self.options.selection("item", "reward")

        def spellings(role: str, usual: Any) -> list[str]:
            if getattr(self.options, f"{role}_column", None):
                return list(usual)
            keys = [f"{role}_column", *(["rating_column"] if role == "reward" else [])]
            own = [name for name in map(self._built_with.get, keys) if name not in (None, "none")]
            return [usual[0], *own, *usual[1:], *(RATING_NAMES[2:] if role == "reward" else ())]

        required, optional = (
            {role: spellings(role, names) for role, names in roles.items()}
            for roles in (wanted.required, wanted.optional)
        )
        return replace(wanted, required=required, optional=optional)

    def _context_columns(
        self, header: list[str], has_users: bool, where: str
    ) -> FeatureColumns | None:
        env = self.environment
        found = FeatureColumns.among(header, env.feature_names)
        if env.feature_names and not found.lacking:
            return found
        is_meant = any(column.startswith(CONTEXT) for column in found.columns)
        if found.lacking and (is_meant or not (has_users and env.is_contextual)):
            instead = " and no column of users" if env.is_contextual and not has_users else ""
            raise InputError(
                f"{where} has no column for the context's {found.lacking[0]!r:.60}{instead}, so it "
                "does not say who gave the feedback; fill in the rewards of a decision log"
            )
        return found if env.is_log and found.columns else None

    def _parse(self, rows: RawRows) -> _Columns:
        env, options, has, count = self.environment, self.options, rows.arrays.keys(), len(rows)
        items = ids_in(rows, "item")
        arms = items.positions_in(pa.array(env.arm_ids, pa.string()))
        advice = f"add it with --items, or check the ids, which look like {env.arm_ids[0]!r:.60}"
        rows.require("item", arms >= 0, f"is not among the policy's items; {advice}")
        users, identity = np.full(count, UNKNOWN_USER), list[Any]()
        if "user" in has:
            people = ids_in(rows, "user", may_lack=True)
            known = [env.user_rows.get(user, UNKNOWN_USER) for user in people.distinct.to_pylist()]
            users, identity = np.array(known)[people.codes], [people]
        time_format = options.time_format or self._built_with.get("time_format")
        times = _times(rows, time_format) if "time" in has else np.zeros(count)
        rewards, contexts = self._rewards(rows), np.zeros((count, 0))
        if self._features:
            contexts = self._features.read(rows, options.decimal)
        if "request" in has:
            keys = keys_of(ids_in(rows, "request"), items)
        else:
            keys = keys_of(*identity, items, times, rewards, *np.nan_to_num(contexts.T))
        chances = np.full(count, np.nan)
        if "propensity" in has:
            chances = rows.numbers("propensity", options.decimal)
        return _Columns(
            arms,
            users,
            rewards,
            read_positions(rows, options.decimal),
            chances,
            times,
            contexts,
            keys,
        )

    def _rewards(self, rows: RawRows) -> Floats:
        """A column of ratings or counts becomes rewards as it did in the build."""
        env, values = self.environment, rows.numbers("reward", self.options.decimal)
        if self._is_rating and env.feedback and env.feedback.counts:
            rows.require("reward", values >= 0, "is negative, and so is no count")
            values = rate_counts(values)
        if self._is_rating and env.liked is not None and not _are_flags(values):
            values = (values >= env.liked).astype(np.float64)
        low, high = self.problem.possible_rewards
        rule = f"is off the policy's scale of {self.problem.low:g} to {self.problem.high:g}"
        rows.require("reward", (low <= values) & (values <= high), rule)
        return values


def _times(rows: RawRows, time_format: str | None) -> Floats:
    """A decision log's times are in ISO 8601, whatever those of the build were."""
    try:
        return read_times(rows, time_format, as_dates=False)
    except InputError:
        return read_times(rows, None, as_dates=False)


def _are_distinct(keys: Array) -> bool:
    return bool(np.diff(np.sort(keys)).all())


def _are_flags(values: Floats | Mask) -> bool:
    return bool(np.isin(values, (0, 1)).all())
