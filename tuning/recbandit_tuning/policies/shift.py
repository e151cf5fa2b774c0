"""How far live rewards lie above or below what the history predicts, over all arms.

People rate what they expect to like, so a history promises more than shown items pay. A policy that
blamed each arm for that would drop its best arms, one after another, for those it had yet to try.
"""

from typing import NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.compiled import inlined

PRIOR_REWARDS = 10.0
"""That there is no shift is worth this many rewards."""


class Shift(NamedTuple):
    """Each field is an array of one number, so that compiled code can change it."""

    size: Floats
    rewards_seen: Floats
    """It is 0 until a history has ended, and so always for a policy that starts cold."""


def no_shift() -> Shift:
    return Shift(np.zeros(1), np.zeros(1))


@inlined
def is_tracked(shift: Shift) -> bool:
    return shift.rewards_seen[0] > 0


@inlined
def track(shift: Shift, error: float) -> None:
    """Take in a reward less its prediction. The shift is the running mean of those."""
    shift.rewards_seen[0] += 1
    shift.size[0] += (error - shift.size[0]) / shift.rewards_seen[0]
