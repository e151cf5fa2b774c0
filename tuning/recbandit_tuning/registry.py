"""The policies by name. A module is imported only when its policy is asked for."""

import importlib
from typing import TYPE_CHECKING, Any

from recbandit_envs.core.errors import InputError, unknown

if TYPE_CHECKING:
    from recbandit_tuning.policies.policy import Policy

BUILT_IN = {
    "random": "policies.baselines:Random",
    "popular": "policies.popular:Popular",
    "newest": "policies.baselines:Newest",
    "fixed": "policies.baselines:Fixed",
    "oracle": "evaluation.oracle:Oracle",
    "epsilon-greedy": "policies.counting:EpsilonGreedy",
    "ucb": "policies.counting:Ucb",
    "beta-thompson": "policies.counting:BetaThompson",
    "thompson": "policies.thompson:Thompson",
    "its": "policies.thompson:Its",
    "adaptive-its": "policies.adaptive:AdaptiveIts",
    "discounted-thompson": "policies.discounted:DiscountedThompson",
    "linucb": "policies.linear:LinUcb",
    "lints": "policies.linear:LinTs",
    "collaborative": "policies.collaborative:Collaborative",
    "a2c": "agents.actor_critic:A2c",
    "dqn": "agents.dqn:Dqn",
    "ppo": "agents.actor_critic:Ppo",
    "rllib": "agents.stock:StockAlgorithm",
}
NOT_LEARNING = ("random", "popular", "newest", "fixed")
"""What a team could do without a bandit. A winner must beat these on real feedback."""


def policy_class(name: str) -> "type[Policy]":
    """A built-in policy, or a user's `module:Class`, whose module must be importable."""
    from recbandit_tuning.policies.policy import Policy

    if name not in BUILT_IN and ":" not in name:
        raise InputError(unknown("policy", name, BUILT_IN))
    target = f"recbandit_tuning.{BUILT_IN[name]}" if name in BUILT_IN else name
    module, _, attribute = target.partition(":")
    try:
        found = getattr(importlib.import_module(module), attribute)
    except (Exception, SystemExit) as error:  # A user's module can raise anything.
        raise InputError(f"cannot import {name}: {type(error).__name__}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, Policy)):
        raise InputError(f"{name} is not a subclass of recbandit.Policy")
    if found.__abstractmethods__:
        raise InputError(f"{name} has no method '{min(found.__abstractmethods__)}'")
    return found


def make_policy(name: str, parameters: dict[str, Any]) -> "Policy":
    from recbandit_tuning.policies.policy import instance_of

    kind = policy_class(name)
    try:
        return instance_of(kind, parameters)
    except InputError as error:
        raise InputError(f"{name}:{str(error).removeprefix(f'{kind.__name__}:')}") from None


def policy_name(policy: "Policy") -> str:
    target = f"{type(policy).__module__}:{type(policy).__name__}"
    return next(
        (name for name, at in BUILT_IN.items() if f"recbandit_tuning.{at}" == target), target
    )
