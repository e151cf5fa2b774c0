"""What a policy may know before its first step."""

import operator
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from recbandit_envs.core.arrays import Floats, Mask, unit
from recbandit_envs.core.domain import Domain
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.history import History, Interactions
from recbandit_envs.core.lifespans import Lifespans
from recbandit_envs.core.log import Log
from recbandit_envs.core.request import UNKNOWN_USER, Request


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """Sizes, ids, the reward's scale, the arms' features, how contexts are spread, and history."""

    arms: int
    features: int
    periods: int
    steps: int
    low: float
    high: float
    arm_features: Floats
    """Arms x features."""
    by_direction: bool
    """Whether only a context's direction matters, its length being the user's activity."""
    centre: Floats
    """What `standardise` subtracts from each feature."""
    spread: Floats
    """What it then divides each feature by."""
    slate: int = 1
    """The most arms that a step shows."""
    user_ids: Sequence[str] = ()
    arm_ids: Sequence[str] = ()
    history: History | None = None
    """What users did before the run, if the environment has that."""
    learnt_contexts: bool = False
    """Whether contexts and arm features are vectors that were learnt from ratings."""
    lifespans: Lifespans | None = None
    """The periods in which each arm arrives and retires, if the catalogue changes."""
    is_log: bool = False
    """Whether a policy learns from what another one showed, and not from its own choices."""

    @staticmethod
    def of(domain: Domain, steps: int, slate: int = 1) -> "Problem":
        return replace(_single_step(domain), steps=steps, slate=slate)

    def __repr__(self) -> str:
        names = ("users", "arms", "features", "periods", "steps", "slate", "low", "high")
        return f"Problem({', '.join(f'{name}={getattr(self, name)}' for name in names)})"

    @property
    def users(self) -> int:
        return len(self.user_ids)

    def standardise(self, contexts: Floats) -> Floats:
        """Contexts with mean 0 and a mean square length of 1, over the environment's users."""
        return ((unit(contexts) if self.by_direction else contexts) - self.centre) / self.spread

    def checked_context(self, context: Floats) -> Floats:
        """A copy in the layout that compiled code expects. That code does not check bounds."""
        values = np.array(context, np.float64)
        if values.shape != (self.features,):
            raise InputError(f"a context has {self.features} values, not {values.shape}")
        return values

    def checked_mask(self, open_arms: Mask) -> Mask:
        mask = np.array(open_arms, bool)
        if mask.shape != (self.arms,):
            raise InputError(f"open_arms has {self.arms} values, not {mask.shape}")
        return mask

    def checked_request(self, request: Request, k: int) -> Request:
        """A copy of `request`, or an InputError if `k` arms cannot be chosen for it."""
        user, context, open_arms = request
        context, open_arms = self.checked_context(context), self.checked_mask(open_arms)
        if not np.isfinite(context).all():
            raise InputError("a context has a value that is not finite")
        if not (isinstance(user, int | np.integer) and UNKNOWN_USER <= user < self.users):
            raise InputError(f"user {user!r} is not -1 or a position below {self.users}")
        count = np.count_nonzero(open_arms)
        if not (isinstance(k, int | np.integer) and 1 <= k <= count):
            raise InputError(f"cannot choose {k!r} arms where {count} are open")
        return Request(int(user), context, open_arms)

    def checked_feedback(self, arm: Any, reward: Any) -> tuple[int, float]:
        """An arm's position and its reward, or an InputError if they cannot be learnt from."""
        with suppress(TypeError, ValueError):
            low, high = self.possible_rewards
            if 0 <= operator.index(arm) < self.arms and low <= reward <= high:
                return int(arm), float(reward)
        raise InputError(
            f"cannot learn from arm {arm!r} with reward {reward!r}; give a position from 0 to "
            f"{self.arms - 1}, and a reward {self._reward_rule}"
        )

    @cached_property
    def possible_rewards(self) -> tuple[float, float]:
        """The scale, with room for its ends to have been rounded to single precision.

        A `formula` may pay on a narrower scale than its history has.
        """
        known = self.history.ratings.values if self.history else np.zeros(0)
        low, high = float(known.min(initial=self.low)), float(known.max(initial=self.high))
        return low - 1e-6 * abs(low), high + 1e-6 * abs(high)

    @property
    def _reward_rule(self) -> str:
        return f"on the environment's scale of {self.low:g} to {self.high:g}"

    def check_log(self, log: Log) -> None:
        """Raise an InputError unless every row of `log` can be learnt from."""
        if not isinstance(log, Log):
            raise InputError(f"learn takes a recbandit.Log, not a {type(log).__name__}; see Log.of")
        if not len(log):
            return
        for name, shape, kinds, low, high, rule in (
            ("arm", (), "iu", 0, self.arms - 1, f"a position from 0 to {self.arms - 1}"),
            (
                "user",
                (),
                "iu",
                UNKNOWN_USER,
                self.users - 1,
                f"-1 or a position below {self.users}",
            ),
            ("reward", (), "biuf", *self.possible_rewards, self._reward_rule),
            ("context", (self.features,), "biuf", -1e300, 1e300, "finite numbers"),
        ):
            column, expected = getattr(log, name), (len(log), *shape)
            if column.shape != expected:
                raise InputError(f"the log's {name} has shape {column.shape}, not {expected}")
            if column.size and not (
                column.dtype.kind in kinds
                and low <= float(column.min()) <= float(column.max()) <= high
            ):
                raise InputError(f"cannot learn from this log: each row's {name} must be {rule}")
        if (log.period != log.period[0]).any():
            raise InputError("this log spans periods; learn each, with next_period() in between")


@lru_cache(maxsize=3)
def _single_step(domain: Domain) -> Problem:
    """The part of a problem that all runs share. It takes a pass over every user's context."""
    _, contexts = domain.population
    if domain.by_direction:
        contexts = unit(contexts)
    centre, variances = contexts.mean(axis=0), contexts.var(axis=0)
    if domain.context_moments is not None:
        centre, variances = domain.context_moments.copy()
    if (domain.by_direction or domain.embedding) and domain.feature_names:
        # One spread for all features keeps the angles, and the sizes of learnt tastes.
        variances[:] = variances.mean()
    spread = np.sqrt(variances * len(variances))
    spread[spread <= 1e-12] = 1.0
    arm_features = domain.arm_features.view()
    history, shared_arrays = None, [arm_features, centre, spread]
    lifespans = domain.lifespans and Lifespans._make(column.view() for column in domain.lifespans)
    shared_arrays += lifespans or ()
    if domain.history and domain.has_history:
        ratings = Interactions._make(column.view() for column in domain.history)
        periods = None if domain.history_periods is None else domain.history_periods.copy()
        contents = (ratings, domain.contexts.view(), len(domain.arm_ids), domain.implicit)
        history = History(*contents, periods, lifespans)
        shared_arrays += [*ratings, history.contexts]
    for shared in shared_arrays:
        shared.flags.writeable = False
    low, high = domain.scale
    return Problem(
        arms=len(domain.arm_ids),
        features=len(domain.feature_names),
        periods=len(domain.periods),
        steps=1,
        low=low,
        high=high,
        arm_features=arm_features,
        by_direction=domain.by_direction,
        centre=centre,
        spread=spread,
        user_ids=tuple(domain.user_ids),
        arm_ids=tuple(domain.arm_ids),
        history=history,
        learnt_contexts=domain.embedding is not None,
        lifespans=lifespans,
        is_log=domain.is_log,
    )
