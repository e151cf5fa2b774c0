"""Where relative paths lead, on a laptop and in a Ray job."""

import os
from pathlib import Path

from recbandit_envs.core.location import Location, Where


def home() -> Location:
    """The folder for downloads, built environments, sweeps and the MLflow store."""
    return output_location(os.environ.get("RECBANDIT_HOME") or ".recbandit")


def output_location(where: Where) -> Location:
    """Resolve a path to write to.

    A Ray job's working folder is deleted after the job. There, a relative path is taken from
    RECBANDIT_HOME, or else from the user's home folder.
    """
    is_relative = not (Path(str(where)).is_absolute() or "://" in str(where))
    if not (is_relative and "/runtime_resources/working_dir_files/" in str(Path.cwd())):
        return Location.of(where)
    chosen = Path(os.environ.get("RECBANDIT_HOME", "")).expanduser()
    return Location.of(where, Location.of(chosen if chosen.is_absolute() else Path.home()))


def input_location(where: Where) -> Location:
    """Resolve a path to read from. If nothing is there, look where an output would have gone."""
    return Location.of(where) if Location.of(where).exists() else output_location(where)
