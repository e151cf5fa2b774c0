"""Finding the tables of a user's own data."""

import re
from collections.abc import Callable, Sequence

import pyarrow as pa

from recbandit_envs.building.recipe import Inputs, Source
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.location import Location
from recbandit_envs.datasets.shards import require_one_table, shard_group
from recbandit_envs.files.folder import File, Folder, natural_sort_key
from recbandit_envs.files.partitions import SUFFIXES
from recbandit_envs.files.tables import Table, TableOption

TABLE_OPTIONS = ("interactions", "items", "tags", "held_out")
"""Those that name a table."""


def source_tables(
    source: Source, stems: Sequence[str], fits: Callable[[File], bool] | None = None
) -> list[Table]:
    """The source itself if it is a table, or else its table that is named after one of `stems`.

    If it has none, this is its one table whose columns `fits` accepts.
    """
    if isinstance(source, pa.Table):
        return [source]
    if (folder := Folder(source)).named_file:
        return [folder.named_file]
    if found := named_tables(source, *stems):
        return found
    if fits is None:
        raise InputError(f"{folder.location} has no {stems[0]}.csv; give its file instead")
    others = [file for file in tables_in(folder) if not file.stem.startswith("item")]
    if len(others) > 1 and (fitting := list(filter(fits, others))):
        return list(fitting)
    if len(set(map(shard_group, others))) == 1:
        return list(others)
    raise InputError(
        f"{folder.location} holds {folder.contents}; give the file of {stems[0]} as the source"
    )


def tables_in(folder: Folder) -> list[File]:
    """One that is there in several file types is given once."""
    found: dict[str, File] = {}
    folders = (f for f in folder.files if not (f.member or f.location.is_file()))
    typed = (file for suffix in SUFFIXES for file in folder.find(f"*.{suffix}"))
    for file in (*typed, *(each for each in folders if Folder.is_table(each.location))):
        found.setdefault(f"{str(file).rpartition('/')[0]}/{file.stem}", file)
    return sorted(found.values(), key=natural_sort_key)


def named_tables(source: Source, *stems: str) -> list[Table]:
    """The source folder's table that is named after one of `stems`, or its shards, or nothing.

    The first stem and file type to match decide which files are shards, but those may be of any
    type. The caller checks that they are one table.
    """
    if not isinstance(source, Location):
        return []
    folder = Folder(source)
    if whole := folder.find(*(f"{stem}.{suffix}" for stem in stems for suffix in SUFFIXES)):
        return list(whole)
    found = folder.find(*(f"{stem}*.{suffix}" for stem in stems for suffix in SUFFIXES))
    if groups := set(map(shard_group, found)):
        return [file for file in tables_in(folder) if shard_group(file) in groups]
    return [f for f in folder.find(*stems) if not f.member and Folder.is_table(f.location)][:1]


def find_tables(source: Source, option: str | pa.Table) -> list[Table]:
    """The table that an option is, or names: a file, a folder or a pattern, beside the source."""
    if isinstance(option, pa.Table):
        return [option]
    folder = Folder(source) if isinstance(source, Location) else None
    if found := _matches(option, folder):
        return list(found)
    here = Location.of(".")
    places = f"the source's folder, {folder.location}, and then from " if folder else ""
    raise InputError(
        f"there is no {option}; a relative path starts from {places}the spec's folder, or the "
        f"working folder, {here}"
    )


def from_base(source: Source | str, option: TableOption, base: Location | None) -> TableOption:
    """A path that is not beside the source may start where the source's own path did."""
    if not isinstance(option, str):
        return option
    if isinstance(source, Location) and _matches(option, Folder(source)):
        return option
    places = (str(Location.of(option, start)) for start in (base, None))
    return next((place for place in places if _matches(place, None)), option)


def items_tables(source: Source, option: TableOption, is_required: bool = False) -> list[Table]:
    if isinstance(option, str) and option == "none" and not is_required:
        return []
    if option is not None:
        return find_tables(source, option)
    if found := named_tables(source, "items"):
        return require_one_table(found, "items")
    if is_required:
        raise InputError("there is no items.csv beside the source; name its table with items")
    return []


def unread_lookalikes(source: Source | str, inputs: Inputs) -> list[File]:
    """Files that are not read, but are named like one that is, such as `ratings_backup.csv`."""
    if not isinstance(source, Location) or (folder := Folder(source)).named_file:
        return []
    read = {file.stem for files in inputs.values() for file in files if isinstance(file, File)}
    starts = tuple({re.split(r"[-_ \d]", stem)[0] or stem for stem in read})
    tables = (file for file in folder.files if file.name.endswith(SUFFIXES[:-2]))
    return [file for file in tables if file.stem.startswith(starts) and file.stem not in read]


def _matches(option: str, folder: Folder | None) -> list[File]:
    if folder and (found := folder.find(option)):
        return found
    location = Location.of(option, folder.location if folder else None)
    if location.exists():
        return [File(location)]
    is_there = location.parent.exists() and not location.parent.is_file()
    siblings = Folder(location.parent, as_table=False) if is_there else None
    return siblings.find(location.name) if siblings else []
