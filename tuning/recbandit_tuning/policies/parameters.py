"""A policy's parameters: the annotated attributes of its class that have defaults."""

import warnings
from functools import cache
from typing import Any, ClassVar, get_origin, get_type_hints

from pydantic import create_model

from recbandit_envs.core.errors import InputError
from recbandit_envs.core.options import Options

PARAMETERS = "_recbandit_parameters"
"""The attribute that keeps the values that a policy was made with. It may change its own copies."""
GIVEN = ("problem", "rng")
"""The only attributes that the framework sets."""


def parameters_of(policy: Any) -> dict[str, Any]:
    if PARAMETERS not in vars(policy):
        raise InputError(
            f"{type(policy).__name__}.__init__ must call super().__init__(**parameters); "
            "a policy needs no __init__ and no @dataclass"
        )
    return dict(vars(policy)[PARAMETERS])


def checked_parameters(kind: type, given: dict[str, Any]) -> dict[str, Any]:
    """Every parameter's value, with defaults filled in, or an InputError that names the mistake."""
    return dict(vars(schema(kind).parse(given, kind.__name__)))


@cache
def schema(kind: type) -> type[Options]:
    fields: dict[str, Any] = {
        name: (hint, getattr(kind, name))
        for name, hint in get_type_hints(kind, include_extras=True).items()
        if _has_default(kind, name) and ClassVar not in (hint, get_origin(hint)) and name[0] != "_"
    }
    for name in fields.keys() & GIVEN:
        raise InputError(f"{kind.__name__}: self.{name} is given to it, and cannot be a parameter")
    with warnings.catch_warnings():  # pydantic objects to the names of its own methods.
        warnings.filterwarnings("ignore", "Field name .* shadows an attribute")
        return create_model(kind.__name__, __base__=Options, **fields)


def _has_default(kind: type, name: str) -> bool:
    """A bare annotation such as `log: list` finds a method, or a slot, which is no default."""
    return hasattr(kind, name) and not hasattr(getattr(kind, name), "__get__")
