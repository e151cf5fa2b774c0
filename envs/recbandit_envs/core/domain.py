"""The users, arms and periods of an environment: all that can be known without its rewards."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints, Mask, gather_rows
from recbandit_envs.core.catalogue import Catalogue, Feedback
from recbandit_envs.core.request import UNKNOWN_USER


class ArmsByUser(NamedTuple):
    """A set of arms for each user. User `u` has `arms[offsets[u]:offsets[u + 1]]`."""

    offsets: Ints
    arms: Ints


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Domain(ABC):
    """Users and arms are known by their positions in `user_ids` and `arm_ids`."""

    feature_names: list[str]
    user_ids: list[str]
    contexts: Floats
    """Users x features."""
    arm_ids: list[str]
    arm_titles: list[str]
    arm_features: Floats
    """Arms x features."""
    periods: list[str]
    open_arms: Mask
    """Periods x arms."""
    closed_to_user: ArmsByUser | None = None
    """Arms that a user is never shown, even in a period in which they are open."""
    catalogue: Catalogue | None = None
    feedback: Feedback | None = None
    """With the catalogue, this turns a new user's ratings into a context."""

    @property
    @abstractmethod
    def scale(self) -> tuple[float, float]:
        """The lowest and the highest reward."""

    @property
    @abstractmethod
    def by_direction(self) -> bool:
        """Whether only a context's direction matters, its length being the user's activity."""

    @property
    def counts(self) -> dict[str, int]:
        return {
            "users": len(self.user_ids),
            "arms": len(self.arm_ids),
            "features": len(self.feature_names),
            "periods": len(self.periods),
        }

    @property
    def is_contextual(self) -> bool:
        return bool(self.user_ids)

    @cached_property
    def user_rows(self) -> dict[str, int]:
        return {user: row for row, user in enumerate(self.user_ids)}

    @property
    def population(self) -> tuple[Ints, Floats]:
        """Every user and their context. A domain without users has one unknown visitor."""
        if self.is_contextual:
            return np.arange(len(self.user_ids)), self.contexts
        return np.array([UNKNOWN_USER]), np.zeros((1, 0))

    def open_to(self, users: Ints, period: int) -> Mask:
        """The arms open to each of `users`: users x arms, or one row that holds for them all."""
        masks = self.open_arms[period][None]
        if self.closed_to_user is None:
            return masks.copy()
        masks = masks.repeat(len(users), axis=0)
        known = np.flatnonzero(users != UNKNOWN_USER)
        rows, arms = gather_rows(*self.closed_to_user, users[known])
        masks[known[rows], arms] = False
        return masks
