"""Finding a policy's methods, so that its author's own names cannot get in the framework's way.

The framework never calls `policy.log()`, but `method(policy, "log")()`. That looks only at the
class, and passes over whatever is not the documented method. So a policy may have an attribute, a
parameter or a helper method called `log`, `scores`, `learn` or anything else.
"""

import inspect
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

ARGUMENTS = {
    "start": (),
    "select": ("context", "open_arms"),
    "update": ("context", "arm", "reward"),
    "choose": ("request", "k"),
    "learn": ("log",),
    "next_period": (),
    "log": (),
    "scores": ("contexts",),
    "snapshot": (),
    "restore": ("snapshot",),
}
"""Policy's methods, and what each is called with."""
ALTERNATIVES = {"choose": "select", "learn": "update"}
"""A policy writes at least one method of each pair."""


def method(policy: Any, name: str) -> Callable[..., Any]:
    """The bound method that the framework should call."""
    kind: type = type(policy)
    return _definitions(kind, name)[0].__get__(policy, kind)


def overrides(policy: Any, name: str) -> bool:
    """Whether the policy's class has written this method, and does not rely on Policy's."""
    kind: type = type(policy)
    return len(_definitions(kind, name)) > 1


@lru_cache(maxsize=1024)
def _definitions(kind: type, name: str) -> list[Any]:
    """The method as each class defines it, from `kind` up to Policy."""
    found = (vars(owner).get(name) for owner in kind.__mro__)
    return [member for member in found if _is_method(member) and not _is_helper(member, kind, name)]


def _is_method(member: Any) -> bool:
    return hasattr(member, "__get__") and (callable(member) or isinstance(member, classmethod))


def _is_helper(member: Any, kind: type, name: str) -> bool:
    """Whether a method has one of the framework's names, but a purpose of its own."""
    if not isinstance(member, FunctionType):
        return False
    signature, expected = inspect.signature(member), ARGUMENTS[name]
    try:
        signature.bind("self", *expected)
    except TypeError:
        return name in ALTERNATIVES or name in _names_used(kind, apart_from=member)
    # Two helpers could well take as many arguments as `choose` and `learn` do.
    takes_others = tuple(signature.parameters)[1:2] != expected[:1]
    return name in ALTERNATIVES and takes_others and name in _names_used(kind, apart_from=member)


def _names_used(kind: type, apart_from: FunctionType) -> Iterator[str]:
    """The attributes and globals that the other methods of a user's class refer to."""
    waiting = [
        member.__code__
        for owner in kind.__mro__
        for member in vars(owner).values()
        if isinstance(member, FunctionType) and member is not apart_from
    ]
    while waiting:
        code = waiting.pop()
        yield from code.co_names
        waiting += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
