"""A player fits one kind of policy to the simulator's loop."""

from abc import ABC, abstractmethod
from functools import cache
from typing import Any

from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.compiled import inlined
from recbandit_envs.core.log import Log
from recbandit_envs.core.request import Request
from recbandit_envs.world.visits import Visits, log_of, with_lists
from recbandit_tuning.evaluation.loop import (
    Choose,
    Learn,
    Loop,
    compile_loop,
    learn_nothing,
    make_loop,
)
from recbandit_tuning.evaluation.oracle import Oracle
from recbandit_tuning.policies.batch import BatchPolicy
from recbandit_tuning.policies.best_arms import Scoreboard, best_arms
from recbandit_tuning.policies.choices import checked_arm, checked_slate, select_slate
from recbandit_tuning.policies.compiled import Algorithm, CompiledPolicy
from recbandit_tuning.policies.methods import method, overrides
from recbandit_tuning.policies.policy import Policy
from recbandit_tuning.policies.sampling import sample_slate


class Player(ABC):
    batch_size = 1
    """Steps between updates, where feedback is not delayed."""
    learns_in_loop = True
    """Whether the loop can hand it one row at a time, which is far quicker than making a Log."""

    @abstractmethod
    def play(
        self, visits: Visits, arms: Ints, rewards: Floats, first: int, stop: int, cycle: int
    ) -> None:
        """Run the loop on the steps from `first` to `stop`. See `make_loop` for the rest."""

    def feedback(self, visits: Visits, arms: Ints, rewards: Floats, first: int, stop: int) -> Log:
        """What its policy should learn from, for steps that it has played."""
        return log_of(visits, arms, rewards, first, stop)


def player_for(policy: Policy) -> Player:
    """`policy` must have begun its run."""
    if isinstance(policy, CompiledPolicy):
        return CompiledPlayer(policy)
    if isinstance(policy, BatchPolicy):
        return BatchPlayer(policy)
    return OraclePlayer(policy) if isinstance(policy, Oracle) else PythonPlayer(policy)


class PythonPlayer(Player):
    """A user's policy, whose every choice is checked."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self.select = policy, method(policy, "select")
        self.update = method(policy, "update")
        self.writes_choose = overrides(policy, "choose")
        self.learns_in_loop = not overrides(policy, "learn")
        self.loop = make_loop(type(self).choose, PythonPlayer.learn)
        self._block: Visits | None = None

    def play(
        self, visits: Visits, arms: Ints, rewards: Floats, first: int, stop: int, cycle: int
    ) -> None:
        if visits is not self._block:  # A block can take a call for each of its steps.
            self._block, self._visits = visits, _for_python(visits)
            if not self.learns_in_loop:
                self._log = log_of(visits, arms, rewards, 0, len(visits.users))
        outputs: tuple[Any, Any] = (arms.data, rewards.data)
        self.loop(self, self._visits, *outputs, first, stop, cycle)

    def feedback(self, visits: Visits, arms: Ints, rewards: Floats, first: int, stop: int) -> Log:
        if self.learns_in_loop:
            return super().feedback(visits, arms, rewards, first, stop)
        rows = slice(self._visits.offsets[first], self._visits.offsets[stop])
        log = self._log[rows]
        log.arm, log.reward = arms[rows].copy(), rewards[rows].copy()
        return log

    def choose(self, request: Request, step: int, slate: Ints) -> None:
        if self.writes_choose:
            arms = checked_slate(self.policy, request, len(slate))
        elif len(slate) > 1:
            arms = select_slate(self.policy, self.select, request, len(slate))
        else:
            _, context, open_arms = request
            slate[0] = checked_arm(self.policy, self.select(context, open_arms.copy()), open_arms)
            return
        for position, arm in enumerate(arms):
            slate[position] = arm

    def learn(self, user: int, context: Floats, arm: int, reward: float) -> None:
        self.update(context, arm, reward)


def _for_python(visits: Visits) -> Visits:
    """The same visits in lists and memoryviews, which Python indexes faster than arrays."""
    columns: dict[str, Any] = {"contexts": list(visits.contexts), "grades": visits.grades.data}
    return with_lists(visits, "users", "offsets")._replace(**columns)


class CompiledPlayer(Player):
    def __init__(self, policy: CompiledPolicy) -> None:
        self.loop, self.box = _loop_for(policy.algorithm), policy.boxed()

    def play(
        self, visits: Visits, arms: Ints, rewards: Floats, first: int, stop: int, cycle: int
    ) -> None:
        self.loop(self.box, visits, arms, rewards, first, stop, cycle)


@cache
def _loop_for(algorithm: Algorithm) -> Loop:
    return compile_loop(*compiled_steps(algorithm), algorithm)


def compiled_steps(algorithm: Algorithm) -> tuple[Choose, Learn]:
    """For a player that is the tuple (state, rng, scoreboard)."""
    score, learn_one = algorithm

    @inlined
    def choose(player: Any, request: Request, step: int, slate: Ints) -> None:
        state, rng, board = player
        score(state, request, len(slate), rng, board.scores)
        best_arms(board, request.open_arms, rng, slate)

    @inlined
    def learn(player: Any, user: int, context: Floats, arm: int, reward: float) -> None:
        state, rng, _ = player
        learn_one(state, user, context, arm, reward, rng)

    return choose, learn


class BatchPlayer(Player):
    """An agent, which weighs the arms for all of the steps before the loop makes its choices."""

    learns_in_loop = False

    def __init__(self, policy: BatchPolicy) -> None:
        self.policy, self.batch_size = policy, policy.steps_per_batch()

    def play(
        self, visits: Visits, arms: Ints, rewards: Floats, first: int, stop: int, cycle: int
    ) -> None:
        contexts, masks = visits.contexts[first:stop], visits.masks[visits.mask_index[first:stop]]
        self.preferences = self.policy.preferences(contexts, masks, self.policy.problem.slate)
        self.offered = masks
        _batch_loop(((self.preferences, masks, first),), visits, arms, rewards, first, stop, cycle)

    def feedback(self, visits: Visits, arms: Ints, rewards: Floats, first: int, stop: int) -> Log:
        """With the open arms, which a policy gradient needs. It follows `play` of those steps."""
        log = super().feedback(visits, arms, rewards, first, stop)
        log.open_arms = self.offered[log.step - visits.first_step - first]
        return log


class OraclePlayer(Player):
    """The one player that is handed the grades, which are in the order of expected reward."""

    def __init__(self, policy: Oracle) -> None:
        self.rng, self.board = policy.rng, Scoreboard.empty(policy.problem.arms)

    def play(
        self, visits: Visits, arms: Ints, rewards: Floats, first: int, stop: int, cycle: int
    ) -> None:
        _oracle_loop(((visits, self.rng, self.board),), visits, arms, rewards, first, stop, cycle)


@inlined
def _sample(player: Any, request: Request, step: int, slate: Ints) -> None:
    """A user may have come earlier in the batch, so what is open now is noted in `offered`."""
    preferences, offered, first = player
    for arm, is_open in enumerate(request.open_arms):
        offered[step - first, arm] = is_open
    sample_slate(preferences, step - first, request.open_arms, slate)


@inlined
def _best_grades(player: Any, request: Request, step: int, slate: Ints) -> None:
    visits, rng, board = player
    grades = visits.grades[visits.grade_index[step]]
    for arm in range(len(grades)):  # A tie goes to the first arm, as it does in `regrets`.
        board.scores[arm] = grades[arm] - arm / len(grades)
    best_arms(board, request.open_arms, rng, slate)


_batch_loop = compile_loop(_sample, learn_nothing, [_sample])
_oracle_loop = compile_loop(_best_grades, learn_nothing, [_best_grades])
