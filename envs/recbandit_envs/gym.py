"""Gymnasium's views of an environment.

A contextual episode is one step, and its observation is the user's context. An episode over
genres lasts `horizon` steps. Without features, an observation is the period, one-hot.
"""

import sys
from bisect import bisect_right
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from recbandit_envs.core.arrays import Array
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.location import Where
from recbandit_envs.sources import get_environment
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.traffic import Traffic, even_periods, period_starts
from recbandit_envs.world.visits import Visits, pay, pay_each, with_lists

Info = dict[str, Any]
GENRE_HORIZON = 20_000


class Episodes:
    """Steps through `width` episodes in lockstep, drawing their visits a block at a time.

    The periods pass over `horizon` steps, and then start again. Without one, a timeline takes all
    of its visits. The episodes' current visits are those of the block from `cursor` on.
    """

    def __init__(
        self, environment: Environment, horizon: int | None, width: int, slate: int = 1
    ) -> None:
        if environment.is_log:
            raise InputError(
                "a log has no reward for what it did not show, so it cannot be stepped"
            )
        periods, self.is_contextual = even_periods(environment), environment.is_contextual
        if horizon is None:
            horizon = sys.maxsize if environment.has_timeline else GENRE_HORIZON
        if horizon < periods:
            raise InputError(f"horizon={horizon} is too short for {periods} periods")
        self.environment, self.horizon, self.width, self.slate = environment, horizon, width, slate
        self.starts = period_starts(horizon, periods)
        limit = np.finfo(np.float32).max if environment.feature_names else 1
        size = len(environment.feature_names) or len(environment.periods)
        self.observation_space = gymnasium.spaces.Box(-limit, limit, (size,), np.float32)
        self.arms = len(environment.arm_ids)
        self.action_space: gymnasium.Space[Any] = gymnasium.spaces.Discrete(self.arms)
        self.traffic: Traffic | None = None
        self.time = self.cursor = self.block_end = self._period = 0

    def restart(self, rng: np.random.Generator, reseeded: bool) -> None:
        if reseeded or self.traffic is None:
            self.traffic = Traffic(
                self.environment, rng, self.slate, self.width, self.horizon * self.width
            )
            self.time = self.block_end = 0
        elif not self.is_contextual or self.time >= self.horizon:
            self.time = 0
        self._next_visits()

    def begun(self) -> Self:
        if self.traffic is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        return self

    def advance(self) -> bool:
        """Move on a step, and say whether that ended the episode."""
        self.time += 1
        if self.is_contextual or self.time >= self.horizon:
            return True
        self._next_visits()
        return False

    def _next_visits(self) -> None:
        self.cursor += self.width
        period = bisect_right(self.starts, self.time) - 1
        if self.cursor < self.block_end and period == self._period:
            return
        self._period = period
        assert self.traffic
        steps, periods = max(1, self.traffic.block_size // self.width), len(self.starts) - 1
        if periods > 1:
            steps = min(steps, self.starts[period + 1] - self.time)
        self.visits: Visits = self.traffic.draw(steps * self.width, period)
        self.cursor, self.block_end = 0, len(self.visits.users)
        self.masks = self.visits.masks.view(np.int8)
        if self.width == 1:
            self.listed_visits = with_lists(self.visits)
        if self.environment.feature_names:
            self.observations = self.visits.contexts.astype(np.float32)
        else:
            self.observations = np.zeros(
                (self.block_end, len(self.environment.periods)), np.float32
            )
            self.observations[:, self.visits.period] = 1


def _episodes(
    path: Where | Environment | None, horizon: int | None, width: int, options: dict[str, Any]
) -> Episodes:
    if path is None:
        raise InputError("give path=, a built environment or a dataset")
    options.pop("render_mode", None)
    return Episodes(get_environment(path, options), horizon, width)


class BanditEnv(gymnasium.Env[Array, Any]):
    """`path` is an Environment, its folder, or a dataset to build with `options`.

    Environments with different `stream`s meet different users, even if they get the same seed.
    """

    def __init__(
        self,
        path: Where | Environment | None = None,
        horizon: int | None = None,
        stream: int = 0,
        **options: Any,
    ) -> None:
        self.stream = stream
        self.episodes = _episodes(path, horizon, 1, options)
        self.observation_space = self.episodes.observation_space
        self.action_space = self.episodes.action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=None if seed is None else seed + (self.stream << 64))
        self.episodes.restart(self.np_random, seed is not None)
        return self._observe()

    def step(self, action: Any) -> tuple[Array, float, bool, bool, Info]:
        episodes = self.episodes.begun()
        if not 0 <= action < episodes.arms:
            raise InputError(f"action {action} is not in {self.action_space}")
        reward = pay(episodes.listed_visits, episodes.cursor, episodes.cursor, action)
        done = episodes.advance()
        observation, info = self._observe()
        return observation, reward, done, False, info

    def _observe(self) -> tuple[Array, Info]:
        episodes, step = self.episodes, self.episodes.cursor
        mask = episodes.masks[episodes.listed_visits.mask_index[step]].copy()
        return episodes.observations[step].copy(), {
            "action_mask": mask,
            "period": episodes.visits.period,
        }


class BanditVectorEnv(VectorEnv[Array, Array, Array]):
    """`num_envs` episodes, stepped with array operations. It takes BanditEnv's arguments."""

    def __init__(
        self,
        num_envs: int = 1,
        path: Where | Environment | None = None,
        horizon: int | None = None,
        **options: Any,
    ) -> None:
        # RLlib silently drops half of the samples under any other mode.
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs = num_envs
        self.episodes = _episodes(path, horizon, num_envs, options)
        self.single_observation_space = self.episodes.observation_space
        self.single_action_space = self.episodes.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._ended = False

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
            if arms.shape != (count,) or arms.min() < 0 or arms.max() >= episodes.arms:
                raise InputError(f"give {count} actions, each in {self.single_action_space}")
            rewards, self._ended = self._show(arms)
        observations, info = self._observe()
        return observations, rewards, np.full(count, self._ended), np.zeros(count, bool), info

    def _show(self, arms: Array) -> tuple[Array, bool]:
        """Show an arm in each episode. Returns the rewards, and whether the episodes ended."""
        episodes = self.episodes
        steps = np.arange(episodes.cursor, episodes.cursor + self.num_envs)
        return pay_each(episodes.visits, steps, 0, arms), episodes.advance()

    def _observe(self) -> tuple[Array, Info]:
        episodes, count = self.episodes, self.num_envs
        steps, masks = slice(episodes.cursor, episodes.cursor + count), episodes.masks
        if len(masks) > 1 or episodes.visits.closes:
            masks = masks[episodes.visits.mask_index[steps]]
        masks = np.broadcast_to(masks, (count, episodes.arms))
        every, periods = np.ones(count, bool), np.full(count, episodes.visits.period)
        info = {"action_mask": masks, "_action_mask": every, "period": periods, "_period": every}
        return episodes.observations[steps].copy(), info
