"""The order of the policies in one setting, on fresh seeds, and the verdict on its leader."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from recbandit_envs.core.arrays import Floats
from recbandit_tuning.evaluation.measures import Measures, Objective
from recbandit_tuning.evaluation.statistics import Estimate, contenders, estimate
from recbandit_tuning.evaluation.tallies import Tally
from recbandit_tuning.registry import NOT_LEARNING
from recbandit_tuning.sweep.fresh_seeds import ENOUGH_SEEDS
from recbandit_tuning.sweep.trial import Setting, Trial


@dataclass(frozen=True, eq=False)
class Finalist:
    """A policy's best configuration, measured on fresh seeds."""

    trial: Trial
    fresh: Measures
    losses: Floats
    """What it is ranked on: by seed in a simulation, and by group of users on real feedback."""
    real: Floats | None
    """Its reward a step on real feedback, by group of users, if it has run on any."""
    tally: Tally | None = None
    """On a log, its sums over the rows that judge. `losses` is then their one loss."""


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
    failed: list[Trial]
    """The configurations that failed, of the policies that are present. Diverging is a result."""
    unfinished: list[Trial]
    """Those of their configurations that have yet to run."""
    has_real_feedback: bool
    control: Finalist | None
    """`random` on the real feedback, whether or not the spec lists it."""

    @property
    def leader(self) -> Finalist:
        return self.finalists[0]

    @cached_property
    def tied(self) -> list[Finalist]:
        """The leader, and those that cannot be told from it."""
        if self.absent_leader:
            return []
        return [self.finalists[at] for at in contenders([f.losses for f in self.finalists])]

    @cached_property
    def incumbent(self) -> Finalist | None:
        """Of the other policies that do not learn, the strongest on real feedback."""
        rewards = {
            finalist: finalist.real.mean()
            for finalist in (*self.finalists, self.control)
            if finalist and finalist.real is not None and finalist.trial.policy in NOT_LEARNING
            if finalist.trial.key.removesuffix(Trial.REAL) != self.leader.trial.key
        }
        return max(rewards, key=rewards.__getitem__, default=None)

    @cached_property
    def real_gain(self) -> Estimate | None:
        """The leader's reward a step less the incumbent's, on real feedback, over users."""
        return self.gain_on_real_feedback(self.leader, self.incumbent) if self.incumbent else None

    @cached_property
    def challenger(self) -> Finalist | None:
        """The strongest of the learning rivals that real feedback puts clearly above the leader."""
        ahead = {
            rival: gain.mean
            for rival in self.finalists[1:]
            if rival.trial.policy not in NOT_LEARNING
            if (gain := self.gain_on_real_feedback(rival, self.leader)) and gain.is_positive
        }
        return max(ahead, key=ahead.__getitem__, default=None)

    @property
    def untested(self) -> list[Trial]:
        """Rivals' configurations that have no results, any of which might have beaten it."""
        own = self.leader.trial.label
        return [trial for trial in (*self.failed, *self.unfinished) if trial.label != own]

    @property
    def leads_by_default(self) -> bool:
        """Whether a policy has no results, or a baseline leads where a rival's trial has none."""
        is_baseline = self.leader is self.baseline or self.leader.trial.policy in NOT_LEARNING
        return bool(self.absent or (is_baseline and self.untested))

    @property
    def seeds(self) -> int:
        return self.leader.fresh.seeds

    @property
    def has_enough_seeds(self) -> bool:
        return self.seeds >= ENOUGH_SEEDS

    @property
    def is_refuted(self) -> bool:
        """Whether real feedback is against the leader."""
        return bool(self.real_gain and self.real_gain.is_negative)

    @property
    def is_clear(self) -> bool:
        """Whether the leader is ahead of every rival, and of the incumbent on real feedback."""
        is_confirmed = bool(self.real_gain and self.real_gain.is_positive)
        is_alone = len(self.tied) == 1 and (len(self.finalists) > 1 or is_confirmed)
        return is_alone and (is_confirmed or not self.has_real_feedback)

    @property
    def verdict(self) -> Literal["best", "leads"] | None:
        """None if there is no winner: for lack of results, or since real feedback is against it.

        `best` must be clearly ahead, of all the trials that were asked for, on enough seeds.
        """
        if self.absent_leader or self.leads_by_default or self.is_refuted:
            return None
        is_decided = self.is_clear and not self.untested and self.has_enough_seeds
        return "best" if is_decided else "leads"

    @property
    def winner(self) -> Finalist | None:
        return self.leader if self.verdict else None

    def gain(self, finalist: Finalist, over: Finalist) -> Estimate:
        """Its reward a step less the other's, in the evidence that they are ranked on."""
        steps = 1 if self.objective.over_users else self.setting.conditions.steps
        return estimate((over.losses - finalist.losses) / steps)

    def gain_on_real_feedback(self, finalist: Finalist, over: Finalist) -> Estimate | None:
        """Likewise, paired by group of users. None unless both have run on any."""
        if finalist.real is None or over.real is None:
            return None
        return estimate(finalist.real - over.real)
