"""Keeping two processes from writing to one folder at once."""

from collections.abc import Iterator
from contextlib import contextmanager

from recbandit_envs.core.digests import digest
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.home import home
from recbandit_envs.core.location import Location


@contextmanager
def folder_lock(folder: Location, refusal: str | None = None) -> Iterator[None]:
    """Wait for the folder, or raise `refusal` if it is taken. However a process ends, it is freed.

    An object store has no locks, so there it holds among processes that share RECBANDIT_HOME.
    """
    from filelock import FileLock, Timeout

    place = folder / ".lock" if folder.is_local else home() / "locks" / digest(folder.uri)
    try:
        lock = FileLock(str(place)).acquire(blocking=refusal is None)
    except Timeout:
        raise InputError(refusal) from None
    with lock:
        yield
