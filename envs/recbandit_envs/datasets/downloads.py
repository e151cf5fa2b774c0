"""Downloading the public datasets that a user can give by name instead of by path."""

import logging
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

from recbandit_envs.core.errors import InputError
from recbandit_envs.core.location import Location
from recbandit_envs.files.folder import File

log = logging.getLogger("recbandit")
RETRY_SECONDS = (1.0, 3.0, 9.0)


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
        for wait in (*RETRY_SECONDS, None):
            if (fault := _fetch(f"{site}/{filename}", path, checksum)) is None:
                break
            if wait is None or not fault.may_pass:
                raise InputError(
                    f"could not fetch {filename} ({fault.cause}); download {site}/{filename} "
                    f"and put it in {folder}"
                )
            log.info("That failed (%s); trying again in %g s", fault.cause, wait)
            time.sleep(wait)
    return folder / f"{name}.zip" if f"{name}.zip" in dataset.files else folder


class _Fault(NamedTuple):
    cause: str
    may_pass: bool


def _fetch(address: str, path: Path, checksum: str | None) -> _Fault | None:
    """`address` is a URL, or a file in a mirror that is a folder."""
    import pooch
    import requests

    try:
        if address.startswith(("http://", "https://")):
            pooch.retrieve(
                address, checksum, path.name, path.parent, progressbar=sys.stderr.isatty()
            )
        elif (file := Location.of(address)).is_file():
            with file.open() as content:
                Location.of(path).write(content)
        else:
            return _Fault("the mirror does not have it", may_pass=False)
    except requests.HTTPError as error:
        status, reason = error.response.status_code, error.response.reason
        return _Fault(f"the server answered {status} {reason}", status >= 500 or status == 429)
    except requests.RequestException as error:
        if isinstance(error, requests.ConnectionError):
            return _Fault("the server cannot be reached", may_pass=False)
        return _Fault(f"the transfer broke off: {type(error).__name__}", may_pass=True)
    except ValueError:  # Its checksum is wrong.
        pass
    if _is_intact(path, checksum):
        return None
    path.unlink(missing_ok=True)
    return _Fault("it arrived damaged", may_pass=False)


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
