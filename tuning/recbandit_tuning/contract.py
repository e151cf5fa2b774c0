"""The contract that every policy keeps, checked on small synthetic environments."""

from dataclasses import replace

import numpy as np

from recbandit_envs.building.calibration import cosine_reward
from recbandit_envs.building.genres import from_rating_counts
from recbandit_envs.core.arrays import Ints
from recbandit_envs.core.history import Interactions
from recbandit_envs.core.lifespans import Lifespans
from recbandit_envs.core.log import Log
from recbandit_envs.core.request import Request
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.rewards import ObservedReward
from recbandit_tuning.artifacts.snapshots import restored, take_snapshot
from recbandit_tuning.conditions import Conditions
from recbandit_tuning.evaluation.evaluator import evaluate
from recbandit_tuning.evaluation.oracle import SelfPlaying, SimulationOnly
from recbandit_tuning.evaluation.simulation import Simulation
from recbandit_tuning.policies.methods import method
from recbandit_tuning.policies.policy import Policy, same_settings
from recbandit_tuning.policies.popular import Popular

STEPS = 1200
CONDITIONS = (
    Conditions(STEPS),
    Conditions(STEPS, update_every=70),
    Conditions(STEPS // 2, slate=3),
    Conditions(STEPS // 2, update_every=70, slate=3),
)


class ContractError(AssertionError):
    """A policy broke the contract."""


def check_contract(policy: Policy) -> None:
    for name, environment in environments().items():
        if isinstance(policy, Popular) and environment.history is None:
            continue
        for conditions in CONDITIONS:
            if conditions.update_every > 1 and isinstance(policy, SelfPlaying):
                continue
            try:
                _check(policy, Simulation(environment, conditions))
            except Exception as error:
                kind = "" if isinstance(error, ContractError) else f"{type(error).__name__}: "
                place = f"{type(policy).__name__}, with {name} ({conditions})"
                raise ContractError(f"{place}: {kind}{error}") from error


def _check(policy: Policy, simulation: Simulation) -> None:
    # The simulator itself refuses a choice that is not a slate of different open arms.
    alone = evaluate(simulation, same_settings(policy), [1]).to_arrays()
    after_another = evaluate(simulation, policy, [0, 1]).to_arrays()
    if not np.array_equal(alone["total_regret"][0], after_another["total_regret"][1]):
        raise ContractError(
            "a seed does not repeat; draw only from self.rng, and set up all state in start()"
        )
    if not isinstance(policy, SimulationOnly):
        _check_inputs_are_left_alone(policy, simulation.environment)
        _check_saving(policy, simulation.environment)


def _check_inputs_are_left_alone(policy: Policy, environment: Environment) -> None:
    users, contexts = environment.population
    (is_open,) = environment.open_to(users[:1], period=-1)
    context, open_arms, reward = contexts[0].copy(), is_open.copy(), policy.problem.high
    method(policy, "update")(context, method(policy, "select")(context, open_arms), reward)
    arms = method(policy, "choose")(Request(int(users[0]), context, open_arms), 1)
    method(policy, "learn")(Log.of(arms, [reward], context[None], user=users[:1]))
    if (context != contexts[0]).any() or (open_arms != is_open).any():
        raise ContractError("it changed the context or open_arms that it was given")


def _check_saving(policy: Policy, environment: Environment) -> None:
    contexts = environment.population[1][:5]
    loaded = restored(policy, take_snapshot(policy, environment))
    scores = np.asarray(method(policy, "scores")(contexts))
    if scores.shape != (len(contexts), policy.problem.arms) or np.isnan(scores).any():
        raise ContractError("scores() must give a number for each context and arm")
    if not np.array_equal(scores, method(loaded, "scores")(contexts)):
        raise ContractError("it scores differently once it is saved and loaded")


def environments() -> dict[str, Environment]:
    """Synthetic environments, by what they have."""
    rng, found = np.random.default_rng(0), {}
    arms, periods, users = list("abcdef"), list("1234"), 40
    for name, levels in (("ratings", np.arange(1.0, 11)), ("clicks", np.arange(2.0))):
        counts = rng.integers(1, 20, (len(periods), len(arms), len(levels))).astype(float)
        counts[[0, 1, 1, 3], [0, 0, 5, 2]] = 0
        drifting = from_rating_counts(counts, levels, arms, periods, {})
        found[f"{name}, periods and closed arms"] = drifting

    contexts, arm_features = 30 * rng.normal(size=(users, 4)), rng.random((len(arms), 4))
    contexts[1] = 0
    contextual = replace(
        drifting,
        feature_names=list("wxyz"),
        user_ids=[str(user) for user in range(users)],
        contexts=contexts,
        arm_features=arm_features,
        reward=cosine_reward("movielens", contexts, arm_features, {}),
    )
    found["contexts"] = replace(contextual, periods=["all"], open_arms=np.ones((1, 6), bool))

    # Users rated three to six arms, which leaves some with too few for a whole slate.
    rated = _ratings([rng.permutation(6)[user % 4 :] for user in range(users)], rng)
    observed = ObservedReward.of(rated, (users, 6), (1.0, 5.0))
    found["contexts, periods and each user's closed arms"] = replace(
        contextual, reward=observed, held_out=rated
    )

    names, arm_features = [str(arm) for arm in range(30)], rng.random((30, 4))
    found["a history, and users who remember"] = replace(
        found["contexts"],
        arm_ids=names,
        arm_titles=names,
        arm_features=arm_features,
        open_arms=np.ones((1, 30), bool),
        reward=cosine_reward("movielens", contexts, arm_features, {}),
        history=_ratings([rng.permutation(30)[: user % 9] for user in range(users)], rng),
        visits=20,
    )
    found["a catalogue that changes"] = _on_timeline(
        found["a history, and users who remember"], rng
    )
    return found


def _on_timeline(env: Environment, rng: np.random.Generator) -> Environment:
    """Two periods of history, and then four. Nobody comes in the third."""
    arrivals = np.arange(len(env.arm_ids)) // 5 - 2
    lifespans = Lifespans(arrivals, arrivals + 3)
    rated = _ratings([rng.permutation(len(arrivals))[:12] for _ in env.user_ids], rng)
    periods = arrivals[rated.items] + rng.integers(2, size=len(rated.items))
    rows = np.argsort(periods, kind="stable")
    earlier, later = rows[periods[rows] < 0], rows[np.isin(periods[rows], [0, 1, 3])]
    return replace(
        env,
        periods=list("1234"),
        open_arms=lifespans.open_in(np.arange(4)),
        lifespans=lifespans,
        history=rated.take(earlier),
        history_periods=periods[earlier],
        held_out=rated.take(later),
        held_out_periods=periods[later],
    )


def _ratings(arms_by_user: list[Ints], rng: np.random.Generator) -> Interactions:
    users = np.arange(len(arms_by_user)).repeat(list(map(len, arms_by_user)))
    return Interactions(users, np.concatenate(arms_by_user), np.ceil(5 * rng.random(len(users))))
