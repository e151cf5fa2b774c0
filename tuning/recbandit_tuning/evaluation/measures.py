"""Outcomes reduced over seeds: the numbers and curves that users see."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from recbandit_envs.core.arrays import Floats, Ints
from recbandit_tuning.evaluation.outcomes import Outcomes
from recbandit_tuning.evaluation.statistics import Estimate, estimate

METRICS = ("mean_reward", "final_reward", "regret", "regret_low", "regret_high", "seconds")


@dataclass(frozen=True, eq=False)
class Measures:
    mean_reward: float
    final_reward: float
    regret: float
    regret_low: float
    regret_high: float
    seconds: float
    by_seed: dict[str, Floats]
    """Each seed's value of the metrics that can be an objective, for paired comparisons."""
    curve_steps: Ints
    reward_curve: Estimate
    regret_curve: Estimate
    logs: dict[str, Estimate]

    @classmethod
    def of(cls, outcomes: Outcomes, **more: Any) -> Self:
        regret = estimate(outcomes.regret)
        return cls(
            mean_reward=float(outcomes.mean_reward.mean()),
            final_reward=float(outcomes.final_reward.mean()),
            regret=float(regret.mean),
            regret_low=float(regret.low),
            regret_high=float(regret.high),
            seconds=float(outcomes.seconds.sum()),
            by_seed={"regret": outcomes.regret.copy(), "mean_reward": outcomes.mean_reward},
            curve_steps=outcomes.steps[0].copy(),
            reward_curve=estimate(outcomes.reward_curve),
            regret_curve=estimate(outcomes.total_regret),
            logs={name: estimate(values) for name, values in outcomes.logs.items()},
            **more,
        )

    @property
    def regrets(self) -> Floats:
        return self.by_seed["regret"]

    @property
    def metrics(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in METRICS}

    @property
    def curve_columns(self) -> dict[str, Any]:
        columns: dict[str, Any] = {"step": self.curve_steps}
        for name, curve in (("reward", self.reward_curve), ("regret", self.regret_curve)):
            columns |= {name: curve.mean, f"{name}_low": curve.low, f"{name}_high": curve.high}
        return columns


class Objective(NamedTuple):
    """The metric that an evaluator's policies are ranked on."""

    metric: str
    minimise: bool

    def values(self, measures: Measures) -> Floats:
        """By seed."""
        return measures.by_seed[self.metric]

    def losses(self, measures: Measures) -> Floats:
        """By seed, with the sign that makes less better."""
        return self.values(measures) if self.minimise else -self.values(measures)

    def loss(self, measures: Measures) -> float:
        return float(self.losses(measures).mean())


REGRET = Objective("regret", minimise=True)
