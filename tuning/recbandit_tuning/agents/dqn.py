"""DQN (Mnih et al., 2015). An episode ends after one step, so a target is the reward itself."""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from recbandit_envs.core.arrays import Floats, Mask
from recbandit_envs.core.problem import Problem
from recbandit_tuning.agents.agent import OURS, PAPER, Agent, Experience
from recbandit_tuning.agents.network import Networks
from recbandit_tuning.policies.batch import Preferences

if TYPE_CHECKING:
    from recbandit_tuning.agents.learners import Trainer

REPLAY_ROWS = 1_000_000
DECAY_SHARE = 0.1
"""After a cold start, epsilon falls from 1 to `exploration` over this share of the run."""


class Dqn(Agent):
    """Deep Q-learning, with epsilon-greedy choices and a replay buffer."""

    exploration: float = Field(0, ge=0, le=1, description="The final share of random choices")
    minibatch_size: int = Field(0, ge=1, le=2**16, description="Rewards replayed in an update")

    presets = {  # noqa: RUF012
        "default": OURS
        | {"learning_rate": 1e-2, "batch_size": 128, "exploration": 0.01, "minibatch_size": 512},
        "paper": PAPER | {"batch_size": 4, "exploration": 0.05, "minibatch_size": 32},
    }

    correction = 0.001

    def temperature(self) -> float:
        return 1.0

    def networks(self, inputs: int, hidden: tuple[int, ...], arms: int) -> Networks:
        return Networks(inputs, hidden, (arms,), "relu")

    def rows_at_once(self, problem: Problem) -> int:
        return max(super().rows_at_once(problem), self.minibatch_size)

    def start(self) -> None:
        super().start()
        size = min(REPLAY_ROWS, self.problem.steps * self.problem.slate)
        self._inputs = np.empty((size, self._networks.inputs), np.float32)
        self._arms, self._rewards = np.empty(size, np.int64), np.empty(size, np.float32)
        self._stored = self.steps_taken = 0

    def make_trainer(self) -> "Trainer":
        from recbandit_tuning.agents import learners

        return learners.dqn(self._networks, self.weights, self.learning_rate)

    def preferences(self, contexts: Floats, open_arms: Mask, k: int) -> Preferences:
        steps = len(contexts)
        times = self.steps_taken + np.arange(steps)
        self.steps_taken += steps
        left = np.maximum(0, 1 - times / (DECAY_SHARE * self.problem.steps))
        epsilons = self.exploration + (1 - self.exploration) * left * (self.prior is None)
        values = self.forward(self.encode(contexts)).astype(np.float64)
        return Preferences(values, False, epsilons, self.rng.random((steps, k, 2)))

    def train_on(self, fresh: Experience) -> None:
        count, capacity = len(fresh.arms), len(self._arms)
        slots = (self._stored + np.arange(count)) % capacity
        self._inputs[slots], self._arms[slots] = fresh.inputs, fresh.arms
        self._rewards[slots] = fresh.rewards
        self._stored += count
        ones = np.ones(self.minibatch_size, np.float32)
        for _ in range(fresh.steps // self.batch_size):
            rows = self.rng.integers(min(self._stored, capacity), size=self.minibatch_size)
            self.train(
                obs=self._inputs[rows],
                actions=self._arms[rows],
                rewards=self._rewards[rows],
                terminateds=ones,
                n_step=ones,
                weights=ones,
            )

    def scores(self, contexts: Floats) -> Floats:
        """The predicted reward of each arm."""
        values = self.forward(self.encode(contexts)).astype(np.float64)
        return self.reward_centre + self.reward_spread * values
