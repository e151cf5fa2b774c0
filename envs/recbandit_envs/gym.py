"""Gymnasium's views of an environment.

A contextual episode is one step, and its observation is the user's context. An episode over
periods lasts `horizon` steps, and its observation is the period, one-hot.
"""

from bisect import bisect_right
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from recbandit_envs.arrays import Array
from recbandit_envs.environment import Environment
from recbandit_envs.errors import InputError
from recbandit_envs.storage import Where
from recbandit_envs.traffic import Traffic, pay, pay_all, period_starts

Info = dict[str, Any]


class Episodes:
    """Steps through `width` episodes in lockstep, drawing their visits a block at a time."""

    def __init__(
        self, path: Where | Environment | None, horizon: int, width: int, options: dict[str, Any]
    ) -> None:
        from recbandit_envs.building.cache import obtain

        if path is None:
            raise InputError("give path=, a built environment or a dataset")
        self.environment = env = obtain(path, options)
        if horizon < len(env.periods):
            raise InputError(f"horizon={horizon} is too short for {len(env.periods)} periods")
        self.width = width
        self.length = 1 if env.is_contextual else horizon
        self.starts = period_starts(self.length, len(env.periods))
        self.masks = env.open_arms.astype(np.int8)
        limit = np.finfo(np.float32).max if env.is_contextual else 1
        size = len(env.feature_names) if env.is_contextual else len(env.periods)
        self.observation_space = gymnasium.spaces.Box(-limit, limit, (size,), np.float32)
        self.action_space: gymnasium.Space[Any] = gymnasium.spaces.Discrete(len(env.arm_ids))
        self.traffic: Traffic | None = None
        self.time = self.period = self.at = self.stop = 0

    def restart(self, rng: np.random.Generator, reseeded: bool) -> None:
        if reseeded or self.traffic is None:
            self.traffic, self.stop = Traffic(self.environment, rng), 0
        self.time = 0
        self._next_visit()

    def begun(self) -> Self:
        if self.traffic is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        return self

    def advance(self) -> bool:
        """Move on a step, and say whether that ended the episode."""
        self.time += 1
        if self.time < self.length:
            self._next_visit()
        return self.time >= self.length

    def _next_visit(self) -> None:
        self.at += self.width
        period = bisect_right(self.starts, self.time) - 1
        if self.at < self.stop and period == self.period:
            return
        assert self.traffic
        steps = max(1, self.traffic.block_size // self.width)
        if self.environment.is_contextual:
            self.visits = self.traffic.draw(steps * self.width)
            self.observations = self.visits.contexts.astype(np.float32)
        else:
            steps = min(steps, self.starts[period + 1] - self.time)
            self.visits = self.traffic.draw(steps * self.width, period)
            self.observations = np.zeros((steps * self.width, len(self.masks)), np.float32)
            self.observations[:, period] = 1
        self.period, self.at, self.stop = period, 0, steps * self.width


class BanditEnv(gymnasium.Env[Array, Any]):
    """`path` is an Environment, its folder, or a dataset to build with `options`."""

    def __init__(
        self, path: Where | Environment | None = None, horizon: int = 20_000, **options: Any
    ) -> None:
        options.pop("render_mode", None)
        self.episodes = Episodes(path, horizon, 1, options)
        self.observation_space = self.episodes.observation_space
        self.action_space = self.episodes.action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        self.episodes.restart(self.np_random, seed is not None)
        return self._observe()

    def step(self, action: Any) -> tuple[Array, float, bool, bool, Info]:
        episodes = self.episodes.begun()
        visits, at = episodes.visits, episodes.at
        if not 0 <= action < visits.grades.shape[1]:
            raise InputError(f"action {action} is not in {self.action_space}")
        grade = visits.grades[visits.rows[at], action]
        reward = pay(visits.cumulative, visits.levels, grade, visits.luck[at])
        done = episodes.advance()
        observation, info = self._observe()
        return observation, reward, done, False, info

    def _observe(self) -> tuple[Array, Info]:
        episodes = self.episodes
        mask = episodes.masks[episodes.period].copy()
        return episodes.observations[episodes.at].copy(), {"action_mask": mask}


class BanditVectorEnv(VectorEnv[Array, Array, Array]):
    """`num_envs` episodes, stepped with array operations. It takes BanditEnv's arguments.

    With `record`, each step adds (steps before it, period, arms, rewards, regrets) to `history`.
    """

    def __init__(
        self,
        num_envs: int = 1,
        path: Where | Environment | None = None,
        horizon: int = 20_000,
        record: bool = False,
        **options: Any,
    ) -> None:
        options.pop("render_mode", None)
        # RLlib silently drops half of the samples under any other mode.
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs = num_envs
        self.episodes = Episodes(path, horizon, num_envs, options)
        self.single_observation_space = self.episodes.observation_space
        self.single_action_space = self.episodes.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.history: list[tuple[int, int, Array, Array, Array]] = []
        self._record, self._steps, self._ended = record, 0, False

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        self.episodes.restart(self.np_random, seed is not None)
        self._ended = False
        return self._observe()

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        episodes, count = self.episodes.begun(), self.num_envs
        if self._ended:
            episodes.restart(self.np_random, reseeded=False)
            rewards, self._ended = np.zeros(count), False
        else:
            arms = np.array(actions, np.int64)
            if arms.shape != (count,) or arms.min() < 0 or arms.max() >= episodes.masks.shape[1]:
                raise InputError(f"give {count} actions, each in {self.single_action_space}")
            rewards = self._pull(arms)
            self._ended = episodes.advance()
        observations, info = self._observe()
        return observations, rewards, np.full(count, self._ended), np.zeros(count, bool), info

    def _pull(self, arms: Array) -> Array:
        episodes = self.episodes
        visits = episodes.visits.between(episodes.at, episodes.at + self.num_envs)
        rewards = pay_all(visits, arms)
        if self._record:
            regrets = visits.regrets(arms, episodes.environment.reward.means)
            self.history.append((self._steps, episodes.period, arms, rewards, regrets))
            self._steps += 1
        return rewards

    def _observe(self) -> tuple[Array, Info]:
        episodes, count = self.episodes, self.num_envs
        masks = np.broadcast_to(episodes.masks[episodes.period], (count, episodes.masks.shape[1]))
        info = {"action_mask": masks, "_action_mask": np.ones(count, bool)}
        return episodes.observations[episodes.at : episodes.at + count].copy(), info
