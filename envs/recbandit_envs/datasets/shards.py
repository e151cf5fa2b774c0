"""Telling a table's shards, which are added together, from its versions and copies."""

import re
from collections.abc import Sequence
from typing import TypeVar

from recbandit_envs.core.errors import InputError
from recbandit_envs.files.folder import File

_VERSION = re.compile(
    r"((?<![a-z])(v|ver|version|rev|copy|backup|bak)[\W_]*\d+|\(\d+\)| \d|\d[a-z]+)$"
)
"""The end of `ratings_v2`, `ratings (1)`, `ratings 2` or `ratings_100k`."""
T = TypeVar("T")


def shard_group(file: File) -> str:
    """The letters of its stem, which `ratings-1` and `ratings-2` share."""
    return re.sub(r"[\W\d_]", "", file.stem)


def require_one_table(shards: Sequence[T], option: str = "") -> list[T]:
    """Return `shards`, or raise an InputError unless their names differ only by a shard's number.

    `option` is the one that can name them all, if they do belong together.
    """
    files = [shard for shard in shards if isinstance(shard, File)]
    stems = {file.stem for file in files}
    are_numbered = all(re.search(r"\d", stem) and not _VERSION.search(stem) for stem in stems)
    are_alike = len(set(map(shard_group, files))) == 1 and len(stems) == len(files)
    if len(files) > 1 and not (are_numbered and are_alike):
        listed = ", ".join(file.member or file.location.name for file in files[:8])
        advice = f", or to add them together, set {option} to a pattern with *" if option else ""
        raise InputError(
            f"{listed} are not numbered shards of one table; name the one to read{advice}"
        )
    return list(shards)
