"""Contexts for a policy that came from a log, given in that log's own columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from recbandit.serving.audience import as_ids
from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.facts import own_names
from recbandit_envs.files import tables
from recbandit_envs.files.columns import USER_NAMES
from recbandit_envs.files.feature_columns import FeatureColumns
from recbandit_envs.files.header import ColumnSelection
from recbandit_envs.files.layout import Dialect
from recbandit_envs.world.environment import Environment


def logged_contexts(
    environment: Environment, given: tables.Table | Mapping[str, Any], dialect: Dialect
) -> tuple[list[str], Floats]:
    """Ids, which are empty where none is given, and contexts. A missing number takes the mean."""
    users = ColumnSelection(
        {}, {"id": (*own_names(environment.facts, "user_column"), *USER_NAMES, "id")}
    )
    if isinstance(given, Mapping):
        features = _features(environment, header := list(given), "the context")
        user = next((given[header[at]] for at in users.found(header).values()), None)
        ids, values = as_ids("" if user is None else user), features.read_one(given)[None]
    else:
        stems = (name.partition("=")[0] for name in environment.feature_names)
        header = tables.header_of(given, ColumnSelection({s: [s] for s in stems}), dialect)
        features = _features(environment, header, tables.name_of(given))
        ids, blocks = [], [np.zeros((0, len(environment.feature_names)))]
        for rows in tables.read_raw([given], features.added_to(users), dialect):
            ids += rows.text("id").texts("id") if "id" in rows.arrays else [""] * len(rows)
            blocks.append(features.read(rows, dialect.decimal))
        values = np.concatenate(blocks)
    if np.isinf(values).any():
        raise InputError("a context has a value that is not finite")
    return ids, np.where(np.isnan(values), environment.typical_context, values)


def _features(environment: Environment, header: list[str], where: str) -> FeatureColumns:
    features = FeatureColumns.among(header, environment.feature_names)
    for name in features.lacking[:1]:
        raise InputError(f"{where} has no {name!r:.60}; it has {', '.join(header)!s:.300}")
    return features
