"""Keeping two processes from writing to one folder or file at once."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from recbandit_envs.core.digests import digest
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.home import home
from recbandit_envs.core.location import Location


@contextmanager
def folder_lock(folder: Location, refusal: str | None = None) -> Iterator[None]:
    """Wait for the folder, or raise `refusal` if it is taken. However a process ends, it is freed.

    An object store has no locks, so there it holds among processes that share RECBANDIT_HOME.
    """
    with _lock(folder, folder / ".lock", refusal):
        yield


@contextmanager
def file_lock(file: Location) -> Iterator[None]:
    """Likewise, by a hidden file beside it."""
    with _lock(file, file.parent / f".{file.name}.lock", None):
        yield


def _lock(target: Location, place: Location, refusal: str | None) -> AbstractContextManager[object]:
    from filelock import FileLock, Timeout

    place = place if target.is_local else home() / "locks" / digest(target.uri)
    try:
        return FileLock(str(place)).acquire(blocking=refusal is None, poll_interval=0.005)
    except Timeout:
        raise InputError(refusal) from None
