"""Writing a sweep to MLflow so that writing it again changes nothing.

A run is found again by the sweep's id and the trial's key.
"""

import math
import re
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from recbandit.reporting.columns import parameter_columns
from recbandit.tracking import server
from recbandit.tracking.mlflow_internals import EXPERIMENT_TAGS, PARENT_TAG
from recbandit_envs.core.digests import digest
from recbandit_envs.core.location import Location
from recbandit_tuning.evaluation.measures import Measures
from recbandit_tuning.sweep.store import Record
from recbandit_tuning.sweep.trial import Trial

KEY, CONTENT = "recbandit.key", "recbandit.content"
PARENT = "sweep"
Point = tuple[str, float, int]
"""A metric's name, value and step."""


@dataclass
class Run:
    """What MLflow has of a run, as far as we know."""

    id: str
    start_time: int
    status: str
    tags: dict[str, str]
    params: dict[str, str]
    metrics: dict[str, float]

    @classmethod
    def of(cls, run: Any) -> Self:
        info, data = run.info, run.data
        return cls(
            info.run_id,
            info.start_time,
            info.status,
            *map(dict, (data.tags, data.params, data.metrics)),
        )


class Mirror:
    def __init__(self, record: Record) -> None:
        self.record, self.client = record, server.connect()
        # Writing points is most of the time that a sweep of many short trials takes.
        self.stride = 10 if record.trial_count > 500 else 4 if record.trial_count > 100 else 1
        self.experiment = self._experiment()
        self.runs: dict[str, Run] = {}
        """By key."""
        for run in sorted(self._existing(), key=lambda run: run.start_time):
            # Restoring an experiment also restores the runs that had been replaced.
            if replaced := self.runs.get(run.tags[KEY]):
                self.client.delete_run(replaced.id)
            self.runs[run.tags[KEY]] = run
        self.parent = self.runs.get(PARENT) or self._create(PARENT, record.name, {})
        for run in self.runs.values():  # Somebody may have deleted the parent that they had.
            if run is not self.parent and run.tags.get(PARENT_TAG) != self.parent.id:
                self.client.set_tag(run.id, PARENT_TAG, self.parent.id)
        self._set_status(self.parent, "RUNNING")

    def live(self, trial: Trial, step: int, reward: float, regret: float) -> None:
        """A point of the first seed's curves, while the trial runs."""
        self._write(trial, [("live_reward", reward, step), ("live_regret", regret, step)], {})

    def ended(self, trial: Trial, measures: Measures | None, error: str | None) -> None:
        tags = {CONTENT: digest(self.record.seeds, error)} | (
            {"error": error[:5000]} if error else {}
        )
        run = self.runs.get(trial.key)
        if not run or run.tags.get(CONTENT) != tags[CONTENT] or self._is_renamed(trial, run):
            run = self._write(trial, _points(measures, self.stride) if measures else [], tags)
        self._set_status(run, "FAILED" if error else "FINISHED")

    def note(self, key: str, figures: Mapping[str, float]) -> None:
        """Log figures that change with the rest of the sweep. NaN withdraws one."""
        run, now = self.runs[key], int(time.time() * 1000)
        changed = [
            Metric(name, value, now, 0)
            for name, value in figures.items()
            if str(float(value)) != str(run.metrics.get(name, math.nan))
        ]
        self.client.log_batch(run.id, changed)

    def tag(self, tags: Mapping[str, str]) -> None:
        """Tag the parent run."""
        self.client.log_batch(self.parent.id, tags=[RunTag(*tag) for tag in tags.items()])

    def upload(self, folder: Location, names: list[str]) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            for name in names:
                (folder / name).copy_to(Location.of(Path(scratch, name)))
            self.client.log_artifacts(self.parent.id, scratch)

    def close_all(self, parent_status: str) -> None:
        for run in self.runs.values():
            if run.status == "RUNNING":
                self._set_status(run, parent_status if run is self.parent else "KILLED")

    def _is_renamed(self, trial: Trial, run: Run) -> bool:
        """Whether its run bears names that the spec no longer gives to this configuration."""
        if not run.params:
            return False
        names = (trial.key, run.params["label"], run.params["environment"])
        trials = chain([trial], self.record.trials)
        return all((other.key, other.label, other.environment) != names for other in trials)

    def _write(self, trial: Trial, points: Iterable[Point], new_tags: dict[str, str]) -> Run:
        run, seeds = self.runs.get(trial.key), str(self.record.seeds)
        if run and (
            CONTENT in run.tags or run.tags["seeds"] != seeds or self._is_renamed(trial, run)
        ):
            # Neither parameters nor the points of a curve can change, so new results get a new run.
            self.client.delete_run(self.runs.pop(trial.key).id)
            run = None
        if run is None:
            facts = self.record.environments[trial.environment]
            tags = {PARENT_TAG: self.parent.id, "seeds": seeds, "policy": trial.policy}
            tags |= {"dataset": facts["name"], "dataset_digest": facts["digest"]}
            run = self._create(trial.key, f"{trial.title} on {trial.setting}", tags)
        self._set_status(run, "RUNNING")
        params = {} if run.params else _parameters(trial) | {"seeds": seeds}
        self.client.log_batch(
            run.id,
            # The same point at the same time is one point, however often it is written.
            metrics=_metrics(points, run.start_time),
            params=[Param(*param) for param in params.items()],
            tags=[RunTag(*tag) for tag in new_tags.items()],
        )
        run.params |= params
        run.tags |= new_tags
        return run

    def _create(self, key: str, name: str, tags: dict[str, str]) -> Run:
        versions = {
            f"version.{package}": number for package, number in self.record.versions.items()
        }
        tags = {server.SWEEP_TAG: self.record.id, KEY: key} | versions | tags
        created = self.client.create_run(self.experiment, tags=tags, run_name=name[:250])
        self.runs[key] = replace(Run.of(created), tags=tags)
        return self.runs[key]

    def _set_status(self, run: Run, status: str) -> None:
        if run.status != status:
            change = self.client.update_run if status == "RUNNING" else self.client.set_terminated
            change(run.id, status)
            run.status = status

    def _experiment(self) -> str:
        name = self.record.name
        if (found := self.client.get_experiment_by_name(name)) is None:
            try:
                return self.client.create_experiment(name, server.artifact_root(), EXPERIMENT_TAGS)
            except MlflowException:  # Another sweep may just have made it.
                if (found := self.client.get_experiment_by_name(name)) is None:
                    raise
        if found.lifecycle_stage == "deleted":
            self.client.restore_experiment(found.experiment_id)
        return found.experiment_id

    def _existing(self) -> Iterator[Run]:
        query, token = f"tags.`{server.SWEEP_TAG}` = '{self.record.id}'", None
        while True:
            page = self.client.search_runs([self.experiment], query, page_token=token)
            yield from map(Run.of, page)
            if not (token := page.token):
                return


def _parameters(trial: Trial) -> dict[str, str]:
    own = parameter_columns({_legal(name): value for name, value in trial.parameters.items()})
    return {name: str(value) for name, value in (trial.identity | own).items()}


def _metrics(points: Iterable[Point], when: int) -> list[Metric]:
    return [Metric(name, value, when, step) for name, value, step in points if math.isfinite(value)]


def _points(measures: Measures, stride: int) -> Iterator[Point]:
    """The curves at every `stride`-th checkpoint, the policy's logs and the final figures."""
    kept = slice((len(measures.curve_steps) - 1) % stride, None, stride)
    steps, rewards = measures.curve_steps[kept].tolist(), measures.reward_curve.mean
    curves = {"reward": rewards[kept]}  # On a log, each point is from all rows so far.
    if measures.regret_curve:
        totals = np.cumsum(rewards * np.diff(measures.curve_steps, prepend=0))
        curves["reward"] = np.diff(totals[kept], prepend=0) / np.diff(steps, prepend=0)
        curves["regret"] = measures.regret_curve.mean[kept]
    for name, curve in curves.items():
        yield from ((name, value, step) for value, step in zip(curve.tolist(), steps, strict=True))
    for name, by_period in measures.logs.items():
        values = enumerate(by_period.mean.tolist())
        yield from ((f"period_{_legal(name)}", value, period) for period, value in values)
    for name, value in measures.metrics.items():
        if name != "regret":  # That is the last point of its curve.
            yield name, value, steps[-1]


def _legal(name: str) -> str:
    return re.sub(r"[^\w -]", "_", name)[:200]
