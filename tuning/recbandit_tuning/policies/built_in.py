"""What built-in policies tell the framework, beyond what a user's policy has to."""

from typing import ClassVar, Self

import numpy as np

from recbandit_envs.core.arrays import Array, Floats, Ints, extended
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.history import History
from recbandit_envs.core.problem import Problem
from recbandit_envs.core.request import Request
from recbandit_tuning.policies.methods import method
from recbandit_tuning.policies.policy import Policy
from recbandit_tuning.policies.replay import replay
from recbandit_tuning.policies.slate_chances import Slates


class Traits:
    """What a policy needs, costs and is told. A user's policy gets these defaults."""

    period_parameters: ClassVar[tuple[str, ...]] = ()
    """Parameters that change nothing where there is a single period."""
    trains_on_history: ClassVar[bool] = False
    """Whether a history alone can train it, and its snapshot then holds all of its state."""

    def check(self, problem: Problem) -> None:
        """Raise InputError if this policy cannot run on `problem`."""

    def seconds_per_step(self, problem: Problem) -> float:
        """A rough cost of showing one arm, by which a sweep divides its work among workers."""
        return 2e-5

    def random_share(self) -> float | None:
        """The share of its slates that are uniformly random, if that and ties are all it draws."""
        return None

    def helper_cpus(self) -> int | None:
        """How many more CPUs it takes from Ray, or None if it does not use Ray itself."""
        return None


class BuiltInPolicy(Traits, Policy):
    def warm_up(self) -> None:
        """Import or compile what learning needs, so that the first seed is timed like the rest."""

    def learn_history(self, history: History) -> None:
        """A warm start. What it learns afterwards is live feedback."""
        replay(self, history)

    def slates(self, request: Request, k: int, draws: int, rng: np.random.Generator) -> Slates:
        """Its distribution for a request, from so many `draws` if need be. It is left as it was."""
        raise NotImplementedError

    def evidence(self) -> dict[str, Array]:
        """Arrays that change whenever it learns, and never when it only recommends."""
        return self.snapshot()

    def take_over(self, trained: Self) -> None:
        """Having just begun, take up all that a policy with only its first arms has learnt."""
        self.restore(self.extended(trained.snapshot()))

    def extended(self, snapshot: dict[str, Array]) -> dict[str, Array]:
        """A snapshot of its first arms, with the others as it has them now."""
        own = self.snapshot()
        grows = (name for name in own.keys() & snapshot if own[name].shape != snapshot[name].shape)
        return snapshot | {name: extended(snapshot[name], own[name]) for name in grows}

    def scores_for(self, users: Ints, contexts: Floats) -> Floats:
        """Like `scores`, for a policy to which it matters who the users are."""
        return self.scores(contexts)


def scores_of(policy: Policy, users: Ints, contexts: Floats) -> Floats:
    """Users x arms, from any policy. A user may be unknown."""
    if isinstance(policy, BuiltInPolicy):
        scores = policy.scores_for(users, contexts)
    else:
        scores = np.asarray(method(policy, "scores")(contexts), np.float64)
    name, shape = type(policy).__name__, (len(contexts), policy.problem.arms)
    if scores.shape != shape:
        raise InputError(
            f"{name}.scores gave the shape {scores.shape}, not contexts x arms {shape}"
        )
    if (is_nan := np.isnan(scores)).any():
        arm = policy.problem.arm_ids[int(is_nan.any(axis=0).argmax())]
        raise InputError(f"{name}.scores gave NaN for item {arm!r:.60}, so it cannot be ranked")
    return scores


def traits(policy: Policy) -> Traits:
    return policy if isinstance(policy, BuiltInPolicy) else Traits()
