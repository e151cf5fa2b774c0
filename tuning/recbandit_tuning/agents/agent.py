"""What A2C, DQN and PPO share. torch and RLlib are imported at the first update."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from recbandit_envs.arrays import Array, Floats, Ints, Mask
from recbandit_tuning.agents.network import Networks
from recbandit_tuning.policies.policy import Policy
from recbandit_tuning.policies.problem import Problem

if TYPE_CHECKING:
    from recbandit_envs.traffic import Visits
    from recbandit_tuning.agents.learners import Trainer

PAPER = {"learning_rate": 1e-4, "width": 32, "depth": 2, "normalise": False}
OURS = {"width": 32, "depth": 2, "normalise": True}


class Experience(NamedTuple):
    """One-step episodes, so a return is just the reward."""

    inputs: Array
    arms: Ints
    rewards: Array
    open_arms: Mask


class Agent(Policy):
    presets: ClassVar[dict[str, dict[str, Any]]]

    preset: Literal["default", "paper"] = Field(
        "default", description="Sets the defaults below; paper is the first paper's settings"
    )
    learning_rate: float = Field(0, gt=0, description="Adam's step size")
    width: int = Field(0, ge=1, le=4096, description="Units in a hidden layer")
    depth: int = Field(0, ge=0, le=16, description="Hidden layers")
    batch_size: int = Field(0, ge=1, le=2**16, description="Steps between rounds of learning")
    normalise: bool = Field(False, description="Standardise contexts and rewards")

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        return cls.presets.get(str(given.get("preset")), cls.presets["default"])

    @abstractmethod
    def networks(self, inputs: int, hidden: tuple[int, ...]) -> tuple[Networks, Array]:
        """The architecture, whose first network scores the arms, and its initial weights."""

    @abstractmethod
    def make_trainer(self) -> "Trainer": ...

    @abstractmethod
    def learn(self, fresh: Experience) -> None:
        """Learn from at least `batch_size` steps, all taken with the present weights."""

    def start(self) -> None:
        inputs = max(1, self.problem.features)
        self._networks, self.weights = self.networks(inputs, (self.width,) * self.depth)
        self._attach()
        self._waiting: list[Experience] = []
        self._waiting_steps = 0
        self._last_open = np.ones(self.problem.arms, bool)
        self.steps_learnt = 0
        self.reward_centre, self.reward_spread = 0.0, 1.0

    def snapshot(self) -> dict[str, Array]:
        """With the feedback that it has not learnt from yet."""
        waiting = self._gathered()._asdict() if self._waiting else {}
        return super().snapshot() | {f"waiting.{name}": column for name, column in waiting.items()}

    def restore(self, snapshot: dict[str, Array]) -> None:
        learnt = dict(snapshot)
        if "waiting.arms" in learnt:
            self._waiting = [
                Experience._make(learnt.pop(f"waiting.{n}") for n in Experience._fields)
            ]
            self._waiting_steps = len(self._waiting[0].arms)
        super().restore(learnt)
        self._attach()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pieces": None, "_trainer": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "weights" in state:
            self._attach()

    def _attach(self) -> None:
        """The layers and the trainer share the weights' memory, so new weights need new ones."""
        self._pieces = self._networks.split(self.weights)
        self._trainer: Trainer | None = None

    def _gathered(self) -> Experience:
        return Experience._make(map(np.concatenate, zip(*self._waiting, strict=True)))

    def warm_up(self, problem: Problem, visit: "Visits", open_arms: Mask) -> None:
        self.begin(problem, 0).make_trainer()

    def patience(self) -> int:
        return self.batch_size

    def select(self, context: Floats, open_arms: Mask | None = None) -> int:
        self._last_open = np.ones(self.problem.arms, bool) if open_arms is None else open_arms
        return int(self.select_batch(np.array([context]), self._last_open)[0])

    def update(self, context: Floats, arm: int, reward: float) -> None:
        arm, reward = self.problem.feedback(arm, reward)
        open_arms = self._last_open | (np.arange(self.problem.arms) == arm)
        self.update_batch(np.array([context]), np.array([arm]), np.array([reward]), open_arms)

    def update_batch(self, contexts: Floats, arms: Ints, rewards: Floats, open_arms: Mask) -> None:
        masks = np.broadcast_to(open_arms, (len(arms), len(open_arms)))
        self._waiting.append(Experience(self.encode(contexts), arms, rewards, masks))
        self._waiting_steps += len(arms)
        if self._waiting_steps < self.batch_size:
            return
        fresh = self._gathered()
        self._waiting, self._waiting_steps = [], 0
        if self.normalise and not self.steps_learnt:
            self.reward_centre = float(fresh.rewards.mean())
            least = (self.problem.high - self.problem.low) / 8
            self.reward_spread = max(float(fresh.rewards.std()), least)
        scaled = (fresh.rewards - self.reward_centre) / self.reward_spread
        self.learn(fresh._replace(rewards=scaled.astype(np.float32)))
        self.steps_learnt += len(scaled)
        if not np.isfinite(self.weights).all():
            raise FloatingPointError("the weights diverged to NaN; lower the learning_rate")

    def encode(self, contexts: Floats) -> Array:
        if not self.problem.features:
            return np.ones((len(contexts), 1), np.float32)
        if self.normalise:
            contexts = self.problem.standardise(contexts) * np.sqrt(self.problem.features)
        return contexts.astype(np.float32)

    def forward(self, inputs: Array, network: int = 0) -> Array:
        return self._networks.forward(self._pieces, inputs, network, np.tanh)

    def train(self, **batch: Array) -> None:
        """One gradient step, on columns named as RLlib names them."""
        if self._trainer is None:
            self._trainer = self.make_trainer()
        self._trainer.step(batch)

    def minibatches(self, count: int, size: int) -> list[Ints]:
        """Positions of `count` steps, shuffled, in groups of at least `size`."""
        return np.array_split(self.rng.permutation(count), max(1, count // size))

    def seconds_per_step(self, problem: Problem) -> float:
        return 1e-3 if self.preset == "paper" else 5e-5
