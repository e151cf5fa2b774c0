"""The agents' networks as RLModules, and RLlib's Learners to train them.

RLlib's sampler and connectors are left out: on one-step episodes they cost far more than learning.
Settings that the agents do not expose are Stable-Baselines3's defaults, as in the first paper.
"""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.dqn.dqn_learner import QF_PREDS, QF_TARGET_NEXT_PREDS
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core import DEFAULT_MODULE_ID, Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchCategorical
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule

from recbandit_envs.core.arrays import Array
from recbandit_tuning.agents.network import Networks, corrected
from recbandit_tuning.ray_internals import build_learner

Batch = dict[str, torch.Tensor]


class FlatModule(TorchRLModule):  # type: ignore[misc]
    def setup(self) -> None:
        self.networks: Networks = self.model_config["networks"]
        self.weights = torch.nn.Parameter(torch.zeros(sum(self.networks.lengths)))

    def outputs(self, batch: Batch) -> list[torch.Tensor]:
        pieces, inputs = self.weights.split(self.networks.lengths), batch[Columns.OBS]
        count = len(self.networks.outputs)
        first, *others = (
            self.networks.forward(pieces, inputs, n, torch.tanh) for n in range(count)
        )
        return [corrected(first, batch), *others]


class ActorCriticModule(FlatModule, ValueFunctionAPI):  # type: ignore[misc]
    def _forward(self, batch: Batch, **_: Any) -> Batch:
        logits, values = self.outputs(batch)
        return {
            Columns.ACTION_DIST_INPUTS: torch.where(batch["open_arms"], logits, -1e9),
            # The Learner hands this back to `compute_values`, which saves a second pass.
            Columns.EMBEDDINGS: values,
        }

    def compute_values(self, batch: Batch, embeddings: torch.Tensor | None = None) -> torch.Tensor:
        return (self.outputs(batch)[1] if embeddings is None else embeddings).squeeze(-1)

    def get_train_action_dist_cls(self) -> Any:
        return TorchCategorical

    get_exploration_action_dist_cls = get_inference_action_dist_cls = get_train_action_dist_cls


class LumpedCategorical(TorchCategorical):  # type: ignore[misc]
    """Its last category stands for many arms. After the logits comes the entropy among those."""

    def __init__(self, logits: torch.Tensor, **_: Any) -> None:
        super().__init__(logits=logits[:, :-1])
        self.lump_entropy = logits[:, -1]

    def entropy(self) -> torch.Tensor:
        return super().entropy() + self._dist.probs[:, -1] * self.lump_entropy


class SlateModule(ActorCriticModule):
    """The same chances and entropies as a row at a time would have, from one pass for a slate.

    A row chooses among the arms shown at its place or later, and a lump of those never shown.
    `shown` is slates x places, with -1 after a slate's end. `open_arms` is its last row's.
    """

    def _forward(self, batch: Batch, **_: Any) -> Batch:
        (logits, values), shown, slates = self.outputs(batch), batch["shown"], batch["slates"]
        arms = torch.where(shown < 0, shown[:, :1], shown)
        others = torch.where(batch["open_arms"].scatter(1, arms, False), logits, -1e9)
        within = others.log_softmax(dim=1)
        entropy = -(within.exp() * within).sum(dim=1, keepdim=True)
        lumps = torch.cat([others.logsumexp(dim=1, keepdim=True), entropy], dim=1)
        is_left = torch.arange(shown.shape[1]) >= batch[Columns.ACTIONS][:, None]
        listed = torch.where(is_left & (shown >= 0)[slates], logits.gather(1, arms)[slates], -1e9)
        return {
            Columns.ACTION_DIST_INPUTS: torch.cat([listed, lumps[slates]], dim=1),
            Columns.EMBEDDINGS: values[slates],
        }

    def get_train_action_dist_cls(self) -> Any:
        return LumpedCategorical


class QModule(FlatModule):
    def _forward(self, batch: Batch, **_: Any) -> Batch:
        (values,) = self.outputs(batch)
        # Nothing follows a step, so there is no target network.
        return {QF_PREDS: values, QF_TARGET_NEXT_PREDS: torch.zeros(len(values), 1)}


class A2CTorchLearner(TorchLearner):  # type: ignore[misc]
    """RLlib has no A2C, and one epoch of its PPO is not A2C: that standardises advantages."""

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: Batch, fwd_out: Batch
    ) -> torch.Tensor:
        logits, lump_entropy = fwd_out[Columns.ACTION_DIST_INPUTS], None
        if "slates" in batch:  # As in LumpedCategorical. A distribution costs as much as the loss.
            logits, lump_entropy = logits[:, :-1], logits[:, -1]
        log_chances = logits.log_softmax(dim=1)
        taken = log_chances.gather(1, batch[Columns.ACTIONS][:, None]).squeeze(1)
        values = self.module[module_id].compute_values(batch, fwd_out[Columns.EMBEDDINGS])
        loss = config.vf_loss_coeff * (values - batch[Columns.VALUE_TARGETS]).square()
        loss = loss - batch[Columns.ADVANTAGES] * taken
        if config.entropy_coeff:
            loss = loss + config.entropy_coeff * (log_chances.exp() * log_chances).sum(dim=1)
            if lump_entropy is not None:
                loss = loss - config.entropy_coeff * log_chances[:, -1].exp() * lump_entropy
        return loss.mean()


class Trainer:
    """Takes gradient steps with a Learner, changing the agent's weights in place."""

    def __init__(
        self, config: Any, module: type, networks: Networks, weights: Array, adam_epsilon: float
    ) -> None:
        # "Skipping" passes NaN on to the weights, where the agent notices. The default hides it.
        config.framework(torch_skip_nan_gradients=True)
        config.training(grad_clip_by="global_norm")
        spec = RLModuleSpec(
            module_class=module,
            observation_space=Box(-np.inf, np.inf, (networks.inputs,)),
            action_space=Discrete(networks.outputs[0]),
            model_config={"networks": networks},
        )
        self.learner = build_learner(config, spec)
        self.learner.module[DEFAULT_MODULE_ID].weights.data = torch.from_numpy(weights)
        for group in self.learner.get_optimizer().param_groups:
            group.update(eps=adam_epsilon, fused=True)

    def log_chances(self, columns: dict[str, Array]) -> Array:
        """Of an actor's taking each row's action."""
        module, batch = self.learner.module[DEFAULT_MODULE_ID], _tensors(columns)
        with torch.no_grad():
            logits = module.forward_train(batch)[Columns.ACTION_DIST_INPUTS]
        chances = module.get_train_action_dist_cls().from_logits(logits)
        return chances.logp(batch[Columns.ACTIONS]).numpy()

    def gradients(self, columns: dict[str, Array]) -> Any:
        batch = {DEFAULT_MODULE_ID: _tensors(columns)}
        outputs = self.learner.module.forward_train(batch)
        losses = self.learner.compute_losses(fwd_out=outputs, batch=batch)
        return self.learner.compute_gradients(losses)

    def step(self, columns: dict[str, Array]) -> None:
        """The four parts of `Learner.update`, without its bookkeeping, which costs as much."""
        self.learner.apply_gradients(self.learner.postprocess_gradients(self.gradients(columns)))


def _tensors(columns: dict[str, Array]) -> Batch:
    return {name: torch.from_numpy(column) for name, column in columns.items()}


def a2c(
    networks: Networks, weights: Array, learning_rate: float, entropy: float, by_slate: bool
) -> Trainer:
    config = _actor_critic(learning_rate, entropy).learners(learner_class=A2CTorchLearner)
    return Trainer(config, SlateModule if by_slate else ActorCriticModule, networks, weights, 1e-5)


def ppo(
    networks: Networks, weights: Array, learning_rate: float, entropy: float, by_slate: bool
) -> Trainer:
    config = _actor_critic(learning_rate, entropy)
    return Trainer(config, SlateModule if by_slate else ActorCriticModule, networks, weights, 1e-5)


def dqn(networks: Networks, weights: Array, learning_rate: float) -> Trainer:
    config = DQNConfig().training(
        lr=learning_rate, grad_clip=10.0, double_q=False, td_error_loss_fn="huber"
    )
    return Trainer(config, QModule, networks, weights, 1e-8)


def _actor_critic(learning_rate: float, entropy: float) -> Any:
    # Batches come ready made, and each connector would inspect the whole stack as it is built.
    config = PPOConfig().learners(add_default_connectors_to_learner_pipeline=False)
    return config.training(
        lr=learning_rate,
        entropy_coeff=entropy,
        grad_clip=0.5,
        clip_param=0.2,
        vf_loss_coeff=0.5,
        vf_clip_param=float("inf"),
        use_kl_loss=False,
    )
