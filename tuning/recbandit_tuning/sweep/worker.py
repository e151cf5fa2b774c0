"""The Tune trainable. It assumes nothing about the driver's disk."""

import pickle
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import ray

from recbandit_envs.core.errors import InputError, cause_of
from recbandit_envs.core.problem import Problem
from recbandit_envs.world.environment import Environment
from recbandit_tuning.artifacts.parameter_files import paths_of
from recbandit_tuning.artifacts.snapshots import Snapshot, take_snapshot
from recbandit_tuning.artifacts.user_code import UserCode
from recbandit_tuning.conditions import Conditions
from recbandit_tuning.evaluation.evaluator import Evaluator, each_seed
from recbandit_tuning.evaluation.evidence import evaluator_for, real_evaluator_for
from recbandit_tuning.evaluation.outcomes import Outcomes
from recbandit_tuning.policies.policy import Policy
from recbandit_tuning.policies.warm_start import trained_on_history
from recbandit_tuning.registry import make_policy
from recbandit_tuning.sweep.bundles import Bundle, Chunk
from recbandit_tuning.sweep.events import Event
from recbandit_tuning.sweep.reporter import (
    REPORT_SECONDS,
    EventBuffer,
    OutputTail,
    Recalled,
    Watcher,
)
from recbandit_tuning.sweep.saved_policies import serving_environment
from recbandit_tuning.sweep.store import Store
from recbandit_tuning.sweep.trial import FIRST_FRESH_SEED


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
    """What `shared` gave, so that Ray sends each to a node once."""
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


_output = OutputTail()
"""One for the process, since a policy's module may keep the stream that it was imported with."""
_reached: set[str] = set()
"""The sweeps whose folders this worker has been able to use."""


def run_bundle(config: dict[str, Any], context: WorkerContext) -> None:
    sys.unraisablehook = _unless_exiting
    try:
        _run_chunks(config["bundle"].chunks, context)
    except Recalled:
        sys.exit(0)


def _run_chunks(chunks: Bundle, context: WorkerContext) -> None:
    events = EventBuffer()
    if context.sweep_id not in _reached:  # This node may have joined after the driver's check.
        if problem := context.problem_with_storage():
            events.post(Event("fatal", chunks[0], problem), urgent=True)
            return
        _reached.add(context.sweep_id)
    if chunks[0].trial.is_users:
        worker = ray.get_runtime_context().current_actor
        events.post(Event("started", chunks[0], worker), urgent=True)
    for chunk in chunks:
        began = time.monotonic()
        event = _run_chunk(chunk, context, events)
        # After a long chunk, the driver may have sent the rest elsewhere.
        events.post(event, urgent=event.kind != "done" or time.monotonic() - began > REPORT_SECONDS)
        if event.kind == "fatal":
            break
    if events.events:
        events.send()


def _unless_exiting(unraisable: Any) -> None:
    """Ray ends a worker by raising SystemExit, which prints a traceback if a finaliser gets it."""
    if unraisable.exc_type is not SystemExit:
        sys.__unraisablehook__(unraisable)


def _run_chunk(chunk: Chunk, context: WorkerContext, events: EventBuffer) -> Event:
    trial, store = chunk.trial, context.store
    if not store.missing(trial.key, chunk.seeds):  # Another worker was given it too.
        return Event("done", chunk)
    environment = _environment(context.environments[trial.environment])
    watcher, failure = Watcher(chunk, environment, events), None
    try:
        with redirect_stdout(_output.stream), redirect_stderr(_output.stream):
            outcomes, snapshot = _evaluate(chunk, context, environment, watcher)
    except Recalled:
        raise
    except BaseException as error:  # A user's code can raise anything, or call sys.exit.
        failure = Event("failed", chunk, cause_of(error))
    try:
        if (printed := _output.take()) and trial.is_users:
            events.post(
                Event("printed", chunk, store.write_output(trial.key, chunk.seeds, printed))
            )
        if failure:
            return failure
        if FIRST_FRESH_SEED in chunk.seeds and not trial.is_real_check:
            store.write_finalist(trial.key, watcher.pulls, snapshot)
        store.write(trial.key, chunk.seeds, outcomes)
    except OSError as error:
        advice = "finished results are kept, and the same command resumes"
        return Event("fatal", chunk, f"cannot write results: {error}; {advice}")
    return Event("done", chunk)


def _evaluate(
    chunk: Chunk, context: WorkerContext, environment: Environment, watcher: Watcher
) -> tuple[Outcomes, Snapshot | None]:
    trial = chunk.trial
    if code := context.code.get(trial.policy):
        code.make_importable()
    paths = paths_of(make_policy(trial.policy, trial.parameters))
    copies = {name: _local_copy(context.files[path]) for name, path in paths.items()}
    policy = make_policy(trial.policy, trial.parameters | copies)
    evaluator = _evaluator(environment, trial.setting.conditions, trial.is_real_check)
    outcomes, snapshot = [], None
    for outcome in each_seed(evaluator, policy, chunk.seeds, watcher.by_seed, context.threads):
        outcomes.append(outcome)
        if outcome.seeds[0] == FIRST_FRESH_SEED and not trial.is_real_check:
            snapshot = _snapshot(policy, environment)
    return Outcomes.join(outcomes, chunk.seeds), snapshot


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


def shared(environment: Environment) -> Any:
    """A reference from which each worker makes its copy. A node's workers share a log's rows."""
    without_rows = replace(environment, log=None) if environment.log else environment
    return ray.put((pickle.dumps(without_rows), environment.log))


@lru_cache(maxsize=4)
def _evaluator(environment: Environment, conditions: Conditions, is_real: bool) -> Evaluator:
    """It is kept for the next chunk, with the warm starts that it has made."""
    evaluator = (real_evaluator_for if is_real else evaluator_for)(environment, conditions)
    assert evaluator
    return evaluator


@cache
def _local_copy(reference: Any) -> Path:
    return ray.get(reference).local_copy()


@lru_cache(maxsize=2)
def _environment(reference: Any) -> Environment:
    pickled, log = ray.get(reference)
    environment = pickle.loads(pickled)
    return replace(environment, log=log) if log else environment
