"""Finding the tables of a user's own data."""

import re

import pyarrow as pa

from recbandit_envs.building.recipe import Inputs, Source
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.location import Location
from recbandit_envs.files.folder import File, Folder, natural_sort_key
from recbandit_envs.files.tables import Table, TableOption

SUFFIXES = ("csv", "tsv", "parquet", "txt")


def source_tables(source: Source, option: TableOption, *stems: str) -> list[Table]:
    """The source itself if it is a table and `option` is unset, or else as for `find_tables`."""
    if option is None and isinstance(source, pa.Table):
        return [source]
    if option is None and source.is_file() and not Folder.is_zip(source):
        return [File(source)]
    return find_tables(source, option, *stems)


def find_tables(source: Source, option: TableOption, *stems: str) -> list[Table]:
    """Find the shards of one of the user's tables.

    `option` is a table, or else a file, folder or pattern relative to the source's folder. If it is
    None, the folder must hold a table that is named after one of `stems`.
    """
    if isinstance(option, pa.Table):
        return [option]
    folder = Folder(source) if isinstance(source, Location) else None
    if option is None:
        if tables := named_tables(source, *stems):
            return tables
        advice = "give its file instead"
        if stems == ("items",):
            advice = "these options need the items' features, so name their table with items="
        raise InputError(f"{folder.location} has no {stems[0]}.csv; {advice}" if folder else advice)
    if folder and (found := folder.find(option)):
        return list(found)
    location = Location.of(option, folder.location if folder else None)
    if location.is_file():
        return [File(location)]
    return list(
        Folder(location).require("*.*")
        if location.exists()
        else Folder(location.parent).require(location.name)
    )


def named_tables(source: Source, *stems: str) -> list[Table]:
    """The source folder's table that is named after one of `stems`, or its shards, or nothing."""
    if not isinstance(source, Location):
        return []
    folder = Folder(source)
    unsharded = folder.find(*(f"{stem}.{suffix}" for stem in stems for suffix in SUFFIXES))
    return list(unsharded or _shards(folder, stems))


def require_one_table(shards: list[Table]) -> list[Table]:
    """Return `shards`, or raise an InputError if their names differ in letters, as backups do."""
    if len({shard.shard_group for shard in shards if isinstance(shard, File)}) > 1:
        listed = ", ".join(str(shard).rpartition("/")[2] for shard in shards[:8])
        raise InputError(f"{listed} are not numbered shards of one table; name the one to read")
    return shards


def unread_lookalikes(source: Source | str, inputs: Inputs) -> list[File]:
    """Files that are not read, but are named like one that is, such as `ratings_backup.csv`."""
    if not isinstance(source, Location) or (folder := Folder(source)).named_file:
        return []
    read = {file.stem for files in inputs.values() for file in files if isinstance(file, File)}
    starts = tuple({re.split(r"[-_ \d]", stem)[0] or stem for stem in read})
    tables = (file for file in folder.files if file.name.endswith(SUFFIXES[:3]))
    return [file for file in tables if file.stem.startswith(starts) and file.stem not in read]


def _shards(folder: Folder, stems: tuple[str, ...]) -> list[File]:
    """The files whose names start with a stem, such as `items-1.csv` and `items-2.parquet`.

    The first stem and suffix to match decide the group. A shard that exists in several file types
    is taken once.
    """
    found = folder.find(*(f"{stem}*.{suffix}" for stem in stems for suffix in SUFFIXES))
    groups, taken = {file.shard_group for file in found}, {file.stem for file in found}
    for file in (file for suffix in SUFFIXES for file in folder.find(f"*.{suffix}")):
        if file.shard_group in groups and file.stem not in taken:
            found.append(file)
            taken.add(file.stem)
    return sorted(found, key=natural_sort_key)
