"""A classification table as a bandit: each row is a context, and the right label pays 1."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from recbandit_envs.building.engine import Engine
from recbandit_envs.building.recipe import Inputs, Recipe, Source
from recbandit_envs.core.catalogue import id_order
from recbandit_envs.core.options import Names
from recbandit_envs.datasets import user_files as files
from recbandit_envs.datasets.shards import require_one_table
from recbandit_envs.files import columns, tables
from recbandit_envs.files.cells import normalise_text
from recbandit_envs.files.header import ColumnSelection
from recbandit_envs.files.layout import Dialect
from recbandit_envs.files.rows import Rows
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.rewards import LabelReward


class Labels(Recipe, Dialect):
    signature = ("labels.*", "labels*[0-9].*")

    task: Literal["contextual"] = "contextual"
    label_column: str | None = None
    id_column: str | None = None
    exclude_columns: Names

    def inputs(self, source: Source) -> Inputs:
        return {"examples": require_one_table(files.source_tables(source, ["labels"]))}

    def build(self, inputs: Inputs, engine: Engine) -> Environment:
        shards = inputs["examples"]
        examples, feature_names, contexts = columns.read_vectors(
            self._blocks(shards),
            ("id", "label"),
            self.decimal,
            tables.name_of(shards[-1]),
            columns.EXCLUDE_ADVICE,
        )
        # Variants such as "Cat" and "cat" are one label, named by the first to appear.
        spellings: dict[str, str] = {}
        labels = [spellings.setdefault(normalise_text(label), label) for _, label in examples]
        names = list(spellings.values())
        arms = [names[position] for position in id_order(list(spellings))]
        merged = sorted({label for _, label in examples} - set(names))[:10]
        notes = [
            f"'{label}' is taken as the label '{spellings[normalise_text(label)]}'."
            for label in merged
        ]
        arm_of = {label: arm for arm, label in enumerate(arms)}
        correct_arms = np.array([arm_of[label] for label in labels])
        return Environment(
            name="",
            feature_names=feature_names,
            user_ids=[
                row_id or str(number) for number, (row_id, _) in enumerate(examples, start=1)
            ],
            contexts=contexts,
            arm_ids=arms,
            arm_titles=arms,
            arm_features=np.zeros((len(arms), len(feature_names))),
            reward=LabelReward(np.array([0.0, 1.0]), np.eye(2), correct_arms),
            periods=["all"],
            open_arms=np.ones((1, len(arms)), bool),
            facts={"arm_ratings": np.bincount(correct_arms).tolist(), "notes": notes},
        )

    def _blocks(self, shards: list[tables.Table]) -> Iterator[Rows]:
        required = {
            "label": columns.candidate_names(self.label_column, ("label", "class", "target"))
        }
        if self.id_column:
            required["id"] = [self.id_column]
        optional = {} if self.id_column else {"id": ["id", *columns.USER_NAMES]}
        wanted = ColumnSelection(
            required,
            optional,
            others=True,
            options={"label": "label_column"},
            excluded=self.exclude_columns,
        )
        for rows in tables.read(shards, wanted, self):
            rows.filled("label")
            yield rows
