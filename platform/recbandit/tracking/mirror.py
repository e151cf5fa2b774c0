"""Writing a sweep to MLflow so that writing it again changes nothing.

A run is found again by the sweep's id and the trial's key.
"""

import math
import re
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from recbandit.reporting.columns import parameter_columns
from recbandit.tracking import server
from recbandit_envs.core.digests import digest
from recbandit_envs.core.location import Location
from recbandit_tuning.evaluation.measures import Measures
from recbandit_tuning.sweep.store import Record
from recbandit_tuning.sweep.trial import Trial

SWEEP, KEY, CONTENT = "recbandit.sweep", "recbandit.key", "recbandit.content"
PARENT = "sweep"
Point = tuple[str, float, int]
"""A metric's name, value and step."""
KIND = {"mlflow.experimentKind": "custom_model_development"}
"""Without this, the UI opens an experiment on its pages for language models."""


class Mirror:
    def __init__(self, record: Record) -> None:
        self.record, self.client = record, server.connect()
        # Writing points is most of the time that a sweep of many short trials takes.
        self.stride = 10 if record.trial_count > 500 else 4 if record.trial_count > 100 else 1
        self.experiment = self._experiment()
        self.runs = {run.data.tags[KEY]: run for run in self._existing()}
        self.status = {key: run.info.status for key, run in self.runs.items()}
        self.tags = {key: dict(run.data.tags) for key, run in self.runs.items()}
        self.params = {key: dict(run.data.params) for key, run in self.runs.items()}
        if PARENT not in self.runs:
            self._create(PARENT, record.name, {})
        self.parent = self.runs[PARENT].info.run_id
        self._set_status(PARENT, "RUNNING")

    def live(self, trial: Trial, step: int, reward: float, regret: float) -> None:
        """A point of the first seed's curves, while the trial runs."""
        self._write(trial, [("live_reward", reward, step), ("live_regret", regret, step)], {})

    def ended(self, trial: Trial, measures: Measures | None, error: str | None) -> None:
        tags = {CONTENT: digest(self.record.seeds, error)} | (
            {"error": error[:5000]} if error else {}
        )
        if self.tags.get(trial.key, {}).get(CONTENT) != tags[CONTENT] or self._is_renamed(trial):
            self._write(trial, _points(measures, self.stride) if measures else [], tags)
        self._set_status(trial.key, "FAILED" if error else "FINISHED")

    def note(self, key: str, figures: Mapping[str, float]) -> None:
        """Log figures that change with the rest of the sweep. NaN withdraws one."""
        known, now = self.runs[key].data.metrics, int(time.time() * 1000)
        changed = [
            Metric(name, value, now, 0)
            for name, value in figures.items()
            if str(float(value)) != str(known.get(name, math.nan))
        ]
        self.client.log_batch(self.runs[key].info.run_id, changed)

    def tag(self, tags: Mapping[str, str]) -> None:
        """Tag the parent run."""
        self.client.log_batch(self.parent, tags=[RunTag(*tag) for tag in tags.items()])

    def upload(self, folder: Location, names: list[str]) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            for name in names:
                (folder / name).copy_to(Location.of(Path(scratch, name)))
            self.client.log_artifacts(self.parent, scratch)

    def close_all(self, parent_status: str) -> None:
        for key in [key for key, status in self.status.items() if status == "RUNNING"]:
            self._set_status(key, parent_status if key == PARENT else "KILLED")

    def _is_renamed(self, trial: Trial) -> bool:
        """Whether its run bears names that the spec no longer gives to this configuration."""
        if not (logged := self.params.get(trial.key)):
            return False
        names = (trial.key, logged["label"], logged["environment"])
        trials = chain([trial], self.record.trials)
        return all((other.key, other.label, other.environment) != names for other in trials)

    def _write(self, trial: Trial, points: Iterable[Point], new_tags: dict[str, str]) -> None:
        key, seeds = trial.key, str(self.record.seeds)
        if key in self.runs and (
            CONTENT in self.tags[key] or self.tags[key]["seeds"] != seeds or self._is_renamed(trial)
        ):
            # Neither parameters nor the points of a curve can change, so new results get a new run.
            self.client.delete_run(self.runs.pop(key).info.run_id)
        if key not in self.runs:
            facts = self.record.environments[trial.environment]
            tags = {"mlflow.parentRunId": self.parent, "seeds": seeds, "policy": trial.policy}
            tags |= {"dataset": facts["name"], "dataset_digest": facts["digest"]}
            self._create(key, f"{trial.title} on {trial.setting}", tags)
        self._set_status(key, "RUNNING")
        params = {} if self.params[key] else _parameters(trial) | {"seeds": seeds}
        info = self.runs[key].info
        self.client.log_batch(
            info.run_id,
            # The same point at the same time is one point, however often it is written.
            metrics=_metrics(points, info.start_time),
            params=[Param(*param) for param in params.items()],
            tags=[RunTag(*tag) for tag in new_tags.items()],
        )
        self.params[key] |= params
        self.tags[key] |= new_tags

    def _create(self, key: str, name: str, tags: dict[str, str]) -> None:
        versions = {
            f"version.{package}": number for package, number in self.record.versions.items()
        }
        self.tags[key] = {SWEEP: self.record.id, KEY: key} | versions | tags
        self.runs[key] = self.client.create_run(
            self.experiment, tags=self.tags[key], run_name=name[:250]
        )
        self.status[key], self.params[key] = "RUNNING", {}

    def _set_status(self, key: str, status: str) -> None:
        if self.status[key] != status:
            change = self.client.update_run if status == "RUNNING" else self.client.set_terminated
            change(self.runs[key].info.run_id, status)
            self.status[key] = status

    def _experiment(self) -> str:
        name = self.record.name
        if (found := self.client.get_experiment_by_name(name)) is None:
            try:
                return self.client.create_experiment(name, server.artifact_root(), KIND)
            except MlflowException:  # Another sweep may just have made it.
                if (found := self.client.get_experiment_by_name(name)) is None:
                    raise
        if found.lifecycle_stage == "deleted":
            self.client.restore_experiment(found.experiment_id)
        return found.experiment_id

    def _existing(self) -> Iterator[Any]:
        query, token = f"tags.`{SWEEP}` = '{self.record.id}'", None
        while True:
            page = self.client.search_runs([self.experiment], query, page_token=token)
            yield from page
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
    totals = np.cumsum(measures.reward_curve.mean * np.diff(measures.curve_steps, prepend=0))
    steps = measures.curve_steps[kept].tolist()
    rewards = np.diff(totals[kept], prepend=0) / np.diff(steps, prepend=0)
    for name, curve in (("reward", rewards), ("regret", measures.regret_curve.mean[kept])):
        yield from ((name, value, step) for value, step in zip(curve.tolist(), steps, strict=True))
    for name, by_period in measures.logs.items():
        values = enumerate(by_period.mean.tolist())
        yield from ((f"period_{_legal(name)}", value, period) for period, value in values)
    for name, value in measures.metrics.items():
        if name != "regret":  # That is the last point of its curve.
            yield name, value, steps[-1]


def _legal(name: str) -> str:
    return re.sub(r"[^\w -]", "_", name)[:200]
