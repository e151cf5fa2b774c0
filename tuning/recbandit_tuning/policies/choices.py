"""Asking a policy that is written in Python for arms, and checking its answer."""

from collections.abc import Callable
from typing import Any

import numpy as np

from recbandit_envs.core.arrays import Ints, Mask
from recbandit_envs.core.request import Request
from recbandit_tuning.policies.methods import method
from recbandit_tuning.policies.pickling import copies_of, copy_of, pickled_state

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


def redrawn_slates(policy: Any, request: Request, k: int, draws: int, rng: Any) -> Ints:
    """Draws x positions: what copies of the policy choose, with `rng` in place of its own."""
    copies, slates = copies_of(policy, rng), []
    twin = next(copies)
    before = pickled_state(twin)
    for draw in range(draws):
        slates.append(checked_slate(twin, request, k))
        if not draw:
            choosing_changes_it = pickled_state(twin) != before
        if choosing_changes_it:
            twin = next(copies)
    return np.array(slates)


class Ranker:
    """Ranks arms for a policy that has no `scores`, by letting it choose.

    Choosing can change a policy, if only its count of steps, so a copy does the choosing.
    """

    def __init__(self, policy: Any) -> None:
        self._copy = copy_of(policy)
        self._rng_state = self._copy.rng.bit_generator.state

    def best(self, request: Request, count: int) -> list[int]:
        """Up to `count` open arms, best first, chosen in slates as long as those of its run."""
        self._copy.rng.bit_generator.state = self._rng_state  # So that a ranking repeats.
        left, ranked = np.array(request.open_arms, bool), list[int]()
        count, slate = min(count, int(left.sum())), self._copy.problem.slate
        while k := min(slate, count - len(ranked)):
            ranked += checked_slate(self._copy, request._replace(open_arms=left), k)
            left[ranked[-k:]] = False
        return ranked
