"""Making sure that what is saved of a policy is what it learnt."""

import numpy as np

from recbandit_envs.arrays import Array, Floats
from recbandit_envs.environment import Environment
from recbandit_envs.errors import InputError
from recbandit_tuning.policies import BUILT_IN, policy_name
from recbandit_tuning.policies.policy import Policy


def whole_snapshot(policy: Policy, environment: Environment) -> dict[str, Array]:
    """The policy's snapshot, unless it leaves out a private attribute that its scores depend on."""
    snapshot = policy.snapshot()
    private = [name for name in vars(policy) if name.startswith("_")]
    if policy_name(policy) in BUILT_IN or not private:
        return snapshot
    contexts = some_contexts(environment)
    first, again = _scores(policy, contexts), _scores(policy, contexts)
    policy.restore(snapshot)  # Scoring may have counted as steps.
    loaded = _scores(restored(policy, snapshot), contexts)
    if np.array_equal(first, again) and not np.allclose(first, loaded):
        raise InputError(
            f"{type(policy).__name__} would be saved without what it learnt, since "
            f"{', '.join(private)} is not saved; write snapshot() and restore()"
        )
    return snapshot


def restored(policy: Policy, snapshot: dict[str, Array]) -> Policy:
    """A new policy with the same settings, as it would be loaded."""
    twin = type(policy)(**policy.parameters).begin(policy.problem, 0)
    twin.restore(snapshot)
    return twin


def some_contexts(environment: Environment) -> Floats:
    return environment.contexts[:5] if environment.is_contextual else np.zeros((1, 0))


def _scores(policy: Policy, contexts: Floats) -> Floats:
    own_rng, policy.rng = policy.rng, np.random.default_rng(0)
    scores = np.asarray(policy.scores(contexts))
    policy.rng = own_rng
    return scores
