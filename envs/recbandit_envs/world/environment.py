"""The one kind of environment that serves both papers, and its folder on disk."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints, Mask, gather_rows
from recbandit_envs.core.digests import digest
from recbandit_envs.core.domain import Domain
from recbandit_envs.core.facts import Description, Facts
from recbandit_envs.core.folders import Files, FolderFormat, Stored
from recbandit_envs.core.history import Interactions
from recbandit_envs.core.home import output_location
from recbandit_envs.core.location import Location, Where
from recbandit_envs.core.pairs import Pairs, as_masks, pairs_of
from recbandit_envs.core.real_log import RealLog
from recbandit_envs.world.rewards import Grades, ObservedReward, Reward
from recbandit_envs.world.stored import RULES, from_stored, log_in, to_arrays, to_record, to_shards

ENVIRONMENT_FOLDER = FolderFormat("environment.json", "a built environment", ("rows",))
DEFAULT_VISITS = 20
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
    held_out: Interactions | None = None
    """The ratings that are not in the history, in the same form."""
    held_out_periods: Ints | None = None
    """The period of each of those, on a *timeline*: users then come when they really came."""
    visitors: Mask | None = None
    """By user, whether they come, if not all do. The others are only in the history."""
    latest_contexts: Floats | None = None
    """What the contexts would be if the held-out ratings were history too."""
    log: RealLog | None = None
    """In place of a reward's model, what a live policy showed. A saved policy leaves it out."""
    facts: Facts = field(default_factory=lambda: Facts())

    def __repr__(self) -> str:
        sizes = ", ".join(f"{count} {name}" for name, count in self.counts.items())
        return f"<Environment {self.name}: {sizes}, {self.reward.name} reward>"

    @property
    def scale(self) -> tuple[float, float]:
        return float(self.reward.levels[0]), float(self.reward.levels[-1])

    @property
    def by_direction(self) -> bool:
        return self.reward.by_direction and self.embedding is None

    @cached_property
    def digest(self) -> str:
        """Changes with anything that can affect a simulation, apart from the ids."""
        arrays, feedback = to_arrays(self).values(), self.feedback and asdict(self.feedback)
        rules = [{name: value} for name in RULES if (value := getattr(self, name))]
        rows = self.log.rows if self.log else ()
        return digest(self.reward.kind, feedback, self.simulated_ratings, *arrays, *rules, *rows)

    @property
    def is_observed(self) -> bool:
        """Whether its rewards are real users' held-out feedback."""
        return isinstance(self.reward, ObservedReward)

    @property
    def opens_only_rated(self) -> bool:
        """Whether a user can be shown only what they went on to rate."""
        return self.is_observed and not self.implicit

    @property
    def has_timeline(self) -> bool:
        return self.held_out_periods is not None

    @property
    def has_passes(self) -> bool:
        """Whether the visits come to an end, and so limit a run."""
        return bool(self.visits) or self.has_timeline

    @property
    def closes_arms(self) -> bool:
        """Whether some arm can be closed to some visit."""
        return self.open_pairs is not None or not self.open_arms.all()

    @cached_property
    def observed(self) -> "Environment | None":
        """The same users and history, with held-out feedback for a reward, if there is any."""
        if self.is_observed:
            return self
        if self.history is None or self.held_out is None:
            return None
        reward = ObservedReward.of(self.held_out, self._shape, self.scale, self.held_out_periods)
        # With repeats, one real rating would be paid again and again.
        return replace(self, reward=reward, visits=self.visits or DEFAULT_VISITS)

    @cached_property
    def with_all_ratings(self) -> "Environment":
        """For serving: the held-out ratings have joined the history, and the contexts."""
        if self.history is None or self.held_out is None or self.latest_contexts is None:
            return self
        columns = map(np.concatenate, zip(self.history, self.held_out, strict=True))
        known = replace(self, history=Interactions._make(columns), contexts=self.latest_contexts)
        if self.history_periods is not None and self.held_out_periods is not None:
            known = replace(
                known, history_periods=np.append(self.history_periods, self.held_out_periods)
            )
        return replace(known, held_out=None, held_out_periods=None, latest_contexts=None)

    @cached_property
    def open_pairs(self) -> Pairs | None:
        """The arms that are open to each user before a run, if that depends on the user."""
        if self.opens_only_rated:
            return pairs_of(self._shape, self.held_out)
        # Nothing is held out about an item in a user's history, so real feedback cannot pay it.
        return ~pairs_of(self._shape, self.history) if self.visits or self.is_observed else None

    @cached_property
    def open_counts(self) -> Ints:
        """For each user, how many arms are open to them in every period, before a run."""
        always = np.packbits(self.open_arms.all(axis=0))
        pairs = always[None] if self.open_pairs is None else self.open_pairs & always
        return np.broadcast_to(np.bitwise_count(pairs).sum(axis=1, dtype=int), len(self.user_ids))

    @cached_property
    def is_visitor(self) -> Mask:
        """By user. With real feedback, only those who gave some can come."""
        comes = np.ones(len(self.user_ids), bool) if self.visitors is None else self.visitors
        if isinstance(self.reward, ObservedReward):
            return comes & (np.diff(self.reward.offsets) > 0)
        return comes

    def open_to(self, users: Ints, period: int) -> Mask:
        """The arms open to `users` if shown nothing yet: users x arms, or one row for all."""
        masks = self.open_arms[period][None]
        if self.open_pairs is None:
            return masks.copy()
        masks = masks & as_masks(self.open_pairs[users], len(self.arm_ids))
        if self.has_timeline:
            rows, entries = gather_rows(*self._touches, users)
            arms, periods = entries.T
            closed = periods != period if self.opens_only_rated else periods < period
            masks[rows[closed], arms[closed]] = False
        return masks

    @cached_property
    def _touches(self) -> tuple[Ints, Ints]:
        """The held-out ratings by user, as offsets and as rows of an arm and a period."""
        reward = self.observed and self.observed.reward
        assert isinstance(reward, ObservedReward)
        return reward.offsets, reward.entries[:, ::2]

    def in_blocks(self, periods: Ints) -> Iterator[tuple[int, Ints]]:
        """Each distinct period with its positions in `periods`, few enough to grade at a time."""
        order, size = np.argsort(periods, kind="stable"), max(1, BLOCK_CELLS // len(self.arm_ids))
        for rows in np.split(order, np.flatnonzero(np.diff(periods[order])) + 1):
            for start in range(0, len(rows), size):
                yield int(periods[rows[0]]), rows[start : start + size]

    def rated_by(self, user: int) -> Mask:
        """By arm, whether the user has rated it, in the history or since."""
        return as_masks(self._rated_pairs[user], len(self.arm_ids))

    @cached_property
    def _rated_pairs(self) -> Pairs:
        return pairs_of(self._shape, self.history, self.held_out)

    @property
    def _shape(self) -> tuple[int, int]:
        return len(self.user_ids), len(self.arm_ids)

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

    def grade_blocks(self, period: int, rows: Ints | None = None) -> Iterator[tuple[Ints, Grades]]:
        """The population, or some rows of it, with their grades, a few users at a time."""
        users, contexts = self.population
        rows = np.arange(len(users)) if rows is None else rows
        size = max(1, BLOCK_CELLS // len(self.arm_ids))
        for start in range(0, len(rows), size):
            block = rows[start : start + size]
            yield users[block], self.reward.grades(period, users[block], contexts[block])

    def expected_rewards(self, rows: Ints | list[int], period: int = 0) -> Floats:
        """Rows x arms, for users by position in a `period`, or if there are none, for periods."""
        chosen = np.asarray(rows)
        if self.is_contextual:
            return self.reward.means[self.reward.grades(period, chosen, self.contexts[chosen])]
        by_period = np.concatenate([self.grade_table(at) for at in range(len(self.periods))])
        return self.reward.means[by_period[chosen]]

    def describe(self) -> Description:
        """What `recbandit inspect --json` prints."""
        identity = {"name": self.name, "digest": self.digest, "reward": self.reward.name}
        sizes = self.counts
        if self.history:
            sizes["history_ratings"] = len(self.history.users)
            sizes["held_out_ratings"] = len(self.held_out.users) if self.held_out else 0
        return cast(Description, {**identity, **sizes, **self.facts})

    def to_files(self) -> Files:
        parts = {"rows": to_shards(self.log.rows)} if self.log else {}
        return ENVIRONMENT_FOLDER.pack(to_record(self), to_arrays(self), parts)

    def save(self, where: Where) -> None:
        ENVIRONMENT_FOLDER.write(output_location(where), self.to_files())

    @classmethod
    def load(cls, where: Where) -> Self:
        def read(stored: Stored) -> Any:
            arrays = stored.arrays()
            log = log_in(stored, arrays) if "log_spans" in arrays else None
            environment = cls(**from_stored(stored.record, arrays), log=log)
            environment._check_sizes()
            return environment

        return ENVIRONMENT_FOLDER.open(Location.of(where), read)

    def _check_sizes(self) -> None:
        users, arms, features, periods = self.counts.values()
        shapes = (self.contexts.shape, self.arm_features.shape, self.open_arms.shape)
        if shapes != ((users, features), (arms, features), (periods, arms)):
            raise ValueError("its ids do not match its arrays")
