"""The evaluator whose feedback comes from an environment's reward: a model, or held-out ratings."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.problem import Problem
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.passes import pass_length, visit_counts
from recbandit_envs.world.traffic import Traffic, even_periods
from recbandit_envs.world.visits import Visits, log_of, regrets, step_rewards
from recbandit_tuning.conditions import Conditions
from recbandit_tuning.evaluation.evaluator import (
    PROPENSITY_STREAM,
    Evaluator,
    LogKeeper,
    Watch,
    policy_stream,
)
from recbandit_tuning.evaluation.feedback import FeedbackQueue
from recbandit_tuning.evaluation.loop import NO_LEARNING
from recbandit_tuning.evaluation.measures import REAL_REGRET, REGRET
from recbandit_tuning.evaluation.oracle import SelfPlaying
from recbandit_tuning.evaluation.outcomes import Ledger, Outcomes, Played
from recbandit_tuning.evaluation.people import deal
from recbandit_tuning.evaluation.players import player_for
from recbandit_tuning.evaluation.propensities import Recorder
from recbandit_tuning.policies.built_in import BuiltInPolicy, traits
from recbandit_tuning.policies.policy import Policy, begin
from recbandit_tuning.policies.warm_start import WarmStarter

MAX_HELD_REWARDS = 10**7


class Simulation(Evaluator):
    def __init__(self, environment: Environment, conditions: Conditions) -> None:
        periods, arms = even_periods(environment), len(environment.arm_ids)
        if conditions.steps < periods:
            raise InputError(f"steps must be at least {periods}, one for each period")
        if conditions.slate > arms:
            raise InputError(f"a slate of {conditions.slate} is more than the {arms} arms")
        conditions = within_a_pass(environment, conditions)
        if min(conditions.steps, conditions.update_every) * conditions.slate > MAX_HELD_REWARDS:
            raise InputError(f"update_every x slate is over the limit of {MAX_HELD_REWARDS:,}")
        self.environment, self.conditions = environment, conditions
        self.problem = Problem.of(environment, conditions.steps, conditions.slate)
        self.objective, self._groups = REGRET, None
        if environment.is_observed:
            self.objective = REAL_REGRET
            self._groups = deal(visit_counts(environment, conditions.slate) > 0)
        self._warm_start = WarmStarter()

    def check(self, policy: Policy) -> None:
        if self.conditions.update_every > 1 and isinstance(policy, SelfPlaying):
            raise InputError("this policy gathers its own feedback, so update_every must be 1")
        traits(policy).check(self.problem)

    def seconds_per_seed(self, policy: Policy) -> float:
        problem = self.problem
        grading = 0 if self.environment.has_grade_table else 1e-8 * problem.arms
        grading += 3e-9 * problem.arms * self.environment.has_passes
        per_step = problem.slate * traits(policy).seconds_per_step(problem) + grading
        return problem.steps * per_step + 1e-4 * problem.periods

    def warm_up(self, policy: Policy) -> None:
        if isinstance(policy, BuiltInPolicy) and not isinstance(policy, SelfPlaying):
            begin(policy, self.problem, 0).warm_up()
            list(self._play(policy, [self._traffic(0).draw(1)], FeedbackQueue(policy), False))

    def __call__(self, policy: Policy, seed: int, watch: Watch | None = None) -> Outcomes:
        began = time.perf_counter()
        begin(policy, self.problem, policy_stream(seed))
        self._warm_start(policy)
        feedback, ledger = FeedbackQueue(policy), Ledger(self.problem.steps, self._groups)
        if isinstance(policy, SelfPlaying):
            run = policy.play(self.environment, seed)
        else:
            blocks, recorder = self._traffic(seed).blocks(self.problem.steps), None
            if isinstance(watch, LogKeeper):
                stream = policy_stream(seed, PROPENSITY_STREAM)
                recorder = Recorder(policy, stream, self.environment.closes_arms)
            run = self._play(policy, blocks, feedback, watch is not None, recorder)
        for played in run:
            ledger.add(played)
            if watch and played.log:
                watch(played.log, ledger.totals)
        feedback.finish(self.problem.periods - 1)
        return ledger.outcomes(seed, time.perf_counter() - began, feedback.period_logs)

    def _traffic(self, seed: int) -> Traffic:
        """The same for every policy."""
        return Traffic(self.environment, np.random.default_rng(seed), self.problem.slate)

    def _play(
        self,
        policy: Policy,
        blocks: Iterable[Visits],
        feedback: FeedbackQueue,
        keep_log: bool,
        recorder: Recorder | None = None,
    ) -> Iterator[Played]:
        """Send each block through the loop. The policy learns once in every `cycle` steps."""
        player = recorder.player if recorder else player_for(policy)
        update_every = self.conditions.update_every
        cycle = update_every if update_every > 1 else player.batch_size
        for visits in blocks:
            steps, rows = len(visits.users), visits.offsets[-1]
            block = (visits, np.empty(rows, np.int64), np.empty(rows))
            if recorder:
                recorder.begin(visits)
            first = 0
            while first < steps:
                into_cycle = (visits.first_step + first) % cycle
                if not into_cycle:
                    feedback.deliver(visits.period)
                if player.learns_in_loop and not into_cycle and steps - first >= cycle:
                    stop = steps - (steps - first) % cycle
                    player.play(*block, first, stop, cycle)
                else:  # One cycle, or the part of it that lies in this block.
                    stop = min(steps, first + cycle - into_cycle)
                    player.play(*block, first, stop, NO_LEARNING)
                    feedback.hold(player.feedback(*block, first, stop))
                first = stop
            played = played_steps(*block, 0, steps, keep_log)
            if recorder and (log := played.log):
                log.propensity, log.open_arms = (
                    recorder.chances,
                    recorder.open_arms(visits, log.arm),
                )
            yield played


def within_a_pass(environment: Environment, conditions: Conditions) -> Conditions:
    """A run is at most one pass, where there are passes, so more steps than that are cut."""
    if not environment.has_passes:
        return conditions
    steps = min(conditions.steps, pass_length(environment, conditions.slate))
    return replace(conditions, steps=steps)


def played_steps(
    visits: Visits, arms: Ints, rewards: Floats, first: int, stop: int, keep_log: bool
) -> Played:
    """The steps from `first` to `stop`, given the arm and the reward of every row."""
    return Played(
        rewards=step_rewards(visits, rewards, first, stop),
        regrets=regrets(visits, arms, first, stop),
        users=visits.users[first:stop],
        log=log_of(visits, arms, rewards, first, stop) if keep_log else None,
    )
