"""Arms' features: their tags, or vectors that are learnt from the history."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recbandit_envs.building.contexts import rounded
from recbandit_envs.building.factors import fit_model
from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.catalogue import Catalogue
from recbandit_envs.core.embedding import Embedding
from recbandit_envs.core.history import Interactions

HALF_KNOWN = 10
"""With this many ratings, an item's vector counts for half in learning what its tags mean."""
TAG_RIDGE = 1.0


class Features(NamedTuple):
    names: list[str]
    arms: Floats
    embedding: Embedding | None


def tag_features(catalogue: Catalogue, arms: Ints) -> Features:
    return Features(catalogue.feature_names, catalogue.vectors(arms), None)


def learnt_features(
    history: Interactions, users: int, implicit: bool, catalogue: Catalogue, arms: Ints
) -> Features:
    """A context times an arm's features is what that user adds to the arm's mean rating."""
    _, factors, embedding, _ = fit_model(history, (users, len(catalogue.ids)), implicit)
    names = [*(f"taste {number}" for number in range(1, factors.items.shape[1])), "level"]
    counts = np.bincount(history.items, minlength=len(catalogue.ids))
    tastes = factors.items[:, :-1]
    if catalogue.feature_names and not counts[arms].all():
        tastes = np.where(counts[:, None] > 0, tastes, _from_tags(catalogue, tastes, counts))
    vectors = np.column_stack([tastes[arms], np.ones(len(arms))])
    # Variances must not be rounded to 0, so they keep a number of digits instead.
    digits = (array.astype(np.float32).astype(np.float64) for array in embedding[1:])
    stable = Embedding(embedding.items, *digits)._replace(
        means=rounded(embedding.means), projection=rounded(embedding.projection)
    )
    return Features(names, rounded(vectors), stable)


def _from_tags(catalogue: Catalogue, vectors: Floats, counts: Ints) -> Floats:
    """Each item's vector as its tags predict it, by ridge regression on the rated items."""
    sizes = np.diff(catalogue.offsets)
    entries = (1 / sizes.repeat(sizes), catalogue.features, catalogue.offsets)
    tags = csr_array(entries, (len(sizes), len(catalogue.feature_names)))
    weighted = tags.T.multiply(counts / (counts + HALF_KNOWN))
    moments = (weighted @ tags).toarray() + TAG_RIDGE * np.eye(tags.shape[1])
    return tags @ np.linalg.solve(moments, weighted @ vectors)
