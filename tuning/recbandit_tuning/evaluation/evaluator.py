"""What a sweep and `run` need of a way to judge policies."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from recbandit_envs.core.log import Log
from recbandit_envs.core.problem import Problem
from recbandit_envs.core.threads import at_most_threads
from recbandit_tuning.conditions import Conditions
from recbandit_tuning.evaluation.measures import Objective
from recbandit_tuning.evaluation.outcomes import Outcomes, Totals
from recbandit_tuning.policies.policy import Policy

Watch = Callable[[Log, Totals], None]
"""Follows a run. It is given each stretch of the log, and the totals at its end."""
POLICY_STREAM, PROPENSITY_STREAM = 2, 3
"""Users and noise are a seed's first two streams, so no policy can disturb them."""


@dataclass(frozen=True)
class LogKeeper:
    """A watch whose logs are kept, and so need their propensities and open arms."""

    write: Callable[[Log], None]

    def __call__(self, log: Log, totals: Totals) -> None:
        self.write(log)


def policy_stream(seed: int, stream: int = POLICY_STREAM) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=(stream,))))


class Evaluator(Protocol):
    objective: Objective
    """What policies are ranked on."""
    conditions: Conditions
    """Those that were asked for, with the steps cut to as many as the evidence has."""
    problem: Problem
    """What they may know."""

    def check(self, policy: Policy) -> None:
        """Raise InputError if `policy` cannot be evaluated."""

    def is_repeatable(self, policy: Policy) -> bool:
        """Whether every seed has the same outcomes, so that many cost no more than one."""
        return False

    def seconds_per_seed(self, policy: Policy) -> float:
        """A rough cost, by which a sweep divides its work among workers."""

    def warm_up(self, policy: Policy) -> None:
        """Import or compile what a run needs, so that the first seed is timed like the rest."""

    def __call__(self, policy: Policy, seed: int, watch: Watch | None = None) -> Outcomes:
        """Run one seed from the start. `policy` is left with what it learnt."""


def each_seed(
    evaluator: Evaluator,
    policy: Policy,
    seeds: Sequence[int],
    watches: Mapping[int, Watch] = {},
    threads: int = 1,
) -> Iterator[Outcomes]:
    """Run one seed after another. `watches` follow some of them, by seed."""
    evaluator.check(policy)
    evaluator.warm_up(policy)
    with at_most_threads(threads):
        for seed in seeds:
            yield evaluator(policy, seed, watches.get(seed))


def evaluate(
    evaluator: Evaluator, policy: Policy, seeds: Sequence[int], watches: Mapping[int, Watch] = {}
) -> Outcomes:
    """The outcomes of all of `seeds`. `policy` ends as the last one left it."""
    return Outcomes.join(list(each_seed(evaluator, policy, seeds, watches)), seeds)
