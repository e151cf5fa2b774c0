"""LinUCB (Li et al., 2010) and linear Thompson sampling (Agrawal and Goyal, 2013)."""

from typing import Literal

import numpy as np
from pydantic import Field

from recbandit_envs.arrays import Array, Floats, unit
from recbandit_envs.errors import InputError
from recbandit_tuning.policies.compiled import CompiledPolicy, Steps
from recbandit_tuning.policies.linear_models import MODELS, Linear
from recbandit_tuning.policies.problem import Problem
from recbandit_tuning.policies.regression import prior_roots

MAX_STATE_BYTES = 4 * 2**30
INTERCEPT_RIDGE = 0.1
"""Nearly flat, so that it does not matter where on its scale the rewards lie."""
ARM_RIDGE = 30.0
"""In a shared model, an arm's own term counts for half after so many pulls."""


class LinearPolicy(CompiledPolicy):
    model: Literal["per-arm", "shared"] = Field(
        "per-arm", description="A model for each arm, or one shared through the arms' features"
    )
    ridge: float = Field(2.0, gt=0, description="The prior's precision, in observations")
    exploration: float
    _samples: bool
    _state: Linear

    @property
    def steps(self) -> Steps:  # type: ignore[override]
        return MODELS[self.model]

    def check(self, problem: Problem) -> None:
        if self.model == "shared" and problem.features and not problem.arm_features.any():
            raise InputError("model: shared needs arms with features, and these have none")
        needed = 4 * (problem.features + 2) ** 2 * (problem.arms if self.model == "per-arm" else 1)
        if needed > MAX_STATE_BYTES:
            raise InputError(
                f"a model for each arm would take {needed / 2**30:.1f} GiB, over the limit of "
                f"{MAX_STATE_BYTES // 2**30} GiB; use model: shared, or fewer arms or features"
            )

    def start(self) -> None:
        problem, shared = self.problem, self.model == "shared"
        size, arms = problem.features + 1, problem.arms
        weights = np.zeros((size, 1 if shared else arms))
        weights[0] = (problem.low + problem.high) / 2
        # The factor gives the products of two unit vectors a length near 1.
        directions = np.vstack([np.ones(arms), unit(problem.arm_features).T * np.sqrt(size - 1)])
        arm_means = np.zeros((size + 2, arms))
        arm_means[-1] = ARM_RIDGE
        inputs = np.ones((3, size))
        inputs[0, 1:], inputs[1, 1:] = (0, 1) if shared else (problem.centre, problem.spread)
        self._state = Linear(
            weights=weights,
            roots=prior_roots(
                np.array([INTERCEPT_RIDGE] + [self.ridge] * (size - 1)), len(weights.T)
            ),
            noise=np.array([4 * ((problem.high - problem.low) / 4) ** 2, 4.0]),
            directions=np.ascontiguousarray(directions),
            arm_means=arm_means,
            by_arm=np.zeros((size + 2, arms)),
            by_feature=np.zeros((2, size)),
            inputs=inputs,
            doubts=np.full(arms, np.nextafter(INTERCEPT_RIDGE**-0.5, np.inf)),
            by_direction=shared or problem.by_direction,
            ridge=self.ridge,
            exploration=self.exploration,
            sample=self._samples,
        )

    def scores(self, contexts: Floats) -> Floats:
        state = self._state
        if self.model == "per-arm":
            return state.weights[0] + self.problem.standardise(contexts) @ state.weights[1:]
        weights = state.weights * state.directions
        own_terms = state.arm_means[-2] - state.weights[:, 0] @ state.arm_means[:-2]
        return weights[0] + unit(contexts) @ weights[1:] + own_terms

    def saved_arrays(self) -> dict[str, Array]:
        arrays = super().saved_arrays()
        del arrays["inputs"], arrays["doubts"]  # What `start` gives them is always right.
        return arrays | {"roots": self._state.roots.T}

    def seconds_per_step(self, problem: Problem) -> float:
        size = problem.features + 1
        # Thompson sampling needs the deviations of few arms, and UCB those of most.
        deviations = 3 if self._samples else problem.arms / 2
        return 1e-6 + problem.arms * (1e-8 + 5e-10 * size) + deviations * 2e-10 * size**2


class LinUcb(LinearPolicy):
    """Linear regression on the context, choosing the highest upper confidence bound."""

    exploration: float = Field(1.5, ge=0, description="The bound, in posterior deviations")
    _samples = False


class LinTs(LinearPolicy):
    """Linear regression on the context, choosing by a draw from the posterior."""

    exploration: float = Field(0.5, ge=0, description="Draws span this share of the posterior")
    _samples = True
