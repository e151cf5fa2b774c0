"""LinUCB (Li et al., 2010) and linear Thompson sampling (Agrawal and Goyal, 2013)."""

from typing import Any, Literal, Self

from pydantic import Field

from recbandit_envs.core.arrays import Array, Floats, with_mean
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.history import History
from recbandit_envs.core.problem import Problem
from recbandit_tuning.policies import linear_per_arm, linear_shared
from recbandit_tuning.policies.compiled import MAX_STATE_BYTES, Algorithm, CompiledPolicy
from recbandit_tuning.policies.shift import PRIOR_REWARDS

MODELS = {"per-arm": linear_per_arm, "shared": linear_shared}
RIDGE = 2.0
LEARNT_RIDGE = 10.0
"""Higher, since learnt contexts were fitted to the history, and so flatter it."""


class LinearPolicy(CompiledPolicy):
    model: Literal["per-arm", "shared"] = Field(
        "per-arm", description="A model for each arm, or one shared through the arms' features"
    )
    ridge: float | None = Field(
        None, gt=0, description="The prior's precision, in rewards: 2, or 10 on learnt contexts"
    )
    inheritance: float = Field(
        1.0, ge=0, le=1, description="The share of evidence carried into the next period"
    )
    exploration: float
    period_parameters = ("inheritance",)
    _samples: bool

    @property
    def algorithm(self) -> Algorithm:  # type: ignore[override]
        return MODELS[self.model].ALGORITHM

    def check(self, problem: Problem) -> None:
        if self.model == "shared" and problem.features and not problem.arm_features.any():
            raise InputError("model: shared needs arms with features, and these have none")
        needed = 4 * (problem.features + 2) ** 2 * (problem.arms if self.model == "per-arm" else 1)
        if needed > MAX_STATE_BYTES:
            raise InputError(
                f"a model for each arm would take {needed / 2**30:.1f} GiB, over the limit of "
                f"{MAX_STATE_BYTES // 2**30} GiB; use model: shared, or fewer arms or features"
            )

    def initial_state(self) -> Any:
        history = self.problem.history if self.warm_start else None
        ridge = self.ridge or (LEARNT_RIDGE if self.problem.learnt_contexts else RIDGE)
        settings = (ridge, self.exploration, self._samples, history.arm_prior if history else None)
        return MODELS[self.model].initial_state(self.problem, *settings)

    def learnt_state(self) -> Any:
        return self._state.posterior

    def next_period(self) -> None:
        if self.inheritance < 1:
            MODELS[self.model].inherit(self._state, self.inheritance)

    def learn_history(self, history: History) -> None:
        if self.model == "per-arm" and history.implicit and history.periods is None:
            linear_per_arm.learn_clicks(self._state, self.problem, history)
        else:
            super().learn_history(history)
        self._state.posterior.shift.rewards_seen[0] = PRIOR_REWARDS

    def restore(self, snapshot: dict[str, Array]) -> None:
        super().restore(snapshot)
        if self.model == "per-arm":
            linear_per_arm.tighten_bounds(self._state)

    def take_over(self, trained: Self) -> None:
        """A new arm is as uncertain as ever, but is expected to be an average one."""
        super().take_over(trained)
        if self.model == "per-arm":
            weights, added = (
                trained._state.posterior.weights,
                self.problem.arms - trained.problem.arms,
            )
            self._state.posterior.weights[:] = with_mean(weights, added)

    def start(self) -> None:
        super().start()
        self._next_tightening = 0

    def tighten(self, rows_learnt: int) -> None:
        """Each costs as much as scoring some rows for every feature, so they grow ever rarer."""
        least_gap = 100 * (self.problem.features + 1)
        if self.model == "per-arm" and rows_learnt >= max(self._next_tightening, least_gap):
            linear_per_arm.compare_with_typical(self._state)
            self._next_tightening = rows_learnt + max(least_gap, min(rows_learnt // 8, 2**18))

    def scores(self, contexts: Floats) -> Floats:
        predictions = MODELS[self.model].predict(self._state, self.problem, contexts)
        return predictions + self._state.posterior.shift.size

    def seconds_per_step(self, problem: Problem) -> float:
        size = problem.features + 1
        # Thompson sampling needs the deviations of few arms, and UCB those of most.
        deviations = 3 if self._samples else problem.arms / 2
        return 1e-6 + problem.arms * (1e-8 + 5e-10 * size) + deviations * 2e-10 * size**2


class LinUcb(LinearPolicy):
    """Linear regression on the context, choosing the highest upper confidence bound."""

    exploration: float = Field(1.5, ge=0, description="The bound, in posterior deviations")
    _samples = False

    def random_share(self) -> float:
        return 0.0


class LinTs(LinearPolicy):
    """Linear regression on the context, choosing by a draw from the posterior."""

    exploration: float = Field(0.5, ge=0, description="Draws span this share of the posterior")
    _samples = True
