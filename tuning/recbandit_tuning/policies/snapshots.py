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
    """The policy's snapshot, unless a policy that was loaded from it would score differently."""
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
    twin = type(policy)(**policy.parameters).begin(policy.problem, 0)
    twin.restore(snapshot)
    return twin


def some_contexts(environment: Environment) -> Floats:
    return environment.contexts[:5] if environment.is_contextual else np.zeros((1, 0))


def _forgets(policy: Policy, snapshot: dict[str, Array], environment: Environment) -> bool:
    def scores(probe: Policy) -> Floats:
        for name, value in vars(probe).items():  # A generator's state is not learning.
            if isinstance(value, np.random.Generator):
                setattr(probe, name, np.random.default_rng(0))
            elif isinstance(value, Random | np.random.RandomState):
                value.seed(0)
        return np.asarray(probe.scores(some_contexts(environment).copy()))

    try:  # On copies alone, since scoring may count as steps.
        live, again = scores(deepcopy(policy)), scores(deepcopy(policy))
        loaded = scores(restored(policy, deepcopy(snapshot)))
        return np.array_equal(live, again) and not np.allclose(live, loaded)
    except Exception:  # A user's policy need not allow any of this, and is then taken at its word.
        return False
