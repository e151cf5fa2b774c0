"""Policies whose logic is two numba steps over array state.

The same two steps are compiled into the simulator's loop and into the methods called from Python.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numba.typed import List

from recbandit_envs.arrays import Array, Floats, Ints, Mask
from recbandit_envs.compiled import kernel, step
from recbandit_envs.errors import InputError
from recbandit_envs.traffic import Visits, pay
from recbandit_tuning.policies.policy import Policy
from recbandit_tuning.policies.problem import Problem

Rng = np.random.Generator


class Steps(NamedTuple):
    score: Callable[[Any, Floats, Mask, Rng, Floats], None]
    """(state, context, open arms, rng, scores): scores the open arms. The highest is chosen."""
    learn: Callable[[Any, Floats, int, float, Rng], None]
    """(state, context, arm, reward, rng): changes the state in place."""


class CompiledPolicy(Policy):
    """`start` sets `self._state` to a NamedTuple of arrays and constants."""

    steps: ClassVar[Steps]
    _state: Any

    def begin(self, problem: Problem, seed: int | Rng | None = None) -> Self:
        self._box = None
        return super().begin(problem, seed)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_box": None}

    def select(self, context: Floats, open_arms: Mask | None = None) -> int:
        mask = np.ones(self.problem.arms, bool) if open_arms is None else self._mask(open_arms)
        return self._kernels.select(self._boxed(), self._shaped(context), mask)

    def update(self, context: Floats, arm: int, reward: float) -> None:
        arm, reward = self.problem.feedback(arm, reward)
        self._kernels.update(self._boxed(), self._shaped(context), arm, reward)

    def select_batch(self, contexts: Floats, open_arms: Mask) -> Ints:
        features = self._shaped(contexts, rank=2)
        return self._kernels.select_all(self._boxed(), features, self._mask(open_arms))

    def update_batch(self, contexts: Floats, arms: Ints, rewards: Floats, open_arms: Mask) -> None:
        features = self._shaped(contexts, rank=2)
        arms, rewards = np.array(arms, np.int64), np.array(rewards, np.float64)
        known = ((arms >= 0) & (arms < self.problem.arms)).all() and np.isfinite(rewards).all()
        if not (known and len(features) == len(arms) == len(rewards)):
            raise InputError("each context needs the position of an arm, and a finite reward")
        self._kernels.update_all(self._boxed(), features, arms, rewards)

    def play(self, visits: Visits, open_arms: Mask, cycle: int) -> tuple[Ints, Floats]:
        """Choose for each visit, and learn after every `cycle` of them."""
        return self._kernels.play(self._boxed(), visits, open_arms, cycle)

    def warm_up(self, problem: Problem, visit: Visits, open_arms: Mask) -> None:
        self.begin(problem, 0).play(visit, open_arms, 1)
        self.next_period()

    def snapshot(self) -> dict[str, Array]:
        own = {f"state.{name}": array.copy() for name, array in self.saved_arrays().items()}
        return super().snapshot() | own

    def restore(self, snapshot: dict[str, Array]) -> None:
        others = dict(snapshot)
        for name, array in self.saved_arrays().items():
            array[...] = others.pop(f"state.{name}")
        super().restore(others)

    def seconds_per_step(self, problem: Problem) -> float:
        return 1e-7 + 1e-8 * problem.arms

    def saved_arrays(self) -> dict[str, Array]:
        """The parts of the state that a snapshot holds, as views."""
        return {k: v for k, v in self._state._asdict().items() if isinstance(v, np.ndarray)}

    @property
    def _kernels(self) -> "_Kernels":
        return _compile(self.steps)

    def _boxed(self) -> Any:
        # Handing numba a Generator and a state takes 20 microseconds, and a list of them, 1.
        if self._box is None:
            self._box = self._kernels.box(self._state, self.rng)
        return self._box

    def _shaped(self, contexts: Floats, rank: int = 1) -> Floats:
        """Compiled code does not check bounds, so what comes from Python is checked here."""
        values = np.array(contexts, np.float64, order="C")
        if values.ndim != rank or values.shape[-1] != self.problem.features:
            raise InputError(f"a context has {self.problem.features} values, not {values.shape}")
        return values

    def _mask(self, open_arms: Mask) -> Mask:
        mask = np.array(open_arms, bool)
        if mask.shape != (self.problem.arms,):
            raise InputError(f"open_arms has {self.problem.arms} values, not {mask.shape}")
        return mask


@step
def best_open_arm(scores: Floats, open_arms: Mask, rng: Rng) -> int:
    """The open arm with the highest score. Each of several has the same chance."""
    # Written without branches on the scores, which are random and so cannot be predicted.
    top, ties, positions, invalid = -np.inf, 0, 0, False
    for arm in range(len(scores)):
        top = max(top, scores[arm] if open_arms[arm] else -np.inf)
    for arm in range(len(scores)):
        is_top = open_arms[arm] & (scores[arm] == top)
        ties += is_top
        positions += arm * is_top
        invalid |= open_arms[arm] & np.isnan(scores[arm])
    if invalid:
        raise FloatingPointError("an arm's score is NaN")
    if ties == 0:
        raise ValueError("no arm is open")
    if ties == 1:
        return positions
    best, left = -1, int(rng.random() * ties)
    while left >= 0:
        best += 1
        left -= open_arms[best] & (scores[best] == top)
    return best


@step
def _require_finite(contexts: Floats) -> None:
    for value in contexts.flat:
        if not np.isfinite(value):
            raise InputError("a context has a value that is not finite")


class _Kernels(NamedTuple):
    box: Any
    select: Any
    update: Any
    select_all: Any
    update_all: Any
    play: Any


@cache
def _compile(steps: Steps) -> _Kernels:
    score, learn = steps

    def box(state: Any, rng: Rng) -> Any:
        return List([(state, rng)])

    def select(box: Any, context: Floats, open_arms: Mask) -> int:
        _require_finite(context)
        (state, rng), scores = box[0], np.empty(len(open_arms))
        score(state, context, open_arms, rng, scores)
        return best_open_arm(scores, open_arms, rng)

    def update(box: Any, context: Floats, arm: int, reward: float) -> None:
        _require_finite(context)
        state, rng = box[0]
        learn(state, context, arm, reward, rng)

    def select_all(box: Any, contexts: Floats, open_arms: Mask) -> Ints:
        _require_finite(contexts)
        state, rng = box[0]
        scores, arms = np.empty(len(open_arms)), np.empty(len(contexts), np.int64)
        for t in range(len(contexts)):
            score(state, contexts[t], open_arms, rng, scores)
            arms[t] = best_open_arm(scores, open_arms, rng)
        return arms

    def update_all(box: Any, contexts: Floats, arms: Ints, rewards: Floats) -> None:
        _require_finite(contexts)
        state, rng = box[0]
        for t in range(len(contexts)):
            learn(state, contexts[t], arms[t], rewards[t], rng)

    def play(box: Any, visits: Visits, open_arms: Mask, cycle: int) -> tuple[Ints, Floats]:
        contexts, rows, grades, _, luck, cumulative, levels = visits
        (state, rng), scores = box[0], np.empty(len(open_arms))
        arms, rewards = np.empty(len(contexts), np.int64), np.empty(len(contexts))
        for first in range(0, len(contexts), cycle):
            for t in range(first, first + cycle):
                score(state, contexts[t], open_arms, rng, scores)
                arms[t] = best_open_arm(scores, open_arms, rng)
                rewards[t] = pay(cumulative, levels, grades[rows[t], arms[t]], luck[t])
            for t in range(first, first + cycle):
                learn(state, contexts[t], arms[t], rewards[t], rng)
        return arms, rewards

    functions: list[Any] = [box, select, update, select_all, update_all, play]
    for function in functions:
        # numba names cache files after the function. Processes that compiled two policies under
        # one name at the same moment could each load the other's code.
        owners = (f"{part.__module__.rpartition('.')[2]}.{part.__name__}" for part in steps)
        function.__qualname__ = ".".join([*owners, function.__name__])
    return _Kernels(*map(kernel, functions))
