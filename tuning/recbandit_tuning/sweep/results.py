"""From a sweep's stored outcomes to each trial's measures, the finalists and their rankings."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from recbandit_envs.core.arrays import Floats
from recbandit_tuning.evaluation.measures import Measures, Objective
from recbandit_tuning.evaluation.people import CHOOSING_HALF, EVERYONE, JUDGING_HALF
from recbandit_tuning.evaluation.tallies import Rows
from recbandit_tuning.sweep.log_ranking import LogRanking
from recbandit_tuning.sweep.ranking import Finalist, Ranking
from recbandit_tuning.sweep.store import Overview, Record, Store
from recbandit_tuning.sweep.trial import FIRST_FRESH_SEED, Setting, Trial


class Results:
    """A view of a sweep that may still be running. Stored outcomes are read once."""

    def __init__(self, store: Store, record: Record) -> None:
        self.store, self.record = store, record
        self.seeds = range(record.seeds)
        self._measured: dict[tuple[str, range], Measures] = {}

    def fresh_seeds(self, setting: Setting) -> range:
        count = self.record.fresh_seeds_by_setting.get(setting.slug, self.record.fresh_seeds)
        return range(FIRST_FRESH_SEED, FIRST_FRESH_SEED + count)

    def fresh_measures(self, trial: Trial) -> Measures | None:
        return self.measures(trial, self.fresh_seeds(trial.setting))

    def measures(self, trial: Trial, seeds: range | None = None) -> Measures | None:
        """None until every seed has run."""
        wanted = (trial.key, seeds or self.seeds)
        if wanted not in self._measured and (outcomes := self.store.read(*wanted)):
            self._measured[wanted] = Measures.of(outcomes)
        return self._measured.get(wanted)

    def objective(self, setting: Setting) -> Objective:
        return self.record.objectives[setting.environment]

    def title(self, setting: Setting) -> str:
        """What people are told it is called."""
        unit = "rows" if self.objective(setting).on_log else "steps"
        return f"{setting.environment}, {setting.conditions.described(unit)}"

    def loss(self, trial: Trial) -> float | None:
        """What a policy's configurations are chosen by, on the first seeds. Less is better.

        Real feedback would flatter whatever it had chosen, so only half of the users choose, or
        the earlier half of a log.
        """
        if (measures := self.measures(trial)) and measures.tallies:
            return measures.tallies["earlier"].loss
        if measures and measures.by_group:
            return -float(measures.by_group.samples(CHOOSING_HALF).mean())
        return self.objective(trial.setting).loss(measures) if measures else None

    def error(self, trial: Trial) -> str | None:
        """Why it failed, if it did, in the simulation or on real feedback."""
        return self.record.errors.get(trial.key) or self.record.errors.get(
            trial.on_real_feedback.key
        )

    def real_trial(self, trial: Trial) -> Trial | None:
        """What runs it on real feedback, if its setting has any."""
        if self.objective(trial.setting).over_users:
            return trial
        is_checked = any(control.setting == trial.setting for control in self.record.controls)
        return trial.on_real_feedback if is_checked and trial.policy != "oracle" else None

    def real_rewards(self, trial: Trial) -> Floats | None:
        """Its reward a step on real feedback and fresh seeds, by group of the users who judge."""
        real = trial if trial.is_real_check else self.real_trial(trial)
        if not (real and (fresh := self.fresh_measures(real)) and fresh.by_group):
            return None
        has_chosen = self.objective(trial.setting).over_users and trial.setting in self._with_choice
        return fresh.by_group.samples(JUDGING_HALF if has_chosen else EVERYONE)

    def judging_rows(self, setting: Setting) -> Rows:
        """Which of a log's rows decide. Those that chose a configuration would flatter it."""
        return "later" if setting in self._with_choice else "all"

    @cached_property
    def _with_choice(self) -> set[Setting]:
        """The settings in which some policy has several configurations."""
        counts = Counter((trial.setting, trial.label) for trial in self.record.trials)
        return {setting for (setting, _), count in counts.items() if count > 1}

    def overview(self, setting: Setting) -> Overview:
        """The setting's environment, with the reference levels of the setting's conditions."""
        overview = self.record.environments[setting.environment]
        levels = overview.get("by_slate", {}).get(str(setting.conditions.slate))
        levels = levels or overview.get("by_pass", {}).get(setting.conditions.slug)
        return overview | levels if levels else overview

    def best_trials(self) -> list[Trial]:
        return self.best_of(self.record.trials)

    def best_of(self, trials: Iterable[Trial]) -> list[Trial]:
        """Each policy's best configuration, in each setting."""
        best: dict[tuple[Setting, str], tuple[float, Trial]] = {}
        for trial in trials:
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

    def ranking(self, setting: Setting) -> Ranking | None:
        """None if no policy has finished its fresh seeds there."""
        return next((found for found in self.rankings if found.setting == setting), None)

    def _rank(self, best: list[Trial]) -> Ranking | None:
        setting = best[0].setting
        objective, labels = self.objective(setting), self.labels[setting]
        found = [finalist for trial in best if (finalist := self.finalist(trial))]
        # Two entries may arrive at one configuration, which cannot be separated from itself.
        firsts = {f.trial.key: f for f in reversed(found) if f.trial.policy != "oracle"}.values()
        if not (ranked := sorted((f for f in found if f in firsts), key=lambda f: f.losses.mean())):
            return None
        baseline = next((f for f in found if f.trial.label == labels[0]), None)
        present = {finalist.trial.label for finalist in found}
        absent = [label for label in labels if label not in present]
        rivals = (trial for trial in best if trial.policy != "oracle")
        leader = min(rivals, key=lambda trial: (self.loss(trial), trial.label in absent))
        absent_leader = leader if leader.label in absent else None
        control = next((t for t in self.record.controls if t.setting == setting), None)
        trials = (t for t in self.record.trials if t.setting == setting and t.label in present)
        errors = [(trial, self.error(trial)) for trial in trials]
        failed = [t for t, error in errors if error and not error.startswith("FloatingPointError")]
        return (LogRanking if objective.on_log else Ranking)(
            setting,
            objective,
            ranked,
            baseline,
            absent,
            absent_leader,
            failed,
            unfinished=[t for t, error in errors if not (error or self.measures(t))],
            has_real_feedback=control is not None or objective.on_log,
            control=self.finalist(control) if control else None,
        )

    def finalist(self, trial: Trial) -> Finalist | None:
        """None until it has run its fresh seeds."""
        if not (fresh := self.fresh_measures(trial)):
            return None
        if fresh.tallies:
            tally = fresh.tallies[self.judging_rows(trial.setting)]
            return Finalist(trial, fresh, np.array([tally.loss]), None, tally)
        objective, real = self.objective(trial.setting), self.real_rewards(trial)
        losses = -real if objective.over_users and real is not None else objective.losses(fresh)
        return Finalist(trial, fresh, losses, real)
