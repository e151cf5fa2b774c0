"""The contract that every policy keeps, checked on small synthetic environments."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from recbandit_envs.building.calibration import cosine_reward
from recbandit_envs.building.genres import from_rating_counts
from recbandit_envs.environment import Environment
from recbandit_tuning.policies.policy import Policy
from recbandit_tuning.policies.snapshots import restored, some_contexts, whole_snapshot
from recbandit_tuning.simulation.blocks import SelfPlaying
from recbandit_tuning.simulation.simulator import simulate

STEPS = 1200


class ContractError(AssertionError):
    """A policy broke the contract."""


def check_contract(policy: Policy) -> None:
    for name, environment in _environments():
        try:
            _check(policy, environment)
        except Exception as error:
            cause = (
                error if isinstance(error, ContractError) else f"{type(error).__name__}: {error}"
            )
            raise ContractError(f"{type(policy).__name__}, with {name}: {cause}") from error


def _check(policy: Policy, environment: Environment) -> None:
    def twin() -> Policy:
        return type(policy)(**policy.parameters)

    # The simulator itself refuses a choice that is not an open arm.
    alone = simulate(environment, twin(), STEPS, [1])
    after_another = simulate(environment, policy, STEPS, [0, 1])
    if not np.array_equal(alone.total_regret[0], after_another.total_regret[1]):
        raise ContractError(
            "a seed does not repeat; draw only from self.rng, and set up all state in start()"
        )
    if isinstance(policy, SelfPlaying):
        return
    simulate(environment, twin(), STEPS, [0], update_every=70)

    contexts = some_contexts(environment)
    context, open_arms = contexts[0].copy(), environment.open_arms[0].copy()
    policy.update(context, policy.select(context, open_arms), policy.problem.high)
    if (context != contexts[0]).any() or (open_arms != environment.open_arms[0]).any():
        raise ContractError("it changed the context or open_arms that it was given")

    loaded = restored(policy, whole_snapshot(policy, environment))
    scores = np.asarray(policy.scores(contexts))
    if scores.shape != (len(contexts), policy.problem.arms) or np.isnan(scores).any():
        raise ContractError("scores() must give a number for each context and arm")
    if not np.array_equal(scores, loaded.scores(contexts)):
        raise ContractError("it scores differently after snapshot() and restore()")


def _environments() -> Iterator[tuple[str, Environment]]:
    rng = np.random.default_rng(0)
    arms, periods = list("abcdef"), list("1234")
    for name, levels in (("ratings", np.arange(1.0, 11)), ("clicks", np.arange(2.0))):
        counts = rng.integers(1, 20, (len(periods), len(arms), len(levels))).astype(float)
        counts[[0, 1, 1, 3], [0, 0, 5, 2]] = 0
        drifting = from_rating_counts(counts, levels, arms, periods, {})
        yield f"{name}, periods and closed arms", drifting

    contexts, arm_features = 30 * rng.normal(size=(40, 4)), rng.random((len(arms), 4))
    contexts[1] = 0
    contextual = replace(
        drifting,
        feature_names=list("wxyz"),
        user_ids=[str(user) for user in range(len(contexts))],
        contexts=contexts,
        arm_features=arm_features,
        reward=cosine_reward("movielens", contexts, arm_features, {}),
        periods=["all"],
        open_arms=np.ones((1, len(arms)), bool),
    )
    yield "contexts", contextual
