"""Teaching a policy from logs, with the changes of period that lie between their rows."""

from itertools import pairwise

import numpy as np

from recbandit_envs.core.log import Log
from recbandit_tuning.policies.methods import method
from recbandit_tuning.policies.policy import Policy


class FeedbackQueue:
    """Holds feedback back until it is due. The policy then hears of it in the order it happened."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.period = 0
        """The period that the policy takes it to be."""
        self.period_logs: list[dict[str, float]] = []
        """What the policy's `log` gave at the end of each period."""
        self._held: list[Log] = []

    def hold(self, log: Log) -> None:
        self._held.append(log)

    def deliver(self, period: int) -> None:
        """Let the policy learn from all that is held, and then bring it up to `period`."""
        if self._held:
            log, self._held = Log.join(self._held), []
            for part in _by_period(log):
                self._advance(int(part.period[0]))
                method(self.policy, "learn")(part)
        self._advance(period)

    def finish(self, period: int) -> None:
        """Deliver what is left, and close the last period."""
        self.deliver(period)
        self.period_logs.append(method(self.policy, "log")())

    def _advance(self, period: int) -> None:
        while self.period < period:
            self.period_logs.append(method(self.policy, "log")())
            method(self.policy, "next_period")()
            self.period += 1


def _by_period(log: Log) -> list[Log]:
    if log.period[0] == log.period[-1]:
        return [log]
    cuts = [0, *(np.flatnonzero(np.diff(log.period)) + 1), len(log)]
    return [log[start:stop] for start, stop in pairwise(cuts)]
