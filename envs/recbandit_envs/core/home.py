"""Where relative paths lead, on a laptop and in a Ray job."""

import os
from contextlib import suppress
from pathlib import Path

from recbandit_envs.core.location import Location, Where

DEFAULT_HOME = ".recbandit"
IGNORE_ALL = "# Neither git nor `ray job submit` should take datasets and results.\n*\n"


def home() -> Location:
    """The folder for downloads, built environments, sweeps and the MLflow store."""
    folder = output_location(os.environ.get("RECBANDIT_HOME") or DEFAULT_HOME)
    with suppress(OSError):  # Whatever then writes there will say why it cannot.
        is_ours = folder.is_local and (folder.name == DEFAULT_HOME or not folder.exists())
        if is_ours and not folder.holds(".gitignore"):
            (folder / ".gitignore").write(IGNORE_ALL)
    return folder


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
