"""From whatever a user names to an environment, built at most once for the same content."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, cast

import pyarrow as pa
from filelock import FileLock

from recbandit_envs.building.engine import Engine
from recbandit_envs.building.recipe import Recipe, Source, check_size
from recbandit_envs.core.digests import digest, python_sources
from recbandit_envs.core.errors import InputError, naming, unknown
from recbandit_envs.core.facts import Facts
from recbandit_envs.core.home import home
from recbandit_envs.core.location import Location
from recbandit_envs.datasets import FORMATS, downloads, recognise, synthetic
from recbandit_envs.datasets.accounts import files_notes
from recbandit_envs.datasets.user_files import TABLE_OPTIONS, from_base, unread_lookalikes
from recbandit_envs.files.folder import File, Folder
from recbandit_envs.files.tables import as_arrow
from recbandit_envs.world.environment import ENVIRONMENT_FOLDER, Environment
from recbandit_envs.world.passes import visit_counts
from recbandit_envs.world.reference import reference_levels

log = logging.getLogger("recbandit")
NAMES = (*synthetic.SAMPLES, *downloads.DATASETS)


@dataclass(frozen=True)
class EnvironmentSpec:
    """A source with checked options. Nothing has been downloaded or read yet."""

    source: Source | str
    """Files or a table, or else one of NAMES."""
    format: str
    recipe: Recipe | None
    """None for an environment that is already built."""

    @classmethod
    def of(
        cls, source: Any, options: Mapping[str, Any], where: str = "", base: Location | None = None
    ) -> Self:
        settings = {k: str(v) if isinstance(v, Path) else as_arrow(v) for k, v in options.items()}
        with naming(where):
            located = _locate(as_arrow(source), base)
            for key in settings.keys() & TABLE_OPTIONS:
                settings[key] = from_base(located, settings[key], base)
            return cls._checked(located, settings)

    @classmethod
    def _checked(cls, source: Source | str, settings: dict[str, Any]) -> Self:
        if isinstance(source, Location) and ENVIRONMENT_FOLDER.is_at(source):
            if settings:
                _check_built_with(settings, Environment.load(source), source)
            return cls(source, "", None)
        if (name := settings.pop("format", None)) is None:
            name = recognise(source, settings)
        if str(name) not in FORMATS:
            raise InputError(unknown("format", name, FORMATS))
        recipe = FORMATS[name].parse(settings, f"format {name}")
        if not isinstance(source, str):
            read = [table for tables in recipe.inputs(source).values() for table in tables]
            named = isinstance(source, Location) and Folder(source).named_file
            if named and not any(isinstance(file, File) and file == named for file in read):
                raise InputError(f"format {name} does not read {named}; give its folder")
        return cls(source, name, recipe)

    def build(self, engine: Engine | None = None) -> Environment:
        """Load the environment if it is built or cached. Otherwise fetch, build and cache it."""
        if self.recipe is None:
            return Environment.load(self.source)
        name = (
            self.source if isinstance(self.source, str) else getattr(self.source, "name", "table")
        )
        inputs = self.recipe.inputs(_fetch(self.source))
        settings = self.recipe.model_dump()
        key = digest(
            self.format,
            {key: settings[key] for key in self.recipe.model_fields_set & settings.keys()},
            {role: [_content(table) for table in tables] for role, tables in inputs.items()},
            *python_sources(Path(__file__).parent),
        )
        folder = home() / "environments" / key
        with _lock(folder):
            try:
                built = Environment.load(folder)
            except InputError:
                log.info("Building %s%s", name, " (genres)" * (settings["task"] == "genres"))
                engine = replace(engine or Engine(), choice=self.recipe.engine)
                built = _finish(self.recipe.build(inputs, engine), self.format, settings)
                built.save(folder)
        files = [table for table in inputs.get("items", []) if isinstance(table, File)]
        is_synthetic = any(synthetic.is_synthetic(file) for file in files)
        unread = [
            f"{file.name} is not read." for file in unread_lookalikes(self.source, inputs)[:5]
        ]
        notes = [*files_notes(inputs), *unread, *built.facts["notes"]]
        facts = built.facts | {"synthetic": is_synthetic, "notes": notes}
        return replace(built, name=name, facts=facts)


def get_environment(
    source: Any, options: Mapping[str, Any], engine: Engine | None = None
) -> Environment:
    """`source` is a folder, a file, a DataFrame, a built environment or one of NAMES."""
    if isinstance(source, Environment):
        _check_built_with(options, source, source.name)
        return source
    return EnvironmentSpec.of(source, options).build(engine)


def _check_built_with(options: Mapping[str, Any], built: Environment, name: object) -> None:
    """A paper's spec names its reward, and may still be given an environment that is built."""
    for key, value in sorted(options.items()):
        if key != "reward" or value != built.reward.name:
            raise InputError(f"{name} is already built, so {key} is fixed")


def _finish(built: Environment, format: str, settings: dict[str, Any]) -> Environment:
    """Check the limits on size, and add the facts that every format has."""
    check_size(len(built.arm_ids), len(built.feature_names))
    absent: Facts = {"dropped": {}, "fidelity": None, "notes": []}
    origin: Facts = {"format": format, "options": settings}
    levels = Facts() if built.is_log else _levels(built)
    return replace(built, facts=levels | absent | built.facts | origin)


def _levels(built: Environment) -> Facts:
    if built.is_contextual and not built.is_visitor.any():
        raise InputError("no user has held-out ratings of the arms, so nobody would come")
    steps = int(visit_counts(built, 1).sum())
    # Data that is too small for a pass can still be built and looked at. A run says what it lacks.
    levels = cast(
        Facts, reference_levels(built if steps or built.has_timeline else replace(built, visits=0))
    )
    if built.has_passes:
        levels["pass_steps"] = steps
    return levels


def _locate(source: Any, base: Location | None) -> Source | str:
    if isinstance(source, pa.Table):
        return source
    location = Location.of(source, base)
    if location.exists():
        return location
    if str(source) in NAMES:
        return str(source)
    hint = "" if "/" in str(source) else f" ({unknown('dataset', source, NAMES)})"
    raise InputError(f"{location} does not exist{hint}")


def _fetch(source: Source | str) -> Source:
    if not isinstance(source, str):
        return source
    folder = home() / "datasets" / source
    with _lock(folder):
        if source in synthetic.SAMPLES:
            return synthetic.sample(source, folder)
        return downloads.download(source, folder)


def _lock(folder: Location) -> FileLock:
    """Lets one process at a time fill `folder`."""
    if not folder.is_local:
        raise InputError(f"RECBANDIT_HOME must be a folder, not {home()}; use --out for results")
    return FileLock(f"{folder.parent}/.{folder.name}.lock")


def _content(table: File | pa.Table) -> list[str]:
    if isinstance(table, File):
        return [f"{file.name} {cells} {file.digest()}" for file, cells in table.pieces()]
    batches = (digest(batch.serialize().to_pybytes()) for batch in table.to_batches(2**18))
    return [table.schema.to_string(show_schema_metadata=False), *batches]
