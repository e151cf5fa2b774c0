"""Making sure that what is saved of a policy is what it learnt."""

from copy import deepcopy
from random import Random

import numpy as np

from recbandit_envs.arrays import Array, Floats
from recbandit_envs.environment import Environment
from recbandit_envs.errors import InputError
from recbandit_tuning.policies import BUILT_IN, policy_name
from recbandit_tuning.policies.policy import Policy


def whole_snapshot(policy: Policy, environment: Environment) -> dict[str, Array]:
    """The policy's snapshot, or an InputError if it would not load as the same policy."""
    if policy_name(policy) in BUILT_IN:
        return policy.snapshot()
    try:
        snapshot = {key: np.asarray(value) for key, value in policy.snapshot().items()}
        problem = _loss(policy, snapshot, environment)
    except InputError:
        raise
    except Exception as error:  # A user's code can raise anything.
        problem = f"saving and loading it raises {type(error).__name__}: {error}"
    if problem:
        raise InputError(f"{type(policy).__name__} cannot be saved: {problem}")
    return snapshot


def restored(policy: Policy, snapshot: dict[str, Array]) -> Policy:
    """A new policy with the same settings, as it would be loaded."""
    twin = type(policy)(**policy.parameters).begin(policy.problem, 0)
    twin.restore(snapshot)
    return twin


def some_contexts(environment: Environment) -> Floats:
    # By default, scoring a context takes a selection for each arm.
    count = 5 if len(environment.arm_ids) <= 1000 else 1
    return environment.contexts[:count] if environment.is_contextual else np.zeros((1, 0))


def _loss(policy: Policy, snapshot: dict[str, Array], environment: Environment) -> str | None:
    """What the snapshot lacks, if that can be told."""
    if odd := [key for key, array in snapshot.items() if array.dtype.hasobject]:
        return f"'{odd[0]}' in its snapshot() is not an array of numbers or text"
    try:  # On copies alone, since scoring may count as steps.
        live, again = (_scores(deepcopy(policy), environment) for _ in range(2))
    except Exception:  # A policy need not allow this, and is then taken at its word.
        return None
    if not np.array_equal(live, again):
        return None
    if np.allclose(live, _scores(restored(policy, deepcopy(snapshot)), environment)):
        return None
    private = ", ".join(name for name in vars(policy) if name.startswith("_"))
    cause = f"; private attributes ({private}) are left out unless you write both"
    return f"it scores differently after snapshot() and restore(){cause if private else ''}"


def _scores(probe: Policy, environment: Environment) -> Floats:
    """Its scores, and unless it chooses for itself what to save, its scores a step later."""
    for name, value in vars(probe).items():  # A generator's state is not learning.
        if isinstance(value, np.random.Generator):
            setattr(probe, name, np.random.default_rng(0))
        elif isinstance(value, Random | np.random.RandomState):
            value.seed(0)
    contexts = some_contexts(environment).copy()
    scores = [np.array(probe.scores(contexts))]
    if type(probe).snapshot is Policy.snapshot:
        arm = probe.select(contexts[0], environment.open_arms[-1].copy())
        probe.update(contexts[0], int(arm), probe.problem.low)
        scores.append(np.array(probe.scores(contexts)))
    return np.stack(scores)
