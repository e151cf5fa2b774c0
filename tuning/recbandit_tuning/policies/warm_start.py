"""Teaching a policy the history before its first step."""

from recbandit_envs.core.arrays import Array
from recbandit_envs.core.problem import Problem
from recbandit_tuning.policies.built_in import BuiltInPolicy, traits
from recbandit_tuning.policies.parameters import parameters_of
from recbandit_tuning.policies.policy import AnyPolicy, Policy, begin, same_settings
from recbandit_tuning.policies.replay import replay


def starts_warm(policy: Policy) -> bool:
    """A policy of a user's may have its own `warm_start` that is not a flag."""
    return parameters_of(policy).get("warm_start") is True


def learns_from_history(policy: Policy) -> bool:
    """Whether real ratings alone can train it."""
    return starts_warm(policy) or traits(policy).trains_on_history


def trained_on_history(policy: AnyPolicy, problem: Problem) -> AnyPolicy:
    """A new policy with the same settings, which has learnt the history and nothing else."""
    twin = begin(same_settings(policy), problem, 0)
    _teach_history(twin)
    return twin


class WarmStarter:
    """For one problem. A built-in bandit learns the history once, and each seed gets a copy."""

    def __init__(self) -> None:
        self._latest: tuple[str, dict[str, Array]] | None = None

    def __call__(self, policy: Policy) -> None:
        """`policy` has just begun."""
        if not (policy.problem.history and starts_warm(policy)):
            return
        if not traits(policy).trains_on_history:
            _teach_history(policy)
            return
        if self._latest is None or self._latest[0] != repr(policy):
            self._latest = (repr(policy), trained_on_history(policy, policy.problem).snapshot())
        policy.restore(self._latest[1])


def _teach_history(policy: Policy) -> None:
    if (history := policy.problem.history) is None:
        return
    if isinstance(policy, BuiltInPolicy):
        policy.learn_history(history)
    else:
        replay(policy, history)
