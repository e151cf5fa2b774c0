"""All of a policy's attributes as bytes, for saving it and for copying it."""

import io
import pickle
import pkgutil
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import suppress
from types import MemberDescriptorType
from typing import Any

import cloudpickle
import numpy as np

from recbandit_envs.core.errors import InputError
from recbandit_tuning.policies.guards import without_guards

HANDLES = (
    *(io.TextIOWrapper, io.BufferedReader, io.BufferedWriter),
    *(socket.socket, threading.Thread, Executor),
)
"""Nothing is learnt in these. An attribute that is one is not saved, and `start` makes it anew."""
LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}


def dump_attributes(policy: Any) -> bytes:
    """One pickle of them all, so that those that share an object still do once they are loaded."""
    data, left_out = _dump_what_can_be(policy)
    for name, (value, error) in left_out.items():
        if not isinstance(value, HANDLES):
            advice = "write snapshot() and restore() to say what it has learnt"
            raise InputError(f"self.{name} cannot be pickled ({error}); {advice}")
    return data


def pickled_state(policy: Any) -> bytes:
    """Those attributes that can be pickled, for telling whether any has changed."""
    return _dump_what_can_be(policy)[0]


def load_attributes(policy: Any, data: bytes) -> None:
    """Give a pickle's attributes to a policy that has its `problem` and `rng`."""
    unpickler = _Unpickler(io.BytesIO(data))
    unpickler.given = _given(policy)
    _set_attributes(policy, unpickler.load())


def copy_of(policy: Any) -> Any:
    """A copy with a generator of its own. It shares only what cannot be pickled."""
    return next(copies_of(policy, np.random.default_rng(0)))


def copies_of(policy: Any, rng: np.random.Generator) -> Iterator[Any]:
    """Any number of those, from one pickle, which all draw from `rng`."""
    data, left_out = _dump_what_can_be(policy)
    while True:
        copy = object.__new__(type(policy))
        vars(copy).update(problem=policy.problem, rng=rng)
        load_attributes(copy, data)
        _set_attributes(copy, {name: value for name, (value, _) in left_out.items()})
        yield copy


def _dump_what_can_be(policy: Any) -> tuple[bytes, dict[str, tuple[Any, Exception | None]]]:
    """The pickle, and by name the attributes that are not in it, each with its error."""
    state: Any = object.__getstate__(policy)  # A pair, if the class has slots.
    attributes = without_guards(state[0] | state[1] if isinstance(state, tuple) else state)
    left_out: dict[str, tuple[Any, Exception | None]] = {
        name: (value, None) for name, value in attributes.items() if isinstance(value, HANDLES)
    }

    def dump_the_rest() -> bytes:
        return _dumps({k: value for k, value in attributes.items() if k not in left_out}, policy)

    with suppress(Exception):
        return dump_the_rest(), left_out
    for name, value in attributes.items():
        try:
            _dumps(value, policy)
        except Exception as error:  # A user's object can raise anything.
            left_out[name] = (value, error)
    return dump_the_rest(), left_out


def _set_attributes(policy: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        if isinstance(slot := getattr(type(policy), name, None), MemberDescriptorType):
            slot.__set__(policy, value)
        else:
            vars(policy)[name] = value


def _dumps(value: Any, policy: Any) -> bytes:
    pickler = _Pickler(buffer := io.BytesIO(), protocol=4)
    pickler.names = {id(thing): name for name, thing in _given(policy).items()}
    pickler.dump(value)
    return buffer.getvalue()


def _given(policy: Any) -> dict[str, Any]:
    """What a pickle refers to by name, since the policy that loads it has its own."""
    return {"policy": policy, "problem": policy.problem, "rng": policy.rng}


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """cloudpickle also takes lambdas, which a defaultdict often holds."""

    names: dict[int, str]

    def persistent_id(self, thing: Any) -> str | None:
        return self.names.get(id(thing))

    def reducer_override(self, thing: Any) -> Any:
        if type(thing) in LOCKS:
            return LOCKS[type(thing)], ()
        if type(thing) is np.ndarray and _is_view(thing):
            # Otherwise it would load as a copy, and no longer follow the array that it views.
            offset = thing.ctypes.data - thing.base.ctypes.data  # type: ignore[union-attr]
            return np.ndarray, (thing.shape, thing.dtype, thing.base, offset, thing.strides)
        if isinstance(thing, type) and (name := _own_class_name(thing)):
            # Otherwise it would load as a second class, whose members equal none of the first's.
            return pkgutil.resolve_name, (name,)
        return super().reducer_override(thing)


def _is_view(array: np.ndarray[Any, Any]) -> bool:
    base = array.base
    is_plain = type(base) is np.ndarray and base.flags.forc and not base.dtype.hasobject
    return bool(is_plain and array.flags.writeable and array.size)


def _own_class_name(kind: type) -> str | None:
    """The name of a class from a script, or from a module that has since been loaded again."""
    name = f"{kind.__module__}:{kind.__qualname__}"
    with suppress(ImportError, AttributeError, ValueError):
        found = pkgutil.resolve_name(name)
        if isinstance(found, type) and (found is not kind or kind.__module__ == "__main__"):
            return name
    return None


class _Unpickler(pickle.Unpickler):
    given: dict[str, Any]

    def persistent_load(self, name: str) -> Any:
        return self.given[name]
