"""Making sure that what is saved of a policy is what it learnt."""

from copy import deepcopy

import numpy as np

from recbandit_envs.arrays import Array, Floats
from recbandit_envs.environment import Environment
from recbandit_envs.errors import InputError
from recbandit_tuning.policies import BUILT_IN, policy_name
from recbandit_tuning.policies.policy import Policy


def whole_snapshot(policy: Policy, environment: Environment) -> dict[str, Array]:
    """The policy's snapshot, unless that would load as a policy that has learnt nothing."""
    snapshot = policy.snapshot()
    private = [name for name in vars(policy) if name.startswith("_")]
    if private and policy_name(policy) not in BUILT_IN and _forgets(policy, snapshot, environment):
        raise InputError(
            f"{type(policy).__name__} would be saved without what it learnt, since private "
            f"attributes ({', '.join(private)}) are left out; write snapshot() and restore()"
        )
    return snapshot


def restored(policy: Policy, snapshot: dict[str, Array]) -> Policy:
    """A new policy with the same settings, as it would be loaded."""
    twin = _begun_again(policy)
    twin.restore(snapshot)
    return twin


def some_contexts(environment: Environment) -> Floats:
    return environment.contexts[:5] if environment.is_contextual else np.zeros((1, 0))


def _forgets(policy: Policy, snapshot: dict[str, Array], environment: Environment) -> bool:
    def scores(probe: Policy) -> Floats:
        probe.rng = np.random.default_rng(0)
        return np.asarray(probe.scores(some_contexts(environment).copy()))

    try:  # On copies alone, since scoring may count as steps.
        live, loaded = scores(deepcopy(policy)), scores(restored(policy, deepcopy(snapshot)))
        blank = scores(_begun_again(policy))
    except Exception:  # A user's policy need not allow any of this, and is then taken at its word.
        return False
    return np.array_equal(loaded, blank) and not np.array_equal(loaded, live)


def _begun_again(policy: Policy) -> Policy:
    return type(policy)(**policy.parameters).begin(policy.problem, 0)
