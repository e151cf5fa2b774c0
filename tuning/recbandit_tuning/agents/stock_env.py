"""The Gymnasium environment that a stock algorithm samples from, which notes what was played.

RLlib's algorithms take one discrete action at a time, so a slate takes an action for each of its
positions. They do not read masks from `info`, so where arms close, the observation ends with one.
"""

from dataclasses import replace

import gymnasium
import numpy as np
from gymnasium.vector.utils import batch_space

from recbandit_envs.core.arrays import Array, Ints, Mask
from recbandit_envs.gym import BanditVectorEnv, Episodes, Info
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.passes import visit_counts
from recbandit_envs.world.visits import pay_each
from recbandit_tuning.evaluation.outcomes import Played
from recbandit_tuning.evaluation.simulation import played_steps

ID = f"{__name__}:RecordedBandit-v0"


def needs_masks(environment: Environment, slate: int) -> bool:
    return slate > 1 or environment.open_pairs is not None or not environment.open_arms.all()


class RecordedEnv(BanditVectorEnv):
    def __init__(self, num_envs: int, path: Environment, horizon: int, slate: int) -> None:
        super().__init__(num_envs, path, horizon)
        self.episodes = Episodes(path, horizon, num_envs, slate)
        self.played: list[tuple[int, Played]] = []
        """Each round of visits that has ended, with how many rounds came before it."""
        self._rounds = self._position = 0
        self._is_masked = needs_masks(path, slate)
        if self._is_masked:
            space = self.episodes.observation_space
            shape = (space.shape[0] + self.episodes.arms,)
            self.single_observation_space = gymnasium.spaces.Box(-np.inf, np.inf, shape)
            self.observation_space = batch_space(self.single_observation_space, num_envs)

    def keep_share(self, index: int, shares: int) -> None:
        """Meet only one share of the users, since no runner knows what another has shown."""
        whole = self.episodes.environment
        visitors = np.flatnonzero(visit_counts(whole, self.episodes.slate))
        kept = np.isin(np.arange(len(whole.user_ids)), visitors[index % len(visitors) :: shares])
        self.episodes.environment = replace(whole, visitors=kept)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        self._position = 0
        return super().reset(seed=seed, options=options)

    def _observe(self) -> tuple[Array, Info]:
        observations, info = super()._observe()
        if self._position == 0:
            self._left: Mask = info["action_mask"].astype(bool)
        if self._is_masked:
            # A user whose open arms have run out waits for the others. Any action will do.
            masks = self._left | ~self._left.any(axis=1, keepdims=True)
            observations = np.hstack([observations, masks], dtype=np.float32)
        return observations, info

    def _show(self, arms: Ints) -> tuple[Array, bool]:
        visits, first = self.episodes.visits, self.episodes.cursor
        if self._position == 0:
            rows = visits.offsets[-1]
            self._arms, self._rewards = np.empty(rows, np.int64), np.empty(rows)
        choosing = np.flatnonzero(self._left.any(axis=1))
        steps, arms = first + choosing, arms[choosing]
        if not self._left[choosing, arms].all():
            raise ValueError("the algorithm chose an arm that is not open")
        self._left[choosing, arms] = False
        rewards = np.zeros(self.num_envs)
        rewards[choosing] = pay_each(visits, steps, self._position, arms)
        rows = visits.offsets[steps] + self._position
        self._arms[rows], self._rewards[rows] = arms, rewards[choosing]

        self._position += 1
        if self._position < self.episodes.slate and self._left.any():
            return rewards, False
        stop = first + self.num_envs
        played = played_steps(visits, self._arms, self._rewards, first, stop, keep_log=True)
        self.played.append((self._rounds, played))
        self._rounds, self._position = self._rounds + 1, 0
        return rewards, self.episodes.advance()


gymnasium.register(ID.partition(":")[2], vector_entry_point=f"{__name__}:RecordedEnv")
