"""From ratings to a context, for an environment's own users and for new ones alike."""

from typing import NamedTuple

import numpy as np

from recbandit_envs.building.factors import embed
from recbandit_envs.building.tally import tag_contexts
from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.catalogue import Catalogue, Feedback
from recbandit_envs.core.embedding import Embedding
from recbandit_envs.core.history import Interactions


def as_rewards(ratings: Floats, liked: float | None) -> Floats:
    return ratings if liked is None else (ratings >= liked).astype(np.float64)


class ContextRule(NamedTuple):
    """The fields of a Domain that say how ratings become a context."""

    catalogue: Catalogue
    feedback: Feedback
    embedding: Embedding | None
    liked: float | None
    implicit: bool

    def contexts(self, ratings: Interactions, users: int) -> Floats:
        """Users x features, from ratings of the catalogue's items."""
        if self.embedding is None:
            return tag_contexts(self.catalogue, self.feedback, ratings, users)
        rewards = ratings._replace(values=as_rewards(ratings.values, self.liked))
        return rounded(embed(self.embedding, rewards, users, self.implicit))


def rounded(table: Floats) -> Floats:
    """To about a millionth of the largest value in each column.

    The last bits vary with the BLAS library, and would change the environment's digest. Adding 0.0
    turns -0.0 into 0.0, for the same reason.
    """
    unit = np.ldexp(1.0, np.frexp(np.abs(table).max(axis=0))[1] - 20)
    return np.rint(table / unit) * unit + 0.0
