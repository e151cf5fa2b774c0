"""Policies that learn a batch at a time, such as neural agents.

Such a policy does not change between batches, so it can weigh the arms for many users in one
array operation. The simulator's loop then makes each choice from those preferences.
"""

import copy
from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints, Mask
from recbandit_envs.core.request import Request
from recbandit_tuning.policies.built_in import BuiltInPolicy
from recbandit_tuning.policies.slate_chances import Drawn, Slates


class Preferences(NamedTuple):
    """How to choose in each of some steps, with the random numbers that it takes."""

    values: Floats
    """Steps x arms."""
    proportional: bool
    """Whether to draw an open arm in proportion to its value. If not, it is epsilon-greedy."""
    epsilons: Floats
    """By step: the chance of a uniformly random open arm, in place of the most valuable."""
    draws: Floats
    """Steps x positions x draws, uniform on [0, 1). Epsilon-greedy takes two draws."""


class BatchPolicy(BuiltInPolicy):
    @abstractmethod
    def steps_per_batch(self) -> int:
        """How many steps it gathers before it learns from any."""

    @abstractmethod
    def preferences(self, contexts: Floats, open_arms: Mask, k: int) -> Preferences:
        """For slates of up to `k`, from steps x features and steps x arms."""

    def choose(self, request: Request, k: int) -> Ints:
        from recbandit_tuning.policies.sampling import sample_slate  # numba is slow to import.

        _, context, open_arms = self.problem.checked_request(request, k)
        slate = np.empty(k, np.int64)
        sample_slate(self.preferences(context[None], open_arms[None], k), 0, open_arms, slate)
        return slate

    def slates(self, request: Request, k: int, draws: int, rng: np.random.Generator) -> Slates:
        from recbandit_tuning.policies.sampling import sample_slates

        twin = copy.copy(self)  # Weighing the arms draws numbers, and may count a step.
        twin.rng, (_, context, open_arms) = rng, request
        preferences = twin.preferences(context[None], open_arms[None], k)
        return Drawn(sample_slates(preferences, 0, open_arms, rng.random((draws, k, 2))))
