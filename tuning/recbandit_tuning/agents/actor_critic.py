"""A2C (Mnih et al., 2016) and PPO (Schulman et al., 2017), for episodes of one step."""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from recbandit_envs.core.arrays import Array, Floats, Ints, Mask
from recbandit_tuning.agents.agent import OURS, PAPER, Agent, Experience
from recbandit_tuning.agents.network import Networks
from recbandit_tuning.policies.batch import Preferences

if TYPE_CHECKING:
    from recbandit_tuning.agents.learners import Trainer

LEAST_TEMPERATURE = 0.005


class ActorCritic(Agent):
    exploration: float = Field(0, ge=0, description="The weight of the entropy bonus")
    output_gains = (0.01, 1.0)

    def temperature(self) -> float:
        """The entropy bonus's own, so that the prior is the best policy if the history is right."""
        return max(self.exploration, LEAST_TEMPERATURE)

    def networks(self, inputs: int, hidden: tuple[int, ...], arms: int) -> Networks:
        return Networks(inputs, hidden, (arms, 1), "tanh")

    def preferences(self, contexts: Floats, open_arms: Mask, k: int) -> Preferences:
        chances = np.exp(self._log_chances(self.encode(contexts), open_arms), dtype=np.float64)
        steps = len(contexts)
        return Preferences(chances, True, np.zeros(steps), self.rng.random((steps, k, 1)))

    def scores(self, contexts: Floats) -> Floats:
        """The chance of choosing each arm."""
        everything = np.ones(self.problem.arms, bool)
        return np.exp(self._log_chances(self.encode(contexts), everything), dtype=np.float64)

    def _log_chances(self, inputs: Array, open_arms: Mask) -> Array:
        logits = np.where(open_arms, self.forward(inputs), np.float32(-1e9))
        logits -= logits.max(axis=1, keepdims=True)
        return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))

    @property
    def by_slate(self) -> bool:
        """Whether the network is run once for each slate in training, and not for each row."""
        return self.problem.slate > 1

    def choices(self, fresh: Experience) -> dict[str, Array]:
        """The columns from which a module finds the chance of each row's arm."""
        if not self.by_slate:
            return {"obs": fresh.inputs, "actions": fresh.arms, "open_arms": fresh.open_arms}
        starts = fresh.slate_starts()
        sizes = np.diff(starts, append=len(fresh.arms))
        slates = np.arange(len(starts)).repeat(sizes)
        places = np.arange(len(slates)) - starts[slates]
        shown = np.full((len(starts), sizes.max()), -1)
        shown[slates, places] = fresh.arms
        whole = {"obs": fresh.inputs[starts], "open_arms": fresh.open_arms[starts + sizes - 1]}
        return whole | {"shown": shown, "slates": slates, "actions": places}

    def targets(self, fresh: Experience) -> dict[str, Array]:
        values = self.forward(fresh.inputs, network=1)[:, 0]
        return {"advantages": fresh.rewards - values, "value_targets": fresh.rewards}

    def minibatches(self, fresh: Experience, steps: int) -> list[Ints]:
        """The rows of `fresh`, shuffled, in groups that are each worth at least so many steps."""
        rows, count = np.arange(len(fresh.arms)), max(1, fresh.steps // steps)
        starts = fresh.slate_starts() if self.by_slate else rows
        turns = np.argsort(self.rng.permutation(len(starts))).repeat(
            np.diff(starts, append=len(rows))
        )
        return np.array_split(np.argsort(turns, kind="stable"), count)


class A2c(ActorCritic):
    """Advantage actor-critic: one gradient step on each batch."""

    presets = {  # noqa: RUF012
        "default": OURS | {"learning_rate": 1e-2, "batch_size": 128, "exploration": 0.05},
        "paper": PAPER | {"batch_size": 5, "exploration": 0.0},
    }

    def make_trainer(self) -> "Trainer":
        from recbandit_tuning.agents import learners

        return learners.a2c(
            self._networks, self.weights, self.learning_rate, self.exploration, self.by_slate
        )

    def train_on(self, fresh: Experience) -> None:
        if fresh.steps < 2 * self.batch_size:
            self.train(**self.choices(fresh), **self.targets(fresh))
            return
        for rows in self.minibatches(fresh, self.batch_size):  # Feedback was held back.
            part = fresh.take(rows)
            self.train(**self.choices(part), **self.targets(part))


class Ppo(ActorCritic):
    """Proximal policy optimisation: several clipped passes over each batch."""

    epochs: int = Field(0, ge=1, le=1000, description="Passes over a batch")
    minibatch_size: int = Field(0, ge=2, description="Steps in a gradient step")

    presets = {  # noqa: RUF012
        "default": OURS
        | {"learning_rate": 1e-2, "batch_size": 512, "exploration": 0.03}
        | {"epochs": 2, "minibatch_size": 256},
        "paper": PAPER
        | {"batch_size": 2048, "exploration": 0.0, "epochs": 10, "minibatch_size": 64},
    }

    def make_trainer(self) -> "Trainer":
        from recbandit_tuning.agents import learners

        return learners.ppo(
            self._networks, self.weights, self.learning_rate, self.exploration, self.by_slate
        )

    def train_on(self, fresh: Experience) -> None:
        if self.by_slate:
            taken = self.trainer().log_chances(self.with_prior(self.choices(fresh)))
        else:
            logits = self._log_chances(fresh.inputs, fresh.open_arms)
            taken = logits[np.arange(len(logits)), fresh.arms]
        # The Learner wants the old logits, but reads them only for a KL term, and there is none.
        unused = np.zeros((len(taken), 2), np.float32)
        columns = self.targets(fresh) | {"action_dist_inputs": unused, "action_logp": taken}
        for _ in range(self.epochs):
            for rows in self.minibatches(fresh, self.minibatch_size):
                batch = {name: column[rows] for name, column in columns.items()}
                if len(rows) > 1:
                    centred = batch["advantages"] - batch["advantages"].mean()
                    batch["advantages"] = centred / (centred.std(ddof=1) + np.float32(1e-8))
                self.train(**batch, **self.choices(fresh.take(rows)))
