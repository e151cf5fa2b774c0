"""A table that is a folder of files, as Spark, Hive, Dask, DuckDB and pandas write them."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from recbandit_envs.core.errors import InputError
from recbandit_envs.core.location import Location

SUFFIXES = ("csv", "tsv", "parquet", "jsonl", "ndjson", "json", "inter", "pq", "txt", "dat")
"""Those of a table, in order of preference."""
_TABLE = re.compile(rf".*\.({'|'.join(SUFFIXES)})(\.(gz|bz2|zst))?", re.IGNORECASE)
_PIECE = re.compile(r"part[-._]?\d|[^=]+=|[0-9a-f]{32}-\d|(data_|\d+_part_)?[-_\d]+(\.|$)")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def is_partitioned(folder: Location) -> bool:
    """Whether it holds one table, as opposed to a dataset's several."""
    pieces = [child.name for child in folder.children() if not child.name.startswith("_")]
    return bool(pieces and (_TABLE.fullmatch(folder.name) or all(map(_PIECE.match, pieces))))


def pieces_of(folder: Location) -> list[tuple[Location, dict[str, str]]]:
    """Its files, each with the cells that folders such as `year=2024` give all of its rows."""
    found = list(_walk(folder, {}))
    return [piece for piece in found if _TABLE.fullmatch(piece[0].name)] or found


def _walk(folder: Location, cells: dict[str, str]) -> Iterator[tuple[Location, dict[str, str]]]:
    for child in folder.children():
        if child.name == "_delta_log":
            problem = "is a Delta table, whose files include rows that were deleted or replaced"
            raise InputError(f"{folder} {problem}; export it as Parquet")
        if child.name.startswith("_"):
            continue
        if not child.is_file():
            key, is_column, value = map(unquote, child.name.partition("="))
            more = {key: "" if value == _HIVE_NULL else value} if is_column else {}
            yield from _walk(child, cells | more)
        else:
            yield child, cells
