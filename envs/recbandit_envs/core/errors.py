"""The error for a user's mistake."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """A file, option or name is wrong. The message says which, and needs no traceback."""


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Start the message of an InputError from the block with `place`, if there is one."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}" if place else error) from None


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is not known, and offer the nearest name or else all of them."""
    spellings = {option.casefold(): option for option in known}
    if nearest := get_close_matches(str(name).casefold(), spellings, n=1):
        return f"unknown {kind} '{name}'; did you mean '{spellings[nearest[0]]}'?"
    choices = f"choose from {', '.join(spellings.values())}" if spellings else "there are none"
    return f"unknown {kind} '{name}'; {choices}"
