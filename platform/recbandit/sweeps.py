"""The main job: run what a spec still lacks, then publish the results."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import chain
from typing import Any

import pandas as pd
import yaml
from filelock import FileLock, Timeout

from recbandit import cluster
from recbandit.environments import engine
from recbandit.progress import ProgressBar
from recbandit.reporting.outputs import policy_folders, save_policies, write_outputs
from recbandit.spec_files import read_spec
from recbandit.tracking.tracker import Tracker
from recbandit_envs.digests import digest
from recbandit_envs.environment import Environment
from recbandit_envs.errors import InputError
from recbandit_envs.storage import Location, Where, existing, home, lasting
from recbandit_tuning.sweep.events import Event
from recbandit_tuning.sweep.plan import Bundle, Plan
from recbandit_tuning.sweep.results import Results
from recbandit_tuning.sweep.store import MANIFEST, Record, Store
from recbandit_tuning.sweep.trial import simulation_digest, slug

log = logging.getLogger("recbandit")
SpecChoice = Where | Mapping[str, Any]
VERSIONED = ("recbandit", "ray", "torch", "numpy", "numba", "mlflow")


@dataclass(frozen=True, repr=False)
class SweepResult:
    results: Results
    tracking_error: str | None
    """Why MLflow is not up to date, if it is not."""

    def __repr__(self) -> str:
        return "\n".join([f"<SweepResult in {self.folder}>", *self.conclusions])

    @property
    def folder(self) -> str:
        return str(self.results.store.folder)

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each trial, as in `summary.csv`."""
        return self.results.summary

    @property
    def curves(self) -> pd.DataFrame:
        return self.results.curves

    @property
    def conclusions(self) -> list[str]:
        """A sentence for each environment, horizon and `update_every`."""
        return [ranking.conclusion for ranking in self.results.rankings]

    @property
    def policies(self) -> list[str]:
        """The folders of the saved policies, each setting's from best to worst."""
        return list(map(str, policy_folders(self.results)))

    @property
    def errors(self) -> dict[str, str]:
        """The cause of each failed trial, by its key."""
        return self.results.record.errors


def sweep(
    spec: SpecChoice, out: Where | None = None, overrides: Mapping[str, Any] | None = None
) -> SweepResult:
    """Run a spec: a file, a built-in name or a dictionary. Running it again resumes or extends."""
    plan, folder = prepare(spec, out, overrides or {})
    with _exclusive(folder):
        store = Store.create(folder)
        results = Results(store, _new_record(store.read_record(), plan))
        resolved = yaml.safe_dump(plan.spec.resolved, sort_keys=False, allow_unicode=True)
        (folder / "spec.yaml").write(resolved)
        log.info("Sweeping %s trials into %s", f"{plan.spec.trial_count:,}", folder)
        with Tracker(results) as tracker:
            try:
                _run(plan, results, tracker)
                save_policies(results, plan)
                results.record.finished = True
            finally:
                store.write_record(results.record)
            write_outputs(results)
            return SweepResult(results, tracker.finish())


def report(folder: Where) -> SweepResult:
    """Rebuild a sweep's tables and report from its results, and bring MLflow up to date."""
    store = Store(existing(folder))
    if not store.read_record().trials:
        raise InputError(f"the sweep in {store.folder} has no trials yet")
    with _exclusive(store.folder):
        results = Results(store, store.read_record())
        with Tracker(results) as tracker:
            write_outputs(results)
            return SweepResult(results, tracker.finish())


def prepare(
    spec: SpecChoice, out: Where | None, overrides: Mapping[str, Any]
) -> tuple[Plan, Location]:
    """Check everything that can be checked before a trial runs, and build the environments."""
    parsed = read_spec(spec, overrides)
    folder = home() / "sweeps" / slug(parsed.name) if out is None else lasting(out)
    folder.check_free(MANIFEST, "a sweep's folder")
    used = {name for entry in parsed.entries for name in entry.environments}
    orders = {name: order for name, order in parsed.environments.items() if name in used}
    return Plan(parsed, {name: order.fulfil(engine()) for name, order in orders.items()}), folder


def _run(plan: Plan, results: Results, tracker: Tracker) -> None:
    stages = plan.stages(results, planned=partial(results.store.write_record, results.record))
    if (first := next(stages, None)) is None:
        return
    from recbandit_tuning.sweep.executor import execute

    cpus = plan.spec.cpus + max(chunk.helper_cpus for bundle in first for chunk in bundle)
    with cluster.connection(cpus), ProgressBar("runs") as bar:

        def counted(stage: list[Bundle]) -> list[Bundle]:
            bar.advance(total=sum(len(chunk.seeds) for bundle in stage for chunk in bundle))
            return stage

        def listen(event: Event) -> None:
            trial = event.chunk.trial
            if event.kind == "fatal":
                raise InputError(event.detail)
            if event.kind == "live":
                tracker.live(trial, *event.detail)
                return
            bar.advance(done=len(event.chunk.seeds))
            if event.kind == "failed" and trial.key not in results.record.errors:
                results.record.errors[trial.key] = event.detail
                log.warning("%s failed on %s: %s", trial.title, trial.setting, event.detail)
            tracker.advanced(trial)

        execute(plan, results, map(counted, chain([first], stages)), listen)


def _new_record(earlier: Record, plan: Plan) -> Record:
    return Record(
        id=earlier.id,
        winners=earlier.winners,  # They stay usable until this run has its own.
        name=plan.spec.name,
        trial_count=plan.spec.trial_count,
        seeds=plan.spec.seeds,
        fresh_seeds=plan.spec.fresh_seeds,
        environments={name: _described(built) for name, built in plan.environments.items()},
        versions={name: version(name) for name in VERSIONED} | {"simulation": simulation_digest()},
    )


def _described(environment: Environment) -> dict[str, Any]:
    """All that a report needs, so that it can be rebuilt without the data."""
    labels: dict[str, Any] = {
        "arm_titles": environment.arm_titles,
        "period_names": environment.periods,
    }
    catalogue = environment.catalogue and environment.catalogue.ids
    ids = (environment.user_ids, environment.arm_ids, environment.feature_names, catalogue)
    labels["names_digest"] = digest(labels, ids)
    if not environment.is_contextual:
        expected = environment.expected_rewards(list(range(len(environment.periods))))
        labels["best_by_period"] = expected.argmax(axis=1).tolist()
        labels["levels_by_period"] = {
            "oracle": expected.max(axis=1).tolist(),
            "random": expected.mean(axis=1, where=environment.open_arms).tolist(),
        }
    return environment.describe() | labels


@contextmanager
def _exclusive(folder: Location) -> Iterator[None]:
    """Refuse a second sweep in one folder. The system frees the lock however a process ends."""
    place = folder / ".lock" if folder.is_local else home() / "locks" / slug(str(folder))
    try:
        lock = FileLock(str(place)).acquire(blocking=False)
    except Timeout:
        raise InputError(f"another sweep is running in {folder}; wait, or choose --out") from None
    with lock:
        yield
