"""RLlib's default modules, made to obey the mask with which an observation ends."""

from typing import Any

import torch
from ray.rllib.algorithms.appo.torch.default_appo_torch_rl_module import DefaultAPPOTorchRLModule
from ray.rllib.algorithms.dqn.dqn_learner import QF_PREDS
from ray.rllib.algorithms.dqn.torch.default_dqn_torch_rl_module import DefaultDQNTorchRLModule
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.core import Columns
from ray.rllib.core.rl_module.apis import TARGET_NETWORK_ACTION_DIST_INPUTS

Batch = dict[str, Any]


def _masked(outputs: Batch, name: str, batch: Batch, closed_value: float = -1e9) -> Batch:
    values = outputs[name]
    is_open = batch[Columns.OBS][..., -values.shape[-1] :] > 0
    return outputs | {name: torch.where(is_open, values, closed_value)}


class MaskedActorCritic(DefaultPPOTorchRLModule):  # type: ignore[misc]
    def _forward(self, batch: Batch, **options: Any) -> Batch:
        return _masked(super()._forward(batch, **options), Columns.ACTION_DIST_INPUTS, batch)

    def _forward_train(self, batch: Batch, **options: Any) -> Batch:
        return _masked(super()._forward_train(batch, **options), Columns.ACTION_DIST_INPUTS, batch)


class MaskedAppo(MaskedActorCritic, DefaultAPPOTorchRLModule):  # type: ignore[misc]
    def forward_target(self, batch: Batch) -> Batch:
        return _masked(super().forward_target(batch), TARGET_NETWORK_ACTION_DIST_INPUTS, batch)


class MaskedDqn(DefaultDQNTorchRLModule):  # type: ignore[misc]
    def compute_q_values(self, batch: Batch) -> Batch:
        # RLlib's random actions leave out those whose value is minus infinity.
        return _masked(super().compute_q_values(batch), QF_PREDS, batch, -torch.inf)


MASKED = {
    "PPO": MaskedActorCritic,
    "IMPALA": MaskedActorCritic,
    "APPO": MaskedAppo,
    "DQN": MaskedDqn,
}
