"""Reading feedback from a decision log, or from any table of items and rewards."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from recbandit.serving.feedback import NO_ROWS, Feedback, FeedbackRows
from recbandit_envs.building.log_keys import first_rows, keys_of, timed_keys
from recbandit_envs.building.log_rows import (
    ids_in,
    read_positions,
    read_times,
)
from recbandit_envs.building.values import ValueRule
from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.errors import InputError, naming
from recbandit_envs.core.facts import own_names
from recbandit_envs.core.log_file import CONTEXT
from recbandit_envs.core.problem import Problem
from recbandit_envs.core.request import UNKNOWN_USER
from recbandit_envs.datasets.logs import LogColumns
from recbandit_envs.files import tables
from recbandit_envs.files.columns import RATING_NAMES
from recbandit_envs.files.feature_columns import FeatureColumns
from recbandit_envs.files.header import ColumnSelection, matches, normalise_name
from recbandit_envs.files.raw import RawRows
from recbandit_envs.world.environment import Environment

DAY = 86_400
PAID_NAMES = ("reward", "click", "clicked")
"""Such a column holds rewards. Any other holds the ratings or counts that a build would convert."""


class FeedbackReader:
    def __init__(self, environment: Environment, problem: Problem, options: LogColumns) -> None:
        self.environment, self.problem, self.options = environment, problem, options
        self._rule = ValueRule.of(environment, options.decimal)

    def read(self, table: tables.Table) -> Feedback:
        """All of the table is checked before any of it is learnt."""
        wanted, where = self._selection(), tables.name_of(table)
        header, roles = tables.columns_in(table, wanted, self.options)
        self._features = self._context_columns(header, "user" in roles, where)
        self._is_rating = normalise_name(roles["reward"]) not in PAID_NAMES
        events = own_names(self.environment.facts, "event_column")
        self._is_event = any(matches(roles["reward"], name) for name in events)
        wanted = self._features.added_to(wanted) if self._features else wanted
        blocks, waiting = [], 0
        for rows in tables.read_raw([table], wanted, self.options):
            is_due = ~np.isnan(values := self._values(rows))
            waiting += int(np.count_nonzero(~is_due))
            blocks += [self._parse(rows.take(is_due), values[is_due])] if is_due.any() else []
        found = FeedbackRows._make(map(np.concatenate, zip(*blocks or [NO_ROWS], strict=True)))
        found.positions[:] -= found.positions.min(initial=1)
        is_timed = "time" in roles and ("user" in roles or bool((found.times % DAY).any()))
        is_once = bool(self.environment.visits) and "user" in roles
        is_identified = "request" in roles or is_timed or is_once
        if "request" in roles:
            with naming(where):
                first_rows(found.keys, found.rewards)
        if waiting and blocks and not is_identified:
            raise InputError(
                f"{where} has {waiting:,} rows without a reward, and no request or time by which "
                "to know the others once those are filled in; add one, or leave those rows out"
            )
        return Feedback(found, self.environment.arm_ids, is_identified, waiting)

    def _selection(self) -> ColumnSelection:
        """Columns may also have the names that the environment was built from."""
        wanted = self.options.selection("item", "reward")

        def spellings(role: str, usual: Any) -> list[str]:
            if getattr(self.options, f"{role}_column", None):
                return list(usual)
            keys = [
                f"{role}_column",
                *(["rating_column", "event_column"] if role == "reward" else []),
            ]
            own = own_names(self.environment.facts, *keys)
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
        is_meant = any(matches(column, f"{CONTEXT}*") for column in found.columns)
        if found.lacking and (is_meant or not (has_users and env.is_contextual)):
            instead = " and no column of users" if env.is_contextual and not has_users else ""
            raise InputError(
                f"{where} has no column for the context's {found.lacking[0]!r:.60}{instead}, so it "
                "does not say who gave the feedback; fill in the rewards of a decision log"
            )
        return found if env.is_log and found.columns else None

    def _parse(self, rows: RawRows, values: Floats) -> FeedbackRows:
        env, options, has, count = self.environment, self.options, rows.arrays.keys(), len(rows)
        items = ids_in(rows, "item")
        arms = items.positions_in(pa.array(env.arm_ids, pa.string()))
        advice = f"add it with --items, or check the ids, which look like {env.arm_ids[0]!r:.60}"
        rows.require("item", arms >= 0, f"is not among the policy's items; {advice}")
        users, people, is_named = np.full(count, UNKNOWN_USER), None, np.zeros(count, bool)
        if "user" in has:
            people = ids_in(rows, "user", may_lack=True)
            known = [env.user_rows.get(user, UNKNOWN_USER) for user in people.distinct.to_pylist()]
            users = np.array(known)[people.codes]
            is_named = (np.asarray(people.distinct) != "")[people.codes]
        time_format = options.time_format or env.facts.get("options", {}).get("time_format")
        times = _times(rows, time_format) if "time" in has else np.zeros(count)
        rewards, contexts = self._rewards(rows, values), np.zeros((count, 0))
        if self._features:
            contexts = self._features.read(rows, options.decimal)
        keys, is_unique = timed_keys(people, items, times), is_named & (times % DAY != 0)
        if "request" in has:
            keys, is_unique = keys_of(keys_of(ids_in(rows, "request")), items), np.ones(count, bool)
        elif "time" not in has or not (people or (times % DAY).any()):
            rounded = np.nan_to_num(contexts.T).astype(np.float32).astype(np.float64)
            keys = keys_of(keys, rewards, *rounded)
        chances = np.full(count, np.nan)
        if "propensity" in has:
            chances = rows.numbers("propensity", options.decimal)
        return FeedbackRows(
            arms,
            users,
            rewards,
            read_positions(rows, options.decimal),
            chances,
            times,
            contexts,
            keys,
            is_unique,
        )

    def _values(self, rows: RawRows) -> Floats:
        """The numbers in the column of rewards, or its events' weights. NaN where there is none."""
        if self._is_event:
            events = rows.present("reward")
            weights = self._rule.weights_of(events.columns["reward"].distinct)
            values = weights[events.columns["reward"].codes]
            problem = "has no weight; give a column named reward, which is 0 for a miss"
            rows.require("reward", ~np.isnan(values) | events.is_empty("reward"), problem)
            return values
        if not (self._is_rating and self._rule.unrated):
            return rows.numbers("reward", self.options.decimal)
        texts, codes = rows.text("reward").columns["reward"]
        values, is_rated = np.full(len(rows), np.nan), ~self._rule.is_unrated_text(texts)[codes]
        values[is_rated] = rows.take(is_rated).numbers("reward", self.options.decimal)
        return np.where(self._rule.is_unrated(values), np.nan, values)

    def _rewards(self, rows: RawRows, values: Floats) -> Floats:
        """A column of ratings or counts becomes rewards as it did in the build."""
        env = self.environment
        if self._is_rating and self._rule.doublings:
            rows.require("reward", values >= 0, "is negative, and so is no count")
            values = self._rule.doublings.rate(values)
        if self._is_rating and env.liked is not None:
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
