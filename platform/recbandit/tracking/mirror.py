"""Which MLflow runs a sweep has: its own, and a child for each configuration.

A child is found again by its parameters, so writing a sweep twice changes nothing. Neither
parameters nor the points of a curve can change, so new results replace a configuration's run.
"""

import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from mlflow.exceptions import MlflowException

from recbandit.tracking import server
from recbandit.tracking.mlflow_internals import EXPERIMENT_TAGS, MOST_LETTERS, PARENT_TAG
from recbandit.tracking.points import Point, as_metrics, params_of, points_of
from recbandit.tracking.run import Run
from recbandit_envs.core.digests import digest
from recbandit_envs.core.location import Location
from recbandit_tuning.evaluation.measures import Measures
from recbandit_tuning.sweep.results import Results
from recbandit_tuning.sweep.trial import Trial

KEY, CONTENT = "recbandit.key", "recbandit.content"
"""The trial's key; and, once it has ended, a digest of its seeds and its error."""
PARENT = "sweep"


class Mirror:
    def __init__(self, results: Results) -> None:
        self.results, self.record, self.client = results, results.record, server.connect()
        count = self.record.trial_count
        # Writing points is most of the time that a sweep of many short trials takes.
        self.stride = 10 if count > 500 else 4 if count > 100 else 1
        self.experiment = self._experiment()
        self.runs: dict[str, Run] = {}
        """The children, by their configuration."""
        query = f"tags.`{server.SWEEP_TAG}` = '{self.record.id}'"
        found = paged(partial(self.client.search_runs, [self.experiment], query))
        for run in sorted((Run(self.client, each) for each in found), key=lambda r: r.start_time):
            # Restoring an experiment also restores the runs that had been replaced.
            self._put(PARENT if run.tags[KEY] == PARENT else _configuration(run.params), run)
        if PARENT not in self.runs:
            self._put(PARENT, self._create(self.record.name, {KEY: PARENT}))
        self.parent = self.runs.pop(PARENT)
        for run in self.runs.values():  # Somebody may have deleted the parent that they had.
            run.log(tags={PARENT_TAG: self.parent.id})
        self.parent.set_status("RUNNING")

    def live(self, trial: Trial, step: int, reward: float, regret: float) -> None:
        """A point of the first seed's curves, while the trial runs."""
        self._write(trial, [("live_reward", reward, step), ("live_regret", regret, step)], {})

    def ended(self, trial: Trial, measures: Measures | None, error: str | None) -> Run:
        run = self.runs.get(_configuration(params_of(trial)))
        content = digest(self.record.seeds, error)
        if not run or (run.tags[KEY], run.tags.get(CONTENT)) != (trial.key, content):
            tags = {CONTENT: content, "error": error and error[:MOST_LETTERS]}
            run = self._write(trial, points_of(measures, self.stride) if measures else [], tags)
        run.set_status("FAILED" if error else "FINISHED")
        return run

    def tidy(self, current: Collection[Run]) -> None:
        """Delete other runs, unless they have results of their own or something a person added."""
        by_key = {run.tags[KEY]: run for run in current}
        for configuration, run in [(c, run) for c, run in self.runs.items() if run not in current]:
            if renamed := by_key.get(run.tags[KEY]):
                self.runs.pop(configuration).give_way_to(renamed)
            elif run.status != "FINISHED" and not run.additions():
                self.client.delete_run(self.runs.pop(configuration).id)

    def upload(self, folder: Location, names: list[str]) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            for name in names:
                (folder / name).copy_to(Location.of(Path(scratch, name)))
            self.client.log_artifacts(self.parent.id, scratch)

    def close(self, parent_status: str) -> None:
        for run in self.runs.values():
            if run.status == "RUNNING":
                run.set_status("KILLED")
        self.parent.set_status(parent_status)

    def _write(self, trial: Trial, points: Iterable[Point], tags: Mapping[str, str | None]) -> Run:
        params, seeds = params_of(trial), str(self.record.seeds)
        run, identity = self.runs.get(_configuration(params)), {KEY: trial.key, "seeds": seeds}
        if not run or CONTENT in run.tags or not identity.items() <= run.tags.items():
            facts = self.record.environments[trial.environment]
            identity |= {"dataset": facts["name"], "dataset_digest": facts["digest"]}
            identity |= {PARENT_TAG: self.parent.id, "policy": trial.policy}
            run = self._create(f"{trial.title} on {self.results.title(trial.setting)}", identity)
            self._put(_configuration(params), run)
        run.set_status("RUNNING")
        # The same point at the same time is one point, however often it is written.
        run.log(as_metrics(points, run.start_time), params | {"seeds": seeds}, tags)
        return run

    def _put(self, configuration: str, run: Run) -> None:
        if replaced := self.runs.get(configuration):
            replaced.give_way_to(run)
        self.runs[configuration] = run

    def _create(self, name: str, tags: dict[str, str]) -> Run:
        versions = {f"version.{name}": number for name, number in self.record.versions.items()}
        tags = {server.SWEEP_TAG: self.record.id} | versions | tags
        return Run(self.client, self.client.create_run(self.experiment, None, tags, name[:240]))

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


def paged(search: Callable[..., Any]) -> Iterator[Any]:
    """All the results of one of the client's searches."""
    page = search()
    yield from page
    while page.token:
        yield from (page := search(page_token=page.token))


def _configuration(params: Mapping[str, str]) -> str:
    return digest(sorted(param for param in params.items() if param[0] != "seeds"))
