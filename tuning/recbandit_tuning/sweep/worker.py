"""The Tune trainable. It assumes nothing about the driver's disk."""

import pickle
import sys
import time
import traceback
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import ray
from ray import tune

from recbandit_envs.core.errors import InputError
from recbandit_envs.core.log import Log
from recbandit_envs.core.problem import Problem
from recbandit_envs.world.environment import Environment
from recbandit_tuning.artifacts.parameter_files import paths_of
from recbandit_tuning.artifacts.snapshots import Snapshot, take_snapshot
from recbandit_tuning.artifacts.user_code import UserCode
from recbandit_tuning.evaluation.evaluator import each_seed
from recbandit_tuning.evaluation.outcomes import Outcomes, Totals
from recbandit_tuning.evaluation.simulation import evaluator_for, real_evaluator_for
from recbandit_tuning.policies.policy import Policy
from recbandit_tuning.policies.warm_start import trained_on_history
from recbandit_tuning.registry import make_policy
from recbandit_tuning.sweep.events import Event
from recbandit_tuning.sweep.plan import Bundle, Chunk
from recbandit_tuning.sweep.saved_policies import serving_environment
from recbandit_tuning.sweep.store import Store
from recbandit_tuning.sweep.trial import FIRST_FRESH_SEED

REPORT_SECONDS = 1.0
LIVE_SECONDS = 2.0


@dataclass(frozen=True)
class OpaqueBundle:
    """A bundle, wrapped so that Tune does not take it for a search space."""

    chunks: Bundle

    def __repr__(self) -> str:
        return self.chunks[0].trial.key


@dataclass(frozen=True)
class WorkerContext:
    """What every bundle of a sweep needs."""

    store: Store
    sweep_id: str
    environments: dict[str, Any]
    """References to pickled environments, so that Ray sends each to a node once."""
    code: dict[str, UserCode]
    files: dict[str, Any]
    """References to what Path parameters name, by the driver's path."""
    threads: int

    def problem_with_storage(self) -> str | None:
        """Why this node cannot use the sweep's folder, if it cannot."""
        try:
            if self.store.read_record().id == self.sweep_id:
                (self.store.folder / ".writable").write("")
                return None
            cause = "it holds another sweep there"
        except (OSError, ValueError) as error:
            cause = str(error)
        return (
            f"a worker on {ray.util.get_node_ip_address()} cannot reach {self.store.folder} "
            f"({cause}); give --out a folder that every node mounts, or an s3:// address"
        )


class _EventBuffer:
    """Gathers events, since each report to the driver makes the worker wait."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.sent = time.monotonic()

    def post(self, event: Event, urgent: bool = False) -> None:
        self.events.append(event)
        if urgent or time.monotonic() - self.sent > REPORT_SECONDS:
            self.send()

    def send(self) -> None:
        if self.events:
            tune.report({"events": pickle.dumps(self.events)})
        self.events, self.sent = [], time.monotonic()


_reached: set[str] = set()
"""The sweeps whose folders this worker has been able to use."""


def run_bundle(config: dict[str, Any], context: WorkerContext) -> None:
    sys.unraisablehook = _unless_exiting
    events = _EventBuffer()
    if context.sweep_id not in _reached:  # This node may have joined after the driver's check.
        if problem := context.problem_with_storage():
            events.post(Event("fatal", config["bundle"].chunks[0], problem), urgent=True)
            return
        _reached.add(context.sweep_id)
    for chunk in config["bundle"].chunks:
        event = _run_chunk(chunk, context, events)
        events.post(event)
        if event.kind == "fatal":
            break
    events.send()


def _unless_exiting(unraisable: Any) -> None:
    """Ray ends a worker by raising SystemExit, which prints a traceback if a finaliser gets it."""
    if unraisable.exc_type is not SystemExit:
        sys.__unraisablehook__(unraisable)


def _run_chunk(chunk: Chunk, context: WorkerContext, events: _EventBuffer) -> Event:
    trial, store = chunk.trial, context.store
    if not store.missing(trial.key, chunk.seeds):  # Before a worker died.
        return Event("done", chunk)
    environment = _environment(context.environments[trial.environment])
    last_shown, pulls = Totals(0, 0.0, 0.0), np.zeros(environment.open_arms.shape, np.int64)

    def show_progress(log: Log, totals: Totals) -> None:
        nonlocal last_shown
        if time.monotonic() - events.sent > LIVE_SECONDS:
            reward = (totals.reward - last_shown.reward) / (totals.steps - last_shown.steps)
            events.post(Event("live", chunk, (totals.steps, reward, totals.regret)), urgent=True)
            last_shown = totals

    def count_pulls(log: Log, totals: Totals) -> None:
        np.add.at(pulls, (log.period, log.arm), 1)

    try:
        if code := context.code.get(trial.policy):
            code.make_importable()
        paths = paths_of(make_policy(trial.policy, trial.parameters))
        copies = {name: _local_copy(context.files[path]) for name, path in paths.items()}
        policy = make_policy(trial.policy, trial.parameters | copies)
        find_evaluator = real_evaluator_for if trial.is_real_check else evaluator_for
        evaluator = find_evaluator(environment, trial.setting.conditions)
        assert evaluator
        watches = {} if trial.is_real_check else {0: show_progress, FIRST_FRESH_SEED: count_pulls}
        outcomes, snapshot = [], None
        for outcome in each_seed(evaluator, policy, chunk.seeds, watches, context.threads):
            outcomes.append(outcome)
            if outcome.seeds[0] == FIRST_FRESH_SEED and not trial.is_real_check:
                snapshot = _snapshot(policy, environment)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__}: {error} ({place.filename}, line {place.lineno})"
        return Event("failed", chunk, cause)
    try:
        if FIRST_FRESH_SEED in chunk.seeds and not trial.is_real_check:
            store.write_finalist(trial.key, pulls, snapshot)
        store.write(trial.key, chunk.seeds, Outcomes.join(outcomes, chunk.seeds))
    except OSError as error:
        advice = "finished results are kept, and the same command resumes"
        return Event("fatal", chunk, f"cannot write results: {error}; {advice}")
    return Event("done", chunk)


def _snapshot(policy: Policy, environment: Environment) -> Snapshot | None:
    """What a finalist is saved with: all of the real ratings if it can be, and else its run."""
    serving = serving_environment(policy, environment)
    if serving is not environment:
        problem = Problem.of(serving, policy.problem.steps, policy.problem.slate)
        policy = trained_on_history(policy, problem)
    try:
        return take_snapshot(policy, serving)
    except InputError:  # Its results count all the same. The driver says that it was not saved.
        return None


@cache
def _local_copy(reference: Any) -> Path:
    return ray.get(reference).local_copy()


@lru_cache(maxsize=2)
def _environment(reference: Any) -> Environment:
    return pickle.loads(ray.get(reference))
