"""A sweep's spec. Everything that can be checked without the data is checked on reading it."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, create_model, model_validator

from recbandit_envs.core.errors import InputError, naming, unknown
from recbandit_envs.core.location import Location, Where
from recbandit_envs.core.options import OneOrMany, Options
from recbandit_envs.sources import EnvironmentSpec
from recbandit_envs.world.environment import Environment
from recbandit_tuning.artifacts.parameter_files import located, path_parameters
from recbandit_tuning.artifacts.user_code import UserCode
from recbandit_tuning.conditions import CONDITIONS, DEFAULT_SEEDS, MAX_SEEDS, Condition, Conditions
from recbandit_tuning.evaluation.evidence import default_steps
from recbandit_tuning.policies.parameters import parameters_of
from recbandit_tuning.registry import make_policy, policy_class

MAX_TRIALS = 10_000
MAX_RUNS = 10_000_000
MAX_CPUS = 1024
DEFAULT_SEARCH_TRIALS = 20


class Range(Options):
    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above 0 with log")
        return self


class _FixedKeys(Options):
    name: str = Field(min_length=1, max_length=200)
    environments: dict[str, Any] = Field(min_length=1)
    policies: list[Any] = Field(min_length=1)
    seeds: int = Field(DEFAULT_SEEDS, ge=1, le=MAX_SEEDS)
    fresh_seeds: int | None = Field(None, ge=1, le=MAX_SEEDS)
    cpus: int = Field(1, ge=1, le=MAX_CPUS)
    timeout: float | None = Field(None, ge=5)


def _grid_of(condition: Condition) -> Any:
    """The key of a condition, which takes one value or a list."""
    value: Any = Annotated[int, Field(ge=1, le=condition.most)]
    return Annotated[list[value], OneOrMany], Field([condition.default], min_length=1)


_Document = create_model(
    "_Document", __base__=_FixedKeys, **{name: _grid_of(c) for name, c in CONDITIONS.items()}
)


class _Heading(Options):
    """The keys of a policy's entry that are not its parameters."""

    name: str
    label: str | None = Field(None, min_length=1)
    environments: Annotated[list[str], OneOrMany] | None = None
    trials: int | None = Field(None, ge=1, le=MAX_TRIALS)


@dataclass(frozen=True)
class Entry:
    """A policy with the values that it is swept over. Its best configuration gets one rank."""

    policy: str
    label: str
    environments: list[str]
    grid: dict[str, list[Any]]
    ranges: dict[str, Range]
    trials: int
    """For each point of the grid: 1, or the budget of a search over the ranges."""
    code: UserCode | None

    @classmethod
    def plain(cls, policy: str, environments: list[str]) -> Self:
        """A built-in policy that a sweep adds by itself."""
        return cls(policy, policy, environments, {}, {}, 1, None)

    @property
    def swept(self) -> list[str]:
        return [*(name for name, values in self.grid.items() if len(values) > 1), *self.ranges]

    def points(self) -> Iterator[dict[str, Any]]:
        for values in product(*self.grid.values()):
            yield dict(zip(self.grid, values, strict=True))

    def corners(self) -> Iterator[dict[str, Any]]:
        """Each point of the grid, with the ranges at their lowest and at their highest."""
        for point in self.points():
            for end in ("low", "high") if self.ranges else ("low",):
                yield point | {name: getattr(span, end) for name, span in self.ranges.items()}


@dataclass(frozen=True)
class Spec:
    name: str
    environments: dict[str, EnvironmentSpec]
    entries: list[Entry]
    grid: dict[str, list[int]]
    """The values of each of the conditions."""
    has_steps: bool
    """Whether it gives `steps`. If not, each environment has its own default."""
    seeds: int
    fresh_seeds: int | None
    """None leaves it to the plan, which knows what a seed costs."""
    cpus: int
    timeout: float | None
    """The seconds for which a user's policy may show no progress before its trial fails."""
    resolved: dict[str, Any]
    """The document, with its defaults filled in and its paths made absolute."""

    @classmethod
    def parse(cls, document: Any, where: object, base: Location) -> Self:
        """`base` is the folder from which relative paths and users' modules are found."""
        if not isinstance(document, Mapping):
            raise InputError(f"{where} is not a spec: it needs name, environments and policies")
        top = _Document.parse(document, str(where))
        sources, resolved = {}, top.model_dump()
        for name, given in top.environments.items():
            settings = dict(given) if isinstance(given, Mapping) else {"source": given}
            place = f"{where}: environments.{name}"
            if (source := settings.pop("source", None)) is None:
                raise InputError(f"{place}: 'source' is missing")
            sources[name] = EnvironmentSpec.of(source, settings, place, base)
            resolved["environments"][name] = {"source": sources[name].source} | settings
        entries = _labelled([_entry(given, list(sources), base, where) for given in top.policies])
        for given, entry in zip(resolved["policies"], entries, strict=True):
            for name in entry.grid.keys() & path_parameters(policy_class(entry.policy)):
                given[name] = _absolute(given[name], base)
        spec = cls(
            name=top.name,
            environments=sources,
            entries=entries,
            grid={name: list(dict.fromkeys(getattr(top, name))) for name in CONDITIONS},
            has_steps="steps" in top.model_fields_set,
            seeds=top.seeds,
            fresh_seeds=top.fresh_seeds,
            cpus=top.cpus,
            timeout=top.timeout,
            resolved=json.loads(json.dumps(resolved, default=_as_text)),
        )
        spec._check(where)
        return spec

    @property
    def conditions(self) -> list[Conditions]:
        return [Conditions(*values) for values in product(*self.grid.values())]

    def conditions_for(self, environment: Environment) -> list[Conditions]:
        if self.has_steps:
            return self.conditions
        return [replace(each, steps=default_steps(environment)) for each in self.conditions]

    def entries_with(self, baselines: Mapping[str, list[str]]) -> list[Entry]:
        """The entries, and then each of these policies on any of its environments that lacks it."""
        entries = list(self.entries)
        for policy, environments in baselines.items():
            listed = [e for e in self.entries if policy in (e.policy, e.label)]
            if lacking := [n for n in environments if not any(n in e.environments for e in listed)]:
                entries.append(Entry.plain(policy, lacking))
        return entries

    @property
    def trial_count(self) -> int:
        sizes = (
            len(entry.environments) * math.prod(map(len, entry.grid.values())) * entry.trials
            for entry in self.entries
        )
        return sum(sizes) * math.prod(map(len, self.grid.values()))

    def _check(self, where: object) -> None:
        if self.trial_count > MAX_TRIALS or self.trial_count * self.seeds > MAX_RUNS:
            raise InputError(
                f"{where}: that is {self.trial_count:,} trials of {self.seeds:,} seeds; the limits "
                f"are {MAX_TRIALS:,} trials and {MAX_RUNS:,} runs. Search a range instead"
            )
        finalists = len(self.conditions) * sum(len(entry.environments) for entry in self.entries)
        if finalists * (self.fresh_seeds or 0) > MAX_RUNS:
            raise InputError(
                f"{where}: {finalists:,} finalists on {self.fresh_seeds:,} fresh seeds are over "
                f"the limit of {MAX_RUNS:,} runs"
            )
        for entry in self.entries:
            with naming(where):
                policies = [make_policy(entry.policy, corner) for corner in entry.corners()]
                for name, value in parameters_of(policies[0]).items():
                    if name in _Heading.model_fields:
                        raise InputError(f"{entry.policy}: a spec keeps '{name}' for its own use")
                    if not isinstance(value, bool | int | float | str | Path | None):
                        raise InputError(
                            f"{entry.policy}: {name} must be a number, text, flag or Path"
                        )


def _absolute(paths: Any, base: Location) -> Any:
    if isinstance(paths, list):
        return [_absolute(path, base) for path in paths]
    return Location.of(paths, base) if isinstance(paths, Where) else paths


def _as_text(value: Any) -> str:
    return str(value) if isinstance(value, Where) else f"({type(value).__name__})"


def _entry(given: Any, environments: list[str], base: Location, where: object) -> Entry:
    settings = dict(given) if isinstance(given, Mapping) else {"name": given}
    own = {key: settings.pop(key) for key in _Heading.model_fields if key in settings}
    heading = _Heading.parse(own, f"{where}: policies")
    place = f"{where}: {heading.name}"
    for name in heading.environments or ():
        if name not in environments:
            raise InputError(f"{place}: {unknown('environment', name, environments)}")
    folders = [Path(str(base)), Path.cwd()] if base.is_local else [Path.cwd()]
    code = UserCode.find(heading.name, folders) if ":" in heading.name else None
    if code:
        code.make_importable()
    with naming(where):
        paths = path_parameters(policy_class(heading.name))
    grid, ranges = {}, {}
    for name, value in settings.items():
        if name in paths and not isinstance(value, list):
            value = [value]
        if isinstance(value, Mapping):
            ranges[name] = Range.parse(value, f"{place}: {name}")
        elif value == []:
            raise InputError(f"{place}: {name} is an empty list")
        else:
            grid[name] = value if isinstance(value, list) else [value]
    with naming(place):
        grid |= {name: [located(each, base) for each in grid[name]] for name in grid.keys() & paths}
    if heading.trials and not ranges:
        raise InputError(f"{place}: trials is a search's budget, but no parameter has a range")
    trials = (heading.trials or DEFAULT_SEARCH_TRIALS) if ranges else 1
    chosen = list(dict.fromkeys(heading.environments or environments))
    return Entry(heading.name, heading.label or "", chosen, grid, ranges, trials, code)


def _labelled(entries: list[Entry]) -> list[Entry]:
    """Label each entry by its policy. A later one on the same environment adds its settings."""
    used: Counter[tuple[str, str]] = Counter()
    labelled = []
    for entry in entries:
        settings = (f"{k}={v[0]}" if len(v) == 1 else f"{k} swept" for k, v in entry.grid.items())
        details = ", ".join([*settings, *(f"{name} searched" for name in entry.ranges)])
        choices = (
            [entry.label]
            if entry.label
            else [entry.policy, f"{entry.policy} ({details or 'defaults'})"]
        )
        free = (c for c in choices if not any(used[c, name] for name in entry.environments))
        if (label := next(free, None)) is None:
            raise InputError(f"two policies are labelled '{choices[-1]}'; give each its own label")
        used.update((label, name) for name in entry.environments)
        labelled.append(replace(entry, label=label))
    return labelled
