"""The evaluator whose evidence is a live policy's log.

It estimates what a policy would have earned had it been trained on that log as it grew. One that
gathers its own feedback would explore in its own way, and a log cannot show that.
"""

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.compiled import kernel
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.problem import Problem
from recbandit_envs.core.real_log import LogBlock
from recbandit_envs.world.environment import Environment
from recbandit_tuning.conditions import Conditions
from recbandit_tuning.evaluation.evaluator import Evaluator, Watch, policy_stream
from recbandit_tuning.evaluation.feedback import FeedbackQueue
from recbandit_tuning.evaluation.measures import LOGGED_REWARD
from recbandit_tuning.evaluation.oracle import SimulationOnly
from recbandit_tuning.evaluation.outcomes import LoggedOutcomes, Totals, by_period, checkpoints
from recbandit_tuning.evaluation.people import deal
from recbandit_tuning.evaluation.replay_loop import Choices, Replayer, replayer_for
from recbandit_tuning.evaluation.reward_model import RewardModel, predict_and_learn
from recbandit_tuning.evaluation.tallies import GROUPS, Sums
from recbandit_tuning.policies.built_in import BuiltInPolicy, traits
from recbandit_tuning.policies.policy import Policy, begin

LEAST_USERS = 30
"""Fewer cannot stand for a population, so intervals are then over steps."""


class OffPolicy(Evaluator):
    """Its `steps` are the log's first rows, and `update_every` counts slates."""

    objective = LOGGED_REWARD

    def __init__(self, environment: Environment, conditions: Conditions) -> None:
        assert environment.log
        self.log, slate = environment.log, environment.log.slate
        if conditions.slate not in (Conditions.slate, slate):
            raise InputError(
                f"the log has slates of {slate}, so slate cannot be {conditions.slate}"
            )
        steps = min(conditions.steps, len(self.log))
        self.conditions = replace(conditions, steps=steps, slate=slate)
        self.problem = Problem.of(environment, steps, slate)
        users = self.problem.users
        groups = deal(np.ones(users, bool)) % GROUPS if users >= LEAST_USERS else np.full(users, -1)
        self._groups = np.append(groups, -1)
        """By user, and then for the unknown. It is -1 where the step decides the group."""
        self._latest: tuple[Policy, LoggedOutcomes] | None = None

    def check(self, policy: Policy) -> None:
        if isinstance(policy, SimulationOnly):
            raise InputError("this policy needs the reward of any arm, which a log does not have")
        traits(policy).check(self.problem)

    def is_repeatable(self, policy: Policy) -> bool:
        """A policy that ranks has exact chances, and learns the same rows whatever it chooses."""
        return traits(policy).random_share() is not None

    def seconds_per_seed(self, policy: Policy) -> float:
        problem = self.problem
        return problem.steps * (2e-7 + traits(policy).seconds_per_step(problem)) + 1e-3

    def warm_up(self, policy: Policy) -> None:
        if isinstance(policy, BuiltInPolicy):
            begin(policy, self.problem, 0).warm_up()
            self._run(policy, 0, None, rows=1)
            self._latest = None

    def __call__(self, policy: Policy, seed: int, watch: Watch | None = None) -> LoggedOutcomes:
        if not self.is_repeatable(policy):
            return self._run(policy, seed, watch, self.problem.steps)
        if self._latest and self._latest[0] is policy and not watch:
            return replace(self._latest[1], seeds=np.array([seed]), seconds=np.zeros(1))
        outcomes = replace(self._run(policy, 0, watch, self.problem.steps), seeds=np.array([seed]))
        self._latest = (policy, outcomes)
        return outcomes

    def _run(self, policy: Policy, seed: int, watch: Watch | None, rows: int) -> LoggedOutcomes:
        began, problem = time.perf_counter(), self.problem
        begin(policy, problem, policy_stream(seed))
        feedback, model, ends = FeedbackQueue(policy), RewardModel.of(problem), checkpoints(rows)
        by_group = np.zeros((2, GROUPS, len(Sums._fields)))
        by_stretch = np.zeros((len(ends), len(Sums._fields)))
        for block, found in self._replay(replayer_for(policy), feedback, rows):
            predictions = predict_and_learn(model, block, found.arms)
            _add(by_group, by_stretch, ends, self._groups, block, found.chances, predictions)
            if watch:
                so_far, shown = Sums.of(by_stretch.sum(axis=0)), block.log(0, len(found.arms))
                reward = so_far.weighted_rewards / so_far.weights if so_far.weights else np.nan
                shown.arm = found.arms
                watch(shown, Totals(int(so_far.rows), reward * so_far.rows, np.nan))
        feedback.finish(problem.periods - 1)
        return LoggedOutcomes(
            seeds=np.array([seed]),
            steps=ends[None],
            seconds=np.array([time.perf_counter() - began]),
            logs=by_period(feedback.period_logs),
            tallies=by_group[None],
            running=by_stretch.cumsum(axis=0)[None],
            scale=np.array([[problem.low, problem.high]]),
        )

    def _replay(
        self, player: Replayer, feedback: FeedbackQueue, rows: int
    ) -> Iterator[tuple[LogBlock, Choices]]:
        """The policy learns once in every `cycle` steps, as in a simulation."""
        update_every = self.conditions.update_every
        cycle = update_every if update_every > 1 else player.batch_size
        for block in self.log.blocks(rows, self.problem.features):
            steps, count = block.steps, len(block.steps)
            # Items that the log never shows are no arms, so a slate can lack its last places.
            last_places = np.count_nonzero(block.masks, axis=1)[block.mask_index] - 1
            np.minimum(block.positions, last_places, out=block.positions)
            found = Choices.wanted_for(block)
            first_cycle = -(-steps[0] // cycle) * cycle
            starts = steps.searchsorted(np.arange(first_cycle, steps[-1] + 2, cycle))
            whole = starts if player.learns_in_loop and len(starts) > 1 else starts[:0]
            cuts = np.union1d([0, count], whole[[0, -1]] if len(whole) else starts).tolist()
            for first, stop in pairwise(cuts):
                if steps[first] % cycle == 0:
                    feedback.deliver(block.period)
                if len(whole) and first == whole[0]:
                    player.replay(block, found, whole, learns=True)
                else:  # One cycle, or the part of it that lies in this block.
                    player.replay(block, found, np.array([first, stop]), learns=False)
                    feedback.hold(player.feedback(block, first, stop))
            yield block, found


@kernel
def _add(
    by_group: Floats,
    by_stretch: Floats,
    ends: Ints,
    groups: Ints,
    block: LogBlock,
    chances: Floats,
    predictions: Floats,
) -> None:
    """Add each row to its half of the log and its group, and to its stretch between checkpoints."""
    stretch = np.searchsorted(ends, block.first_row, "right")
    for row, reward in enumerate(block.rewards):
        weight, error = chances[row] / block.propensities[row], reward - predictions[0, row]
        values = Sums(
            rows=1.0,
            rewards=reward,
            squared_rewards=reward**2,
            squared_errors=error**2,
            weights=weight,
            squared_weights=weight**2,
            weighted_rewards=weight * reward,
            weighted_errors=weight * error,
            predictions=predictions[1, row],
        )
        number, group = block.first_row + row, groups[block.users[row]]
        group = block.steps[row] % by_group.shape[1] if group < 0 else group
        stretch += number == ends[stretch]
        half = int(2 * number >= ends[-1])
        for field in range(len(values)):
            by_group[half, group, field] += values[field]
            by_stretch[stretch, field] += values[field]
