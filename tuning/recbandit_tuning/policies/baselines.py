"""Policies that do not learn as they go: what a team would do without a bandit."""

from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.compiled import inlined, kernel
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.problem import Problem
from recbandit_envs.core.request import UNKNOWN_USER, Request
from recbandit_tuning.policies.best_arms import Rng
from recbandit_tuning.policies.compiled import Algorithm, CompiledPolicy


class ScoreTable(NamedTuple):
    """Scores for everyone, and for some users, scores of their own that replace those."""

    shared: Floats
    """By arm."""
    offsets: Ints
    """User `u` has the entries from `offsets[u]` to `offsets[u + 1]`. It is empty if none has."""
    arms: Ints
    """By entry, as are the scores."""
    scores: Floats
    unlisted: float
    """The score of an arm that a user with entries has none for, or NaN for the shared one."""

    @staticmethod
    def for_everyone(shared: Floats) -> "ScoreTable":
        return ScoreTable(shared, np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0), np.nan)


@inlined
def _look_up(table: ScoreTable, user: int, scores: Floats) -> None:
    first = stop = 0
    if user != UNKNOWN_USER and len(table.offsets):
        first, stop = table.offsets[user], table.offsets[user + 1]
    is_shared = first == stop or np.isnan(table.unlisted)
    for arm in range(len(scores)):
        scores[arm] = table.shared[arm] if is_shared else table.unlisted
    for entry in range(first, stop):
        scores[table.arms[entry]] = table.scores[entry]


@kernel
def _look_up_each(table: ScoreTable, users: Ints) -> Floats:
    scores = np.empty((len(users), len(table.shared)))
    for row, user in enumerate(users):
        _look_up(table, user, scores[row])
    return scores


@inlined
def score(table: ScoreTable, request: Request, k: int, rng: Rng, scores: Floats) -> None:
    _look_up(table, request.user, scores)


@inlined
def ignore(state: Any, user: int, context: Floats, arm: int, reward: float, rng: Rng) -> None:
    pass


class StaticPolicy(CompiledPolicy):
    algorithm = Algorithm(score, ignore)
    warm_start: ClassVar[bool] = False  # type: ignore[misc]

    def learnt_state(self) -> None:
        return None

    def random_share(self) -> float:
        return 0.0

    def scores(self, contexts: Floats) -> Floats:
        return np.tile(self._state.shared, (len(contexts), 1))

    def scores_for(self, users: Ints, contexts: Floats) -> Floats:
        return _look_up_each(self._state, users)


class Random(StaticPolicy):
    """Chooses uniformly among the open arms."""

    def initial_state(self) -> ScoreTable:
        return ScoreTable.for_everyone(np.zeros(self.problem.arms))


class Newest(StaticPolicy):
    """Shows everyone the arms that arrived last. Where none arrive, it chooses at random."""

    def initial_state(self) -> ScoreTable:
        lifespans, arms = self.problem.lifespans, self.problem.arms
        arrivals = lifespans.arrivals if lifespans else np.zeros(arms)
        return ScoreTable.for_everyone(arrivals.astype(np.float64))


class Fixed(StaticPolicy):
    """Ranks arms by a table of scores, such as those of the model that you have now."""

    scores: Path | None = Field(  # type: ignore[assignment]
        None, description="A table of item, score and perhaps user"
    )

    def check(self, problem: Problem) -> None:
        self._table(problem)

    def initial_state(self) -> ScoreTable:
        return self._table(self.problem)

    def _table(self, problem: Problem) -> ScoreTable:
        from recbandit_tuning.policies.score_files import read_scores  # Arrow is slow to import.

        if self.scores is None:
            raise InputError("fixed needs scores: a file with the columns item and score")
        return ScoreTable(*read_scores(self.scores, problem.user_ids, problem.arm_ids))
