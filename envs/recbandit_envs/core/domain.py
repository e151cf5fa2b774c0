"""The users, arms and periods of an environment: all that can be known without its rewards."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints, Mask
from recbandit_envs.core.catalogue import Catalogue, Feedback
from recbandit_envs.core.embedding import Embedding
from recbandit_envs.core.history import Interactions
from recbandit_envs.core.lifespans import Lifespans
from recbandit_envs.core.request import UNKNOWN_USER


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
    history: Interactions | None = None
    """The earlier ratings of these users and arms, oldest first, as rewards."""
    lifespans: Lifespans | None = None
    """If the catalogue changes."""
    history_periods: Ints | None = None
    """The period of each rating in the history, if so."""
    implicit: bool = False
    """Whether a pair that has no rating counts as a miss, as in a log of clicks alone."""
    visits: int = 0
    """The most times that a user comes, never to be shown what they have had. 0 allows repeats."""
    catalogue: Catalogue | None = None
    feedback: Feedback | None = None
    """With the catalogue, this turns a new user's ratings into a context of tags."""
    embedding: Embedding | None = None
    """This does instead, if contexts are learnt."""
    liked: float | None = None
    """The least rating that pays 1, if ratings are turned into likes."""
    context_moments: Floats | None = None
    """In a log, where each row has its own context: 2 x features, the means and the variances."""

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

    @property
    def is_log(self) -> bool:
        """Whether it was built from a live policy's log."""
        return self.context_moments is not None

    @property
    def has_history(self) -> bool:
        """With periods, there may be nothing before the first."""
        return bool(self.history and (self.lifespans is None or len(self.history.users)))

    @cached_property
    def user_rows(self) -> dict[str, int]:
        return {user: row for row, user in enumerate(self.user_ids)}

    @cached_property
    def arm_rows(self) -> dict[str, int]:
        return {item: arm for arm, item in enumerate(self.arm_ids)}

    @property
    def population(self) -> tuple[Ints, Floats]:
        """Every user and their context. A domain without users has one unknown visitor."""
        if self.is_contextual:
            return np.arange(len(self.user_ids)), self.contexts
        return np.array([UNKNOWN_USER]), self.typical_context[None]

    @cached_property
    def typical_context(self) -> Floats:
        """The mean."""
        if self.context_moments is not None:
            return self.context_moments[0]
        return self.contexts.mean(axis=0) if self.is_contextual else np.zeros(0)
