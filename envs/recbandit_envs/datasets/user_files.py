"""Finding the tables of a user's own data."""

from typing import TypeAlias

import pyarrow as pa

from recbandit_envs.building.recipe import Source
from recbandit_envs.errors import InputError
from recbandit_envs.files.folder import File, Folder, in_number_order
from recbandit_envs.files.tables import Table
from recbandit_envs.storage import Location

TableOption: TypeAlias = str | pa.Table | None
SUFFIXES = ("csv", "tsv", "parquet", "txt")


def main_tables(source: Source, option: TableOption, *stems: str) -> list[Table]:
    """The source itself if it is a table, or else what `other_tables` finds in it."""
    if option is None and isinstance(source, pa.Table):
        return [source]
    if option is None and source.is_file() and not Folder.is_zip(source):
        return [File(source)]
    return other_tables(source, option, *stems)


def other_tables(source: Source, option: TableOption, *stems: str) -> list[Table]:
    """The tables that `option` names, relative to the source's folder, or else the usual ones."""
    if isinstance(option, pa.Table):
        return [option]
    folder = Folder(source) if isinstance(source, Location) else None
    if option is None:
        advice = "give its file instead"
        if stems == ("items",):
            advice = "name the table with items=, or set format if these are not interactions"
        if folder is None:
            raise InputError(advice)
        whole = folder.find(*(f"{stem}.{suffix}" for stem in stems for suffix in SUFFIXES))
        if not (found := whole or next(filter(None, (_shards(folder, s) for s in stems)), [])):
            raise InputError(f"{folder.location} has no {stems[0]}.csv; {advice}")
        return list(found)
    if folder and (found := folder.find(option)):
        return list(found)
    place = Location.of(option, folder.location if folder else None)
    if place.is_file():
        return [File(place)]
    return list(
        Folder(place).need("*.*") if place.exists() else Folder(place.parent).need(place.name)
    )


def _shards(folder: Folder, stem: str) -> list[File]:
    """In any mix of file types. A shard that is there in two of them counts once."""
    shards: dict[str, File] = {}
    for suffix in SUFFIXES:
        # Beside other tables, a text file without a number is more likely to be their notes.
        middle = "*[0-9]*" if shards and suffix == "txt" else "*"
        for file in folder.find(f"{stem}{middle}.{suffix}"):
            shards.setdefault(str(file).rpartition("/")[0] + file.stem, file)
    return sorted(shards.values(), key=in_number_order)
