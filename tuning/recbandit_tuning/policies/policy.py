"""The class that every policy extends."""

from abc import ABC, abstractmethod
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Self, get_origin, get_type_hints

import numpy as np
from pydantic import create_model

from recbandit_envs.arrays import Array, Floats, Ints, Mask
from recbandit_envs.errors import InputError
from recbandit_envs.options import Options
from recbandit_tuning.policies.problem import Problem

if TYPE_CHECKING:
    from recbandit_envs.traffic import Visits


class Policy(ABC):
    """Chooses an arm for each context, and learns from the rewards.

    Its parameters are its annotated class attributes that have defaults. A subclass writes
    `select` and `update`, and sets up its state in `start`.
    """

    problem: Problem
    rng: np.random.Generator
    """The only source of randomness that repeats with the seed."""

    about_periods: ClassVar[tuple[str, ...]] = ()
    """Parameters that change nothing where there is a single period."""

    def __init__(self, **parameters: Any) -> None:
        checked = self.schema().parse(self.defaults(parameters) | parameters, type(self).__name__)
        vars(self).update(checked)
        self.parameters: dict[str, Any] = dict(checked)

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={value!r}" for name, value in self.parameters.items())
        return f"{type(self).__name__}({listed})"

    def begin(self, problem: Problem, seed: int | np.random.Generator | None = None) -> Self:
        """Forget everything, and get ready for `problem`."""
        self.check(problem)
        vars(self).update(self.parameters)  # A policy may decay one as it runs.
        self.problem, self.rng = problem, np.random.default_rng(seed)
        self.start()
        return self

    def start(self) -> None:  # noqa: B027
        """Set up the state, from `self.problem`."""

    @abstractmethod
    def select(self, context: Floats, open_arms: Mask) -> int:
        """The position of an arm for which `open_arms` is true."""

    @abstractmethod
    def update(self, context: Floats, arm: int, reward: float) -> None:
        """Learn from one reward."""

    def next_period(self) -> None:  # noqa: B027
        """Called between two periods, after the earlier one's last reward."""

    def log(self) -> dict[str, float]:
        """Numbers to record at the end of each period."""
        return {}

    def scores(self, contexts: Floats) -> Floats:
        """Contexts x arms, for recommending without exploration. Higher is better.

        By default, arms are ranked by selecting again and again from those that are left.
        """
        scores = np.zeros((len(contexts), self.problem.arms))
        own_rng = self.rng
        for context, row in zip(contexts, scores, strict=True):
            self.rng = np.random.default_rng(0)  # So that a ranking repeats.
            for place in range(len(row)):
                row[self.select(context, row == 0)] = len(row) - place
        self.rng = own_rng
        return scores

    def snapshot(self) -> dict[str, Array]:
        """What has been learnt. By default, the attributes that are numbers or arrays of them."""
        learnt = {}
        for name, value in vars(self).items():
            if name in {"problem", "rng", "parameters"} or name[0] == "_" or value is None:
                continue
            if name in self.parameters and value is self.parameters[name]:
                continue
            try:
                learnt[name] = np.array(value)
                is_plain = learnt[name].dtype.kind in "biufU"
            except Exception:  # Such as ragged lists, or a tensor that is being trained.
                is_plain = False
            if not is_plain:
                raise InputError(
                    f"{type(self).__name__}.{name} is not an array or a number, so it cannot be "
                    "saved; write snapshot() and restore(). If it holds nothing that is learnt, "
                    "start its name with _ to leave it out"
                )
        return learnt

    def restore(self, snapshot: dict[str, Array]) -> None:
        """Take up a snapshot, after `begin`."""
        for name, value in snapshot.items():
            keeps_array = value.ndim and not isinstance(getattr(self, name, None), list)
            setattr(self, name, value.copy() if keeps_array else value.tolist())

    def select_batch(self, contexts: Floats, open_arms: Mask) -> Ints:
        """Choose for several users, with no feedback in between."""
        return np.array([self.select(context, open_arms) for context in contexts])

    def update_batch(self, contexts: Floats, arms: Ints, rewards: Floats, open_arms: Mask) -> None:
        for context, arm, reward in zip(contexts, arms.tolist(), rewards.tolist(), strict=True):
            self.update(context, arm, reward)

    def patience(self) -> int:
        """How many rewards it gathers before it learns from any, so that they come as a batch."""
        return 1

    def check(self, problem: Problem) -> None:  # noqa: B027
        """Raise InputError if this policy cannot run on `problem`."""

    def warm_up(self, problem: Problem, visit: "Visits", open_arms: Mask) -> None:  # noqa: B027
        """Import or compile what a run needs, so that the first seed's time is like the others'."""

    def seconds_per_step(self, problem: Problem) -> float:
        """A rough cost, by which a sweep divides its work among workers."""
        return 2e-5

    @property
    def helper_cpus(self) -> int | None:
        """How many more CPUs it takes from Ray, or None if it does not use Ray itself."""
        return None

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Defaults that depend on other parameters."""
        return {}

    @classmethod
    @cache
    def schema(cls) -> type[Options]:
        fields: dict[str, Any] = {
            name: (hint, getattr(cls, name))
            for name, hint in get_type_hints(cls, include_extras=True).items()
            if hasattr(cls, name) and ClassVar not in (hint, get_origin(hint)) and name[0] != "_"
        }
        return create_model(cls.__name__, __base__=Options, **fields)
