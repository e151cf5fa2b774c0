"""The people to recommend to."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.domain import Domain
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.request import UNKNOWN_USER


class Audience(NamedTuple):
    ids: list[str]
    contexts: Floats
    """People x features."""
    users: Ints | None = None
    """Their positions among the environment's users, if it knows them."""
    rated: Mapping[int, Sequence[int]] = {}
    """The arms to leave out, by position in `ids`."""

    @property
    def positions(self) -> Ints:
        return np.full(len(self.ids), UNKNOWN_USER) if self.users is None else self.users


def as_ids(given: Any) -> list[str]:
    """One id or many, as text."""
    ids = [given] if np.isscalar(given) else list(given)
    for each in ids:
        if isinstance(each, float | np.floating):
            raise InputError(f"an id is text or a whole number, not the float {each}")
    return list(map(str, ids))


def known_users(environment: Domain, users: Any) -> Audience:
    ids = as_ids(users)
    if not environment.is_contextual:
        return Audience(ids, np.zeros((len(ids), 0)))
    rows = environment.user_rows
    for user in ids:
        if user not in rows:
            raise InputError(
                f"user '{user}' is not among the environment's {len(rows):,} users, such as "
                f"'{environment.user_ids[0]}'; give their history or context instead"
            )
    positions = np.array([rows[user] for user in ids], np.int64)
    return Audience(ids, environment.contexts[positions], positions)
