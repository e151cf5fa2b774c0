"""Policies that exist only inside a simulation."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar, NoReturn

from recbandit_envs.core.errors import InputError
from recbandit_envs.core.log import Log
from recbandit_envs.core.problem import Problem
from recbandit_envs.world.environment import Environment
from recbandit_tuning.evaluation.outcomes import Played
from recbandit_tuning.policies.built_in import BuiltInPolicy


class SimulationOnly(BuiltInPolicy):
    warm_start: ClassVar[bool] = False  # type: ignore[misc]

    def _refuse(self, *_: object) -> NoReturn:
        raise InputError(f"{type(self).__name__} runs only in a simulation, and cannot be saved")

    select = update = snapshot = _refuse  # type: ignore[assignment]


class Oracle(SimulationOnly):
    """Knows the expected rewards, and chooses the best arms. A ceiling, never a winner."""

    def learn(self, log: Log) -> None:
        pass

    def seconds_per_step(self, problem: Problem) -> float:
        return 1e-7 + 2e-9 * problem.arms


class SelfPlaying(SimulationOnly):
    """An algorithm with a sampler of its own, which meets the environment through Gymnasium."""

    @abstractmethod
    def play(self, environment: Environment, seed: int) -> Iterator[Played]:
        """Exactly `self.problem.steps` steps, with their logs."""
