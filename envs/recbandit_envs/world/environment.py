"""The one kind of environment that serves both papers, and its folder on disk."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Self, cast

import numpy as np

from recbandit_envs.core.arrays import Array, Floats, Ints
from recbandit_envs.core.catalogue import Catalogue, Feedback
from recbandit_envs.core.digests import digest
from recbandit_envs.core.domain import ArmsByUser, Domain
from recbandit_envs.core.home import output_location
from recbandit_envs.core.location import Location, Where
from recbandit_envs.core.records import FolderFormat
from recbandit_envs.world.facts import Description, Facts
from recbandit_envs.world.rewards import KINDS, Grades, Reward

ENVIRONMENT_FOLDER = FolderFormat("environment.json", "a built environment")
BLOCK_CELLS = 2**18
"""How many (user, arm) pairs are graded at a time: few enough to stay in the processor's cache."""
TABLE_CELLS = 2**26
"""Up to this many pairs, every grade is worked out once and kept."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Environment(Domain):
    """A domain's users and arms, with the hidden truth: the exact expected reward of every arm."""

    name: str
    reward: Reward
    simulated_ratings: int = 0
    """If set, each step invents a user with so many ratings, and `contexts` are only examples."""
    facts: Facts = field(default_factory=lambda: Facts())

    def __repr__(self) -> str:
        sizes = ", ".join(f"{count} {name}" for name, count in self.counts.items())
        return f"<Environment {self.name}: {sizes}, {self.reward.kind} reward>"

    @property
    def scale(self) -> tuple[float, float]:
        return float(self.reward.levels[0]), float(self.reward.levels[-1])

    @property
    def by_direction(self) -> bool:
        return self.reward.by_direction

    @cached_property
    def digest(self) -> str:
        """Changes with anything that can affect a simulation, apart from the ids."""
        arrays = self._arrays()
        feedback = self.feedback and asdict(self.feedback)
        return digest(self.reward.kind, feedback, self.simulated_ratings, *arrays.values())

    @property
    def has_grade_table(self) -> bool:
        tables = len(self.periods) if self.reward.drifts else 1
        cells = tables * len(self.user_ids) * len(self.arm_ids)
        return not self.simulated_ratings and cells <= TABLE_CELLS

    def grade_table(self, period: int) -> Grades:
        """Population x arms, worked out on first use."""
        key = period if self.reward.drifts else 0
        if key not in self._grade_tables:
            table = np.empty((len(self.population[0]), len(self.arm_ids)), np.int32)
            for users, grades in self.grade_blocks(period):
                table[users] = grades  # An unknown visitor, at -1, has the only row.
            self._grade_tables[key] = table
        return self._grade_tables[key]

    @cached_property
    def _grade_tables(self) -> dict[int, Grades]:
        return {}

    def grade_blocks(self, period: int, stride: int = 1) -> Iterator[tuple[Ints, Grades]]:
        """Every `stride`-th user of the population with their grades, a few users at a time."""
        users, contexts = self.population
        size = stride * max(1, BLOCK_CELLS // len(self.arm_ids))
        for start in range(0, len(users), size):
            block = slice(start, start + size, stride)
            yield users[block], self.reward.grades(period, users[block], contexts[block])

    def expected_rewards(self, rows: Ints | list[int]) -> Floats:
        """Rows x arms, for users by position, or for periods where there are no users."""
        chosen = np.asarray(rows)
        if self.is_contextual:
            return self.reward.means[self.reward.grades(0, chosen, self.contexts[chosen])]
        by_period = np.concatenate([self.grade_table(at) for at in range(len(self.periods))])
        return self.reward.means[by_period[chosen]]

    def describe(self) -> Description:
        """What `recbandit inspect --json` prints."""
        identity = {"name": self.name, "digest": self.digest, "reward": self.reward.kind}
        return cast(Description, {**identity, **self.counts, **self.facts})

    def save(self, where: Where) -> None:
        folder = output_location(where)
        ENVIRONMENT_FOLDER.claim(folder)
        record = {name: getattr(self, name) for name in _RECORDED}
        record["reward"] = self.reward.kind
        record["feedback"] = self.feedback and asdict(self.feedback)
        if self.catalogue:
            record["catalogue"] = {"ids": self.catalogue.ids, "titles": self.catalogue.titles}
        ENVIRONMENT_FOLDER.write(folder, record, self._arrays())

    @classmethod
    def load(cls, where: Where) -> Self:
        record, arrays, _ = ENVIRONMENT_FOLDER.read(Location.of(where))
        kind = KINDS[record["reward"]]
        catalogue = record.get("catalogue") and Catalogue(
            **record["catalogue"],
            feature_names=record["feature_names"],
            offsets=arrays["catalogue_offsets"],
            features=arrays["catalogue_features"],
        )
        closed = None
        if "closed_arms" in arrays:
            closed = ArmsByUser(arrays["closed_offsets"], arrays["closed_arms"])
        return cls(
            **{name: record[name] for name in _RECORDED},
            contexts=arrays["contexts"],
            arm_features=arrays["arm_features"],
            open_arms=arrays["open_arms"],
            closed_to_user=closed,
            reward=kind(**{part.name: arrays[f"reward_{part.name}"] for part in fields(kind)}),
            catalogue=catalogue,
            feedback=record["feedback"] and Feedback(**record["feedback"]),
        )

    def _arrays(self) -> dict[str, Array]:
        arrays = {name: getattr(self, name) for name in ("contexts", "arm_features", "open_arms")}
        for part in fields(self.reward):
            arrays[f"reward_{part.name}"] = getattr(self.reward, part.name)
        if self.catalogue:
            arrays["catalogue_offsets"] = self.catalogue.offsets
            arrays["catalogue_features"] = self.catalogue.features
        if self.closed_to_user:
            arrays["closed_offsets"], arrays["closed_arms"] = self.closed_to_user
        return arrays


_RECORDED = (
    "name",
    "feature_names",
    "user_ids",
    "arm_ids",
    "arm_titles",
    "periods",
    "simulated_ratings",
    "facts",
)
