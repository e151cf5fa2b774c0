"""Asking a policy that is written in Python for arms, and checking its answer."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np

from recbandit_envs.core.arrays import Mask
from recbandit_envs.core.request import Request
from recbandit_tuning.policies.methods import method

INTEGERS = (int, np.integer)


def checked_arm(policy: Any, arm: Any, open_arms: Mask) -> int:
    """`arm` as an int, or a ValueError if it is not the position of an open arm."""
    if isinstance(arm, INTEGERS) and 0 <= arm < len(open_arms) and open_arms[int(arm)]:
        return int(arm)
    raise ValueError(
        f"{type(policy).__name__} chose {arm}, which is not the position of an open arm"
    )


def checked_slate(policy: Any, request: Request, k: int) -> list[int]:
    """The `k` arms that the policy chooses, or a ValueError unless they are open and different."""
    user, context, open_arms = request
    chosen = np.asarray(method(policy, "choose")(Request(user, context, open_arms.copy()), k))
    if chosen.shape == (k,):
        slate = [checked_arm(policy, arm, open_arms) for arm in chosen.tolist()]
        if len(set(slate)) == k:
            return slate
    raise ValueError(f"{type(policy).__name__} chose {chosen}, which is not {k} different arms")


def select_slate(policy: Any, select: Callable[..., Any], request: Request, k: int) -> list[int]:
    """`k` arms from the policy's `select`, each from the open arms that are left."""
    left, slate = np.array(request.open_arms, bool), []
    for _ in range(k):
        arm = checked_arm(policy, select(request.context, left.copy()), left)
        left[arm] = False
        slate.append(arm)
    return slate


class Ranker:
    """Ranks arms for a policy that has no `scores`, by letting it choose.

    Choosing can change a policy, if only its count of steps, so a copy does the choosing.
    """

    def __init__(self, policy: Any) -> None:
        self._copy = object.__new__(type(policy))
        self._copy.rng = self._rng = np.random.default_rng(0)
        self._rng_state = self._rng.bit_generator.state
        copies = {id(policy): self._copy, id(policy.problem): policy.problem}
        copies[id(policy.rng)] = self._rng
        for name, value in vars(policy).items():
            with suppress(Exception):  # What cannot be copied, such as a lock, is shared.
                value = deepcopy(value, copies)
            vars(self._copy)[name] = value

    def best(self, request: Request, k: int) -> list[int]:
        """Up to `k` open arms, best first. Each request gets the same random numbers."""
        self._rng.bit_generator.state = self._rng_state
        k = min(k, int(request.open_arms.sum()))
        return checked_slate(self._copy, request, k) if k else []
