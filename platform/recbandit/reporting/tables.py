"""A sweep's results as rows and DataFrames: the summary and the curves."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recbandit.reporting import columns
from recbandit_envs.core.arrays import Floats
from recbandit_tuning.conditions import CONDITIONS
from recbandit_tuning.evaluation.measures import METRICS
from recbandit_tuning.evaluation.statistics import estimate
from recbandit_tuning.sweep.results import Results
from recbandit_tuning.sweep.trial import Setting, Trial

Row = dict[str, Any]


class Tables:
    """Each is made once, so make this when the sweep has stopped."""

    def __init__(self, results: Results) -> None:
        self.results = results

    @cached_property
    def rows(self) -> list[tuple[Trial, Row]]:
        """Each trial with its row of the summary, ranked within its setting."""
        results = self.results
        best = {(trial.setting, trial.label): trial for trial in results.best_trials()}
        order = {setting: position for position, setting in enumerate(results.labels)}

        def place(trial: Trial) -> tuple[int, float]:
            measures, objective = results.measures(trial), results.objective(trial.setting)
            return order[trial.setting], objective.loss(measures) if measures else math.inf

        rows = [(t, self._row(t, best)) for t in sorted(results.record.trials, key=place)]
        verdicts = {id(ranking.leader.trial): ranking.verdict for ranking in results.rankings}
        ranks = dict.fromkeys(order, 0)
        for trial, row in rows:
            row["verdict"] = verdicts.get(id(trial))
            if results.measures(trial) and trial.policy != "oracle":
                row["rank"] = ranks[trial.setting] = ranks[trial.setting] + 1
        return rows

    def rows_of(self, setting: Setting) -> list[tuple[Trial, Row]]:
        return [(trial, row) for trial, row in self.rows if trial.setting == setting]

    def _row(self, trial: Trial, best: dict[tuple[Setting, str], Trial]) -> Row:
        results, objective = self.results, self.results.objective(trial.setting)
        measures, error = results.measures(trial), results.error(trial)
        status = "FAILED" if error else "FINISHED" if measures else "UNFINISHED"
        row = trial.identity | columns.parameter_columns(trial.parameters)
        row |= {"seeds": results.record.seeds, "status": status, "error": error, "key": trial.key}
        if measures:
            row |= measures.metrics
            baseline = best.get((trial.setting, results.labels[trial.setting][0]))
            if baseline and (reference := results.measures(baseline)):
                gaps = objective.values(measures) - objective.values(reference)
                row |= _with_interval("vs_baseline", gaps)
        is_best = best.get((trial.setting, trial.label)) is trial
        if is_best and (fresh := results.fresh_measures(trial)):
            row |= _with_interval(f"fresh_{objective.metric}", objective.values(fresh))
        if is_best and (real := results.real_rewards(trial)) is not None:
            row |= _with_interval("real_reward", real)
        return row

    @cached_property
    def comparisons(self) -> list[str]:
        """The columns that change with the rest of the sweep, apart from the rank."""
        objectives = self.results.record.objectives.values()
        return list(dict.fromkeys(n for o in objectives for n in columns.comparisons(o.metric)))

    @cached_property
    def summary(self) -> pd.DataFrame:
        trials = self.results.record.trials
        parameters = dict.fromkeys(
            n for t in trials for n in columns.parameter_columns(t.parameters)
        )
        metrics = [name for name in METRICS if name not in columns.OUTCOME]
        names = [*columns.BEFORE_PARAMETERS, *parameters, *metrics, *self.comparisons]
        table = pd.DataFrame([row for _, row in self.rows], columns=[*names, *columns.OUTCOME])
        for name in ("rank", *parameters):  # Without this, a gap turns 32 into 32.0.
            if all(type(row.get(name)) in (int, type(None)) for _, row in self.rows):
                table[name] = table[name].astype("Int64")
        return table

    @cached_property
    def curves(self) -> pd.DataFrame:
        names = ("key", "environment", *CONDITIONS, "policy", "label")
        found = [(row, m.curve_columns) for t, row in self.rows if (m := self.results.measures(t))]
        if not found:
            return pd.DataFrame(columns=names)
        lengths = [len(curve["step"]) for _, curve in found]
        labels = {name: np.repeat([row[name] for row, _ in found], lengths) for name in names}
        values = {name: np.concatenate([curve[name] for _, curve in found]) for name in found[0][1]}
        return pd.DataFrame(labels | values)


def _with_interval(name: str, samples: Floats) -> dict[str, float]:
    return dict(zip(columns.with_bounds(name), map(float, estimate(samples)), strict=True))
