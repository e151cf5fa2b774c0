"""Ready-made vectors for users and items, in `users.csv` and `items.csv`."""

from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from recbandit_envs.building.calibration import cosine_reward
from recbandit_envs.building.engine import Engine
from recbandit_envs.building.recipe import Arms, Inputs, Recipe, Source, Users, shortfall
from recbandit_envs.core.options import Names
from recbandit_envs.datasets import user_files as files
from recbandit_envs.datasets.items import unique_ids
from recbandit_envs.datasets.user_files import TableOption
from recbandit_envs.files import columns, tables
from recbandit_envs.files.header import Dialect, Wanted, align
from recbandit_envs.world.environment import Environment


class Features(Recipe, Dialect):
    signature = ("users.csv", "users.tsv", "users.parquet", "users*[0-9].*")

    task: Literal["contextual"] = "contextual"
    items: TableOption = Field(None, exclude=True)
    exclude_columns: Names
    users: Users | None = None
    """Keep only the first so many."""
    arms: Arms | None = None
    reward: Literal["cosine"] = "cosine"
    formula: Literal["movielens", "imdb", "imdb-text"] = "movielens"

    def inputs(self, source: Source) -> Inputs:
        return {
            "users": files.one_table(files.main_tables(source, None, "users")),
            "items": files.one_table(files.other_tables(source, self.items, "items")),
        }

    def build(self, inputs: Inputs, engine: Engine) -> Environment:
        def read(role: str, ids: tuple[str, ...]) -> columns.Vectors:
            title = {"title": columns.TITLE_NAMES}
            wanted = Wanted({"id": ids}, title, others=True, excluded=self.exclude_columns)
            blocks = unique_ids(tables.read(inputs[role], wanted, self))
            where = tables.name_of(inputs[role][-1])
            return columns.read_vectors(
                blocks, ("id", "title"), self.decimal, where, columns.EXCLUDE
            )

        users, feature_names, contexts = read("users", ("id", *columns.USER_NAMES))
        items, item_features, vectors = read("items", columns.ID_NAMES)
        vectors = vectors[:, align(item_features, feature_names, "the items", "the users")]
        has_features = np.flatnonzero(vectors.any(axis=1))
        arms = has_features[: self.arms]
        contexts, arm_features = contexts[: self.users], np.ascontiguousarray(vectors[arms])
        built = Environment(
            name="",
            feature_names=feature_names,
            user_ids=[user for user, _ in users[: self.users]],
            contexts=contexts,
            arm_ids=[items[arm][0] for arm in arms],
            arm_titles=[items[arm][1] or items[arm][0] for arm in arms],
            arm_features=arm_features,
            reward=cosine_reward(self.formula, contexts, arm_features, {}),
            periods=["all"],
            open_arms=np.ones((1, len(arms)), bool),
        )
        dropped = {"no_features": len(items) - len(has_features)}
        notes = shortfall(built, users=self.users or 0, arms=self.arms or 0)
        return replace(
            built, facts={"dropped": dropped if any(dropped.values()) else {}, "notes": notes}
        )
