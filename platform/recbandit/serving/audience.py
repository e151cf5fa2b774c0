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
    is_named: bool = True
    """Whether the ids are the caller's own, and were not made up for the answer."""

    @property
    def names(self) -> Sequence[str | None]:
        """For a decision log."""
        return self.ids if self.is_named else [None] * len(self.ids)

    @property
    def positions(self) -> Ints:
        return np.full(len(self.ids), UNKNOWN_USER) if self.users is None else self.users

    def recognised(self, environment: Domain) -> "Audience":
        """With the positions of any whom the environment knows by these ids."""
        rows = environment.user_rows if self.is_named else {}
        return self._replace(users=np.array([rows.get(id, UNKNOWN_USER) for id in self.ids], int))


def as_ids(given: Any) -> list[str]:
    """One id or many, as text."""
    ids = [given] if np.isscalar(given) else list(given)
    for each in ids:
        if isinstance(each, float | np.floating):
            raise InputError(f"an id is text or a whole number, not the float {each}")
    return list(map(str, ids))


def known_users(environment: Domain, users: Any) -> Audience:
    """Where nobody has a context, anyone is welcome."""
    ids, rows = as_ids("anyone" if users is None else users), environment.user_rows
    if not environment.feature_names:
        anyone = Audience(ids, np.zeros((len(ids), 0)), is_named=users is not None)
        return anyone.recognised(environment)
    if not environment.is_contextual:
        raise InputError("this policy's log had no users, so give their contexts instead")
    for user in ids:
        if user not in rows:
            raise InputError(
                f"user '{user}' is not among the environment's {len(rows):,} users, such as "
                f"'{environment.user_ids[0]}'; give their history or context instead"
            )
    positions = np.array([rows[user] for user in ids], np.int64)
    return Audience(ids, environment.contexts[positions], positions)
