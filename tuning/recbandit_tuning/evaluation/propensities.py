"""Players that also note each choice's propensity, for a run whose log is kept.

They make the same choices as the plain players. A policy that ranks has exact propensities. Any
other chooses again several times, from a stream of its own, and the propensity is the share of all
its choices that agree with the one shown. That is exact too, given those choices.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints, Mask
from recbandit_envs.core.compiled import inlined, kernel
from recbandit_envs.core.request import Request
from recbandit_envs.world.visits import Visits
from recbandit_tuning.evaluation.loop import Loop, compile_loop
from recbandit_tuning.evaluation.players import (
    BatchPlayer,
    Player,
    PythonPlayer,
    compiled_steps,
    player_for,
)
from recbandit_tuning.policies.batch import BatchPolicy
from recbandit_tuning.policies.best_arms import Rng, Scoreboard, best_arms
from recbandit_tuning.policies.built_in import BuiltInPolicy, traits
from recbandit_tuning.policies.choices import redrawn_slates
from recbandit_tuning.policies.compiled import Algorithm, CompiledPolicy
from recbandit_tuning.policies.policy import Policy
from recbandit_tuning.policies.ranked import chance_at
from recbandit_tuning.policies.sampling import sample_slates
from recbandit_tuning.policies.slate_chances import Drawn

REDRAW_SECONDS = 5.0
REDRAWS = (15, 199)
"""The fewest and the most for a step. Between them, a run's take about REDRAW_SECONDS."""


class Recorder:
    """`chances` has an entry for each row of the block that `player` is playing."""

    def __init__(self, policy: Policy, rng: Rng, steps_close_arms: bool) -> None:
        problem = policy.problem
        seconds = problem.steps * problem.slate * traits(policy).seconds_per_step(problem)
        self.redraws, self.rng = int(np.clip(REDRAW_SECONDS / seconds, *REDRAWS)), rng
        self.player, self._keeps_masks = self._player_for(policy), steps_close_arms

    def begin(self, visits: Visits) -> None:
        self.chances, self.offsets = np.ones(visits.offsets[-1]), visits.offsets
        self._masks = visits.masks.copy()

    def open_arms(self, visits: Visits, arms: Ints) -> Mask | None:
        """Rows x arms, once the block has been played."""
        return _offered(visits, self._masks, arms) if self._keeps_masks else None

    def note(self, step: int, slate: Ints, others: Ints) -> None:
        rows = slice(self.offsets[step], self.offsets[step + 1])
        self.chances[rows] = Drawn(np.vstack([others, slate])).chances(np.asarray(slate))

    def _player_for(self, policy: Policy) -> Player:
        if isinstance(policy, CompiledPolicy):
            return _Compiled(policy, self)
        if isinstance(policy, BatchPolicy):
            return _Batch(policy, self)
        return player_for(policy) if isinstance(policy, BuiltInPolicy) else _Python(policy, self)


@kernel
def _offered(visits: Visits, masks: Mask, arms: Ints) -> Mask:
    offered = np.empty((len(arms), masks.shape[1]), np.bool_)
    for step, mask in enumerate(visits.mask_index):
        rows = slice(visits.offsets[step], visits.offsets[step + 1])
        offered[rows] = masks[mask]
        for arm in arms[rows]:
            masks[mask, arm] = not visits.closes
    return offered


class _Python(PythonPlayer):
    def __init__(self, policy: Policy, recorder: Recorder) -> None:
        super().__init__(policy)
        self.recorder = recorder

    def choose(self, request: Request, step: int, slate: Ints) -> None:
        recorder = self.recorder
        others = redrawn_slates(self.policy, request, len(slate), recorder.redraws, recorder.rng)
        super().choose(request, step, slate)
        recorder.note(step, slate, others)


class _Batch(BatchPlayer):
    def __init__(self, policy: BatchPolicy, recorder: Recorder) -> None:
        super().__init__(policy)
        self.recorder = recorder

    def play(
        self, visits: Visits, arms: Ints, rewards: Floats, first: int, stop: int, cycle: int
    ) -> None:
        super().play(visits, arms, rewards, first, stop, cycle)
        recorder = self.recorder
        for step, open_arms in enumerate(self.offered):
            slate = arms[visits.offsets[first + step] : visits.offsets[first + step + 1]]
            draws = recorder.rng.random((recorder.redraws, len(slate), 2))
            others = sample_slates(self.preferences, step, open_arms, draws)
            recorder.note(first + step, slate, others)


class _Notes(NamedTuple):
    """What the compiled loop needs to work out propensities, and where it writes them."""

    state: Any
    share: float
    redraws: int
    """It is 0 for a policy that ranks."""
    rng: Rng
    board: Scoreboard
    other: Ints
    offsets: Ints
    chances: Floats


class _Compiled(Player):
    def __init__(self, policy: CompiledPolicy, recorder: Recorder) -> None:
        self.policy, self.recorder, self.loop = policy, recorder, _loop_for(policy.algorithm)

    def play(
        self, visits: Visits, arms: Ints, rewards: Floats, first: int, stop: int, cycle: int
    ) -> None:
        policy, recorder, share = self.policy, self.recorder, self.policy.random_share()
        redraws = recorder.redraws if share is None else 0
        scratch = (Scoreboard.empty(policy.problem.arms), np.empty(policy.problem.slate, np.int64))
        outputs = (recorder.offsets, recorder.chances)
        notes = _Notes(
            policy.ranking_state(), share or 0.0, redraws, recorder.rng, *scratch, *outputs
        )
        self.loop(((policy.unboxed(), notes),), visits, arms, rewards, first, stop, cycle)


@cache
def _loop_for(algorithm: Algorithm) -> Loop:
    (score, _), (plain_choose, plain_learn) = algorithm, compiled_steps(algorithm)

    @inlined
    def choose(player: Any, request: Request, step: int, slate: Ints) -> None:
        plain, (state, share, redraws, rng, board, other, offsets, chances) = player
        plain_choose(plain, request, step, slate)
        own, k = chances[offsets[step] : offsets[step + 1]], len(slate)
        for _ in range(max(redraws, 1)):
            score(state, request, k, rng, board.scores)
            best_arms(board, request.open_arms, rng, other[:k])
            for position in range(k):
                own[position] += other[position] == slate[position]
        for position, arm in enumerate(slate):
            if redraws:
                own[position] /= redraws + 1
            else:
                own[position] = chance_at(board.scores, request.open_arms, arm, position, share)

    @inlined
    def learn(player: Any, user: int, context: Floats, arm: int, reward: float) -> None:
        plain_learn(player[0], user, context, arm, reward)

    return compile_loop(choose, learn, [*algorithm, choose])
