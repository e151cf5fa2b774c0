"""Outcomes reduced over seeds: the numbers and curves that users see."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from recbandit_envs.core.arrays import Floats, Ints
from recbandit_tuning.evaluation.outcomes import Outcomes
from recbandit_tuning.evaluation.people import GroupTotals
from recbandit_tuning.evaluation.statistics import Estimate, estimate

METRICS = (
    "mean_reward",
    "reward_low",
    "reward_high",
    "final_reward",
    "regret",
    "regret_low",
    "regret_high",
    "seconds",
)


@dataclass(frozen=True, eq=False)
class Measures:
    mean_reward: float
    reward_low: float
    """The mean reward's interval is over users on real feedback, and otherwise over seeds."""
    reward_high: float
    final_reward: float
    regret: float
    regret_low: float
    regret_high: float
    seconds: float
    by_seed: dict[str, Floats]
    """Each seed's value of the metrics that can be an objective, for paired comparisons."""
    by_group: GroupTotals | None
    """On real feedback, each group of users' rewards."""
    curve_steps: Ints
    reward_curve: Estimate
    regret_curve: Estimate
    logs: dict[str, Estimate]

    @classmethod
    def of(cls, outcomes: Outcomes, **more: Any) -> Self:
        groups = None if outcomes.by_group is None else GroupTotals(*outcomes.by_group.sum(axis=0))
        regret = estimate(outcomes.regret)
        reward = estimate(groups.samples() if groups else outcomes.mean_reward)
        return cls(
            mean_reward=float(outcomes.mean_reward.mean()),
            reward_low=float(reward.low),
            reward_high=float(reward.high),
            by_group=groups,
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
    over_users: bool = False
    """Whether the feedback is real, so that policies are compared on users' rewards, not seeds."""

    def values(self, measures: Measures) -> Floats:
        """By seed."""
        return measures.by_seed[self.metric]

    def losses(self, measures: Measures) -> Floats:
        """By seed, with the sign that makes less better."""
        return self.values(measures) if self.minimise else -self.values(measures)

    def loss(self, measures: Measures) -> float:
        return float(self.losses(measures).mean())


REGRET = Objective("regret", minimise=True)
REAL_REGRET = REGRET._replace(over_users=True)
