"""The error for a user's mistake."""

import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """A file, option or name is wrong. The message says which, and needs no traceback."""


class DamagedError(InputError):
    """Something that was stored is cut short, incomplete or changed."""


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Start the message of an InputError from the block with `place`, if there is one."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}" if place else error) from None


def cause_of(error: BaseException) -> str:
    """An error from a user's code in one line, with the place that raised it."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    what = f"{type(error).__name__}: {error}"
    if isinstance(error, SystemExit):
        what = f"it called sys.exit({'' if error.code is None else repr(error.code)})"
    return f"{what[:1000]} ({place.filename}, line {place.lineno})"


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is not known, and offer the nearest name or else all of them."""
    spellings = {option.casefold(): option for option in known}
    if nearest := get_close_matches(str(name).casefold(), spellings, n=1):
        return f"unknown {kind} '{name}'; did you mean '{spellings[nearest[0]]}'?"
    choices = f"choose from {', '.join(spellings.values())}" if spellings else "there are none"
    return f"unknown {kind} '{name}'; {choices}"
