"""Teaching a policy a history's logs, with the changes of period that lie between them."""

from collections.abc import Iterable
from typing import Any

from recbandit_envs.core.log import Log
from recbandit_tuning.policies.methods import method


def replay(policy: Any, logs: Iterable[Log]) -> None:
    """The policy ends in a run's first period, 0, unless the logs go further."""
    learn, next_period, period = method(policy, "learn"), method(policy, "next_period"), None
    for log in logs:
        for _ in range(0 if period is None else log.period[0] - period):
            next_period()
        period = int(log.period[0])
        learn(log)
    for _ in range(period or 0, 0):
        next_period()
