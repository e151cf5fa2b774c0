"""A list of items that describes an environment's arms, or brings new ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recbandit_envs.building.log_rows import filled_blocks, ids_in
from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.errors import InputError
from recbandit_envs.datasets.items import split_tags
from recbandit_envs.files import columns, tables
from recbandit_envs.files.feature_columns import FeatureColumns
from recbandit_envs.files.header import ColumnSelection, Dialect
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
    own = environment.facts.get("options", {})

    def spellings(usual: Sequence[str], *keys: str) -> list[str]:
        return [name for name in (*map(own.get, keys), *usual) if name]

    ids = spellings((*columns.ITEM_NAMES, "id", "arm"), "items_id_column", "item_column")
    optional = {
        "title": spellings(columns.TITLE_NAMES, "title_column"),
        "tags": spellings(columns.TAGS_NAMES, "tags_column"),
    }
    return ColumnSelection({"item": ids}, optional)


def read_item_list(
    shards: Sequence[tables.Table], environment: Environment, dialect: Dialect
) -> ItemList:
    """An item that is listed twice takes its last row."""
    found: dict[str, tuple[str, str, Floats]] = {}
    for table in shards:
        wanted = item_columns(environment)
        header = tables.header_of(table, wanted, dialect)
        features = FeatureColumns.among(header, environment.feature_names)
        for part in tables.split(table, features.added_to(wanted), dialect):
            for rows in filled_blocks(part):
                texts = (
                    rows.text(role).texts(role) if role in rows.arrays else [""] * len(rows)
                    for role in ("title", "tags")
                )
                cells = zip(*texts, features.read(rows, dialect.decimal), strict=True)
                found.update(zip(ids_in(rows, "item").values().tolist(), cells, strict=True))
    if not found:
        raise InputError(f"{tables.name_of(shards[0])} lists no items")
    titles, tags, values = zip(*found.values(), strict=True)
    separator = environment.facts.get("options", {}).get("tag_separator")
    return ItemList(list(found), list(titles), list(split_tags(tags, separator)), np.array(values))


def read_ids(table: tables.Table, environment: Environment, dialect: Dialect) -> list[str]:
    """The items that a table lists. One of a single column needs no header."""
    wanted = ColumnSelection(item_columns(environment).required)
    header = tables.header_of(table, wanted, dialect)
    if len(header) == 1 and not wanted.found(header):
        wanted = ColumnSelection({"item": header})
    parts = tables.split(table, wanted, dialect)
    blocks = (ids_in(rows, "item") for part in parts for rows in filled_blocks(part))
    ids = [item for block in blocks for item in block.distinct.to_pylist()]
    return [name for name in header if len(header) == 1 and name in environment.arm_rows] + ids
