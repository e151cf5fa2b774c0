"""A live policy's log: what it showed, what that paid, and the chance that it had of doing so."""

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Literal, Self

from pydantic import Field, model_validator

from recbandit_envs.building.engine import Engine
from recbandit_envs.building.log_contexts import holds_numbers
from recbandit_envs.building.log_environment import log_environment
from recbandit_envs.building.log_rows import LogParser, NumberedPart, filled_blocks
from recbandit_envs.building.periods import Calendar
from recbandit_envs.building.recipe import Inputs, Recipe, Source
from recbandit_envs.core.errors import InputError, unknown
from recbandit_envs.core.log_file import CONTEXT
from recbandit_envs.core.options import Names
from recbandit_envs.datasets import user_files as files
from recbandit_envs.datasets.item_lists import read_item_list
from recbandit_envs.files import columns, tables
from recbandit_envs.files.header import ColumnSelection, Dialect, normalise_name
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
        """A column that the user has named is required too, and one named `none` is left out."""
        required, optional = {}, {}
        for role, usual in USUAL_NAMES.items():
            chosen = getattr(self, f"{role}_column")
            if role in needed or chosen not in (None, "none"):
                required[role] = columns.candidate_names(chosen, usual)
            elif chosen is None:
                optional[role] = usual
        options = {role: f"{role}_column" for role in USUAL_NAMES}
        return ColumnSelection(required, optional, options=options)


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

    def inputs(self, source: Source) -> Inputs:
        return {
            "log": files.require_one_table(files.source_tables(source, None, "log", "decisions")),
            "items": [] if self.items is None else files.find_tables(source, self.items),
        }

    def build(self, inputs: Inputs, engine: Engine) -> Environment:
        first = inputs["log"][0]
        wanted, contexts, unread = self._columns(first)
        parts = [part for table in inputs["log"] for part in tables.split(table, wanted, self)]
        if (sample := next((rows for part in parts for rows in filled_blocks(part)), None)) is None:
            raise InputError(f"{tables.name_of(first)} has no rows")
        listed = self._matching(self.category_columns, list(contexts.values()), first)
        numeric = [r for r in contexts if contexts[r] not in listed and holds_numbers(sample, r)]
        categorical = [role for role in contexts if role not in numeric]
        del sample

        reading = (self.scale, self.decimal, self.time_format, self.periods is not None)
        parser = LogParser(numeric, categorical, *reading)
        numbered = [NumberedPart(*pair) for pair in enumerate(parts)]
        blocks = engine.aggregate(parser.collect, numbered, PART_BYTES)
        numeric, categorical = (
            [contexts[role].removeprefix(CONTEXT) for role in roles]
            for roles in (numeric, categorical)
        )
        calendar = self.periods and Calendar.of(self.periods, None, None)
        with closing(blocks):
            built = log_environment(blocks, numeric, categorical, self.scale, calendar)

        if inputs["items"]:
            built = read_item_list(inputs["items"], built, self).describing(built)
        notes = [self._what_was_read(wanted, list(contexts.values()), unread)]
        return replace(built, facts=built.facts | {"notes": notes + built.facts["notes"]})

    def _columns(self, table: Table) -> tuple[ColumnSelection, dict[str, str], list[str]]:
        """What every shard must have, the context's columns by role, and the names of the rest."""
        wanted = self.selection("item", "reward", "propensity")
        header = tables.header_of(table, wanted, self)
        taken = wanted.positions(header, tables.name_of(table))
        if {"step", "period"} <= set(header) and "time" not in taken:  # As a run's log has.
            taken |= {role: header.index(role) for role in ("step", "period")}
        others = [name for at, name in enumerate(header) if name and at not in taken.values()]
        for role, at in taken.items():
            if normalise_name(header[at]) in map(normalise_name, self.context_columns):
                raise InputError(f"context_columns: {header[at]} is the log's {role}")
        chosen = self._matching([*self.context_columns, *self.category_columns], others, table)
        if "context_columns" not in self.model_fields_set:
            chosen += [n for n in others if any(_matches(n, usual) for usual in USUAL_CONTEXTS)]
        contexts = {f"column {name!r}": name for name in others if name in chosen}
        spellings = {role: [header[at]] for role, at in taken.items() if role != "step"}
        spellings |= {role: [name] for role, name in contexts.items()}
        return ColumnSelection(spellings), contexts, [n for n in others if n not in chosen]

    def _matching(self, patterns: list[str], names: list[str], table: Table) -> list[str]:
        for pattern in patterns:
            if not any(_matches(name, pattern) for name in names):
                raise InputError(f"{tables.name_of(table)}: {unknown('column', pattern, names)}")
        return [name for name in names if any(_matches(name, pattern) for pattern in patterns)]

    def _what_was_read(self, wanted: ColumnSelection, context: list[str], unread: list[str]) -> str:
        roles = [
            role if names[0] == role else f"{names[0]} as the {role}"
            for role, names in wanted.required.items()
            if role in USUAL_NAMES
        ]
        text = f"It read {', '.join(roles)}"
        text += f", and as the context {_listed(context)}." if context else ", and no context."
        if unread:
            advice = "list any that were known before the choice in context_columns"
            text += f" It did not read {_listed(unread)}; {advice}."
        return text


def _matches(name: str, pattern: str) -> bool:
    """Whatever the case and the punctuation. A `*` stands for any text."""
    loose = "*".join(map(normalise_name, re.split(r"\*+", pattern)))
    return fnmatchcase(normalise_name(name), loose)


def _listed(names: list[str]) -> str:
    return (
        ", ".join(names) if len(names) <= 6 else f"{', '.join(names[:5])} and {len(names) - 5} more"
    )


def has_propensities(source: Source, settings: dict[str, object]) -> bool:
    """Whether a single table is a log: it has a log's columns, and no other format's options."""
    try:
        recipe = Logs.parse(settings, "")
        (table,) = files.source_tables(source, None)
        wanted = recipe.selection("propensity")
        return "propensity" in wanted.found(tables.header_of(table, wanted, recipe))
    except InputError:
        return False
