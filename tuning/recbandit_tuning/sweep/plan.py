"""What a sweep has to run: each policy's grid or search, and then its best on fresh seeds.

Where there is real feedback, that finalist runs on it too.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, product
from typing import Any, NamedTuple

from recbandit_envs.core.digests import OUR_PACKAGES, digest
from recbandit_envs.core.errors import InputError, naming
from recbandit_envs.world.environment import Environment
from recbandit_tuning.artifacts.imports import own_code_digest
from recbandit_tuning.artifacts.parameter_files import ParameterFile, paths_of, with_paths_as_text
from recbandit_tuning.evaluation.evaluator import Evaluator
from recbandit_tuning.evaluation.evidence import evaluator_for, real_evaluator_for
from recbandit_tuning.policies.built_in import traits
from recbandit_tuning.policies.parameters import parameters_of
from recbandit_tuning.policies.policy import Policy
from recbandit_tuning.registry import make_policy
from recbandit_tuning.sweep.bundles import Chunk
from recbandit_tuning.sweep.fresh_seeds import default_fresh_seeds
from recbandit_tuning.sweep.results import Results
from recbandit_tuning.sweep.search import Search
from recbandit_tuning.sweep.spec import Entry, Spec
from recbandit_tuning.sweep.trial import Setting, Trial

CHUNK_SECONDS = 0.02
"""What a chunk costs apart from its steps."""


class Stage(NamedTuple):
    """Work that can all run at once."""

    trials: list[Trial]
    seeds: range


Track = Iterator[Stage]
"""Each stage must be over before the next is asked for."""


@dataclass
class _Branch:
    """One point of an entry's grid in one setting: a trial, or a search for several."""

    entry: Entry
    setting: Setting
    point: dict[str, Any]
    trials: list[Trial] = field(default_factory=list)


class Plan:
    def __init__(self, spec: Spec, environments: dict[str, Environment]) -> None:
        self.spec, self.environments = spec, environments
        self.evaluators: dict[Setting, Evaluator] = {}
        """By setting, whose steps may have been cut."""
        for name, built in environments.items():
            for conditions in spec.conditions_for(built):
                with naming(name):
                    evaluator = evaluator_for(built, conditions)
                self.evaluators[Setting(name, evaluator.conditions)] = evaluator
        self.real_evaluators = {
            setting: real
            for setting in self.evaluators
            if (real := real_evaluator_for(environments[setting.environment], setting.conditions))
        }
        baselines = {
            "popular": [name for name, built in environments.items() if built.has_history],
            "newest": [name for name, built in environments.items() if built.has_timeline],
        }
        self.entries = spec.entries_with(baselines)
        self.branches = [
            _Branch(entry, setting, point)
            for setting in self.evaluators
            for entry in self.entries
            if setting.environment in entry.environments
            for point in entry.points()
        ]
        self.files: dict[str, ParameterFile] = {}
        """What the policies' Path parameters name, by path, as it was when the sweep began."""
        self.cpus = spec.cpus
        """The most that any trial takes."""
        seconds = dict.fromkeys(self.evaluators, 0.0)
        for entry, (setting, evaluator) in product(self.entries, self.evaluators.items()):
            if setting.environment in entry.environments:
                with naming(f"{entry.label} on {setting.environment}"):
                    corners = self._checked_corners(entry, evaluator)
                drawing = (policy for policy in corners if not evaluator.is_repeatable(policy))
                seconds[setting] += max(map(evaluator.seconds_per_seed, drawing), default=0.0)
                helpers = max(traits(policy).helper_cpus() or 0 for policy in corners)
                self.cpus = max(self.cpus, spec.cpus + helpers)
        self.fresh_seeds = {
            setting: spec.fresh_seeds or self._affordable_seeds(setting, per_seed)
            for setting, per_seed in seconds.items()
        }
        self._contents = {
            name: digest(built.digest, built.user_ids, built.arm_ids)
            for name, built in environments.items()
        }

    @property
    def trial_count(self) -> int:
        return sum(branch.entry.trials for branch in self.branches)

    @property
    def trials(self) -> list[Trial]:
        """Those that have been chosen so far."""
        every = (trial for branch in self.branches for trial in branch.trials)
        return list({(t.key, t.environment, t.label): t for t in every}.values())

    def trial(self, branch: _Branch, point: dict[str, Any]) -> Trial:
        """Its key covers the environment, the conditions, the parameters and the code it runs."""
        entry, setting = branch.entry, branch.setting
        policy = make_policy(entry.policy, branch.point | point)
        modules = (
            kind.__module__ for kind in (type(self.evaluators[setting]), *type(policy).mro())
        )
        ours = [own_code_digest(name) for name in modules if name.split(".")[0] in OUR_PACKAGES]
        code = (ours, entry.code and entry.code.digest)
        parameters = with_paths_as_text(parameters_of(policy))
        files = {name: file.digest for name, file in self.files_of(policy).items()}
        content, conditions = self._contents[setting.environment], vars(setting.conditions)
        key = digest(content, conditions, entry.policy, parameters | files, code)
        return Trial(key, setting, entry.policy, entry.label, parameters, entry.swept)

    def files_of(self, policy: Policy) -> dict[str, ParameterFile]:
        """By parameter. Each file is read once, so that every trial has the same content."""
        paths = paths_of(policy)
        self.files |= {p: ParameterFile.read(p) for p in paths.values() if p not in self.files}
        return {name: self.files[path] for name, path in paths.items()}

    def tracks(self, results: Results) -> Iterator[Track]:
        """One for each policy in each setting. They do not depend on each other."""
        results.record.controls = list(map(self._control, self.real_evaluators))
        # Users' policies go first, since what they are found to cost may lower the fresh seeds.
        branches = sorted(self.branches, key=lambda branch: branch.entry.code is None)
        for _, together in groupby(branches, lambda branch: (branch.setting, branch.entry.label)):
            yield self._track(list(together), results)
        for control in results.record.controls:
            yield self._control_track(control, results)

    def _track(self, branches: list[_Branch], results: Results) -> Track:
        while added := [trial for branch in branches for trial in self._extend(branch, results)]:
            yield Stage(added, results.seeds)
        for best in results.best_of(trial for branch in branches for trial in branch.trials):
            if best.is_users and not self.spec.fresh_seeds and (first := results.measures(best)):
                # The estimate knew nothing of this policy, which has now been timed.
                affordable = self._affordable_seeds(best.setting, first.seconds / self.spec.seeds)
                counts, slug = results.record.fresh_seeds_by_setting, best.setting.slug
                counts[slug] = min(counts[slug], affordable)
            yield self._fresh_stage([best, *filter(None, [results.real_trial(best)])], results)

    def _affordable_seeds(self, setting: Setting, seconds_per_seed: float) -> int:
        on_log = self.evaluators[setting].objective.on_log
        return default_fresh_seeds(self.spec.seeds, seconds_per_seed, on_log)

    def _control_track(self, control: Trial, results: Results) -> Track:
        yield Stage([], results.seeds)  # So that a resumed sweep's timings come first.
        yield self._fresh_stage([control], results)

    def _fresh_stage(self, trials: list[Trial], results: Results) -> Stage:
        if not trials[0].is_real_check:
            results.store.reopen_if_lost(trials[0].key)
        return Stage(trials, results.fresh_seeds(trials[0].setting))

    def _control(self, setting: Setting) -> Trial:
        trial = self.trial(_Branch(Entry.plain("random", [setting.environment]), setting, {}), {})
        return trial if self.evaluators[setting].objective.over_users else trial.on_real_feedback

    def _checked_corners(self, entry: Entry, evaluator: Evaluator) -> list[Policy]:
        corners = [make_policy(entry.policy, corner) for corner in entry.corners()]
        for policy in corners:
            self.files_of(policy)
            evaluator.check(policy)
        idle = [name for name in entry.swept if name in traits(policy).period_parameters]
        if idle and evaluator.problem.periods == 1:
            raise InputError(
                f"sweeping {idle[0]} changes nothing where there is one period; "
                "give the environment periods, or list this policy's environments"
            )
        return corners

    def _extend(self, branch: _Branch, results: Results) -> list[Trial]:
        """Add a branch's next trials, if it has any left."""
        entry = branch.entry
        if not (left := entry.trials - len(branch.trials)):
            return []
        points: list[dict[str, Any]] = [{}]
        if entry.ranges:
            corner = self.trial(branch, {name: span.low for name, span in entry.ranges.items()})
            name = digest(corner.key, {k: span.model_dump() for k, span in entry.ranges.items()})
            integers = {name for name in entry.ranges if isinstance(corner.parameters[name], int)}
            file = results.store.folder / "searches" / f"{name}.json"
            losses = list(map(results.loss, branch.trials))
            points = Search(file, entry.ranges, integers).next_round(losses)[:left]
        trials = [self.trial(branch, point) for point in points]
        branch.trials += trials
        return trials

    def chunk(self, trial: Trial, seeds: range) -> Chunk:
        policy = make_policy(trial.policy, trial.parameters)
        evaluators = self.real_evaluators if trial.is_real_check else self.evaluators
        evaluator = evaluators[trial.setting]
        runs = 1 if evaluator.is_repeatable(policy) else len(seeds)
        seconds = CHUNK_SECONDS + runs * evaluator.seconds_per_seed(policy)
        return Chunk(trial, seeds, seconds, traits(policy).helper_cpus() or 0, runs > 1)
