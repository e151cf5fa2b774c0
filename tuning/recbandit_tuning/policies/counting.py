"""Textbook policies that keep only each arm's pulls and total reward, as arrays by arm."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.compiled import inlined
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.problem import Problem
from recbandit_envs.core.request import Request
from recbandit_tuning.policies.best_arms import Rng
from recbandit_tuning.policies.compiled import Algorithm, CompiledPolicy
from recbandit_tuning.policies.untried import scores_from_means


class GreedyState(NamedTuple):
    pulls: Floats
    totals: Floats
    epsilon: float


class UcbState(NamedTuple):
    pulls: Floats
    totals: Floats
    bonus_scale: float
    """The exploration times the width of the reward's scale."""


class BetaState(NamedTuple):
    pulls: Floats
    totals: Floats
    """Each arm's successes."""
    threshold: float
    """The least reward that is a success, or NaN to draw one from `low` to `high` each time."""
    low: float
    high: float


Counts = GreedyState | UcbState | BetaState


class CountingPolicy(CompiledPolicy):
    forget: bool = Field(True, description="Start again in each period")
    period_parameters = ("forget",)
    _state: Counts

    def next_period(self) -> None:
        if self.forget:
            self._state.pulls[:] = self._state.totals[:] = 0

    def scores(self, contexts: Floats) -> Floats:
        pulls, totals = self._state.pulls, self._state.totals
        return scores_from_means(totals / np.maximum(pulls, 1), pulls > 0, self.problem, contexts)


@inlined
def count(state: Counts, user: int, context: Floats, arm: int, reward: float, rng: Rng) -> None:
    state.pulls[arm] += 1
    state.totals[arm] += reward


@inlined
def greedy(state: GreedyState, request: Request, k: int, rng: Rng, scores: Floats) -> None:
    explore = rng.random() < state.epsilon
    for arm in range(len(scores)):
        pulls = state.pulls[arm]
        scores[arm] = np.inf if explore or pulls == 0 else state.totals[arm] / pulls


class EpsilonGreedy(CountingPolicy):
    """Tries each arm once, then takes the best mean, or now and then a random arm."""

    epsilon: float = Field(0.1, ge=0, le=1, description="The share of random choices")
    algorithm = Algorithm(greedy, count)

    def initial_state(self) -> GreedyState:
        pulls, totals = np.zeros((2, self.problem.arms))
        return GreedyState(pulls, totals, self.epsilon)

    def random_share(self) -> float:
        return self.epsilon

    def ranking_state(self) -> GreedyState:
        return GreedyState(self._state.pulls, self._state.totals, 0.0)


@inlined
def upper_bound(state: UcbState, request: Request, k: int, rng: Rng, scores: Floats) -> None:
    bonus = state.bonus_scale * np.sqrt(2 * np.log(state.pulls.sum() + 1))
    for arm in range(len(scores)):
        pulls = state.pulls[arm]
        scores[arm] = state.totals[arm] / pulls + bonus / np.sqrt(pulls) if pulls else np.inf


class Ucb(CountingPolicy):
    """UCB1: the mean plus exploration x the scale's width x sqrt(2 ln t / pulls)."""

    exploration: float = Field(1.0, ge=0, description="1 is the textbook's bonus")
    algorithm = Algorithm(upper_bound, count)

    def initial_state(self) -> UcbState:
        pulls, totals = np.zeros((2, self.problem.arms))
        return UcbState(pulls, totals, self.exploration * (self.problem.high - self.problem.low))

    def random_share(self) -> float:
        return 0.0


@inlined
def draw_beta(state: BetaState, request: Request, k: int, rng: Rng, scores: Floats) -> None:
    for arm in range(len(scores)):
        if request.open_arms[arm]:
            successes = state.totals[arm]
            first = rng.standard_gamma(1 + successes)
            scores[arm] = first / (first + rng.standard_gamma(1 + state.pulls[arm] - successes))


@inlined
def count_success(
    state: BetaState, user: int, context: Floats, arm: int, reward: float, rng: Rng
) -> None:
    threshold = state.threshold
    if np.isnan(threshold):
        threshold = state.high - rng.random() * (state.high - state.low)
    count(state, user, context, arm, 1.0 if reward >= threshold else 0.0, rng)


class BetaThompson(CountingPolicy):
    """The ITS paper's Algorithm 1: Thompson sampling on successes and failures."""

    threshold: float | None = Field(
        None, description="The least reward that is a success; else a coin weighted by the reward"
    )
    algorithm = Algorithm(draw_beta, count_success)

    def initial_state(self) -> BetaState:
        pulls, successes = np.zeros((2, self.problem.arms))
        threshold = np.nan if self.threshold is None else self.threshold
        return BetaState(pulls, successes, threshold, self.problem.low, self.problem.high)

    def check(self, problem: Problem) -> None:
        if self.threshold is not None and not problem.low < self.threshold <= problem.high:
            scale = f"{problem.low:g} to {problem.high:g}"
            raise InputError(f"threshold {self.threshold:g} does not divide the scale of {scale}")

    def scores(self, contexts: Floats) -> Floats:
        return np.tile((1 + self._state.totals) / (2 + self._state.pulls), (len(contexts), 1))

    def seconds_per_step(self, problem: Problem) -> float:
        return 1e-7 + 5e-8 * problem.arms
