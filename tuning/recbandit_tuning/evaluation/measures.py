"""Outcomes reduced over seeds: the numbers and curves that users see."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from recbandit_envs.core.arrays import Floats, Ints
from recbandit_tuning.evaluation.outcomes import LoggedOutcomes, Outcomes, SimulatedOutcomes
from recbandit_tuning.evaluation.people import GroupTotals
from recbandit_tuning.evaluation.statistics import Estimate, estimate
from recbandit_tuning.evaluation.tallies import HALVES, Rows, Sums, Tally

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
LOG_METRICS = (
    "mean_reward",
    "reward_low",
    "reward_high",
    "final_reward",
    "doubly_robust",
    "doubly_robust_low",
    "doubly_robust_high",
    "logged_reward",
    "effective_rows",
    "mean_weight",
    "seconds",
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Measures:
    """A log has no regret, and a simulation lacks the figures of a log. Those are NaN."""

    mean_reward: float
    reward_low: float
    """The mean reward's interval is over users on real feedback, and otherwise over seeds."""
    reward_high: float
    final_reward: float
    regret: float = math.nan
    regret_low: float = math.nan
    regret_high: float = math.nan
    doubly_robust: float = math.nan
    doubly_robust_low: float = math.nan
    doubly_robust_high: float = math.nan
    logged_reward: float = math.nan
    effective_rows: float = math.nan
    mean_weight: float = math.nan
    seeds: int
    seconds: float
    by_seed: dict[str, Floats] = field(default_factory=dict)
    """Each seed's value of the metrics that can be an objective, for paired comparisons."""
    by_group: GroupTotals | None = None
    """On real feedback, each group of users' rewards."""
    tallies: dict[Rows, Tally] = field(default_factory=dict)
    """On a log, its sums over all rows and over each half."""
    curve_steps: Ints
    reward_curve: Estimate
    """On a log, the estimate from all rows so far."""
    regret_curve: Estimate | None = None
    logs: dict[str, Estimate]

    @classmethod
    def of(cls, outcomes: Outcomes, **more: Any) -> Self:
        if isinstance(outcomes, LoggedOutcomes):
            more |= _on_a_log(outcomes)
        elif isinstance(outcomes, SimulatedOutcomes):
            more |= _in_simulation(outcomes)
        return cls(
            seeds=len(outcomes.seeds),
            seconds=float(outcomes.seconds.sum()),
            curve_steps=outcomes.steps[0].copy(),
            logs={name: estimate(values) for name, values in outcomes.logs.items()},
            **more,
        )

    @property
    def regrets(self) -> Floats:
        return self.by_seed["regret"]

    @property
    def metrics(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in (LOG_METRICS if self.tallies else METRICS)}

    @property
    def curve_columns(self) -> dict[str, Any]:
        columns: dict[str, Any] = {"step": self.curve_steps}
        for name, curve in (("reward", self.reward_curve), ("regret", self.regret_curve)):
            if curve:
                columns |= {name: curve.mean, f"{name}_low": curve.low, f"{name}_high": curve.high}
        return columns


def _in_simulation(outcomes: SimulatedOutcomes) -> dict[str, Any]:
    groups = None if outcomes.by_group is None else GroupTotals(*outcomes.by_group.sum(axis=0))
    regret = estimate(outcomes.regret)
    reward = estimate(groups.samples() if groups else outcomes.mean_reward)
    return {
        "mean_reward": float(outcomes.mean_reward.mean()),
        "reward_low": float(reward.low),
        "reward_high": float(reward.high),
        "by_group": groups,
        "final_reward": float(outcomes.final_reward.mean()),
        **bounded("regret", regret),
        "by_seed": {"regret": outcomes.regret.copy(), "mean_reward": outcomes.mean_reward},
        "reward_curve": estimate(outcomes.reward_curve),
        "regret_curve": estimate(outcomes.total_regret),
    }


def _on_a_log(outcomes: LoggedOutcomes) -> dict[str, Any]:
    scale, steps = tuple(outcomes.scale[0].tolist()), outcomes.steps[0]
    tallies = {k: Tally.of(outcomes.tallies[:, at].sum(axis=1), scale) for k, at in HALVES.items()}
    whole, running = tallies["all"], outcomes.running.mean(axis=0)
    reward = whole.self_normalised.estimate
    last = Sums.of(running[-1] - running[steps <= steps[-1] * 9 // 10][-1:].sum(axis=0))
    return {
        "mean_reward": reward.mean,
        "reward_low": reward.low,
        "reward_high": reward.high,
        "final_reward": float(last.weighted_rewards / last.weights) if last.weights else math.nan,
        **bounded("doubly_robust", whole.doubly_robust.estimate),
        "logged_reward": whole.logged.mean,
        "effective_rows": whole.effective_rows,
        "mean_weight": whole.mean_weight.mean,
        "tallies": tallies,
        "reward_curve": whole.curve(running),
    }


def bounded(name: str, figure: Estimate) -> dict[str, float]:
    """An estimate as three columns."""
    return dict(zip((name, f"{name}_low", f"{name}_high"), map(float, figure), strict=True))


class Objective(NamedTuple):
    """The metric that an evaluator's policies are ranked on."""

    metric: str
    minimise: bool
    over_users: bool = False
    """Whether the feedback is real, so that policies are compared on users' rewards, not seeds."""
    on_log: bool = False
    """Whether they are compared on their tallies of a log's rows."""

    def values(self, measures: Measures) -> Floats:
        """By seed."""
        return measures.by_seed[self.metric]

    def losses(self, measures: Measures) -> Floats:
        """By seed, with the sign that makes less better."""
        return self.values(measures) if self.minimise else -self.values(measures)

    def difference(self, first: Measures, second: Measures) -> Estimate:
        """Of their metrics, paired by seed or by group of rows."""
        if self.on_log:
            return first.tallies["all"].self_normalised.less(second.tallies["all"].self_normalised)
        return estimate(self.values(first) - self.values(second))

    def loss(self, measures: Measures) -> float:
        return measures.tallies["all"].loss if self.on_log else float(self.losses(measures).mean())


REGRET = Objective("regret", minimise=True)
REAL_REGRET = REGRET._replace(over_users=True)
LOGGED_REWARD = Objective("mean_reward", minimise=False, on_log=True)
