"""The sentences in which a build says what it read."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from recbandit_envs.building.dataset import round_ratings
from recbandit_envs.building.outliers import suspected_code
from recbandit_envs.building.recipe import Inputs
from recbandit_envs.building.values import OTHER_EVENT, ValueRule
from recbandit_envs.core.catalogue import Feedback
from recbandit_envs.core.errors import InputError
from recbandit_envs.files.folder import File
from recbandit_envs.files.header import matches


def listed(names: Sequence[str], most: int = 6) -> str:
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def files_notes(inputs: Inputs) -> list[str]:
    def name(file: File) -> str:
        pieces = file.pieces()
        count = f" ({len(pieces):,} files)" * (pieces[0][0] != file)
        return f"{file.member or file.location.name}{count}"

    groups = ([table for table in tables if isinstance(table, File)] for tables in inputs.values())
    names = [listed(list(map(name, files))) for files in groups if files]
    is_plain = not any(" and " in each for each in names)
    return [f"It read {listed(names) if is_plain else '; '.join(names)}."] if names else []


def columns_note(table: str, names: Mapping[str, str], unread: Sequence[str] = ()) -> str:
    """`names` has each column by its role."""
    taken = [
        name if matches(name, role) else f"{name} (the {role})" for role, name in names.items()
    ]
    others = [name for name in unread if name]
    rest = f", and left out {listed(others)}" if others else ""
    return f"Of the {table} columns it took {listed(taken, most=12)}{rest}."


def scale_notes(feedback: Feedback, rule: ValueRule, histogram: Counter[float]) -> Iterator[str]:
    scale = f"{feedback.low:g} to {feedback.high:g}"
    if rule.doublings:
        unit = rule.doublings.unit or 1
        yield (
            f"The scale is {scale}, with a point for each doubling: {unit:g} rates 1, and "
            f"{unit * 2 ** (feedback.high - 1):,.10g} or more rates {feedback.high:g}."
        )
    elif rule.event_weights:
        yield f"The scale is {scale}: a user's heaviest event for an item, or 0 if there is none."
    elif rule.scale:
        yield f"The scale is {scale}."
    else:
        yield f"The scale, {scale}, is the data's range."
        if (code := suspected_code(histogram)) is not None:
            share = f"{histogram[code] / histogram.total():.0%} of the ratings are {code:g}"
            yield f"{share}. If that means no rating, set unrated: [{code:g}]."


def account_for_events(rule: ValueRule, seen: Sequence[float], dropped: Counter[str]) -> list[str]:
    """Count the events that have no weight as one cause in `dropped`, and name them.

    If a weight then goes unused, its event is probably misspelt, which is an InputError.
    """
    causes = [cause for cause in dropped if cause.startswith(OTHER_EVENT)]
    if not (causes and rule.event_weights):
        return []
    causes.sort(key=lambda cause: (-dropped[cause], cause))
    dropped[OTHER_EVENT] = sum(map(dropped.pop, causes))
    others = listed([cause.removeprefix(f"{OTHER_EVENT} ") for cause in causes])
    for event, weight in rule.event_weights.items():
        if weight and round_ratings(np.array(weight)) not in seen:
            raise InputError(f"event_weights: no event is {event!r:.60}; others are {others}")
    return [f"These events have no weight: {others}."]
