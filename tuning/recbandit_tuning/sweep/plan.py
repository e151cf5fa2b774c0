"""What a sweep still has to run, stage by stage: grids and searches, then the finalists.

Where there is real feedback, the finalists run on that too.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

from recbandit_envs.core.digests import OUR_PACKAGES, digest
from recbandit_envs.core.errors import InputError, naming
from recbandit_envs.world.environment import Environment
from recbandit_tuning.artifacts.imports import own_code_digest
from recbandit_tuning.artifacts.parameter_files import ParameterFile, paths_of, with_paths_as_text
from recbandit_tuning.evaluation.evaluator import Evaluator
from recbandit_tuning.evaluation.simulation import evaluator_for, real_evaluator_for
from recbandit_tuning.policies.built_in import traits
from recbandit_tuning.policies.parameters import parameters_of
from recbandit_tuning.policies.policy import Policy
from recbandit_tuning.registry import make_policy
from recbandit_tuning.sweep.results import Results
from recbandit_tuning.sweep.search import Search
from recbandit_tuning.sweep.spec import Entry, Spec
from recbandit_tuning.sweep.trial import Setting, Trial

STAGE_PIECES = 64
"""A stage is cut into about this many bundles, of 1 to 30 seconds where seeds allow."""
CHUNK_SECONDS = 0.02
"""What a chunk costs apart from its steps."""


class Chunk(NamedTuple):
    """Some seeds of one trial, with an estimate of their cost."""

    trial: Trial
    seeds: range
    seconds: float
    helper_cpus: int


Bundle = list[Chunk]
"""What one Tune trial runs. Starting one costs more than a cheap chunk does."""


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
        for name, conditions in product(environments, spec.conditions):
            with naming(name):
                evaluator = evaluator_for(environments[name], conditions)
            self.evaluators[Setting(name, evaluator.conditions)] = evaluator
        self.real_evaluators = {
            setting: real
            for setting in self.evaluators
            if (real := real_evaluator_for(environments[setting.environment], setting.conditions))
        }
        with_history = [name for name, built in environments.items() if built.history]
        self.entries = spec.entries_with_popular(with_history)
        self.branches = [
            _Branch(entry, setting, point)
            for setting in self.evaluators
            for entry in self.entries
            if setting.environment in entry.environments
            for point in entry.points()
        ]
        self.files: dict[str, ParameterFile] = {}
        """What the policies' Path parameters name, by path, as it was when the sweep began."""
        for entry, setting in product(self.entries, self.evaluators):
            if setting.environment in entry.environments:
                with naming(f"{entry.label} on {setting.environment}"):
                    self._check(entry, self.evaluators[setting])
        self._contents = {
            name: digest(built.digest, built.user_ids, built.arm_ids)
            for name, built in environments.items()
        }

    @property
    def trial_count(self) -> int:
        return sum(branch.entry.trials for branch in self.branches)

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

    def stages(self, results: Results, planned: Callable[[], None]) -> Iterator[list[Bundle]]:
        """Yield work that is missing. Each stage must be over before the next is asked for."""
        record = results.record
        record.controls = list(map(self._control, self.real_evaluators))
        while fresh := [t for branch in self.branches for t in self._extend(branch, results)]:
            every = (trial for branch in self.branches for trial in branch.trials)
            record.trials = list({(t.key, t.environment, t.label): t for t in every}.values())
            planned()
            yield from self._until_done(fresh, results.seeds, results)
        best = results.best_trials()
        checks = [*filter(None, map(results.real_trial, best)), *record.controls]
        yield from self._until_done([*best, *checks], results.fresh_seeds, results)

    def _control(self, setting: Setting) -> Trial:
        trial = self.trial(_Branch(Entry.plain("random", [setting.environment]), setting, {}), {})
        return trial if self.evaluators[setting].objective.over_users else trial.on_real_feedback

    def _check(self, entry: Entry, evaluator: Evaluator) -> None:
        for corner in entry.corners():
            self.files_of(policy := make_policy(entry.policy, corner))
            evaluator.check(policy)
        idle = [name for name in entry.swept if name in traits(policy).period_parameters]
        if idle and evaluator.problem.periods == 1:
            raise InputError(
                f"sweeping {idle[0]} changes nothing where there is one period; "
                "use task: genres, or list this policy's environments"
            )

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

    def _until_done(
        self, trials: list[Trial], seeds: range, results: Results
    ) -> Iterator[list[Bundle]]:
        # A chunk that keeps killing its worker takes its bundle with it, so the rest then go alone.
        for bundled in (True, False):
            live = {t.key: t for t in trials if t.key not in results.record.errors}.values()
            gaps = [(t, gap) for t in live for gap in results.store.missing(t.key, seeds)]
            if not gaps:
                return
            yield self._bundles(gaps, bundled)

    def _bundles(self, gaps: list[tuple[Trial, range]], bundled: bool) -> list[Bundle]:
        uncut = [self._chunk(trial, seeds) for trial, seeds in gaps]
        target = min(max(sum(chunk.seconds for chunk in uncut) / STAGE_PIECES, 1.0), 30.0)
        bundles: list[Bundle] = []
        room = 0.0
        for whole in sorted(uncut, key=lambda chunk: -chunk.seconds / len(chunk.seeds)):
            size = math.ceil(len(whole.seeds) / math.ceil(whole.seconds / target))
            for start in range(0, len(whole.seeds), size):
                seeds = whole.seeds[start : start + size]
                seconds = whole.seconds * len(seeds) / len(whole.seeds)
                alike = bundles and bundles[-1][0].helper_cpus == whole.helper_cpus
                if not (bundled and alike and seconds <= room):
                    bundles.append([])
                    room = target
                bundles[-1].append(whole._replace(seeds=seeds, seconds=seconds))
                room -= seconds
        return bundles

    def _chunk(self, trial: Trial, seeds: range) -> Chunk:
        policy = make_policy(trial.policy, trial.parameters)
        evaluators = self.real_evaluators if trial.is_real_check else self.evaluators
        per_seed = evaluators[trial.setting].seconds_per_seed(policy)
        seconds = CHUNK_SECONDS + len(seeds) * per_seed
        return Chunk(trial, seeds, seconds, traits(policy).helper_cpus() or 0)
