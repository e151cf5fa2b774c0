"""Policies that do not learn."""

from typing import NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.compiled import inlined
from recbandit_envs.core.request import Request
from recbandit_tuning.policies.best_arms import Rng
from recbandit_tuning.policies.compiled import Algorithm, CompiledPolicy


class Constant(NamedTuple):
    score: float


@inlined
def score(state: Constant, request: Request, k: int, rng: Rng, scores: Floats) -> None:
    scores[:] = state.score


@inlined
def ignore(state: Constant, user: int, context: Floats, arm: int, reward: float, rng: Rng) -> None:
    pass


class Random(CompiledPolicy):
    """Chooses uniformly among the open arms."""

    algorithm = Algorithm(score, ignore)

    def initial_state(self) -> Constant:
        return Constant(0.0)

    def scores(self, contexts: Floats) -> Floats:
        return np.zeros((len(contexts), self.problem.arms))
