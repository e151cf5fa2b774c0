"""Thompson sampling that forgets gradually, for drift whose timing is not known.

The prior is one pull at the middle of the scale, and an arm that is forgotten returns to it.
"""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.compiled import inlined
from recbandit_envs.core.request import Request
from recbandit_tuning.policies.best_arms import Rng
from recbandit_tuning.policies.compiled import Algorithm, CompiledPolicy


class Faded(NamedTuple):
    pulls: Floats
    """By arm, discounted by age, as are the total rewards."""
    totals: Floats
    prior_mean: float
    prior_deviation: float
    discount: float


@inlined
def draw(state: Faded, request: Request, k: int, rng: Rng, scores: Floats) -> None:
    for arm in range(len(scores)):
        weight = state.pulls[arm] + 1
        noise = state.prior_deviation / np.sqrt(weight) * rng.standard_normal()
        scores[arm] = (state.totals[arm] + state.prior_mean) / weight + noise


@inlined
def fade(state: Faded, user: int, context: Floats, arm: int, reward: float, rng: Rng) -> None:
    for other in range(len(state.pulls)):
        # Cut off before the numbers become subnormal, which is many times slower.
        kept = state.discount if state.pulls[other] > 1e-100 else 0.0
        state.pulls[other] *= kept
        state.totals[other] *= kept
    state.pulls[arm] += 1
    state.totals[arm] += reward


class DiscountedThompson(CompiledPolicy):
    """Gaussian Thompson sampling whose evidence fades with each reward, not at a period's end."""

    discount: float = Field(0.999, gt=0, le=1, description="The share of evidence kept a reward")
    reward_range: float | None = Field(None, ge=0, description="B; by default the scale's width")
    algorithm = Algorithm(draw, fade)
    _state: Faded

    def initial_state(self) -> Faded:
        low, high = self.problem.low, self.problem.high
        width = high - low if self.reward_range is None else self.reward_range
        pulls, totals = np.zeros((2, self.problem.arms))
        return Faded(pulls, totals, (low + high) / 2, width / 2, self.discount)

    def scores(self, contexts: Floats) -> Floats:
        state = self._state
        return np.tile((state.totals + state.prior_mean) / (state.pulls + 1), (len(contexts), 1))
