"""A sweep's results as rows and DataFrames: the summary and the curves."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recbandit.reporting import columns
from recbandit_tuning.conditions import CONDITIONS
from recbandit_tuning.evaluation.measures import bounded
from recbandit_tuning.evaluation.statistics import Estimate, estimate
from recbandit_tuning.sweep.results import Results
from recbandit_tuning.sweep.trial import Setting, Trial

Row = dict[str, Any]


class Tables:
    """Each is made once, so make this when the sweep has stopped."""

    def __init__(self, results: Results) -> None:
        self.results = results

    @cached_property
    def rows(self) -> list[tuple[Trial, Row]]:
        """Each trial with its row of the summary.

        In a setting, the finalists come first, in the order that the verdict rests on. The other
        configurations follow, in the order of their first seeds.
        """
        results = self.results
        best = {(trial.setting, trial.label): trial for trial in results.best_trials()}
        order = {setting: position for position, setting in enumerate(results.labels)}
        judged = {id(f.trial): at for r in results.rankings for at, f in enumerate(r.finalists)}

        def place(trial: Trial) -> tuple[int, float, float]:
            measures, objective = results.measures(trial), results.objective(trial.setting)
            loss = objective.loss(measures) if measures else math.inf
            return order[trial.setting], judged.get(id(trial), math.inf), loss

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

    def finalists_of(self, setting: Setting) -> list[tuple[Trial, Row]]:
        """The rows that have figures from fresh seeds."""
        marks = {f"fresh_{self.results.objective(setting).metric}", "vs_logged"}
        return [(trial, row) for trial, row in self.rows_of(setting) if marks & row.keys()]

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
                row |= bounded("vs_baseline", objective.difference(measures, reference))
        if best.get((trial.setting, trial.label)) is trial:
            row |= self._as_finalist(trial)
        return row

    def _as_finalist(self, trial: Trial) -> Row:
        if not (finalist := self.results.finalist(trial)):
            return {}
        objective, row = self.results.objective(trial.setting), Row()
        figures: dict[str, Estimate | None] = {}
        if tally := finalist.tally:
            figures = {
                "real_reward": tally.self_normalised.estimate,
                "vs_logged": tally.gain,
                "fresh_doubly_robust": tally.doubly_robust.estimate,
            }
            row = {
                "fresh_logged_reward": tally.logged.mean,
                "fresh_effective_rows": tally.effective_rows,
                "fresh_mean_weight": tally.mean_weight.mean,
            }
        else:
            fresh = finalist.fresh
            figures[f"fresh_{objective.metric}"] = estimate(objective.values(fresh))
            figures["real_reward"] = None if finalist.real is None else estimate(finalist.real)
            if not objective.over_users:
                figures["fresh_reward"] = estimate(fresh.by_seed["mean_reward"])
        ranking = self.results.ranking(trial.setting)
        if ranking and (baseline := ranking.baseline) and baseline.trial is not trial:
            figures["real_gain"] = ranking.gain_on_real_feedback(finalist, baseline)
            if "fresh_reward" in figures:
                figures["fresh_gain"] = ranking.gain(finalist, baseline)
        for name, figure in figures.items():
            row |= bounded(name, figure) if figure else {}
        return row

    @cached_property
    def comparisons(self) -> list[str]:
        """The columns that change with the rest of the sweep, apart from the rank."""
        objectives = self.results.record.objectives.values()
        return list(dict.fromkeys(n for o in objectives for n in columns.comparisons(o)))

    @cached_property
    def summary(self) -> pd.DataFrame:
        trials = self.results.record.trials
        parameters = dict.fromkeys(
            n for t in trials for n in columns.parameter_columns(t.parameters)
        )
        kinds = map(columns.metrics, self.results.record.objectives.values())
        metrics = dict.fromkeys(
            name for kind in kinds for name in kind if name not in columns.OUTCOME
        )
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
        values = {  # A log's curves have no regret.
            name: np.concatenate([c.get(name, np.full(len(c["step"]), np.nan)) for _, c in found])
            for name in max((curve for _, curve in found), key=len)
        }
        return pd.DataFrame(labels | values)
