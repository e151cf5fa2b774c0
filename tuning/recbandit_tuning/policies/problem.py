"""What a policy may know before its first step."""

import math
import operator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from recbandit_envs.arrays import Floats, unit
from recbandit_envs.environment import Environment
from recbandit_envs.errors import InputError


@dataclass(frozen=True, eq=False)
class Problem:
    """Sizes, the reward's scale, the arms' features and how contexts are spread. No rewards."""

    arms: int
    features: int
    periods: int
    steps: int
    low: float
    high: float
    arm_features: Floats
    by_direction: bool
    """Whether only a context's direction matters, its length being the user's activity."""
    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, environment: Environment, steps: int) -> Self:
        counts, levels = environment.counts, environment.reward.levels
        arm_features = environment.arm_features.view()
        arm_features.flags.writeable = False
        by_direction, centre, spread = _population(environment)
        return cls(
            arms=counts["arms"],
            features=counts["features"],
            periods=counts["periods"],
            steps=steps,
            low=float(levels[0]),
            high=float(levels[-1]),
            arm_features=arm_features,
            by_direction=by_direction,
            centre=centre,
            spread=spread,
        )

    def feedback(self, arm: Any, reward: Any) -> tuple[int, float]:
        """An arm's position and its reward, checked."""
        with suppress(TypeError):
            if 0 <= operator.index(arm) < self.arms and math.isfinite(reward):
                return int(arm), float(reward)
        raise InputError(
            f"cannot learn from arm {arm!r} with reward {reward!r}; give a position from 0 to "
            f"{self.arms - 1}, and a finite number"
        )

    def standardise(self, contexts: Floats) -> Floats:
        """Contexts with mean 0 and a mean square length of 1, over the environment's users."""
        return ((unit(contexts) if self.by_direction else contexts) - self.centre) / self.spread


@lru_cache(maxsize=1)
def _population(environment: Environment) -> tuple[bool, Floats, Floats]:
    if not environment.is_contextual:
        return True, np.zeros(0), np.ones(0)
    by_direction = environment.reward.kind != "labels"
    contexts = unit(environment.contexts) if by_direction else environment.contexts
    variances = contexts.var(axis=0)
    # Directions keep their geometry. Other columns may each have a unit of their own.
    shares = np.full_like(variances, variances.mean()) if by_direction else variances
    spread = np.sqrt(shares * len(shares))
    return by_direction, contexts.mean(axis=0), np.where(spread > 1e-12, spread, 1.0)
