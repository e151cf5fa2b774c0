"""Any of RLlib's own algorithms, with its own sampler, through Gymnasium."""

import math
import tempfile
from collections.abc import Iterator
from itertools import chain
from typing import Any, Literal

import numpy as np
from pydantic import Field

from recbandit_envs.core.errors import InputError
from recbandit_envs.core.problem import Problem
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.traffic import even_periods
from recbandit_tuning.agents.network import Networks
from recbandit_tuning.evaluation.oracle import SelfPlaying
from recbandit_tuning.evaluation.outcomes import Played
from recbandit_tuning.ray_internals import build_algorithm

MAX_RUNNERS = 1000


class StockAlgorithm(SelfPlaying):
    """A stock RLlib algorithm. It meets users of its own."""

    algorithm: Literal["PPO", "DQN", "APPO", "IMPALA"] = Field("PPO", description="RLlib's name")
    learning_rate: float | None = Field(None, gt=0, description="By default, the algorithm's")
    batch_size: int | None = Field(None, ge=1, le=2**20, description="By default, the algorithm's")
    width: int = Field(32, ge=1, le=4096, description="Units in a hidden layer")
    depth: int = Field(2, ge=1, le=16, description="Hidden layers")
    env_runners: int = Field(0, ge=0, lt=MAX_RUNNERS, description="Remote samplers, a CPU each")
    envs_per_runner: int = Field(16, ge=1, le=4096, description="Episodes stepped together")

    def check(self, problem: Problem) -> None:
        if problem.lifespans and self.env_runners > 1:
            raise InputError("users come in their real order here, so env_runners is at most 1")
        # An observation may end with the arms' mask.
        inputs = max(problem.features, problem.periods) + problem.arms
        networks = Networks(inputs, (self.width,) * self.depth, (problem.arms, 1), "tanh")
        networks.check_size(max(self.batch_size or 0, self.envs_per_runner))

    def helper_cpus(self) -> int | None:
        return self.env_runners

    def seconds_per_step(self, problem: Problem) -> float:
        return 5e-3

    def play(self, environment: Environment, seed: int) -> Iterator[Played]:
        total, periods = self.problem.steps, even_periods(environment)
        runners = max(1, self.env_runners)
        width = max(1, min(self.envs_per_runner, total // (runners * periods)))
        if environment.has_timeline:  # A user's visits follow one another.
            width = 1
        elif environment.visits:  # A wider round would bring some users as two people.
            width = max(1, min(width, int(environment.is_visitor.sum()) // (2 * runners)))
        horizon = max(periods, math.ceil(total / (runners * width)))
        # After the horizon, the periods start again. That second pass is not counted.
        last_time = math.inf if periods == 1 else horizon
        logs = tempfile.TemporaryDirectory()
        algorithm = build_algorithm(self._config(environment, seed, width, horizon), logs.name)

        def drain(runner: Any) -> list[tuple[int, Played]]:
            env = runner.env.unwrapped
            played, env.played = env.played, []
            return [(time, steps) for time, steps in played if time < last_time]

        done = 0
        try:
            if environment.visits and runners > 1:
                algorithm.env_runner_group.foreach_env_runner(
                    lambda runner: runner.env.unwrapped.keep_share(
                        runner.worker_index - 1, runners
                    ),
                    local_env_runner=False,
                )
            while done < total:
                algorithm.train()
                drained = algorithm.env_runner_group.foreach_env_runner(
                    drain, local_env_runner=not self.env_runners
                )
                for _, played in sorted(chain.from_iterable(drained), key=lambda pair: pair[0]):
                    if count := min(len(played.rewards), total - done):
                        yield _renumbered(played, done, count)
                        done += count
        finally:
            algorithm.stop()
            logs.cleanup()

    def _config(self, environment: Environment, seed: int, width: int, horizon: int) -> Any:
        from ray.rllib.core.rl_module.rl_module import RLModuleSpec
        from ray.tune.registry import get_trainable_cls

        from recbandit_tuning.agents import stock_env, stock_modules

        given = {"lr": self.learning_rate, "train_batch_size_per_learner": self.batch_size}
        arguments = {"path": environment, "horizon": horizon, "slate": self.problem.slate}
        config = get_trainable_cls(self.algorithm).get_default_config()
        config.environment(stock_env.ID, env_config=arguments)
        config.env_runners(
            num_env_runners=self.env_runners,
            num_envs_per_env_runner=width,
            gym_env_vectorize_mode="vector_entry_point",
        )
        config.learners(num_learners=0)
        config.rl_module(model_config={"fcnet_hiddens": [self.width] * self.depth})
        if stock_env.needs_masks(environment, self.problem.slate):
            masked = RLModuleSpec(module_class=stock_modules.MASKED[self.algorithm])
            config.rl_module(rl_module_spec=masked)
        # A choice changes nothing that follows, so there is nothing to discount.
        config.training(gamma=0.0, **{key: value for key, value in given.items() if value})
        config.reporting(min_time_s_per_iteration=0)
        # A runner's seed is this plus its index, so consecutive values would share streams.
        return config.debugging(seed=seed * MAX_RUNNERS % 2**31, log_level="ERROR")


def _renumbered(played: Played, first_step: int, count: int) -> Played:
    """The first `count` steps, numbered as in the whole run and not as in one runner's part."""
    assert played.log
    steps = np.cumsum(played.log.position == 0) - 1
    log = played.log[steps < count]
    log.step = first_step + steps[steps < count]
    return Played(played.rewards[:count], played.regrets[:count], played.users[:count], log)
