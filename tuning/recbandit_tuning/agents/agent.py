"""What A2C, DQN and PPO share. torch and RLlib are imported at the first update."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from recbandit_envs.core.arrays import Array, Floats, Ints, Mask, with_mean
from recbandit_envs.core.history import History
from recbandit_envs.core.log import Log
from recbandit_envs.core.problem import Problem
from recbandit_envs.core.request import UNKNOWN_USER, Request
from recbandit_tuning.agents.network import Networks, corrected
from recbandit_tuning.policies.batch import BatchPolicy
from recbandit_tuning.policies.tastes import learnt_tastes

if TYPE_CHECKING:
    from recbandit_tuning.agents.learners import Trainer

PAPER = {"learning_rate": 1e-4, "width": 32, "depth": 2, "normalise": False, "warm_start": False}
OURS = {"width": 32, "depth": 2, "normalise": True, "warm_start": True}
MOST_NATS = 20
"""In training, no arm's prior is further below the best open one's."""


class Experience(NamedTuple):
    """A row for each arm shown. Each is an episode of one step, so its return is its reward."""

    inputs: Array
    """Rows x the network's inputs."""
    arms: Ints
    rewards: Array
    open_arms: Mask
    """Rows x arms: what was left to choose from."""
    positions: Ints

    @property
    def steps(self) -> int:
        return int(np.count_nonzero(self.positions == 0))

    def take(self, rows: Ints) -> "Experience":
        return Experience._make(column[rows] for column in self)

    def slate_starts(self) -> Ints:
        """The first row of each run in which a row chooses from what the one before left."""
        rows = np.flatnonzero(self.positions[1:]) + 1
        packed, before = np.packbits(self.open_arms, axis=1), self.arms[rows - 1]
        left = packed[rows - 1]
        left[np.arange(len(rows)), before >> 3] &= ~(128 >> (before & 7)).astype(np.uint8)
        follows = (left == packed[rows]).all(axis=1)
        follows &= (self.inputs[rows - 1] == self.inputs[rows]).all(axis=1)
        return np.delete(np.arange(len(self.arms)), rows[follows])


class Agent(BatchPolicy):
    presets: ClassVar[dict[str, dict[str, Any]]]
    output_gains: ClassVar[tuple[float, ...] | None] = None
    """For orthogonal initial weights. Without them, the weights start as torch's would."""
    correction: ClassVar[float] = 1.0
    """After a warm start, what the first network's output is multiplied by."""

    preset: Literal["default", "paper"] = Field(
        "default", description="Sets the defaults below; paper is the first paper's settings"
    )
    learning_rate: float = Field(0, gt=0, description="Adam's step size")
    width: int = Field(0, ge=1, le=4096, description="Units in a hidden layer")
    depth: int = Field(0, ge=0, le=16, description="Hidden layers")
    batch_size: int = Field(0, ge=1, le=2**16, description="Steps between rounds of learning")
    normalise: bool = Field(False, description="Standardise contexts and rewards")
    warm_start: bool = Field(True, description="Start from a model of the history")

    def __init__(self, /, **parameters: Any) -> None:
        preset = self.presets.get(str(parameters.get("preset")), self.presets["default"])
        super().__init__(**preset | parameters)

    @abstractmethod
    def networks(self, inputs: int, hidden: tuple[int, ...], arms: int) -> Networks:
        """The architecture, whose first network scores the arms."""

    @abstractmethod
    def temperature(self) -> float:
        """The scaled reward that a unit of the first network's output stands for."""

    @abstractmethod
    def make_trainer(self) -> "Trainer": ...

    @abstractmethod
    def train_on(self, fresh: Experience) -> None:
        """Learn from at least `batch_size` steps, all taken with the present weights."""

    def check(self, problem: Problem) -> None:
        self._networks_for(problem).check_size(self.rows_at_once(problem))

    def rows_at_once(self, problem: Problem) -> int:
        return min(self.batch_size, problem.steps) * problem.slate

    def _networks_for(self, problem: Problem) -> Networks:
        return self.networks(max(1, problem.features), (self.width,) * self.depth, problem.arms)

    def start(self) -> None:
        self._networks = self._networks_for(self.problem)
        self.weights = self._networks.initial(self.rng, self.output_gains)
        self._attach()
        self._waiting: list[Experience] = []
        self._waiting_steps = 0
        self._last_open = np.ones(self.problem.arms, bool)
        self.steps_learnt = 0
        self.reward_centre, self.reward_spread = 0.0, 1.0
        self.prior: Array | None = None
        """(1 + features) x arms: the scaled reward that the history expects, from the context."""

    def learn_history(self, history: History) -> None:
        """The history's model is kept as it is, and the network learns what to add to it.

        Replaying the history would teach an actor to choose as people did, not as they liked.
        """
        tastes = learnt_tastes(self.problem)
        weights, self.reward_centre = tastes.affine(), float(tastes.levels.max())
        if self.normalise:
            self.reward_spread = self._at_least_an_eighth(np.sqrt(tastes.noises.max()))
        weights[0] -= self.reward_centre
        self.prior = (weights / self.reward_spread).astype(np.float32)

    def _at_least_an_eighth(self, spread: float) -> float:
        return max(float(spread), (self.problem.high - self.problem.low) / 8)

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
            self._waiting_steps = self._waiting[0].steps
        super().restore(learnt)
        self._attach()

    def take_over(self, trained: Self) -> None:
        """A new arm's outputs start as the mean of the others'."""
        snapshot, added = trained.snapshot(), self.problem.arms - trained.problem.arms
        pieces, last = list(trained._pieces), 2 * self.depth
        pieces[last] = with_mean(pieces[last].reshape(-1, trained.problem.arms), added).ravel()
        pieces[last + 1] = with_mean(pieces[last + 1], added)
        snapshot["weights"] = np.concatenate(pieces)
        if "prior" in snapshot:
            snapshot["prior"] = with_mean(snapshot["prior"], added)
        if "waiting.open_arms" in snapshot:
            snapshot["waiting.open_arms"] = np.pad(
                snapshot["waiting.open_arms"], ((0, 0), (0, added))
            )
        self.restore(snapshot)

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

    def warm_up(self) -> None:
        self.make_trainer()

    def steps_per_batch(self) -> int:
        return self.batch_size

    def select(self, context: Floats, open_arms: Mask | None = None) -> int:
        mask = np.ones(self.problem.arms, bool) if open_arms is None else open_arms
        self._last_open = self.problem.checked_mask(mask)
        return int(self.choose(Request(UNKNOWN_USER, context, self._last_open), 1)[0])

    def update(self, context: Floats, arm: int, reward: float) -> None:
        """The arm is taken to be chosen from those that were open to the latest `select`."""
        arm, reward = self.problem.checked_feedback(arm, reward)
        inputs = self.encode(self.problem.checked_context(context)[None])
        left = self._last_open | (np.arange(self.problem.arms) == arm)
        position = np.zeros(1, np.int64)
        self._gather(Experience(inputs, np.array([arm]), np.array([reward]), left[None], position))

    def learn(self, log: Log) -> None:
        self.problem.check_log(log)
        if len(log):
            arms, rewards = log.arm.astype(np.int64), log.reward.astype(np.float64)
            inputs, left = self.encode(log.context), _left_to_choose(log, self.problem.arms)
            self._gather(Experience(inputs, arms, rewards, left, log.position.copy()))

    def _gather(self, rows: Experience) -> None:
        """Keep rows until there is a batch of steps, and then train on them all."""
        self._waiting.append(rows)
        self._waiting_steps += rows.steps
        if self._waiting_steps < self.batch_size:
            return
        fresh = self._gathered()
        self._waiting, self._waiting_steps = [], 0
        if self.prior is not None:
            self._track_shift(fresh)
        elif self.normalise and not self.steps_learnt:
            self.reward_centre = float(fresh.rewards.mean())
            self.reward_spread = self._at_least_an_eighth(fresh.rewards.std())
        scaled = (fresh.rewards - self.reward_centre) / self.reward_spread
        self.train_on(fresh._replace(rewards=scaled.astype(np.float32)))
        self.steps_learnt += fresh.steps
        if not np.isfinite(self.weights).all():
            raise FloatingPointError("the weights diverged to NaN; lower the learning_rate")

    def _track_shift(self, fresh: Experience) -> None:
        """A history promises more than shown items pay, and no one arm is to blame for that."""
        assert self.prior is not None
        weights = self.prior.T[fresh.arms]
        expected = weights[:, 0] + np.vecdot(weights[:, 1:], self._standardised(fresh.inputs))
        shift = np.mean(fresh.rewards - self.reward_spread * expected) - self.reward_centre
        self.reward_centre += float(shift) * fresh.steps / (self.steps_learnt + fresh.steps)

    def _standardised(self, inputs: Array) -> Array:
        """The network's inputs, as the prior takes them."""
        if self.normalise:
            return inputs * np.float32(self.problem.features**-0.5)
        return self.problem.standardise(inputs).astype(np.float32)

    def encode(self, contexts: Floats) -> Array:
        if not self.problem.features:
            return np.ones((len(contexts), 1), np.float32)
        if self.normalise:
            contexts = self.problem.standardise(contexts) * np.sqrt(self.problem.features)
        return contexts.astype(np.float32)

    def forward(self, inputs: Array, network: int = 0) -> Array:
        outputs = self._networks.forward(self._pieces, inputs, network, np.tanh)
        return outputs if network else corrected(outputs, self._prior_columns(inputs))

    def _prior_columns(self, inputs: Array) -> dict[str, Array]:
        if self.prior is None:
            return {}
        expected = self._standardised(inputs) @ self.prior[1:] + self.prior[0]
        prior = expected * np.float32(1 / self.temperature())
        return {"prior": prior, "correction": np.full(1, self.correction, np.float32)}

    def train(self, **batch: Array) -> None:
        """One gradient step, on columns named as RLlib names them."""
        self.trainer().step(self.with_prior(batch))

    def trainer(self) -> "Trainer":
        self._trainer = self._trainer or self.make_trainer()
        return self._trainer

    def with_prior(self, batch: dict[str, Array]) -> dict[str, Array]:
        batch = batch | self._prior_columns(batch["obs"])
        if "prior" in batch and "open_arms" in batch:  # Denormal chances are slow to compute with.
            best = batch["prior"].max(1, where=batch["open_arms"], initial=-1e9, keepdims=True)
            batch["prior"] = np.maximum(batch["prior"], best - MOST_NATS)
        return batch

    def seconds_per_step(self, problem: Problem) -> float:
        return 1e-3 if self.preset == "paper" else 5e-5


def _left_to_choose(log: Log, arms: int) -> Mask:
    """Rows x arms: the open arms, less those at earlier positions of the row's own slate."""
    left = np.ones((len(log), arms), bool) if log.open_arms is None else log.open_arms.astype(bool)
    for back in range(1, log.position.max() + 1):
        rows = back + np.flatnonzero(log.step[back:] == log.step[:-back])
        left[rows, log.arm[rows - back]] = False
    left[np.arange(len(log)), log.arm] = True
    return left
