"""People whom an environment does not know, from their contexts or their rating histories."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from recbandit.serving.audience import Audience
from recbandit.serving.logged_contexts import logged_contexts
from recbandit_envs.building.contexts import ContextRule
from recbandit_envs.building.dataset import Ratings, RatingsParser
from recbandit_envs.building.repeats import without_repeats
from recbandit_envs.building.values import ValueRule
from recbandit_envs.core.arrays import positions_in
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.facts import own_names
from recbandit_envs.core.history import Interactions
from recbandit_envs.core.location import Location, Where
from recbandit_envs.files import tables
from recbandit_envs.files.columns import (
    CLICK_NAMES,
    ITEM_NAMES,
    RATING_NAMES,
    USER_NAMES,
    read_vectors,
)
from recbandit_envs.files.feature_columns import FeatureColumns
from recbandit_envs.files.folder import File, Folder
from recbandit_envs.files.header import ColumnSelection, normalise_name
from recbandit_envs.files.layout import Dialect
from recbandit_envs.files.rows import Column, Rows
from recbandit_envs.world.environment import Environment

log = logging.getLogger("recbandit")
VALUE_ROLES = ("rating", "event")
ROLES = ("user", "item", *VALUE_ROLES)
NEW = "new"
"""Stands for the one person of a history that names nobody."""


def from_contexts(environment: Environment, contexts: Any, text: Mapping[str, Any]) -> Audience:
    """From an array, or from a table with a column for each feature and perhaps an id."""
    if isinstance(contexts, np.ndarray | list | tuple):
        values = np.atleast_2d(np.asarray(contexts, np.float64))
        if values.shape[1:] != (len(environment.feature_names),) or not np.isfinite(values).all():
            raise InputError(f"a context is {len(environment.feature_names)} finite numbers")
        return Audience([str(row + 1) for row in range(len(values))], values, is_named=False)
    dialect = Dialect.parse(text, "recommend")
    if environment.is_log:
        given = contexts if isinstance(contexts, Mapping) else as_table(contexts)
        ids, values = logged_contexts(environment, given, dialect)
    else:
        table = as_table([contexts] if isinstance(contexts, Mapping) else contexts)
        blocks = tables.read([table], _context_columns(environment), dialect)
        labels, _, values = read_vectors(blocks, ["id"], dialect.decimal, tables.name_of(table))
        ids = [user for (user,) in labels]
    people = Audience([u or str(row + 1) for row, u in enumerate(ids)], values, is_named=all(ids))
    return people.recognised(environment) if environment.is_log else people


def from_histories(environment: Environment, history: Any, text: Mapping[str, Any]) -> Audience:
    """From {item: rating}, or from a table of item, rating and perhaps user."""
    catalogue, feedback = environment.catalogue, environment.feedback
    if not (catalogue and feedback):
        raise InputError("this environment was not built from users' ratings, so give contexts")
    if isinstance(history, Mapping) and not history:
        return Audience([NEW], np.zeros((1, len(environment.feature_names))), is_named=False)
    users: dict[str, int] = {}
    blocks, unknown = [], []
    for ratings in _ratings(environment, history, text):
        names, codes = ratings.users.distinct.to_pylist(), ratings.users.codes
        rows = np.array([users.setdefault(user, len(users)) for user in names])[codes]
        listed = ratings.items.distinct.to_pylist()
        items = np.array([catalogue.positions.get(item, -1) for item in listed])[
            ratings.items.codes
        ]
        unknown += [item for item in listed if item not in catalogue.positions]
        blocks.append([column[items >= 0] for column in (rows, items, ratings.values.values())])
    if not any(len(items) for _, items, _ in blocks):
        raise InputError(f"the history has no known item; ids look like '{catalogue.ids[0]}'")
    if unknown:
        message = "Left out %d unknown items, such as %r"
        log.warning(message, len(set(unknown)), unknown[0])

    rows, items, values = map(np.concatenate, zip(*blocks, strict=True))
    given = Interactions(rows, items, values)
    if environment.history or environment.held_out:  # Only the first paper counts a repeat again.
        given = without_repeats(given, environment.implicit or feedback.counts)
    rule = ContextRule._make(getattr(environment, name) for name in ContextRule._fields)
    contexts = rule.contexts(given, len(users))
    arms = np.array([catalogue.positions[item] for item in environment.arm_ids])
    arm_of = positions_in(arms, len(catalogue.ids))
    is_arm = arm_of[items] >= 0
    rated: dict[int, list[int]] = {}
    for row, arm in zip(rows[is_arm].tolist(), arm_of[items[is_arm]].tolist(), strict=True):
        rated.setdefault(row, []).append(arm)
    return Audience(list(users), contexts, rated=rated, is_named=list(users) != [NEW])


def kind_of(environment: Environment, header: Sequence[str]) -> str:
    """Whether a table with these columns holds `contexts`, a `history` or the ids of a `user`."""
    if environment.is_log:
        return (
            "contexts"
            if FeatureColumns.among(header, environment.feature_names).columns
            else "user"
        )
    features = _context_columns(environment).found(header).keys() - {"id"}
    history = _history_columns(environment)
    roles = history.found(header).keys()
    if features and len(features) == len(environment.feature_names):
        return "contexts"
    if len(header) == 1 and ("item" not in roles or normalise_name(header[0]) == "id"):
        return "user"
    return "contexts" if features and not history.required.keys() <= roles else "history"


def column_names(environment: Environment) -> tuple[list[str], list[str]]:
    """The usual spellings of a table's columns of ids, and of its column of ratings."""
    columns = _history_columns(environment)
    names = {**columns.required, **columns.optional}
    ids = ["id", *names["user"], *names["item"], *names.get("event", ())]
    camel_case = [name.replace("_id", "Id") for name in ids]
    return [*ids, *camel_case], list(names["rating"])


def _context_columns(environment: Environment) -> ColumnSelection:
    roles = {f"feature '{name}'": [name] for name in environment.feature_names}
    return ColumnSelection(roles, {"id": ("id", *USER_NAMES)})


def _history_columns(environment: Environment) -> ColumnSelection:
    """The columns may have their usual names, or those that the environment was built from."""
    facts = environment.facts
    own = facts.get("options", {})
    items = [*own_names(facts, "item_column"), *ITEM_NAMES]  # Not `id`, which may number rows.
    required, optional = {"item": items}, {"user": [*own_names(facts, "user_column"), *USER_NAMES]}
    if own.get("event_weights"):
        optional |= {"event": [*own_names(facts, "event_column"), "event"], "rating": ["rating"]}
    elif own.get("values") == "clicks":
        # A build that did not record its columns took any of a rating's names for the click.
        usual = ["rating", *CLICK_NAMES] if "columns" in facts else RATING_NAMES
        optional["rating"] = [*own_names(facts, "rating_column"), *usual]
    else:
        required["rating"] = [*own_names(facts, "rating_column"), *RATING_NAMES]
    return ColumnSelection(required, optional, others=True)


def _ratings(environment: Environment, history: Any, text: Mapping[str, Any]) -> Iterator[Ratings]:
    dialect, dropped = Dialect.parse(text, "recommend"), Counter[str]()
    rule = ValueRule.of(environment, dialect.decimal)
    if isinstance(history, Mapping):
        are_events = rule.event_weights and all(isinstance(v, str) for v in history.values())
        values = {"event" if are_events else "rating": list(map(str, history.values()))}
        history = pa.table({"item": list(map(str, history))} | values)
    table, wanted = as_table(history), _history_columns(environment)
    if (
        rule.event_weights
        and not tables.columns_in(table, wanted, dialect).names.keys() & VALUE_ROLES
    ):
        raise InputError(f"{tables.name_of(table)} has no event column, and no rating column")
    reading = RatingsParser(rule, prepare=_with_users)
    for part in tables.split(table, wanted, dialect):
        yield from reading(part, dropped)
    if +dropped:
        log.warning("Rows left out: %s", ", ".join(f"{n:,} {c}" for c, n in (+dropped).items()))


def _with_users(blocks: Iterable[Rows]) -> Iterator[Rows]:
    for rows in blocks:
        unread = [name for name in rows.columns if name not in ROLES]
        if unread and "user" not in rows.columns:
            message = "No column is named user, so all rows are one person's (unread: %s)"
            log.warning(message, ", ".join(unread))
        anyone = {"user": Column(pa.array([NEW]), np.zeros(len(rows), np.int32))}
        rows.columns = anyone | {role: rows.columns[role] for role in ROLES if role in rows.columns}
        yield rows


def as_table(given: Any) -> tables.Table:
    """From a file, a DataFrame, or a list of rows as dictionaries."""
    if isinstance(given, list) and all(isinstance(row, Mapping) for row in given):
        import pandas as pd

        given = pd.DataFrame(given)
    if not isinstance(given, Where):
        if not isinstance(table := tables.as_arrow(given), pa.Table):
            raise InputError(f"give a DataFrame or a file, not {type(given).__name__}")
        return table
    if not Folder.is_table(Location.of(given)):
        raise InputError(f"{Location.of(given)} is not a file, or a folder of one table's parts")
    return File(Location.of(given))
