"""What runs leave behind, by seed. Its size does not grow with the number of steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Array, Floats, Ints
from recbandit_envs.core.log import Log

POINTS = 100


def checkpoints(steps: int) -> Ints:
    """The steps at which curves have a point."""
    points = np.unique(steps * np.arange(1, POINTS + 1) // POINTS)
    return points[points > 0]


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Every array has a row for each seed."""

    seeds: Ints
    steps: Ints
    """Seeds x checkpoints."""
    seconds: Floats
    logs: dict[str, Floats]
    """What the policy logged, each as seeds x periods."""

    def to_arrays(self) -> dict[str, Array]:
        own = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return own | {f"log.{name}": values for name, values in self.logs.items()}

    @staticmethod
    def from_arrays(arrays: dict[str, Array]) -> "Outcomes":
        kind = LoggedOutcomes if "tallies" in arrays else SimulatedOutcomes
        logs = {name[4:]: values for name, values in arrays.items() if name.startswith("log.")}
        return kind(**{name: arrays[name] for name in arrays if "." not in name}, logs=logs)

    @staticmethod
    def join(parts: Sequence["Outcomes"], seeds: Sequence[int]) -> "Outcomes":
        """The rows for `seeds`, in that order."""
        tables = [part.to_arrays() for part in parts]
        names = set.intersection(*map(set, tables))
        joined = {name: np.concatenate([table[name] for table in tables]) for name in sorted(names)}
        row_of = {seed: row for row, seed in enumerate(joined["seeds"].tolist())}
        rows = [row_of[seed] for seed in seeds]
        return Outcomes.from_arrays({name: values[rows] for name, values in joined.items()})


@dataclass(frozen=True, eq=False)
class LoggedOutcomes(Outcomes):
    """On a log. The last axis of its sums has the fields of `tallies.Sums`."""

    tallies: Floats
    """Seeds x the log's two halves x groups x fields."""
    running: Floats
    """Seeds x checkpoints x fields: the sums so far."""
    scale: Floats
    """Seeds x the lowest and the highest reward."""


@dataclass(frozen=True, eq=False)
class SimulatedOutcomes(Outcomes):
    total_reward: Floats
    """Seeds x checkpoints: the sum of the steps' rewards so far."""
    total_regret: Floats
    """Seeds x checkpoints: the sum of the steps' regrets so far."""
    by_group: Floats | None = None
    """On real feedback, seeds x 2 x groups of users: their total rewards, then their steps."""

    @property
    def regret(self) -> Floats:
        return self.total_regret[:, -1]

    @property
    def mean_reward(self) -> Floats:
        return self.total_reward[:, -1] / self.steps[0, -1]

    @property
    def final_reward(self) -> Floats:
        """The mean over the last tenth of the steps."""
        steps = self.steps[0]
        last = steps > steps[-1] * 9 // 10
        weights = np.diff(steps, prepend=0)[last]
        return self.reward_curve[:, last] @ weights / weights.sum()

    @property
    def reward_curve(self) -> Floats:
        """The mean reward between each checkpoint and the one before."""
        return np.diff(self.total_reward, prepend=0) / np.diff(self.steps, prepend=0)


class Played(NamedTuple):
    """Consecutive steps of a run."""

    rewards: Floats
    """By step, as are the regrets and the users."""
    regrets: Floats
    users: Ints
    log: Log | None


class Totals(NamedTuple):
    """A run's sums so far."""

    steps: int
    reward: float
    regret: float


class Ledger:
    """Adds up one seed's run, and notes the totals at each checkpoint."""

    def __init__(self, steps: int, groups: Ints | None = None) -> None:
        """`groups` has each user's, if their rewards are to be kept apart."""
        self._groups = groups
        self._by_group = None if groups is None else np.zeros((1, 2, groups.max() + 1))
        self.totals = Totals(0, 0.0, 0.0)
        self._checkpoints = checkpoints(steps)
        self._noted = np.zeros((2, len(self._checkpoints)))
        """The total rewards, then the total regrets."""

    def add(self, played: Played) -> None:
        start, *before = self.totals
        # Added strictly in order, so that the totals do not depend on the size of a block.
        running = np.array([played.rewards, played.regrets])
        running[:, 0] += before
        running.cumsum(axis=1, out=running)
        stop = start + len(played.rewards)
        passed = slice(*self._checkpoints.searchsorted((start, stop), "right"))
        self._noted[:, passed] = running[:, self._checkpoints[passed] - start - 1]
        self.totals = Totals(stop, *running[:, -1].tolist())
        if self._groups is not None and self._by_group is not None:
            (rewards, steps), groups = self._by_group[0], self._groups[played.users]
            np.add.at(rewards, groups, played.rewards)
            np.add.at(steps, groups, 1.0)

    def outcomes(self, seed: int, seconds: float, period_logs: list[dict[str, float]]) -> Outcomes:
        total_reward, total_regret = self._noted[:, None]
        return SimulatedOutcomes(
            seeds=np.array([seed]),
            steps=self._checkpoints[None],
            total_reward=total_reward,
            total_regret=total_regret,
            seconds=np.array([seconds]),
            by_group=self._by_group,
            logs=by_period(period_logs),
        )


def by_period(period_logs: list[dict[str, float]]) -> dict[str, Floats]:
    """One seed's `Outcomes.logs`."""
    return {
        name: np.array([[log.get(name, np.nan) for log in period_logs]], float)
        for name in {name for log in period_logs for name in log}
    }
