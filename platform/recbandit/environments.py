"""Building and loading environments."""

from typing import TYPE_CHECKING, Any

from recbandit import cluster
from recbandit_envs.core.home import input_location
from recbandit_envs.core.location import Where
from recbandit_envs.world.environment import ENVIRONMENT_FOLDER, Environment

if TYPE_CHECKING:
    from recbandit_envs.building.engine import Engine


def build(source: Any, **options: Any) -> Environment:
    """Make an environment, or take it from the cache.

    `source` is a folder, a zip, a table's file, a DataFrame, a built environment, or one of the
    names `sample`, `ml-100k`, `ml-1m`, `ml-25m` and `imdb`. `options` are those of a spec's
    environment, such as `format`, `task`, `arms` and `reward`.
    """
    if isinstance(source, Environment) and not options:
        return source
    is_bare_path = isinstance(source, Where) and not options
    if is_bare_path and ENVIRONMENT_FOLDER.is_at(input_location(source)):
        return load(source)  # Without importing the readers.
    from recbandit_envs.sources import get_environment

    return get_environment(source, options, engine())


def load(folder: Where) -> Environment:
    """Open an environment that `Environment.save` or `recbandit build` wrote."""
    return Environment.load(input_location(folder))


def engine() -> "Engine":
    from recbandit_envs.building.engine import Engine

    # Starting Ray takes as long as reading a couple of gigabytes without it.
    return Engine("auto", 2**26 if cluster.is_available() else 2**31, cluster.connection)
