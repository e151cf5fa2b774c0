"""A recipe for each data format."""

from recbandit_envs.building.recipe import Recipe, Source
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.location import Location
from recbandit_envs.datasets import (
    features,
    imdb,
    labels,
    lastfm,
    logs,
    movielens,
    msd,
    netflix,
    table,
)
from recbandit_envs.files.folder import Folder

FORMATS: dict[str, type[Recipe]] = {
    "movielens": movielens.MovieLens,
    "imdb": imdb.Imdb,
    "netflix": netflix.Netflix,
    "lastfm": lastfm.LastFm,
    "msd": msd.MillionSong,
    "table": table.UserTables,
    "features": features.Features,
    "labels": labels.Labels,
    "log": logs.Logs,
}


def recognise(source: Source | str, settings: dict[str, object]) -> str:
    """Detect a source's format, as a key of FORMATS, from its file names or a table's header."""
    if isinstance(source, str):
        return "imdb" if source == "imdb" else "movielens"
    if not isinstance(source, Location) or (source.is_file() and not Folder.is_zip(source)):
        return "log" if logs.has_propensities(source, settings) else "table"
    folder = Folder(source)
    for name, recipe in FORMATS.items():
        if folder.find(*recipe.signature):
            return name
    if folder.find("ratings*.dat", "u.data"):
        return "movielens"
    raise InputError(
        f"{source} has no files of a known format; for your own data, give the file of "
        "interactions as the source, and set items to the file of items; or set format"
    )
