"""The Tune trainable. It assumes nothing about the driver's disk."""

import pickle
import sys
import time
import traceback
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import ray
from ray import tune

from recbandit_envs.arrays import Array, Ints
from recbandit_envs.environment import Environment
from recbandit_envs.errors import InputError
from recbandit_tuning.policies import make_policy
from recbandit_tuning.policies.policy import Policy
from recbandit_tuning.policies.snapshots import whole_snapshot
from recbandit_tuning.simulation.simulator import Progress, simulate
from recbandit_tuning.sweep.events import Event
from recbandit_tuning.sweep.plan import Bundle, Chunk
from recbandit_tuning.sweep.store import Store
from recbandit_tuning.sweep.trial import FIRST_FRESH_SEED
from recbandit_tuning.sweep.user_code import UserCode

REPORT_SECONDS = 1.0
LIVE_SECONDS = 2.0


@dataclass(frozen=True)
class Parcel:
    """A bundle, wrapped so that Tune does not take it for a search space."""

    chunks: Bundle

    def __repr__(self) -> str:
        return self.chunks[0].trial.key


@dataclass(frozen=True)
class Supplies:
    """What every bundle of a sweep needs."""

    store: Store
    sweep_id: str
    environments: dict[str, Any]
    """References to pickled environments, so that Ray sends each to a node once."""
    code: dict[str, UserCode]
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


class _Outbox:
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


def run_bundle(config: dict[str, Any], supplies: Supplies) -> None:
    sys.unraisablehook = _unless_exiting
    outbox = _Outbox()
    if supplies.sweep_id not in _reached:  # This node may have joined after the driver's check.
        if problem := supplies.problem_with_storage():
            outbox.post(Event("fatal", config["parcel"].chunks[0], problem), urgent=True)
            return
        _reached.add(supplies.sweep_id)
    for chunk in config["parcel"].chunks:
        event = _run_chunk(chunk, supplies, outbox)
        outbox.post(event)
        if event.kind == "fatal":
            break
    outbox.send()


def _unless_exiting(unraisable: Any) -> None:
    """Ray ends a worker by raising SystemExit, which prints a traceback if a finaliser gets it."""
    if unraisable.exc_type is not SystemExit:
        sys.__unraisablehook__(unraisable)


def _run_chunk(chunk: Chunk, supplies: Supplies, outbox: _Outbox) -> Event:
    trial, store = chunk.trial, supplies.store
    if not store.missing(trial.key, chunk.seeds):  # Before a worker died.
        return Event("done", chunk)
    environment = _environment(supplies.environments[trial.environment])
    last_shown = Progress(0, 0.0, 0.0)

    def watch(progress: Progress) -> None:
        nonlocal last_shown
        if time.monotonic() - outbox.sent > LIVE_SECONDS and progress.step > last_shown.step:
            reward = (progress.reward - last_shown.reward) / (progress.step - last_shown.step)
            outbox.post(Event("live", chunk, (progress.step, reward, progress.regret)), urgent=True)
            last_shown = progress

    endings: list[tuple[Ints, dict[str, Array] | None]] = []

    def keep_ending(pulls: Ints) -> None:
        endings.append((pulls, _snapshot(policy, environment)))

    try:
        if code := supplies.code.get(trial.policy):
            code.make_importable()
        policy = make_policy(trial.policy, trial.parameters)
        outcomes = simulate(
            environment,
            policy,
            trial.steps,
            chunk.seeds,
            trial.update_every,
            watch if chunk.seeds[0] == 0 else None,
            keep_ending if chunk.seeds[0] == FIRST_FRESH_SEED else None,
            supplies.threads,
        )
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__}: {error} ({place.filename}, line {place.lineno})"
        return Event("failed", chunk, cause)
    try:
        for pulls, snapshot in endings:
            store.write_ending(trial.key, pulls, snapshot)
        store.write(trial.key, chunk.seeds, outcomes)
    except OSError as error:
        advice = "finished results are kept, and the same command resumes"
        return Event("fatal", chunk, f"cannot write results: {error}; {advice}")
    return Event("done", chunk)


def _snapshot(policy: Policy, environment: Environment) -> dict[str, Array] | None:
    try:
        return whole_snapshot(policy, environment)
    except InputError:  # Its results count all the same. The driver says that it was not saved.
        return None


@lru_cache(maxsize=2)
def _environment(reference: Any) -> Environment:
    return pickle.loads(ray.get(reference))
