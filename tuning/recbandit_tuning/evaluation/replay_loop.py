"""The loop that takes a policy through a real log, and what fits each kind of policy to it.

At each request the policy chooses a slate, having learnt only from earlier steps. It then
learns from what the log showed, whatever it chose itself.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.compiled import inlined, kernel
from recbandit_envs.core.log import Log
from recbandit_envs.core.real_log import LogBlock
from recbandit_envs.core.request import Request
from recbandit_tuning.evaluation.loop import learn_nothing
from recbandit_tuning.evaluation.players import PythonPlayer
from recbandit_tuning.policies.batch import BatchPolicy
from recbandit_tuning.policies.best_arms import Scoreboard, best_arms
from recbandit_tuning.policies.compiled import Algorithm, CompiledPolicy
from recbandit_tuning.policies.policy import Policy
from recbandit_tuning.policies.ranked import chance_at
from recbandit_tuning.policies.sampling import sample_slate


class Choices(NamedTuple):
    """By row of a block."""

    places: Ints
    """How long a slate to choose. It is 0 if the row has the same request as the one before."""
    arms: Ints
    """What the policy would have shown at the row's position."""
    chances: Floats
    """Its chance of showing the logged arm there. For a policy that draws, it is 0 or 1."""

    @staticmethod
    def wanted_for(block: LogBlock) -> "Choices":
        count = len(block.steps)
        rows = np.flatnonzero(np.diff(block.steps) == 0)  # Each has a next in its step.
        is_same = (block.contexts[rows] == block.contexts[rows + 1]).all(axis=1)
        for column in (block.users, block.mask_index):
            is_same &= column[rows] == column[rows + 1]
        firsts, places = np.delete(np.arange(count), rows[is_same] + 1), np.zeros(count, np.int64)
        places[firsts] = np.maximum.reduceat(block.positions, firsts) + 1
        return Choices(places, np.empty(count, np.int64), np.empty(count))


Choose = Callable[[Any, Request, int, int], None]
"""(player, request, row, places): the player keeps a slate of at least so many places."""
Judge = Callable[[Any, Request, int, int], tuple[int, float]]
"""(player, request, position, logged arm): by that slate, a row's arm and chance."""


def make_loop(choose: Choose, judge: Judge, learn: Callable[..., None]) -> Callable[..., None]:
    def loop(player: Any, block: LogBlock, found: Choices, cuts: Ints, learns: bool) -> None:
        """Judge the rows between each of `cuts` and the next, and then perhaps learn from them."""
        users, contexts, arms = block.users, block.contexts, block.arms
        for cut in range(len(cuts) - 1):
            for row in range(cuts[cut], cuts[cut + 1]):
                request = Request(users[row], contexts[row], block.masks[block.mask_index[row]])
                if found.places[row]:
                    choose(player, request, row, found.places[row])
                verdict = judge(player, request, block.positions[row], arms[row])
                found.arms[row], found.chances[row] = verdict
            if learns:
                for row in range(cuts[cut], cuts[cut + 1]):
                    learn(player, users[row], contexts[row], arms[row], block.rewards[row])

    return loop


class Replayer(ABC):
    batch_size = 1
    """As for a Player, and so is the next."""
    learns_in_loop = True

    @abstractmethod
    def replay(self, block: LogBlock, found: Choices, cuts: Ints, learns: bool) -> None: ...

    def feedback(self, block: LogBlock, first: int, stop: int) -> Log:
        return block.log(first, stop)


def replayer_for(policy: Policy) -> Replayer:
    """`policy` must have begun its run."""
    if isinstance(policy, CompiledPolicy):
        return _Compiled(policy)
    return _Batch(policy) if isinstance(policy, BatchPolicy) else _Python(policy)


class _Python(Replayer):
    """It is asked for a whole slate, since it may choose that as one."""

    def __init__(self, policy: Policy) -> None:
        self.player, self.size = PythonPlayer(policy), policy.problem.slate
        self.slate: Any = []
        self.learns_in_loop = self.player.learns_in_loop
        self.loop, self._block = make_loop(self._choose, self._judge, PythonPlayer.learn), None

    def replay(self, block: LogBlock, found: Choices, cuts: Ints, learns: bool) -> None:
        if block is not self._block:  # Python indexes lists several times as fast as arrays.
            names = ("users", "positions", "arms", "rewards", "mask_index")
            lists: dict[str, Any] = {name: getattr(block, name).tolist() for name in names}
            lists |= {"contexts": list(block.contexts.copy()), "masks": list(block.masks)}
            self._block, self._lists = block, block._replace(**lists)  # type: ignore[assignment]
        self.loop(self.player, self._lists, found, cuts.tolist(), learns)

    def _choose(self, player: PythonPlayer, request: Request, row: int, places: int) -> None:
        self.slate = [0] * (min(self.size, int(request.open_arms.sum())) if self.size > 1 else 1)
        player.choose(request, row, self.slate)

    def _judge(self, _: Any, request: Request, position: int, arm: int) -> tuple[int, float]:
        return self.slate[position], self.slate[position] == arm


class _Compiled(Replayer):
    def __init__(self, policy: CompiledPolicy) -> None:
        self.policy, self.loop = policy, _loop_for(policy.algorithm)
        scored, all_tied = (Scoreboard.empty(policy.problem.arms) for _ in range(2))
        self.scratch = (scored, all_tied, np.empty(policy.problem.slate, np.int64))

    def replay(self, block: LogBlock, found: Choices, cuts: Ints, learns: bool) -> None:
        policy = self.policy
        policy.tighten(block.first_row)
        player = (policy.ranking_state(), policy.rng, policy.random_share() or 0.0, *self.scratch)
        self.loop(player, block, found, cuts, learns)


@cache
def _loop_for(algorithm: Algorithm) -> Callable[..., None]:
    score, learn_one = algorithm

    @inlined
    def choose(player: Any, request: Request, row: int, places: int) -> None:
        state, rng, share, scored, all_tied, slate = player
        score(state, request, places, rng, scored.scores)
        board = all_tied if share and rng.random() < share else scored
        best_arms(board, request.open_arms, rng, slate[:places])

    @inlined
    def judge(player: Any, request: Request, position: int, arm: int) -> tuple[int, float]:
        _, _, share, scored, _, slate = player
        return slate[position], chance_at(scored.scores, request.open_arms, arm, position, share)

    @inlined
    def learn(player: Any, user: int, context: Floats, arm: int, reward: float) -> None:
        learn_one(player[0], user, context, arm, reward, player[1])

    return _compiled(choose, judge, learn, algorithm)


class _Batch(Replayer):
    learns_in_loop = False

    def __init__(self, policy: BatchPolicy) -> None:
        self.policy, self.batch_size = policy, policy.steps_per_batch()

    def replay(self, block: LogBlock, found: Choices, cuts: Ints, learns: bool) -> None:
        rows, slate = slice(cuts[0], cuts[-1]), self.policy.problem.slate
        masks = block.masks[block.mask_index[rows]]
        preferences = self.policy.preferences(block.contexts[rows], masks, slate)
        _batch_loop((preferences, cuts[0], np.empty(slate, np.int64)), block, found, cuts, False)

    def feedback(self, block: LogBlock, first: int, stop: int) -> Log:
        log = block.log(first, stop)
        log.open_arms = block.masks[block.mask_index[first:stop]]
        return log


@inlined
def _sample(player: Any, request: Request, row: int, places: int) -> None:
    preferences, first, slate = player
    sample_slate(preferences, row - first, request.open_arms, slate[:places])


@inlined
def _as_drawn(player: Any, request: Request, position: int, arm: int) -> tuple[int, float]:
    shown = player[2][position]
    return shown, 1.0 * (shown == arm)


def _compiled(
    choose: Choose, judge: Judge, learn: Callable[..., None], parts: Any
) -> Callable[..., None]:
    loop = inlined(make_loop(choose, judge, learn))

    def replay(player: Any, block: LogBlock, found: Choices, cuts: Ints, learns: bool) -> None:
        loop(player, block, found, cuts, learns)

    return kernel(replay, parts)


_batch_loop = _compiled(_sample, _as_drawn, learn_nothing, [_sample])
