"""The public datasets that can be named instead of a path."""

import logging
import os
import sys
from pathlib import Path
from typing import NamedTuple

from recbandit_envs.core.errors import InputError
from recbandit_envs.core.location import Location
from recbandit_envs.files.folder import File

log = logging.getLogger("recbandit")


class Published(NamedTuple):
    site: str
    files: dict[str, str | None]
    """Names with their checksums. IMDb's files change daily, and have none."""
    licence: str


def _movielens(name: str, md5: str) -> Published:
    licence = "GroupLens allows research use with credit, but not commercial use or redistribution"
    site = "https://files.grouplens.org/datasets/movielens"
    return Published(site, {f"{name}.zip": f"md5:{md5}"}, licence)


DATASETS = {
    "ml-100k": _movielens("ml-100k", "0e33842e24a9c977be4e0107933c0723"),
    "ml-1m": _movielens("ml-1m", "c4d9eecfca2ab87c1945afe126590906"),
    "ml-25m": _movielens("ml-25m", "6b51fb2759a8657d3bfcbfc42b592ada"),
    "imdb": Published(
        "https://datasets.imdbws.com",
        {"title.basics.tsv.gz": None, "title.ratings.tsv.gz": None},
        "IMDb allows personal and non-commercial use only",
    ),
}


def download(name: str, folder: Location) -> Location:
    """Fetch what `folder` lacks of a dataset, and return the source to read."""
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    published = DATASETS[name]
    site = os.environ.get("RECBANDIT_MIRROR", published.site).rstrip("/")
    for filename, checksum in published.files.items():
        path = Path(str(folder / filename))
        if _is_whole(path, checksum):
            continue
        log.info("Downloading %s/%s. %s.", site, filename, published.licence)
        path.unlink(missing_ok=True)
        try:
            show = sys.stderr.isatty()
            pooch.retrieve(f"{site}/{filename}", checksum, filename, path.parent, progressbar=show)
            if not _is_whole(path, checksum):
                raise ValueError
        except (OSError, ValueError) as error:
            cause = "it arrived damaged" if isinstance(error, ValueError) else type(error).__name__
            raise InputError(
                f"could not fetch {filename} ({cause}); download {site}/{filename} "
                f"and put it in {folder}"
            ) from None
    return folder / f"{name}.zip" if f"{name}.zip" in published.files else folder


def _is_whole(path: Path, checksum: str | None) -> bool:
    import pooch

    if not path.exists():
        return False
    if checksum:
        return f"md5:{pooch.file_hash(str(path), 'md5')}" == checksum
    # gzip ends with a checksum of its own. Reading that far is slow, so a pass is remembered.
    file = File(Location.of(path))
    receipt = path.with_name(f".{file.digest()}.checked")
    if not receipt.exists():
        try:
            if not sum(map(len, file.pieces())):
                return False
        except InputError:
            return False
        receipt.touch()
    return True
