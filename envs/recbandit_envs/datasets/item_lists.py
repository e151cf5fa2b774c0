"""A list of items that describes an environment's arms, or brings new ones."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from recbandit_envs.building.log_rows import ids_in
from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.facts import own_names
from recbandit_envs.datasets.tag_lists import split_tags
from recbandit_envs.files import columns, tables
from recbandit_envs.files.feature_columns import FeatureColumns
from recbandit_envs.files.header import ColumnSelection
from recbandit_envs.files.layout import Dialect
from recbandit_envs.world.environment import Environment


class ItemList(NamedTuple):
    ids: list[str]
    titles: list[str]
    """Empty where the list gives none."""
    tags: list[list[str]]
    features: Floats
    """Items x the environment's features, from columns of their names. NaN where there is none."""

    def describing(self, environment: Environment) -> Environment:
        """The environment, with these titles and features for any of its arms that are listed."""
        rows = {item: row for row, item in enumerate(self.ids)}
        listed = {arm: rows[item] for arm, item in enumerate(environment.arm_ids) if item in rows}
        if not listed:
            example = f"{environment.arm_ids[0]!r:.60}"
            raise InputError(f"items lists none of the log's items, whose ids look like {example}")
        titles, features = list(environment.arm_titles), environment.arm_features.copy()
        for arm, row in listed.items():
            titles[arm] = self.titles[row] or titles[arm]
            features[arm] = np.nan_to_num(self.features[row])
        return replace(environment, arm_titles=titles, arm_features=features)


def item_columns(environment: Environment) -> ColumnSelection:
    """They may have their usual names, or those that the environment was built from."""
    facts = environment.facts
    ids = [*own_names(facts, "items_id_column", "item_column"), *columns.ITEM_NAMES, "id", "arm"]
    optional = {
        "title": [*own_names(facts, "title_column"), *columns.TITLE_NAMES],
        "tags": [*own_names(facts, "tags_column"), *columns.TAGS_NAMES],
    }
    return ColumnSelection({"item": ids}, optional)


def read_item_list(
    shards: Sequence[tables.Table], environment: Environment, dialect: Dialect
) -> ItemList:
    """An item that is listed twice takes its last row."""
    found: dict[str, tuple[str, list[str], Floats]] = {}
    separator = environment.facts.get("options", {}).get("tag_separator")
    known_tags = environment.catalogue.feature_names if environment.catalogue else []
    for table in shards:
        wanted = item_columns(environment)
        header, taken = tables.columns_in(table, wanted, dialect)
        features, one_hot = (
            FeatureColumns.among(header, names) for names in (environment.feature_names, known_tags)
        )
        column = taken.get("tags", "")
        one_hot = FeatureColumns(known_tags, {}, {}) if column else one_hot
        for rows in tables.read_raw([table], one_hot.added_to(features.added_to(wanted)), dialect):
            titles, cells = (
                rows.text(role).texts(role) if role in rows.arrays else [""] * len(rows)
                for role in ("title", "tags")
            )
            tags = split_tags(cells, separator, column)
            if one_hot.columns:
                flags = one_hot.read(rows, dialect.decimal) > 0
                tags = [list(compress(known_tags, row)) for row in flags]
            described = zip(titles, tags, features.read(rows, dialect.decimal), strict=True)
            found.update(zip(ids_in(rows, "item").values().tolist(), described, strict=True))
    if not found:
        raise InputError(f"{tables.name_of(shards[0])} lists no items")
    titles, tags, values = map(list, zip(*found.values(), strict=True))
    return ItemList(list(found), titles, tags, np.array(values))


def read_ids(table: tables.Table, environment: Environment, dialect: Dialect) -> list[str]:
    """The items that a table lists. One of a single column needs no header."""
    wanted = ColumnSelection(item_columns(environment).required)
    header = tables.header_of(table, wanted, dialect)
    if len(header) == 1 and not wanted.found(header):
        wanted = ColumnSelection({"item": header})
    blocks = (ids_in(rows, "item") for rows in tables.read_raw([table], wanted, dialect))
    ids = [item for block in blocks for item in block.distinct.to_pylist()]
    return [name for name in header if len(header) == 1 and name in environment.arm_rows] + ids
