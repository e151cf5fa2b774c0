"""From ratings to a context, for an environment's own users and for new ones alike."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from recbandit_envs.building.factors import Embedder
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
        return self.contexts_by_group([(ratings, users)])

    def contexts_by_group(self, groups: Iterable[tuple[Interactions, int]]) -> Floats:
        """As for `contexts`, one group of users after another. Each numbers its own from 0."""
        if self.embedding is None:
            return np.vstack([tag_contexts(self.catalogue, self.feedback, *g) for g in groups])
        embed = Embedder(self.embedding, self.implicit)
        contexts = [
            embed(ratings._replace(values=as_rewards(ratings.values, self.liked)), users)
            for ratings, users in groups
        ]
        return rounded(np.vstack(contexts))


def rounded(table: Floats) -> Floats:
    """To about a millionth of the largest value in each column.

    The last bits vary with the BLAS library, and would change the environment's digest. Adding 0.0
    turns -0.0 into 0.0, for the same reason.
    """
    unit = np.ldexp(1.0, np.frexp(np.abs(table).max(axis=0))[1] - 20)
    return np.rint(table / unit) * unit + 0.0
