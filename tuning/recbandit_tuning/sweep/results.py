"""From a sweep's stored outcomes to rankings, a conclusion and tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recbandit_tuning.simulation.measures import Measures
from recbandit_tuning.statistics import Estimate, contenders, estimate
from recbandit_tuning.sweep.store import Record, Store
from recbandit_tuning.sweep.trial import COLUMNS, FIRST_FRESH_SEED, Setting, Trial


@dataclass(frozen=True)
class Finalist:
    """A policy's best configuration, measured on fresh seeds."""

    trial: Trial
    fresh: Measures


@dataclass(frozen=True)
class Ranking:
    setting: Setting
    finalists: list[Finalist]
    """From least regret to most. The oracle is not among them."""
    baseline: Finalist | None
    absent: list[str]
    """The labels of policies that failed, or have not yet run all their seeds."""
    overdue: Trial | None
    """The trial that led on the first seeds, if it is absent."""

    @property
    def winner(self) -> Finalist | None:
        return None if self.overdue else self.finalists[0]

    @property
    def tied(self) -> list[Finalist]:
        """The winner, and those that cannot be told from it."""
        if not self.winner:
            return []
        regrets = [finalist.fresh.regrets for finalist in self.finalists]
        return [self.finalists[position] for position in contenders(regrets)]

    def against_baseline(self, finalist: Finalist) -> Estimate | None:
        if self.baseline is None or finalist is self.baseline:
            return None
        return estimate(finalist.fresh.regrets - self.baseline.fresh.regrets)

    @property
    def conclusion(self) -> str:
        if self.overdue:
            cause = f"{self.overdue.title} led, but did not finish its fresh seeds"
            return f"On {self.setting}: there is no winner. {cause}."
        left_out = f" Left out for lack of results: {_listed(self.absent)}." if self.absent else ""
        return f"On {self.setting}: {self._verdict()}.{left_out}"

    def _verdict(self) -> str:
        leader, *tied = self.tied
        name, seeds = leader.trial.title, len(leader.fresh.regrets)
        if len(self.finalists) == 1:
            verdict = f"{name} has regret {leader.fresh.regret:,.1f}; no other policy competes"
        elif seeds == 1:
            verdict = f"{name} leads, but one seed cannot separate policies"
        elif tied:
            others = _listed([finalist.trial.label for finalist in tied])
            verdict = f"{name} leads, but {seeds} fresh seeds cannot separate it from {others}"
        else:
            verdict = f"{name} is best"
        gap = self.against_baseline(leader)
        if gap and gap.is_negative and self.baseline:
            share = -gap.mean / self.baseline.fresh.regret
            digits = 0 if 0.01 <= share <= 0.99 else 2  # So that it is not rounded to none or all.
            verdict += (
                f"{'; it has' if tied else ', with'} {share:.{digits}%} "
                f"less regret than {self.baseline.trial.label} (a saving of {-gap.mean:,.1f}, "
                f"95% interval {-gap.high:,.1f} to {-gap.low:,.1f})"
            )
        return verdict


class Results:
    """A view of a sweep that may still be running. Stored outcomes are read once."""

    def __init__(self, store: Store, record: Record) -> None:
        self.store, self.record = store, record
        self.seeds = range(record.seeds)
        self.fresh_seeds = range(FIRST_FRESH_SEED, FIRST_FRESH_SEED + record.fresh_seeds)
        self._measured: dict[tuple[str, range], Measures] = {}

    def measures(self, trial: Trial, seeds: range | None = None) -> Measures | None:
        """None until every seed has run."""
        wanted = (trial.key, seeds or self.seeds)
        if wanted not in self._measured and not self.store.missing(*wanted):
            self._measured[wanted] = Measures.of(self.store.read(*wanted))
        return self._measured.get(wanted)

    def best_trials(self) -> list[Trial]:
        """Each policy's configuration with the least regret, in each setting."""
        best: dict[tuple[Setting, str], tuple[float, Trial]] = {}
        for trial in self.record.trials:
            if measures := self.measures(trial):
                place = (trial.setting, trial.label)
                if place not in best or measures.regret < best[place][0]:
                    best[place] = (measures.regret, trial)
        return [trial for _, trial in best.values()]

    @cached_property
    def rankings(self) -> list[Ranking]:
        by_setting: dict[Setting, list[Trial]] = {}
        for trial in self.best_trials():
            by_setting.setdefault(trial.setting, []).append(trial)
        return [ranking for best in by_setting.values() if (ranking := self._rank(best))]

    def _rank(self, best: list[Trial]) -> Ranking | None:
        setting = best[0].setting
        found = [Finalist(t, m) for t in best if (m := self.measures(t, self.fresh_seeds))]
        # Two entries may arrive at one configuration, which cannot be separated from itself.
        distinct = {f.trial.key: f for f in reversed(found) if f.trial.policy != "oracle"}
        if not (ranked := sorted(distinct.values(), key=lambda f: f.fresh.regret)):
            return None
        baseline = next((f for f in found if f.trial.label == self._labels[setting][0]), None)
        present = {finalist.trial.label for finalist in found}
        absent = [label for label in self._labels[setting] if label not in present]
        first = [(t, m.regret) for t in best if t.policy != "oracle" and (m := self.measures(t))]
        leader, _ = min(first, key=lambda pair: (pair[1], pair[0].label in absent))
        overdue = leader if leader.label in absent else None
        return Ranking(setting, ranked, baseline, absent, overdue)

    @cached_property
    def rows(self) -> list[tuple[Trial, dict[str, Any]]]:
        """Each trial with its row of the summary, ranked within its setting."""
        best = {(trial.setting, trial.label): trial for trial in self.best_trials()}
        rows = []
        for trial in self.record.trials:
            row = {name: getattr(trial, name) for name in COLUMNS if hasattr(trial, name)}
            row |= {"seeds": self.record.seeds, **trial.parameters}
            measures, error = self.measures(trial), self.record.errors.get(trial.key)
            status = "FAILED" if error else "FINISHED" if measures else "UNFINISHED"
            row |= {"status": status, "error": error, **(measures.metrics if measures else {})}
            baseline = best.get((trial.setting, self._labels[trial.setting][0]))
            if measures and baseline and (reference := self.measures(baseline)):
                row |= _spread("vs_baseline", measures.regrets - reference.regrets)
            is_best = best.get((trial.setting, trial.label)) is trial
            if is_best and (fresh := self.measures(trial, self.fresh_seeds)):
                row |= _spread("fresh_regret", fresh.regrets)
            rows.append((trial, row))
        order = {setting: position for position, setting in enumerate(self._labels)}
        rows.sort(key=lambda pair: (order[pair[0].setting], pair[1].get("regret", np.inf)))
        ranks = dict.fromkeys(order, 0)
        for trial, row in rows:
            if "regret" in row and trial.policy != "oracle":
                row["rank"] = ranks[trial.setting] = ranks[trial.setting] + 1
        return rows

    @cached_property
    def summary(self) -> pd.DataFrame:
        parameters = dict.fromkeys(name for t in self.record.trials for name in t.parameters)
        cut = COLUMNS.index("seeds") + 1
        columns = [*COLUMNS[:cut], *parameters, *COLUMNS[cut:]]
        table = pd.DataFrame([row for _, row in self.rows], columns=columns)
        for name in ("rank", *parameters):  # Without this, a gap turns 32 into 32.0.
            if all(type(row.get(name)) in (int, type(None)) for _, row in self.rows):
                table[name] = table[name].astype("Int64")
        return table

    @cached_property
    def curves(self) -> pd.DataFrame:
        names = ("key", "environment", "steps", "update_every", "policy", "label")
        measured = [(t, m.curve_columns) for t, _ in self.rows if (m := self.measures(t))]
        if not measured:
            return pd.DataFrame(columns=names)
        lengths = [len(curve["step"]) for _, curve in measured]
        columns = {n: np.repeat([getattr(t, n) for t, _ in measured], lengths) for n in names}
        values = {n: np.concatenate([curve[n] for _, curve in measured]) for n in measured[0][1]}
        return pd.DataFrame(columns | values)

    @cached_property
    def _labels(self) -> dict[Setting, list[str]]:
        """The policies of each setting, in the spec's order. The first is the baseline."""
        labels: dict[Setting, list[str]] = {}
        for setting, label in dict.fromkeys((t.setting, t.label) for t in self.record.trials):
            labels.setdefault(setting, []).append(label)
        return labels


def _listed(labels: list[str]) -> str:
    return ", ".join(labels) if len(labels) <= 3 else f"{len(labels)} others"


def _spread(name: str, samples: Any) -> dict[str, float]:
    return dict(
        zip((name, f"{name}_low", f"{name}_high"), map(float, estimate(samples)), strict=True)
    )
