"""Checking the feedback that a user's trained policy is given, as the built-in ones do.

A guard is an attribute that hides `update` or `learn` from the policy's owner. The framework finds
methods on the class, so a simulation pays nothing for it.
"""

import inspect
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from recbandit_tuning.policies.methods import method, overrides

_is_learning = ContextVar("is_learning", default=False)
"""What a policy passes from one of its methods to the other is its own affair."""


@dataclass(eq=False)
class Guard:
    policy: Any
    name: str

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        learn, problem = method(self.policy, self.name), self.policy.problem
        if not _is_learning.get():
            given = inspect.signature(learn).bind(*arguments, **named).args
            if self.name == "learn":
                problem.check_log(*given[:1])
            else:
                problem.checked_feedback(*given[1:3])
        token = _is_learning.set(True)
        try:
            return learn(*arguments, **named)
        finally:
            _is_learning.reset(token)


def guard_feedback(policy: Any) -> None:
    for name in ("update", "learn"):
        if overrides(policy, name) and getattr(policy, name) == method(policy, name):
            vars(policy)[name] = Guard(policy, name)


def without_guards(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if not isinstance(value, Guard)}
