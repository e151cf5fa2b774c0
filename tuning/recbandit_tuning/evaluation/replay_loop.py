"""The loop that takes a policy through a real log, and what fits each kind of policy to it.

At each row the policy chooses for that position, having learnt only from earlier steps. It then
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

    arms: Ints
    """What the policy would have shown at the row's position."""
    chances: Floats
    """Its chance of showing the logged arm there. For a policy that draws, it is 0 or 1."""


Judge = Callable[[Any, Request, int, int, int], tuple[int, float]]
"""(player, request, row, position, logged arm): that row's entries of Choices."""


def make_loop(judge: Judge, learn: Callable[..., None]) -> Callable[..., None]:
    def loop(player: Any, block: LogBlock, found: Choices, cuts: Ints, learns: bool) -> None:
        """Judge the rows between each of `cuts` and the next, and then perhaps learn from them."""
        users, contexts, arms = block.users, block.contexts, block.arms
        for cut in range(len(cuts) - 1):
            for row in range(cuts[cut], cuts[cut + 1]):
                request = Request(users[row], contexts[row], block.masks[block.mask_index[row]])
                verdict = judge(player, request, row, block.positions[row], arms[row])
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
        self.player, self.slate = PythonPlayer(policy), policy.problem.slate
        self.learns_in_loop = self.player.learns_in_loop
        self.loop, self._block = make_loop(self._judge, PythonPlayer.learn), None

    def replay(self, block: LogBlock, found: Choices, cuts: Ints, learns: bool) -> None:
        if block is not self._block:  # Python indexes lists several times as fast as arrays.
            names = ("users", "positions", "arms", "rewards", "mask_index")
            lists: dict[str, Any] = {name: getattr(block, name).tolist() for name in names}
            lists |= {"contexts": list(block.contexts.copy()), "masks": list(block.masks)}
            self._block, self._lists = block, block._replace(**lists)  # type: ignore[assignment]
        self.loop(self.player, self._lists, found, cuts.tolist(), learns)

    def _judge(
        self, player: PythonPlayer, request: Request, row: int, position: int, arm: int
    ) -> tuple[int, float]:
        size = min(self.slate, int(request.open_arms.sum())) if self.slate > 1 else 1
        slate: Any = [0] * size
        player.choose(request, row, slate)
        return slate[position], slate[position] == arm


class _Compiled(Replayer):
    def __init__(self, policy: CompiledPolicy) -> None:
        self.policy, self.loop = policy, _loop_for(policy.algorithm)
        self.scratch = (
            Scoreboard.empty(policy.problem.arms),
            np.empty(policy.problem.slate, np.int64),
        )

    def replay(self, block: LogBlock, found: Choices, cuts: Ints, learns: bool) -> None:
        policy = self.policy
        policy.tighten(block.first_row)
        player = (policy.ranking_state(), policy.rng, policy.random_share() or 0.0, *self.scratch)
        self.loop(player, block, found, cuts, learns)


@cache
def _loop_for(algorithm: Algorithm) -> Callable[..., None]:
    score, learn_one = algorithm

    @inlined
    def judge(
        player: Any, request: Request, row: int, position: int, arm: int
    ) -> tuple[int, float]:
        state, rng, share, board, slate = player
        score(state, request, position + 1, rng, board.scores)
        chance = chance_at(board.scores, request.open_arms, arm, position, share)
        if share and rng.random() < share:
            board.scores[:] = 0.0
        best_arms(board, request.open_arms, rng, slate[: position + 1])
        return slate[position], chance

    @inlined
    def learn(player: Any, user: int, context: Floats, arm: int, reward: float) -> None:
        learn_one(player[0], user, context, arm, reward, player[1])

    return _compiled(judge, learn, algorithm)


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
def _sample(player: Any, request: Request, row: int, position: int, arm: int) -> tuple[int, float]:
    preferences, first, slate = player
    sample_slate(preferences, row - first, request.open_arms, slate[: position + 1])
    return slate[position], 1.0 * (slate[position] == arm)


def _compiled(judge: Judge, learn: Callable[..., None], parts: Any) -> Callable[..., None]:
    loop = inlined(make_loop(judge, learn))

    def replay(player: Any, block: LogBlock, found: Choices, cuts: Ints, learns: bool) -> None:
        loop(player, block, found, cuts, learns)

    return kernel(replay, parts)


_batch_loop = _compiled(_sample, learn_nothing, [_sample])
