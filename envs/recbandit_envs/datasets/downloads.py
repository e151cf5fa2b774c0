"""Downloading the public datasets that a user can give by name instead of by path."""

import logging
import os
import sys
from pathlib import Path
from typing import NamedTuple

from recbandit_envs.core.errors import InputError
from recbandit_envs.core.location import Location
from recbandit_envs.files.folder import File

log = logging.getLogger("recbandit")


class PublicDataset(NamedTuple):
    site: str
    files: dict[str, str | None]
    """Each file's name and checksum. IMDb's files change daily, so they have no checksum."""
    licence: str


def _movielens(name: str, md5: str) -> PublicDataset:
    licence = "GroupLens allows research use with credit, but not commercial use or redistribution"
    site = "https://files.grouplens.org/datasets/movielens"
    return PublicDataset(site, {f"{name}.zip": f"md5:{md5}"}, licence)


DATASETS = {
    "ml-100k": _movielens("ml-100k", "0e33842e24a9c977be4e0107933c0723"),
    "ml-1m": _movielens("ml-1m", "c4d9eecfca2ab87c1945afe126590906"),
    "ml-25m": _movielens("ml-25m", "6b51fb2759a8657d3bfcbfc42b592ada"),
    "imdb": PublicDataset(
        "https://datasets.imdbws.com",
        {"title.basics.tsv.gz": None, "title.ratings.tsv.gz": None},
        "IMDb allows personal and non-commercial use only",
    ),
}


def download(name: str, folder: Location) -> Location:
    """Download a dataset's missing or damaged files into `folder`. Returns the source to read."""
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    dataset = DATASETS[name]
    site = os.environ.get("RECBANDIT_MIRROR", dataset.site).rstrip("/")
    for filename, checksum in dataset.files.items():
        path = Path(str(folder / filename))
        if _is_intact(path, checksum):
            continue
        log.info("Downloading %s/%s. %s.", site, filename, dataset.licence)
        path.unlink(missing_ok=True)
        try:
            show = sys.stderr.isatty()
            pooch.retrieve(f"{site}/{filename}", checksum, filename, path.parent, progressbar=show)
            if not _is_intact(path, checksum):
                raise ValueError
        except (OSError, ValueError) as error:
            cause = "it arrived damaged" if isinstance(error, ValueError) else type(error).__name__
            raise InputError(
                f"could not fetch {filename} ({cause}); download {site}/{filename} "
                f"and put it in {folder}"
            ) from None
    return folder / f"{name}.zip" if f"{name}.zip" in dataset.files else folder


def _is_intact(path: Path, checksum: str | None) -> bool:
    import pooch

    if not path.exists():
        return False
    if checksum:
        return f"md5:{pooch.file_hash(str(path), 'md5')}" == checksum
    # Decompressing the whole file verifies gzip's built-in checksum. That is slow, so a marker
    # file records success.
    file = File(Location.of(path))
    marker = path.with_name(f".{file.digest()}.checked")
    if not marker.exists():
        try:
            if not sum(map(len, file.chunks())):
                return False
        except InputError:
            return False
        marker.touch()
    return True
