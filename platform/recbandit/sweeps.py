"""The main job: run what a spec still lacks, then publish the results."""

import logging
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import pandas as pd
import yaml

from recbandit import cluster
from recbandit.environments import engine
from recbandit.progress import ProgressBar
from recbandit.reporting.conclusions import conclusions
from recbandit.reporting.outputs import write_outputs
from recbandit.reporting.tables import Tables
from recbandit.spec_files import read_spec
from recbandit.tracking.tracker import Tracker
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.home import home, input_location, output_location
from recbandit_envs.core.location import Location, Where
from recbandit_envs.core.locks import folder_lock
from recbandit_tuning.artifacts.imports import own_code_digest
from recbandit_tuning.evaluation import simulation
from recbandit_tuning.sweep.events import Event
from recbandit_tuning.sweep.overview import overview_of
from recbandit_tuning.sweep.plan import Plan
from recbandit_tuning.sweep.results import Results
from recbandit_tuning.sweep.saved_policies import policy_folders, save_policies
from recbandit_tuning.sweep.schedule import Schedule
from recbandit_tuning.sweep.store import Record, Store
from recbandit_tuning.sweep.trial import slug

log = logging.getLogger("recbandit")
SpecChoice = Where | Mapping[str, Any]
VERSIONED = ("recbandit", "ray", "torch", "numpy", "numba", "mlflow", "optuna")


@dataclass(frozen=True, repr=False)
class SweepResult:
    tables: Tables
    tracking_error: str | None
    """Why MLflow is not up to date, if it is not."""
    tracking_link: str | None
    """Otherwise, where a browser shows the sweep's runs."""

    def __repr__(self) -> str:
        return "\n".join([f"<SweepResult in {self.folder}>", *self.conclusions])

    @property
    def results(self) -> Results:
        return self.tables.results

    @property
    def folder(self) -> str:
        return str(self.results.store.folder)

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each trial, as in `summary.csv`."""
        return self.tables.summary

    @property
    def curves(self) -> pd.DataFrame:
        return self.tables.curves

    @property
    def conclusions(self) -> list[str]:
        """A short paragraph for each setting."""
        return conclusions(self.results)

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
        store = Store(folder)
        results = Results(store, _new_record(store.claim(), plan))
        resolved = yaml.safe_dump(_resolved(plan), sort_keys=False, allow_unicode=True)
        (folder / "spec.yaml").write(resolved)
        log.info("Sweeping %s trials into %s", f"{plan.trial_count:,}", folder)
        with Tracker(results) as tracker:
            try:
                _run(plan, results, tracker)
                save_policies(results, plan)
                results.record.finished = True
            finally:
                store.write_record(results.record)
            return _publish(results, tracker)


def report(folder: Where) -> SweepResult:
    """Rebuild a sweep's tables and report from its results, and bring MLflow up to date."""
    store = Store(input_location(folder))
    if not store.read_record().trials:
        raise InputError(f"the sweep in {store.folder} has no trials yet")
    with _exclusive(store.folder):
        results = Results(store, store.read_record())
        with Tracker(results) as tracker:
            return _publish(results, tracker)


def prepare(
    spec: SpecChoice, out: Where | None, overrides: Mapping[str, Any]
) -> tuple[Plan, Location]:
    """Check everything that can be checked before a trial runs, and build the environments."""
    parsed = read_spec(spec, overrides)
    folder = home() / "sweeps" / slug(parsed.name) if out is None else output_location(out)
    Store(folder).check_free()
    used = {name for entry in parsed.entries for name in entry.environments}
    built = {name: env.build(engine()) for name, env in parsed.environments.items() if name in used}
    return Plan(parsed, built), folder


def _resolved(plan: Plan) -> dict[str, Any]:
    """The spec with its defaults, but for `steps` if that would cut a log short."""
    has_logs = any(built.is_log for built in plan.environments.values())
    return {
        k: v
        for k, v in plan.spec.resolved.items()
        if k != "steps" or plan.spec.has_steps or not has_logs
    }


def _publish(results: Results, tracker: Tracker) -> SweepResult:
    tables = Tables(results)
    write_outputs(tables)
    return SweepResult(tables, tracker.finish(tables), tracker.link)


def _run(plan: Plan, results: Results, tracker: Tracker) -> None:
    bar, printers = ProgressBar("runs"), set[str]()

    def listen(event: Event) -> None:
        trial = event.chunk.trial
        runs = [(trial.key, seed) for seed in event.chunk.seeds]
        if event.kind == "fatal":
            raise InputError(event.detail)
        if event.kind == "queued":
            bar.expect(runs)
        elif event.kind == "live":
            tracker.live(trial, *event.detail)
        elif event.kind == "printed":
            if trial.label not in printers:
                log.info("What %s prints is kept in files such as %s", trial.label, event.detail)
            printers.add(trial.label)
        else:
            bar.finish(runs)
            if event.kind == "failed" and trial.key not in results.record.errors:
                results.record.errors[trial.key] = event.detail
                log.warning("%s failed on %s: %s", trial.title, trial.setting, event.detail)
            tracker.advanced(trial)
        tracker.progressed(bar.done, bar.total)

    schedule = Schedule(plan, results, lambda chunk, cause: listen(Event("failed", chunk, cause)))
    if first := schedule.ready():
        from recbandit_tuning.sweep.executor import execute

        with cluster.connection(plan.cpus), bar:
            execute(schedule, first, listen)


def _new_record(earlier: Record, plan: Plan) -> Record:
    versions = {name: version(name) for name in VERSIONED}
    return Record(
        id=earlier.id,
        winners=earlier.winners,  # They stay usable until this run has its own.
        name=plan.spec.name,
        trial_count=plan.trial_count,
        seeds=plan.spec.seeds,
        fresh_seeds=plan.spec.fresh_seeds or 0,
        fresh_seeds_by_setting={at.slug: count for at, count in plan.fresh_seeds.items()},
        environments={
            name: overview_of(built, plan.spec.conditions_for(built))
            for name, built in plan.environments.items()
        },
        objectives={setting.environment: it.objective for setting, it in plan.evaluators.items()},
        versions=versions | {"simulation": own_code_digest(simulation.__name__)},
    )


def _exclusive(folder: Location) -> AbstractContextManager[None]:
    return folder_lock(folder, f"another sweep is running in {folder}; wait, or choose --out")
