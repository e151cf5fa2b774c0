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
from recbandit_envs.datasets.user_files import tables_in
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
    if not isinstance(source, Location) or (folder := Folder(source)).named_file:
        return "log" if logs.is_log(source, settings) else "table"
    known = [name for name, recipe in FORMATS.items() if folder.find(*recipe.signature)]
    known += ["movielens"] * bool(folder.find("ratings*.dat", "u.data"))
    if not (known or tables_in(folder) or "interactions" in settings):
        raise InputError(
            f"{source} has no files of a known format, as it holds {folder.contents}; give the "
            "folder that has the data's files, or your own file of interactions, or set format"
        )
    if known == ["features"] and features.describes_people(folder):
        known = []
    # A user's own files may be named like a public dataset's, and their options then show it.
    known.append("log" if not known and logs.is_log(source, settings) else "table")
    accepting = (name for name in known if settings.keys() <= FORMATS[name].model_fields.keys())
    return next(accepting, known[0])
