"""Giving a trained policy more arms, with all that it has learnt of the others.

A policy of a user's is started afresh twice, with the old arms and with all of them. Whatever grew
from the one to the other grows in the same way in the trained policy.
"""

from collections import defaultdict, deque
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from recbandit_envs.core.arrays import extended
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.log import Log
from recbandit_envs.core.problem import Problem
from recbandit_envs.core.request import Request
from recbandit_tuning.policies.built_in import BuiltInPolicy, scores_of
from recbandit_tuning.policies.choices import checked_slate
from recbandit_tuning.policies.methods import method, overrides
from recbandit_tuning.policies.pickling import copy_of
from recbandit_tuning.policies.policy import Policy, begin, same_settings


def with_more_arms(policy: Policy, problem: Problem) -> Policy:
    """A new policy for `problem`, whose first arms are those of `policy`."""
    if isinstance(policy, BuiltInPolicy):
        grown = begin(same_settings(policy), problem)
        grown.take_over(policy)
        return grown
    try:
        twin = copy_of(policy)
        small, large = (begin(same_settings(policy), p, 0) for p in (policy.problem, problem))
        _Growth(problem.arms - policy.problem.arms).of(twin, small, large)
        twin.problem, twin.rng = problem, policy.rng
        _try_last_arm(copy_of(twin))
    except Exception as error:  # A user's code can raise anything.
        raise InputError(
            f"{type(policy).__name__} cannot take new items ({type(error).__name__}: {error}); "
            "keep what it learns of arms in arrays, lists or dictionaries that start() makes"
        ) from error
    return twin


class _Growth:
    def __init__(self, added: int) -> None:
        self.added, self._done = added, dict[int, tuple[Any, Any]]()

    def of(self, trained: Any, small: Any, large: Any) -> Any:
        """Containers and objects are changed in place. Two names for one thing stay so."""
        if isinstance(trained, int | float | range | np.number):
            return large if type(small) is type(trained) and trained == small else trained
        if id(trained) not in self._done:
            self._done[id(trained)] = (trained, trained)
            if type(small) is type(large) and isinstance(trained, type(small)):
                self._done[id(trained)] = (trained, self._grown(trained, small, large))
        return self._done[id(trained)][1]

    def _grown(self, trained: Any, small: Any, large: Any) -> Any:
        if isinstance(trained, np.ndarray):
            return self._array(trained, small, large)
        if isinstance(trained, tuple):
            grown = self._grown(list(trained), list(small), list(large))
            return getattr(trained, "_make", tuple)(grown)
        if isinstance(trained, list | deque):
            if len(trained) == len(small):
                for at, (before, after) in enumerate(zip(small, large, strict=False)):
                    trained[at] = self.of(trained[at], before, after)
            trained.extend(list(large)[len(small) :])
        elif isinstance(trained, set):
            trained |= large - small
        elif isinstance(trained, dict):
            trained.update(
                {key: large[key] for key in large.keys() - small.keys() - trained.keys()}
            )
            is_open_ended = isinstance(small, defaultdict) and small.default_factory
            for key in [k for k in trained if is_open_ended or (k in small and k in large)]:
                trained[key] = self.of(trained[key], small[key], large[key])
        elif not isinstance(trained, Problem | type | FunctionType | ModuleType):
            self._grown(*(getattr(each, "__dict__", {}) for each in (trained, small, large)))
        return trained

    def _array(self, trained: Any, small: Any, large: Any) -> Any:
        if small.shape == large.shape:
            return trained
        growth = set(np.subtract(large.shape, small.shape))
        if trained.shape != small.shape or growth - {0, self.added}:
            raise ValueError(f"an array of the shape {trained.shape} would need {large.shape}")
        return extended(trained, large.astype(trained.dtype))


def _try_last_arm(policy: Policy) -> None:
    problem = policy.problem
    arm, user, context = problem.arms - 1, min(0, problem.users - 1), problem.centre.copy()
    checked_slate(policy, Request(user, context, np.arange(problem.arms) == arm), 1)
    method(policy, "learn")(Log.of([arm], [problem.high], [context], user=user))
    if overrides(policy, "scores"):
        scores_of(policy, np.array([user]), context[None])
