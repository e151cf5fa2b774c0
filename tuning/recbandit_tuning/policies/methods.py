"""Finding a policy's methods, so that its author's own names cannot get in the framework's way.

The framework never calls `policy.log()`, but `method(policy, "log")()`. That looks only at the
class, and passes over parameters, properties and helpers. A *helper* has a method's name but
another purpose. `_why_helper` says how one is told.
"""

import inspect
import logging
from collections.abc import Callable
from functools import cached_property
from typing import Any

log = logging.getLogger("recbandit")
TWINS = {"choose": "select", "learn": "update"}
"""A policy writes at least one method of each pair."""
ARGUMENTS = {
    "choose": ("request", "k"),
    "learn": ("log",),
    "log": (),
    "scores": ("contexts",),
    "snapshot": (),
}
"""The methods that a policy can do without, and what each is called with."""

_found: dict[tuple[type, str], list[Any]] = {}


def method(policy: Any, name: str) -> Callable[..., Any]:
    """The bound method that the framework should call."""
    return _bound(_definitions(policy, name)[0], policy)


def overrides(policy: Any, name: str) -> bool:
    """Whether the policy's class has written this method, and does not rely on Policy's."""
    return len(_definitions(policy, name)) > 1


def saves_itself(policy: Any) -> bool:
    """Whether it says for itself what it has learnt, which may be more than its attributes."""
    return overrides(policy, "snapshot") or overrides(policy, "restore")


def _definitions(policy: Any, name: str) -> list[Any]:
    """The method as each class defines it, from the policy's own up to Policy."""
    if (key := (type(policy), name)) not in _found:
        members = []
        for owner in type(policy).__mro__:
            if _is_method(member := vars(owner).get(name)):
                if reason := _why_helper(policy, name, _bound(member, policy)):
                    message = "%s.%s is taken for a helper and is not called, since %s"
                    log.warning(message, owner.__name__, name, reason)
                else:
                    members.append(member)
            if owner.__module__ == f"{__package__}.policy":
                break
        _found[key] = members
    return _found[key]


def _is_method(member: Any) -> bool:
    if inspect.isdatadescriptor(member) or isinstance(member, cached_property | type):
        return False
    return callable(member) or hasattr(member, "__get__")


def _bound(member: Any, policy: Any) -> Any:
    return member.__get__(policy, type(policy)) if hasattr(member, "__get__") else member


def _why_helper(policy: Any, name: str, function: Callable[..., Any]) -> str | None:
    """A helper cannot take the method's arguments.

    `choose` and `learn` are likely names for a helper that can. So where a policy also writes
    `select` or `update`, they must call their first argument as Policy does.
    """
    if name not in ARGUMENTS or (name in TWINS and not overrides(policy, TWINS[name])):
        return None
    expected = ARGUMENTS[name]
    try:
        (signature := inspect.signature(function)).bind(*expected)
    except (TypeError, ValueError):
        return f"it does not take ({', '.join(expected)})"
    if name in TWINS and (first := next(iter(signature.parameters))) != expected[0]:
        return f"its first argument is called {first}, not {expected[0]}"
    return None
