"""The class that every policy extends."""

from abc import ABC
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from pydantic import Field

from recbandit_envs.core.arrays import Array, Floats, Ints, Mask
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.log import Log
from recbandit_envs.core.problem import Problem
from recbandit_envs.core.request import UNKNOWN_USER, Request
from recbandit_tuning.policies.choices import Ranker, checked_slate, select_slate
from recbandit_tuning.policies.guards import without_guards
from recbandit_tuning.policies.methods import TWINS, method, overrides
from recbandit_tuning.policies.parameters import (
    GIVEN,
    PARAMETERS,
    checked_parameters,
    parameters_of,
    schema,
)


class Policy(ABC):
    """Chooses arms for users, and learns from the rewards.

    A subclass sets up its state in `start`. It writes `select` and `update`, which deal in one arm
    at a time, or `choose` and `learn`, which also know the user and deal in slates and logs. The
    default of each is written on the other. Its parameters are its annotated class attributes
    that have defaults.
    """

    problem: Problem
    rng: np.random.Generator
    """The only source of randomness that repeats with the seed."""
    warm_start: bool = Field(False, description="Learn from the history before the first step")

    def __init__(self, /, **parameters: Any) -> None:
        for general, simple in TWINS.items():
            if not (overrides(self, simple) or overrides(self, general)):
                raise InputError(f"{type(self).__name__}: it has no method {simple} or {general}")
        checked = checked_parameters(type(self), parameters)
        vars(self).update(checked | {PARAMETERS: checked})

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={value!r}" for name, value in parameters_of(self).items())
        return f"{type(self).__name__}({listed})"

    def start(self) -> None:  # noqa: B027
        """Set up the state, from `self.problem`. It is called before each seed."""

    def select(self, context: Floats, open_arms: Mask) -> int:
        """The position of an arm for which `open_arms` is true."""
        return checked_slate(self, Request(UNKNOWN_USER, context, np.asarray(open_arms)), 1)[0]

    def update(self, context: Floats, arm: int, reward: float) -> None:
        """Learn from one reward."""
        arm, reward = self.problem.checked_feedback(arm, reward)
        method(self, "learn")(Log.of([arm], [reward], [context]))

    def choose(self, request: Request, k: int) -> Ints | Sequence[int]:
        """The positions of `k` different open arms, best first. At least `k` must be open."""
        request = self.problem.checked_request(request, k)
        return np.array(select_slate(self, method(self, "select"), request, k))

    def learn(self, log: Log) -> None:
        """Learn from each row of a log, in order. All of them are from one period."""
        self.problem.check_log(log)
        update = method(self, "update")
        for row in zip(log.context, log.arm.tolist(), log.reward.tolist(), strict=True):
            update(*row)

    def next_period(self) -> None:  # noqa: B027
        """Called between two periods, after the earlier one's last reward."""

    def log(self) -> dict[str, float]:
        """Numbers to record at the end of each period."""
        return {}

    def scores(self, contexts: Floats) -> Floats:
        """Contexts x arms, for recommending without exploration. Higher is better.

        By default, a copy of the policy chooses all of the arms, and their scores count down.
        """
        arms, ranker = self.problem.arms, Ranker(self)
        scores = np.zeros((len(contexts), arms))
        for context, row in zip(contexts, scores, strict=True):
            order = ranker.best(Request(UNKNOWN_USER, context, np.ones(arms, bool)), arms)
            row[order] = range(arms, 0, -1)
        return scores

    def snapshot(self) -> dict[str, Array]:
        """What has been learnt, as arrays. Without this or `restore`, a policy is pickled whole.

        For a subclass to build on, this gives the public attributes that are numbers or arrays.
        """
        learnt, parameters = {}, parameters_of(self)
        for name, value in without_guards(vars(self)).items():
            is_unchanged = name in parameters and value is parameters[name]
            if name in GIVEN or name[0] == "_" or value is None or is_unchanged:
                continue
            try:
                learnt[name] = np.array(value)
                is_plain = learnt[name].dtype.kind in "biufU"
            except Exception:  # Such as ragged lists, or a tensor that is being trained.
                is_plain = False
            if not is_plain:
                raise InputError(
                    f"{type(self).__name__}.{name} is not an array or a number, so "
                    "super().snapshot() cannot take it; start its name with _ to leave it out"
                )
        return learnt

    def restore(self, snapshot: dict[str, Array]) -> None:
        """Take up a snapshot, after `start`. By default, each array becomes an attribute."""
        for name, value in snapshot.items():
            keeps_array = value.ndim and not isinstance(getattr(self, name, None), list)
            setattr(self, name, value.copy() if keeps_array else value.tolist())


AnyPolicy = TypeVar("AnyPolicy", bound=Policy)


def begin(
    policy: AnyPolicy, problem: Problem, seed: int | np.random.Generator | None = None
) -> AnyPolicy:
    """Make `policy` forget everything and get ready for `problem`, and return it."""
    vars(policy).update(parameters_of(policy))  # A policy may decay one as it runs.
    policy.problem, policy.rng = problem, np.random.default_rng(seed)
    method(policy, "start")()
    return policy


def same_settings(policy: AnyPolicy, /, **changes: Any) -> AnyPolicy:
    """A new policy of the same class with the same parameters, apart from `changes`."""
    return instance_of(type(policy), parameters_of(policy) | changes)


def instance_of(kind: type[AnyPolicy], parameters: dict[str, Any]) -> AnyPolicy:
    """A class whose `__init__` lists its own parameters is spared a default that it inherited."""
    inherited = schema(kind).model_fields.get("warm_start")
    if inherited and parameters.get("warm_start") is inherited.default is False:
        parameters = {name: value for name, value in parameters.items() if name != "warm_start"}
    return kind(**parameters)
