"""Recipes. Each holds a data format's options, and builds an environment from a source."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, TypeAlias

import pyarrow as pa
from pydantic import Field

from recbandit_envs.building.engine import Engine, EngineChoice
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.location import Location
from recbandit_envs.core.options import Options
from recbandit_envs.files.folder import Folder
from recbandit_envs.world.environment import Environment

MAX_ARMS = 100_000
MAX_FEATURES = 5_000
UserCount = Annotated[int, Field(ge=1, le=10_000_000)]
ArmCount = Annotated[int, Field(ge=2, le=MAX_ARMS)]
Source: TypeAlias = Location | pa.Table
Inputs = dict[str, list[Any]]
"""Files or Arrow tables, by role."""


class Recipe(Options):
    signature: ClassVar[tuple[str, ...]] = ()
    """Patterns of file names, any of which shows that a folder is in this format."""

    engine: EngineChoice = Field("auto", exclude=True)

    @abstractmethod
    def inputs(self, source: Source) -> Inputs:
        """Everything that the build will read, by role. The cache is keyed on its content."""

    @abstractmethod
    def build(self, inputs: Inputs, engine: Engine) -> Environment: ...


def check_size(arms: int, features: int) -> None:
    if not 2 <= arms <= MAX_ARMS:
        raise InputError(f"the data gives {arms:,} arms; 2 to {MAX_ARMS:,} are needed")
    if features > MAX_FEATURES:
        raise InputError(f"the data has {features:,} features; the limit is {MAX_FEATURES:,}")


def shortfall_notes(environment: Environment, **asked: int) -> list[str]:
    """A note for each count, such as `users` or `arms`, that is lower than was asked for."""
    return [
        f"The data has only {environment.counts[name]:,} {name}, of the {count:,} allowed."
        for name, count in asked.items()
        if environment.counts[name] < count
    ]


def folder_of(source: Source) -> Folder:
    if not isinstance(source, Location):
        raise InputError("this format is read from files, not from a DataFrame")
    return Folder(source)
