"""The order of the policies in one setting, on fresh seeds."""

from dataclasses import dataclass

from recbandit_tuning.evaluation.measures import Measures, Objective
from recbandit_tuning.evaluation.statistics import Estimate, contenders, estimate
from recbandit_tuning.sweep.trial import Setting, Trial


@dataclass(frozen=True)
class Finalist:
    """A policy's best configuration, measured on fresh seeds."""

    trial: Trial
    fresh: Measures


@dataclass(frozen=True)
class Ranking:
    setting: Setting
    objective: Objective
    finalists: list[Finalist]
    """From best to worst. The oracle is not among them."""
    baseline: Finalist | None
    absent: list[str]
    """The labels of policies that failed, or have not yet run all their seeds."""
    absent_leader: Trial | None
    """The trial that led on the first seeds, if it is absent."""

    @property
    def winner(self) -> Finalist | None:
        return None if self.absent_leader else self.finalists[0]

    @property
    def tied(self) -> list[Finalist]:
        """The winner, and those that cannot be told from it."""
        if not self.winner:
            return []
        losses = [self.objective.losses(finalist.fresh) for finalist in self.finalists]
        return [self.finalists[position] for position in contenders(losses)]

    def against_baseline(self, finalist: Finalist) -> Estimate | None:
        """Its loss less the baseline's, seed by seed. Below 0, it is the better."""
        if self.baseline is None or finalist is self.baseline:
            return None
        losses = self.objective.losses
        return estimate(losses(finalist.fresh) - losses(self.baseline.fresh))
