"""From a sweep's stored outcomes to each trial's measures, the finalists and their rankings."""

from functools import cached_property

from recbandit_tuning.evaluation.measures import Measures, Objective
from recbandit_tuning.sweep.ranking import Finalist, Ranking
from recbandit_tuning.sweep.store import Overview, Record, Store
from recbandit_tuning.sweep.trial import FIRST_FRESH_SEED, Setting, Trial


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

    def objective(self, setting: Setting) -> Objective:
        return self.record.objectives[setting.environment]

    def loss(self, trial: Trial) -> float | None:
        """Its objective on the first seeds, with the sign that makes less better."""
        measures = self.measures(trial)
        return self.objective(trial.setting).loss(measures) if measures else None

    def overview(self, setting: Setting) -> Overview:
        """The setting's environment, with the reference levels of the setting's slate."""
        overview = self.record.environments[setting.environment]
        return overview | overview.get("by_slate", {}).get(str(setting.conditions.slate), {})

    def best_trials(self) -> list[Trial]:
        """Each policy's best configuration, in each setting."""
        best: dict[tuple[Setting, str], tuple[float, Trial]] = {}
        for trial in self.record.trials:
            if (loss := self.loss(trial)) is not None:
                place = (trial.setting, trial.label)
                if place not in best or loss < best[place][0]:
                    best[place] = (loss, trial)
        return [trial for _, trial in best.values()]

    @cached_property
    def labels(self) -> dict[Setting, list[str]]:
        """The policies of each setting, in the spec's order. The first is the baseline."""
        labels: dict[Setting, list[str]] = {}
        for setting, label in dict.fromkeys((t.setting, t.label) for t in self.record.trials):
            labels.setdefault(setting, []).append(label)
        return labels

    @cached_property
    def rankings(self) -> list[Ranking]:
        by_setting: dict[Setting, list[Trial]] = {}
        for trial in self.best_trials():
            by_setting.setdefault(trial.setting, []).append(trial)
        return [ranking for best in by_setting.values() if (ranking := self._rank(best))]

    def _rank(self, best: list[Trial]) -> Ranking | None:
        setting = best[0].setting
        objective, labels = self.objective(setting), self.labels[setting]
        found = [Finalist(t, m) for t in best if (m := self.measures(t, self.fresh_seeds))]
        # Two entries may arrive at one configuration, which cannot be separated from itself.
        distinct = {f.trial.key: f for f in reversed(found) if f.trial.policy != "oracle"}
        if not (ranked := sorted(distinct.values(), key=lambda f: objective.loss(f.fresh))):
            return None
        baseline = next((f for f in found if f.trial.label == labels[0]), None)
        present = {finalist.trial.label for finalist in found}
        absent = [label for label in labels if label not in present]
        rivals = (trial for trial in best if trial.policy != "oracle")
        leader = min(rivals, key=lambda trial: (self.loss(trial), trial.label in absent))
        absent_leader = leader if leader.label in absent else None
        return Ranking(setting, objective, ranked, baseline, absent, absent_leader)
