"""What a policy has learnt, as named arrays that can be stored.

A policy that writes `snapshot`, as the built-in ones do, says for itself what they are. Any other
has all of its attributes pickled into one array of bytes. That is safe, since loading a user's
policy runs the user's code in any case.
"""

import io
import pickle
import socket
import threading
from concurrent.futures import Executor
from typing import Any

import cloudpickle
import numpy as np

from recbandit_envs.core.arrays import Array
from recbandit_envs.core.errors import InputError
from recbandit_tuning.policies.methods import method, overrides
from recbandit_tuning.policies.policy import Policy, begin, same_settings
from recbandit_tuning.registry import BUILT_IN, policy_name

Snapshot = dict[str, Array]
PICKLE = "recbandit.pickle"
HANDLES = (
    *(type(threading.Lock()), type(threading.RLock()), threading.Thread, Executor),
    *(io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, socket.socket),
)
"""Nothing is learnt in these. An attribute that is one is not saved, and `start` makes it anew."""


def take_snapshot(policy: Policy) -> Snapshot:
    """The policy's snapshot, or an InputError if it could not be loaded again."""
    if policy_name(policy) in BUILT_IN:
        return policy.snapshot()
    try:
        if overrides(policy, "snapshot"):
            snapshot = {
                name: _storable(name, v) for name, v in method(policy, "snapshot")().items()
            }
        else:
            snapshot = {PICKLE: np.frombuffer(_pickled(policy), np.uint8)}
        restored(policy, snapshot)
    except Exception as error:  # A user's code can raise anything.
        cause = f"saving and loading it raises {type(error).__name__}: {error}"
        cause = str(error) if isinstance(error, InputError) else cause
        raise InputError(f"{type(policy).__name__} cannot be saved: {cause}") from error
    return snapshot


def restore(policy: Policy, snapshot: Snapshot) -> None:
    """Give a snapshot to a policy that has just begun."""
    if PICKLE in snapshot and not overrides(policy, "snapshot"):
        unpickler = _Unpickler(io.BytesIO(snapshot[PICKLE].tobytes()))
        unpickler.given = _given(policy)
        vars(policy).update(unpickler.load())
    else:
        method(policy, "restore")({name: array.copy() for name, array in snapshot.items()})


def restored(policy: Policy, snapshot: Snapshot) -> Policy:
    """A new policy with the same settings, as it would be loaded."""
    twin = begin(same_settings(policy), policy.problem, 0)
    restore(twin, snapshot)
    return twin


def _storable(name: str, value: Any) -> Array:
    if (array := np.array(value)).dtype.hasobject:
        raise InputError(f"'{name}' in its snapshot() is not an array of numbers or text")
    return array


def _pickled(policy: Policy) -> bytes:
    """The attributes go into one pickle, so that those that share an object still do."""
    attributes = {k: v for k, v in vars(policy).items() if not isinstance(v, HANDLES)}
    try:
        return _dumps(attributes, policy)
    except Exception:
        for name, value in attributes.items():
            try:
                _dumps(value, policy)
            except Exception as error:
                advice = "write snapshot() and restore() to say what it has learnt"
                raise InputError(f"self.{name} cannot be pickled ({error}); {advice}") from None
        raise


def _dumps(value: Any, policy: Policy) -> bytes:
    pickler = _Pickler(buffer := io.BytesIO(), protocol=5)
    pickler.names = {id(thing): name for name, thing in _given(policy).items()}
    pickler.dump(value)
    return buffer.getvalue()


def _given(policy: Policy) -> dict[str, Any]:
    """What a pickle refers to by name, since the policy that loads it has its own."""
    return {"policy": policy, "problem": policy.problem, "rng": policy.rng}


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """cloudpickle also takes lambdas, which a defaultdict often holds."""

    names: dict[int, str]

    def persistent_id(self, thing: Any) -> str | None:
        return self.names.get(id(thing))


class _Unpickler(pickle.Unpickler):
    given: dict[str, Any]

    def persistent_load(self, name: str) -> Any:
        return self.given[name]
