"""The files that a policy's `Path` parameters name. They are tracked by content, and go with it."""

import atexit
import shutil
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self, get_args

from recbandit_envs.core.digests import digest
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.location import Location, Where
from recbandit_tuning.policies.parameters import parameters_of, schema
from recbandit_tuning.policies.policy import Policy


class ParameterFile(NamedTuple):
    name: str
    content: bytes

    @classmethod
    def read(cls, where: Where) -> Self:
        if not (file := Location.of(where)).is_file():
            raise InputError(f"{file} is not a file")
        return cls(file.name, file.read())

    @property
    def digest(self) -> str:
        return digest(self.content)

    def local_copy(self) -> Path:
        """A file of the same name and content, which lasts as long as this process."""
        if not (copy := _scratch() / self.digest / self.name).exists():
            Location.of(copy).write(self.content)
        return copy


def path_parameters(kind: type[Policy]) -> list[str]:
    hints = {name: field.annotation for name, field in schema(kind).model_fields.items()}
    return [name for name, hint in hints.items() if Path in (hint, *get_args(hint))]


def paths_of(policy: Policy) -> dict[str, str]:
    """The files that it names, by parameter."""
    given = parameters_of(policy)
    return {name: str(given[name]) for name in path_parameters(type(policy)) if given[name]}


def files_of(policy: Policy) -> dict[str, ParameterFile]:
    """By parameter, as they are now."""
    return {name: ParameterFile.read(path) for name, path in paths_of(policy).items()}


def located(value: Any, base: Location | None = None) -> Any:
    """What was given for a Path parameter, as the absolute path of a file on this machine.

    A relative path starts from `base`. A remote file is fetched, and a DataFrame written out.
    """
    if isinstance(value, Where):
        file = Location.of(value, base)
        if file.is_local and file.is_file():
            return str(file)
        return str(ParameterFile.read(file).local_copy())
    if value is None:
        return None
    if not hasattr(value, "columns"):
        raise InputError(f"give a file's path or a DataFrame, not a {type(value).__name__}")
    import pyarrow as pa
    from pyarrow import parquet

    from recbandit_envs.files.tables import as_arrow

    parquet.write_table(as_arrow(value), buffer := pa.BufferOutputStream())
    return str(ParameterFile("table.parquet", buffer.getvalue().to_pybytes()).local_copy())


def with_paths_as_text(parameters: Mapping[str, Any]) -> dict[str, Any]:
    return {k: str(value) if isinstance(value, Path) else value for k, value in parameters.items()}


@cache
def _scratch() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="recbandit-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
