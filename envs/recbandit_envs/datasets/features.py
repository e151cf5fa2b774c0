"""Ready-made vectors for users and items, in `users.csv` and `items.csv`."""

from contextlib import suppress
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from recbandit_envs.building.calibration import cosine_reward
from recbandit_envs.building.engine import Engine
from recbandit_envs.building.recipe import (
    ArmCount,
    Inputs,
    Recipe,
    Source,
    UserCount,
    shortfall_notes,
)
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.options import Names
from recbandit_envs.datasets import user_files as files
from recbandit_envs.datasets.items import unique_ids
from recbandit_envs.datasets.shards import require_one_table
from recbandit_envs.files import columns, tables
from recbandit_envs.files.folder import Folder
from recbandit_envs.files.header import ColumnSelection, align, normalise_name
from recbandit_envs.files.layout import DEFAULT_DIALECT, Dialect
from recbandit_envs.files.tables import TableOption
from recbandit_envs.world.environment import Environment


class Features(Recipe, Dialect):
    signature = ("users.csv", "users.tsv", "users.parquet", "users*[0-9].*")

    task: Literal["contextual"] = "contextual"
    items: TableOption = Field(None, exclude=True)
    exclude_columns: Names
    users: UserCount | None = None
    """How many users to keep, from the top of the table. None keeps all."""
    arms: ArmCount | None = None
    reward: Literal["cosine"] = "cosine"
    formula: Literal["movielens", "imdb", "imdb-text"] = "movielens"

    def inputs(self, source: Source) -> Inputs:
        return {
            "users": require_one_table(files.source_tables(source, ["users"])),
            "items": files.items_tables(source, self.items, is_required=True),
        }

    def build(self, inputs: Inputs, engine: Engine) -> Environment:
        def read(role: str, ids: tuple[str, ...]) -> columns.Vectors:
            title = {"title": columns.TITLE_NAMES}
            wanted = ColumnSelection({"id": ids}, title, others=True, excluded=self.exclude_columns)
            blocks = unique_ids(
                tables.read(inputs[role], wanted, self if role == "users" else self.with_columns())
            )
            where = tables.name_of(inputs[role][-1])
            return columns.read_vectors(
                blocks, ("id", "title"), self.decimal, where, columns.EXCLUDE_ADVICE
            )

        users, feature_names, contexts = read("users", ("id", *columns.USER_NAMES))
        items, item_features, vectors = read("items", columns.ID_NAMES)
        item_ids, titles = zip(*items, strict=True)
        vectors = vectors[:, align(item_features, feature_names, "the items", "the users")]
        has_features = np.flatnonzero(vectors.any(axis=1))
        arms = has_features[: self.arms]
        contexts, arm_features = contexts[: self.users], np.ascontiguousarray(vectors[arms])
        built = Environment(
            name="",
            feature_names=feature_names,
            user_ids=[user for user, _ in users[: self.users]],
            contexts=contexts,
            arm_ids=[item_ids[arm] for arm in arms],
            arm_titles=[titles[arm] or item_ids[arm] for arm in arms],
            arm_features=arm_features,
            reward=cosine_reward(self.formula, contexts, arm_features, {}),
            periods=["all"],
            open_arms=np.ones((1, len(arms)), bool),
        )
        dropped = {"no_features": len(items) - len(has_features)}
        notes = shortfall_notes(built, users=self.users or 0, arms=self.arms or 0)
        return replace(
            built, facts={"dropped": dropped if any(dropped.values()) else {}, "notes": notes}
        )


def describes_people(folder: Folder) -> bool:
    """Whether `users.csv` is about the users of some third table, and has no items' features."""
    users, items = (files.named_tables(folder.location, stem) for stem in ("users", "items"))
    if len(files.tables_in(folder)) <= len(users) + len(items):
        return False
    with suppress(InputError):
        wanted = ColumnSelection({"id": ("id", *columns.USER_NAMES, *columns.ID_NAMES)})
        names = [
            set(map(normalise_name, tables.header_of(shards[0], wanted, DEFAULT_DIALECT)))
            for shards in (users, items)
            if shards
        ]
        return len(names) < 2 or not names[0] & names[1] - {"", "id", *columns.TITLE_NAMES}
    return False
