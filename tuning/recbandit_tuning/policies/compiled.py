"""Policies whose logic is two numba functions over arrays.

The same two functions are compiled into the simulator's loop and into the methods that Python
calls.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numba.typed import List
from pydantic import Field

from recbandit_envs.core.arrays import Array, Floats, Ints, Mask
from recbandit_envs.core.compiled import inlined, kernel
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.log import Log
from recbandit_envs.core.problem import Problem
from recbandit_envs.core.request import UNKNOWN_USER, Request
from recbandit_tuning.policies.best_arms import Rng, Scoreboard, best_arm, best_arms
from recbandit_tuning.policies.built_in import BuiltInPolicy
from recbandit_tuning.policies.ranked import Ranked
from recbandit_tuning.policies.slate_chances import Drawn, Slates, WithRandom

MAX_STATE_BYTES = 4 * 2**30


class Algorithm(NamedTuple):
    score: Callable[[Any, Request, int, Rng, Floats], None]
    """(state, request, k, rng, scores): gives each open arm a score. The `k` highest are shown.

    An arm that cannot be among those may be given any score that keeps it out of them.
    """
    learn: Callable[[Any, int, Floats, int, float, Rng], None]
    """(state, user, context, arm, reward, rng): changes the state in place."""


class CompiledPolicy(BuiltInPolicy):
    algorithm: ClassVar[Algorithm]
    trains_on_history = True
    warm_start: bool = Field(True, description="Learn from the history before the first step")
    _state: Any

    @abstractmethod
    def initial_state(self) -> Any:
        """A NamedTuple of arrays, constants and other such tuples."""

    def learnt_state(self) -> Any:
        """The part of the state that learning changes, if any. A snapshot holds its arrays."""
        return self._state

    def start(self) -> None:
        self._state, self._box = self.initial_state(), None

    def select(self, context: Floats, open_arms: Mask | None = None) -> int:
        mask = np.ones(self.problem.arms, bool) if open_arms is None else open_arms
        context, mask = self.problem.checked_context(context), self.problem.checked_mask(mask)
        return _kernels(self.algorithm).select(self.boxed(), context, mask)

    def update(self, context: Floats, arm: int, reward: float) -> None:
        arm, reward = self.problem.checked_feedback(arm, reward)
        context = self.problem.checked_context(context)
        _kernels(self.algorithm).update(self.boxed(), context, arm, reward)

    def choose(self, request: Request, k: int) -> Ints:
        request = self.problem.checked_request(request, k)
        return _kernels(self.algorithm).choose(self.boxed(), *request, int(k))

    def learn(self, log: Log) -> None:
        self.problem.check_log(log)
        users, arms = (np.array(column, np.int64) for column in (log.user, log.arm))
        contexts, rewards = (np.array(c, np.float64, order="C") for c in (log.context, log.reward))
        _kernels(self.algorithm).learn(self.boxed(), users, contexts, arms, rewards)

    def slates(self, request: Request, k: int, draws: int, rng: Rng) -> Slates:
        request, share = self.problem.checked_request(request, k), self.random_share()
        board, slates = Scoreboard.empty(self.problem.arms), np.empty((draws, k), np.int64)
        redraw = _kernels(self.algorithm).redraw
        redraw(self.ranking_state(), rng, board, *request, slates if share is None else slates[:1])
        if share is None:
            return Drawn(slates)
        return WithRandom(Ranked(board.scores, request.open_arms, k), share, request.open_arms, k)

    def ranking_state(self) -> Any:
        """The state, with which it shows none of its `random_share`. The arrays are its own."""
        return self._state

    def tighten(self, rows_learnt: int) -> None:
        """Called now and then in a log, for work that speeds up scoring and changes no choice."""

    def snapshot(self) -> dict[str, Array]:
        own = {name: array.copy() for name, array in _arrays(self.learnt_state(), "state")}
        return super().snapshot() | own

    def restore(self, snapshot: dict[str, Array]) -> None:
        others = dict(snapshot)
        for name, array in _arrays(self.learnt_state(), "state"):
            array[...] = others.pop(name)
        super().restore(others)

    def warm_up(self) -> None:
        self.next_period()

    def seconds_per_step(self, problem: Problem) -> float:
        return 1e-7 + 1e-8 * problem.arms

    def boxed(self) -> Any:
        """A typed list whose one item is (state, rng, scoreboard), for passing to a kernel.

        Handing numba those three takes 20 microseconds, and handing it the list takes one.
        """
        if self._box is None:
            self._box = _kernels(self.algorithm).box(self.unboxed())
        return self._box

    def unboxed(self) -> tuple[Any, Rng, Scoreboard]:
        return self._state, self.rng, Scoreboard.empty(self.problem.arms)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_box": None}


def _arrays(state: Any, prefix: str) -> Iterator[tuple[str, Array]]:
    """The arrays in nested NamedTuples, with dotted names."""
    for name, value in state._asdict().items() if state else ():
        if isinstance(value, np.ndarray):
            yield f"{prefix}.{name}", value
        elif isinstance(value, tuple):
            yield from _arrays(value, f"{prefix}.{name}")


@inlined
def _require_finite(context: Floats) -> None:
    for value in context:
        if not np.isfinite(value):
            raise InputError("a context has a value that is not finite")


class _Kernels(NamedTuple):
    """The methods' compiled halves. Each is compiled when it is first called."""

    box: Any
    select: Any
    update: Any
    choose: Any
    redraw: Any
    learn: Any


@cache
def _kernels(algorithm: Algorithm) -> _Kernels:
    score, learn_one = algorithm

    def box(contents: Any) -> Any:
        return List([contents])

    def select(box: Any, context: Floats, open_arms: Mask) -> int:
        _require_finite(context)
        state, rng, board = box[0]
        score(state, Request(UNKNOWN_USER, context, open_arms), 1, rng, board.scores)
        return best_arm(board.scores, open_arms, rng)

    def update(box: Any, context: Floats, arm: int, reward: float) -> None:
        _require_finite(context)
        state, rng, _ = box[0]
        learn_one(state, UNKNOWN_USER, context, arm, reward, rng)

    def choose(box: Any, user: int, context: Floats, open_arms: Mask, k: int) -> Ints:
        (state, rng, board), slate = box[0], np.empty(k, np.int64)
        score(state, Request(user, context, open_arms), k, rng, board.scores)
        best_arms(board, open_arms, rng, slate)
        return slate

    def redraw(
        state: Any,
        rng: Rng,
        board: Scoreboard,
        user: int,
        context: Floats,
        mask: Mask,
        slates: Ints,
    ) -> None:
        for slate in slates:
            score(state, Request(user, context, mask), len(slate), rng, board.scores)
            best_arms(board, mask, rng, slate)

    def learn(box: Any, users: Ints, contexts: Floats, arms: Ints, rewards: Floats) -> None:
        state, rng, _ = box[0]
        for row in range(len(arms)):
            learn_one(state, users[row], contexts[row], arms[row], rewards[row], rng)

    functions: list[Any] = [box, select, update, choose, redraw, learn]
    return _Kernels(*(kernel(function, algorithm) for function in functions))
