"""One policy on one environment, seed after seed."""

import sys
import time
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from recbandit_envs.arrays import Ints
from recbandit_envs.environment import Environment
from recbandit_envs.errors import InputError
from recbandit_envs.traffic import Traffic
from recbandit_tuning.policies.policy import Policy
from recbandit_tuning.policies.problem import Problem
from recbandit_tuning.simulation.blocks import Played, SelfPlaying
from recbandit_tuning.simulation.outcomes import Outcomes, checkpoints
from recbandit_tuning.simulation.session import Session
from recbandit_tuning.sizes import MAX_STEPS, MAX_UPDATE_EVERY

_POLICY_STREAM = 2
"""Users and noise are a seed's first two streams, so no policy can disturb them."""


class Progress(NamedTuple):
    """A run's totals so far."""

    step: int
    reward: float
    regret: float


class Ledger:
    """Running totals, noted at the checkpoints."""

    def __init__(self, environment: Environment, steps: int) -> None:
        self.points = checkpoints(steps)
        self.totals = np.zeros((2, len(self.points)))
        self.pulls = np.zeros(environment.open_arms.shape, np.int64)
        self.now = Progress(0, 0.0, 0.0)

    def add(self, played: Played) -> None:
        start, *before = self.now
        # Added strictly in order, so that the totals do not depend on the size of a block.
        running = np.array([played.rewards, played.regrets])
        running[:, 0] += before
        running.cumsum(axis=1, out=running)
        stop = start + len(played.arms)
        first, last = self.points.searchsorted((start, stop), "right")
        self.totals[:, first:last] = running[:, self.points[first:last] - start - 1]
        self.pulls[played.period] += np.bincount(played.arms, minlength=len(self.pulls.T))
        self.now = Progress(stop, *running[:, -1].tolist())


def check_run(environment: Environment, policy: Policy, steps: int, update_every: int) -> Problem:
    """Refuse a run that cannot work, before any is started."""
    periods = len(environment.periods)
    if not periods <= steps <= MAX_STEPS:
        raise InputError(f"steps must be from {periods} (one a period) to {MAX_STEPS:,}")
    if not 1 <= update_every <= MAX_UPDATE_EVERY:
        raise InputError(f"update_every must be from 1 to {MAX_UPDATE_EVERY:,}")
    if update_every > 1 and isinstance(policy, SelfPlaying) and policy.learns:
        raise InputError("this policy gathers its own feedback, so update_every must be 1")
    problem = Problem.of(environment, steps)
    policy.check(problem)
    return problem


def simulate(
    environment: Environment,
    policy: Policy,
    steps: int,
    seeds: Sequence[int],
    update_every: int = 1,
    watch: Callable[[Progress], None] | None = None,
    first_ended: Callable[[Ints], None] | None = None,
    threads: int = 1,
) -> Outcomes:
    """Run each seed. `policy` ends as the last one left it.

    `watch` follows the first seed, and `first_ended` is then given its pulls by period and arm.
    """
    problem = check_run(environment, policy, steps, update_every)
    visit = Traffic(environment, np.random.default_rng(0)).draw(1)
    policy.warm_up(problem, visit, environment.open_arms[0].copy())
    run = partial(_run, environment, policy, problem, update_every)
    with _thread_pools(len(sys.modules)).limit(limits=threads):
        first, pulls = run(seeds[0], watch)
        if first_ended:
            first_ended(pulls)
        return Outcomes.join([first, *(run(seed)[0] for seed in seeds[1:])], seeds)


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> ThreadpoolController:
    """Finding them takes longer than a short run, and only an import can add one."""
    return ThreadpoolController()


def _run(
    environment: Environment,
    policy: Policy,
    problem: Problem,
    update_every: int,
    seed: int,
    watch: Callable[[Progress], None] | None = None,
) -> tuple[Outcomes, Ints]:
    began = time.perf_counter()
    stream = np.random.SeedSequence(seed, spawn_key=(_POLICY_STREAM,))
    policy.begin(problem, np.random.Generator(np.random.SFC64(stream)))
    session, ledger = Session(environment, policy, update_every), Ledger(environment, problem.steps)
    run = policy.play(environment, seed) if isinstance(policy, SelfPlaying) else session.play(seed)
    for played in run:
        ledger.add(played)
        if watch:
            watch(ledger.now)
    names = {name for log in session.logs for name in log}
    outcomes = Outcomes(
        seeds=np.array([seed]),
        steps=ledger.points[None],
        total_reward=ledger.totals[:1],
        total_regret=ledger.totals[1:],
        seconds=np.array([time.perf_counter() - began]),
        logs={
            name: np.array([[log.get(name, np.nan) for log in session.logs]], float)
            for name in names
        },
    )
    return outcomes, ledger.pulls
