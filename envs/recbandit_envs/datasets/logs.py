"""A live policy's log: what it showed, what that paid, and the chance that it had of doing so."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Literal, Self

from pydantic import Field, model_validator

from recbandit_envs.building.engine import Engine
from recbandit_envs.building.log_contexts import check_category, holds_numbers
from recbandit_envs.building.log_environment import log_environment
from recbandit_envs.building.log_rows import LogParser
from recbandit_envs.building.periods import Calendar
from recbandit_envs.building.recipe import Inputs, Recipe, Source
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.options import Names
from recbandit_envs.datasets import user_files as files
from recbandit_envs.datasets.accounts import columns_note, listed
from recbandit_envs.datasets.item_lists import read_item_list
from recbandit_envs.datasets.shards import require_one_table
from recbandit_envs.files import columns, tables
from recbandit_envs.files.feature_columns import feature_name
from recbandit_envs.files.header import ColumnSelection, matches, matching, normalise_name
from recbandit_envs.files.layout import Dialect
from recbandit_envs.files.parts import NumberedPart, bundled
from recbandit_envs.files.tables import Table, TableOption
from recbandit_envs.world.environment import Environment

USUAL_NAMES: dict[str, Sequence[str]] = {
    "item": (*columns.ITEM_NAMES, "arm", "action"),
    "reward": ("reward", "click", "clicked", "rating"),
    "propensity": ("propensity", "propensity_score", "pscore", "action_prob", "probability"),
    "user": columns.USER_NAMES,
    "position": ("position", "rank", "slot"),
    "time": columns.TIME_NAMES,
    "request": ("request", "request_id", "decision_id", "impression_id", "event_id"),
    "available": ("available",),
    "unavailable": ("unavailable",),
}
"""By role. Each has an option that gives another name, such as `item_column`."""
USUAL_CONTEXTS = ("context*", "user_feature*")
"""No other column is taken unasked, since it may not have been known before the choice."""
PART_BYTES = 2**26
"""What one Ray task reads, so that no task's rows are too many to send back."""


class LogColumns(Dialect):
    """How to find a log's columns. Feedback is read by the same rules."""

    item_column: str | None = None
    reward_column: str | None = None
    propensity_column: str | None = None
    user_column: str | None = None
    position_column: str | None = None
    time_column: str | None = None
    request_column: str | None = None
    available_column: str | None = None
    unavailable_column: str | None = None
    time_format: str | None = None

    def selection(self, *needed: str) -> ColumnSelection:
        others = {role: usual for role, usual in USUAL_NAMES.items() if role not in needed}
        return columns.select(self, {role: USUAL_NAMES[role] for role in needed}, others)


class Logs(Recipe, LogColumns):
    task: Literal["contextual"] = "contextual"
    context_columns: Names
    category_columns: Names
    scale: tuple[float, float] | None = None
    periods: Literal["rating-year", "rating-month", "rating-week", "rating-day"] | None = None
    items: TableOption = Field(None, exclude=True)

    @model_validator(mode="after")
    def _check_scale(self) -> Self:
        if self.scale and self.scale[0] >= self.scale[1]:
            raise ValueError("scale is [lowest, highest]")
        return self

    def tables_in(self, source: Source) -> list[Table]:
        return files.source_tables(source, ("log", "decisions"), self.has_propensities)

    def inputs(self, source: Source) -> Inputs:
        return {
            "log": require_one_table(self.tables_in(source)),
            "items": [] if self.items is None else files.find_tables(source, self.items),
        }

    def build(self, inputs: Inputs, engine: Engine) -> Environment:
        first = inputs["log"][0]
        wanted, contexts, unread = self._columns(first)
        parts = [part for table in inputs["log"] for part in tables.split(table, wanted, self)]
        if (sample := next((rows for part in parts for rows in part.filled()), None)) is None:
            raise InputError(f"{tables.name_of(first)} has no rows")
        codes = matching(self.category_columns, list(contexts.values()), tables.name_of(first))
        numeric = [r for r in contexts if contexts[r] not in codes and holds_numbers(sample, r)]
        categorical = [role for role in contexts if role not in numeric]
        for role in categorical:
            check_category(sample, role)
        del sample

        reading = (self.scale, self.decimal, self.time_format, self.periods is not None)
        parser = LogParser(numeric, categorical, *reading)
        numbered = [NumberedPart(*pair) for pair in enumerate(bundled(parts))]
        blocks = engine.aggregate(parser.collect, numbered, PART_BYTES)
        numeric, categorical = (
            [feature_name(contexts[role]) for role in roles] for roles in (numeric, categorical)
        )
        calendar = self.periods and Calendar.of(self.periods, None, None)
        with closing(blocks):
            built = log_environment(blocks, numeric, categorical, self.scale, calendar)

        if inputs["items"]:
            built = read_item_list(inputs["items"], built, self.with_columns()).describing(built)
        notes = [_what_was_read(wanted, list(contexts.values()), unread)]
        return replace(built, facts=built.facts | {"notes": notes + built.facts["notes"]})

    def _columns(self, table: Table) -> tuple[ColumnSelection, dict[str, str], list[str]]:
        """What every shard must have, the context's columns by role, and the names of the rest."""
        wanted = self.selection("item", "reward", "propensity")
        header, names = tables.columns_in(table, wanted, self)
        taken = {role: header.index(name) for role, name in names.items()}
        if {"step", "period"} <= set(header) and "time" not in taken:  # As a run's log has.
            taken |= {role: header.index(role) for role in ("step", "period")}
        others = [name for at, name in enumerate(header) if name and at not in taken.values()]
        objects = {name.rpartition(".")[0] for name in others}  # In JSON, their keys are columns.
        others = [name for name in others if name not in objects]
        for role, at in taken.items():
            if normalise_name(header[at]) in map(normalise_name, self.context_columns):
                raise InputError(f"context_columns: {header[at]} is the log's {role}")
        chosen = matching(
            [*self.context_columns, *self.category_columns], others, tables.name_of(table)
        )
        if "context_columns" not in self.model_fields_set:
            chosen += [n for n in others if any(matches(n, usual) for usual in USUAL_CONTEXTS)]
        contexts = {f"column {name!r}": name for name in others if name in chosen}
        spellings = {role: [header[at]] for role, at in taken.items() if role != "step"}
        spellings |= {role: [name] for role, name in contexts.items()}
        return ColumnSelection(spellings), contexts, [n for n in others if n not in chosen]

    def has_propensities(self, table: Table) -> bool:
        with suppress(InputError):
            wanted = self.selection("propensity")
            return "propensity" in wanted.found(tables.header_of(table, wanted, self))
        return False


def _what_was_read(wanted: ColumnSelection, context: list[str], unread: list[str]) -> str:
    roles = {role: names[0] for role, names in wanted.required.items() if role in USUAL_NAMES}
    text = columns_note("log's", roles | ({"context": listed(context)} if context else {}))
    text += "" if context else " There is no context."
    if unread:
        advice = "list any that were known before the choice in context_columns"
        text += f" It did not read {listed(unread)}; {advice}."
    return text


def is_log(source: Source, settings: dict[str, object]) -> bool:
    """Whether it has a log's columns, and no other format's options."""
    with suppress(InputError):
        recipe = Logs.parse(settings, "")
        return recipe.has_propensities(recipe.tables_in(source)[0])
    return False
