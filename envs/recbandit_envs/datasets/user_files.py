"""Finding the tables of a user's own data."""

import re
from typing import TypeAlias

import pyarrow as pa

from recbandit_envs.building.recipe import Inputs, Source
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.location import Location
from recbandit_envs.files.folder import File, Folder, in_number_order
from recbandit_envs.files.tables import Table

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
        if not (found := whole or _shards(folder, stems)):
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


def one_table(shards: list[Table]) -> list[Table]:
    """The same, refusing files that differ by more than a number, such as a table's backup."""
    if len({shard.family for shard in shards if isinstance(shard, File)}) > 1:
        listed = ", ".join(str(shard).rpartition("/")[2] for shard in shards[:8])
        raise InputError(f"{listed} are not numbered shards of one table; name the one to read")
    return shards


def passed_over(source: Source | str, inputs: Inputs) -> list[File]:
    """The source's tables that are named like one that is read, but are not read."""
    if not isinstance(source, Location) or (folder := Folder(source)).named:
        return []
    read = {file.stem for files in inputs.values() for file in files if isinstance(file, File)}
    starts = tuple({re.split(r"[-_ \d]", stem)[0] or stem for stem in read})
    tables = (file for file in folder.files if file.name.endswith(SUFFIXES[:3]))
    return [file for file in tables if file.stem.startswith(starts) and file.stem not in read]


def _shards(folder: Folder, stems: tuple[str, ...]) -> list[File]:
    """The files of the first type that matches, with their numbered siblings of other types."""
    found = folder.find(*(f"{stem}*.{suffix}" for stem in stems for suffix in SUFFIXES))
    families, taken = {file.family for file in found}, {file.stem for file in found}
    for file in (file for suffix in SUFFIXES for file in folder.find(f"*.{suffix}")):
        if file.family in families and file.stem not in taken:
            found.append(file)
            taken.add(file.stem)
    return sorted(found, key=in_number_order)
