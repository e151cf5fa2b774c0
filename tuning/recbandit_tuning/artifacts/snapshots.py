"""What a policy has learnt, as named arrays that can be stored.

A policy that writes `snapshot` or `restore`, as the built-in ones do, says for itself what they
are. Any other has all of its attributes pickled into one array of bytes. That is no new risk, since
loading a user's policy runs the user's code in any case.
"""

from contextlib import suppress
from random import Random
from typing import Any

import numpy as np

from recbandit_envs.core.arrays import Array
from recbandit_envs.core.digests import digest
from recbandit_envs.core.domain import Domain
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.request import Request
from recbandit_tuning.artifacts.parameter_files import paths_of
from recbandit_tuning.policies.built_in import BuiltInPolicy
from recbandit_tuning.policies.choices import Ranker
from recbandit_tuning.policies.methods import method, overrides, saves_itself
from recbandit_tuning.policies.parameters import PARAMETERS
from recbandit_tuning.policies.pickling import (
    copy_of,
    dump_attributes,
    load_attributes,
    pickled_state,
)
from recbandit_tuning.policies.policy import Policy, begin, same_settings
from recbandit_tuning.registry import BUILT_IN, policy_name

Snapshot = dict[str, Array]
PICKLE = "recbandit.pickle"


def take_snapshot(policy: Policy, domain: Domain) -> Snapshot:
    """The policy's snapshot, or an InputError if it would not load as the same policy."""
    if policy_name(policy) in BUILT_IN:
        return policy.snapshot()
    try:
        if saves_itself(policy):
            snapshot = {k: _storable(k, array) for k, array in method(policy, "snapshot")().items()}
            _check_same(policy, restored(policy, snapshot), domain)
        else:
            snapshot = {PICKLE: np.frombuffer(dump_attributes(policy), np.uint8)}
            restored(policy, snapshot)
    except Exception as error:  # A user's code can raise anything.
        cause = f"saving and loading it raises {type(error).__name__}: {error}"
        cause = str(error) if isinstance(error, InputError) else cause
        raise InputError(f"{type(policy).__name__} cannot be saved: {cause}") from error
    return snapshot


def state_digest(policy: Policy) -> str:
    """Changes whenever the policy learns. None of a user's methods is called."""
    with suppress(InputError):  # It cannot be saved.
        if isinstance(policy, BuiltInPolicy) and policy_name(policy) in BUILT_IN:
            return digest(*policy.evidence().values())
    return digest(pickled_state(policy))


def restore(policy: Policy, snapshot: Snapshot) -> None:
    """Give a snapshot to a policy that has just begun, which may keep it or change it."""
    if PICKLE in snapshot and not saves_itself(policy):
        # The pickle has the paths of the machine that it was made on.
        own = {name: vars(policy)[name] for name in (PARAMETERS, *paths_of(policy))}
        load_attributes(policy, snapshot[PICKLE].tobytes())
        vars(policy).update(own)
    else:
        method(policy, "restore")(snapshot)


def restored(policy: Policy, snapshot: Snapshot) -> Policy:
    """A new policy with the same settings, as it would be loaded."""
    twin = begin(same_settings(policy), policy.problem, 0)
    # A user's `restore` may change what it is given, and this snapshot has yet to be stored.
    restore(twin, {name: array.copy() for name, array in snapshot.items()})
    return twin


def _storable(name: str, value: Any) -> Array:
    if (array := np.array(value)).dtype.hasobject:
        raise InputError(f"'{name}' in its snapshot() is not an array of numbers or text")
    return array


def _check_same(live: Policy, loaded: Policy, domain: Domain) -> None:
    """Refuse a snapshot that plainly lacks something. Scores that never repeat cannot show it."""
    first, again = _some_scores(live, domain), _some_scores(live, domain)
    if np.array_equal(first, again) and not np.allclose(first, _some_scores(loaded, domain)):
        raise InputError("it scores differently after snapshot() and restore()")


def _some_scores(policy: Policy, domain: Domain) -> Array:
    """A copy's scores for a few users, or if it has none, its best arms for them."""
    probe = copy_of(policy)
    for value in vars(probe).values():  # A generator's state is not something learnt.
        if isinstance(value, np.random.Generator):
            value.bit_generator.state = type(value.bit_generator)(0).state
        elif isinstance(value, Random | np.random.RandomState):
            value.seed(0)
    users, contexts = (column[:5].copy() for column in domain.population)
    if overrides(probe, "scores"):
        return np.asarray(method(probe, "scores")(contexts))
    ranker, everything = Ranker(probe), np.ones(len(domain.arm_ids), bool)
    people = zip(users.tolist(), contexts, strict=True)
    return np.array([ranker.best(Request(*person, everything), 20) for person in people])
