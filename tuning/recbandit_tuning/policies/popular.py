"""The baseline that shows everyone what has paid best. Only on a log does it go on counting."""

from typing import ClassVar, NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.compiled import inlined, kernel
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.problem import Problem
from recbandit_envs.core.request import Request
from recbandit_tuning.policies.best_arms import Rng
from recbandit_tuning.policies.compiled import Algorithm, CompiledPolicy

PRIOR_CLICKS = 5.0
"""An arm starts from the mean of all rows, worth as many rows as hold this many top rewards."""


class Means(NamedTuple):
    pulls: Floats
    """By arm, as are the total rewards."""
    totals: Floats
    low: float
    high: float
    learns: bool


@inlined
def shrunken_means(state: Means, scores: Floats) -> None:
    mean = worth = 0.0
    if state.learns:
        mean = (state.totals.sum() + (state.low + state.high) / 2) / (state.pulls.sum() + 1)
        worth = PRIOR_CLICKS * (state.high - state.low) / (mean - state.low)
    for arm in range(len(scores)):
        scores[arm] = (state.totals[arm] + worth * mean) / (state.pulls[arm] + worth)


@kernel
def _means(state: Means) -> Floats:
    scores = np.empty(len(state.pulls))
    shrunken_means(state, scores)
    return scores


@inlined
def score(state: Means, request: Request, k: int, rng: Rng, scores: Floats) -> None:
    shrunken_means(state, scores)


@inlined
def count(state: Means, user: int, context: Floats, arm: int, reward: float, rng: Rng) -> None:
    if state.learns:
        state.pulls[arm] += 1
        state.totals[arm] += reward


class Popular(CompiledPolicy):
    """Shows everyone the arms with the best mean reward in the history, or in a log so far."""

    algorithm = Algorithm(score, count)
    warm_start: ClassVar[bool] = False  # type: ignore[misc]

    def check(self, problem: Problem) -> None:
        if problem.history is None and not problem.is_log:
            raise InputError(
                "popular needs a history of users' ratings, and this environment has none; "
                "it takes task: contextual, and a split other than none or a first_period"
            )

    def initial_state(self) -> Means:
        self.check(problem := self.problem)
        pulls, totals = np.zeros((2, problem.arms))
        if problem.history:
            pulls[:], totals[:] = 1, problem.history.shrunken_means(problem.low)[0]
        return Means(pulls, totals, problem.low, problem.high, problem.is_log)

    def learnt_state(self) -> Means | None:
        return self._state if self.problem.is_log else None

    def random_share(self) -> float:
        return 0.0

    def scores(self, contexts: Floats) -> Floats:
        return np.tile(_means(self._state), (len(contexts), 1))
