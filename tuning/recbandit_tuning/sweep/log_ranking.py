"""The order of the policies on a log, and the verdict. The one to beat is the logging policy."""

from dataclasses import dataclass
from functools import cached_property

from scipy.special import ndtri

from recbandit_tuning.evaluation.intervals import Valuation, Z
from recbandit_tuning.evaluation.statistics import Estimate
from recbandit_tuning.evaluation.tallies import Tally
from recbandit_tuning.sweep.ranking import Finalist, Ranking


@dataclass(frozen=True)
class LogRanking(Ranking):
    def judged(self, finalist: Finalist) -> Tally:
        assert finalist.tally
        return finalist.tally

    @cached_property
    def tied(self) -> list[Finalist]:
        if self.absent_leader:
            return []
        leader, *rivals = self.finalists
        return [leader, *(rival for rival in rivals if not self.gain(leader, rival).is_positive)]

    @cached_property
    def real_gain(self) -> Estimate:
        """The leader's reward less the logging policy's."""
        return self.judged(self.leader).gain

    @property
    def beats_logging(self) -> bool:
        """Whether it surely does, though it may be tied with others.

        The first of several is partly lucky, so the interval is widened by Bonferroni's rule.
        """
        gain, widening = self.real_gain, ndtri(1 - 0.025 / len(self.finalists)) / Z
        return bool(gain.is_positive and gain.mean > widening * (gain.mean - gain.low))

    @property
    def is_clear(self) -> bool:
        return super().is_clear and not self.judged(self.leader).is_overweight

    @property
    def is_refuted(self) -> bool:
        """Or else the log can estimate none of the policies."""
        tally = self.judged(self.leader)
        return (super().is_refuted and not tally.is_overweight) or not tally.is_estimable

    @property
    def has_enough_seeds(self) -> bool:
        """Seeds only sharpen a policy's chances, and what noise they leave is in its interval."""
        return True

    def gain(self, finalist: Finalist, over: Finalist) -> Estimate:
        return self.judged(finalist).self_normalised.less(self.judged(over).self_normalised)

    def gain_on_real_feedback(self, finalist: Finalist, over: Finalist) -> Estimate | None:
        is_known = self.judged(finalist).is_estimable and self.judged(over).is_estimable
        return self.gain(finalist, over) if is_known else None

    def rows_to_tell(self, other: Valuation) -> tuple[float, float]:
        """A gap between the leader and another, and about how long a log would show it."""
        gap, growth = self.judged(self.leader).growth_to_tell(other)
        return gap, growth * self.setting.conditions.steps
