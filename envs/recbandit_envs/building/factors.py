"""A factor model that tunes itself: it finds tastes in small data, and none in noise.

User u's rating of item i is predicted as

    mean + (u's level) + (i's level) + (u's tastes) . (i's vector).

A variational fit gives those parts, with the tastes in order of size. Each level, and each band of
tastes, is then scaled by how far ratings that were set aside bear it out.
"""

from typing import NamedTuple

import numpy as np

from recbandit_envs.building.fidelity import compare_predictions, predict_by_biases
from recbandit_envs.building.folds import FOLDS, folds
from recbandit_envs.building.posteriors import FixedSide, Gaussians, regress
from recbandit_envs.building.support import cross_predictions, supported_scales
from recbandit_envs.building.variational import RANK, Fit, by_row, fit, principal_axes
from recbandit_envs.core.arrays import Floats, Ints, positions_in
from recbandit_envs.core.embedding import Embedding
from recbandit_envs.core.facts import Fidelity
from recbandit_envs.core.history import Interactions

BANDS = np.ceil(np.log2(np.arange(1, RANK + 1))).astype(int)
"""For each taste, its band: 1, 2, 3-4, 5-8 and so on."""
USER_LEVEL, ITEM_LEVEL = BANDS[-1] + 1, BANDS[-1] + 2
PARTS = ITEM_LEVEL + 1


class Factors(NamedTuple):
    """A row for each user or item: tastes, or a vector, and then the level. All average 0."""

    users: Floats
    items: Floats
    projection: Floats
    """As in Embedding."""

    def parts(self, pairs: Interactions) -> Floats:
        """Pairs x PARTS: what each band and each level adds to the mean."""
        parts = np.zeros((PARTS, len(pairs.users)))
        tastes = (np.ascontiguousarray(side.T[:-1]) for side in (self.users, self.items))
        for band, users, items in zip(BANDS, *tastes, strict=False):
            parts[band] += users.take(pairs.users) * items.take(pairs.items)
        parts[USER_LEVEL] = self.users[pairs.users, -1]
        parts[ITEM_LEVEL] = self.items[pairs.items, -1]
        return parts.T

    def scaled(self, scales: Floats) -> "Factors":
        """With each part multiplied by its scale. Tastes that come to nothing are left out."""
        by_column = np.append(scales[BANDS[: self.users.shape[1] - 1]], scales[USER_LEVEL])
        kept = np.append(by_column[:-1] > 0, True)
        users, projection = ((side * by_column)[:, kept] for side in (self.users, self.projection))
        items = self.items[:, kept]
        items[:, -1] *= scales[ITEM_LEVEL]
        return Factors(users, items, projection)


class FactorModel(NamedTuple):
    mean: float
    factors: Factors
    """A user or an item that has no ratings has a row of zeros."""
    embedding: Embedding
    fidelity: Fidelity | None


def fit_model(ratings: Interactions, shape: tuple[int, int], implicit: bool) -> FactorModel:
    """Fit ratings that are sorted by user. If `implicit`, each unlisted pair is a rating of 0.

    Users and items that have no ratings are left out, so that they have no effect on the others.
    """
    users, items = (np.flatnonzero(np.bincount(side)) for side in (ratings.users, ratings.items))
    rows, columns = positions_in(users, shape[0]), positions_in(items, shape[1])
    size = (len(users), len(items))
    compact = ratings
    if size[0] < shape[0]:
        compact = compact._replace(users=rows[ratings.users])
    if size[1] < shape[1]:
        compact = compact._replace(items=columns[ratings.items])
    scales, fidelity, start = _validate(compact, size, implicit)
    found = fit(compact, size, implicit, start)
    factors = _factors(found).scaled(scales)
    mean, part_means = _means(factors, compact, implicit)
    embedding = Embedding(
        items,
        *found.items,
        found.precisions,
        prior=np.array(found.user_prior),
        rating_scale=np.array([found.mean, found.spread]),
        projection=factors.projection,
    )
    padded = factors._replace(users=_rows(factors.users, rows), items=_rows(factors.items, columns))
    return FactorModel(mean - part_means.sum(), padded, embedding, fidelity)


class Embedder:
    """Turns ratings of the catalogue's items into contexts. With none, a context is 0."""

    def __init__(self, embedding: Embedding, implicit: bool) -> None:
        self._embedding, self._prior = embedding, Gaussians(*embedding.prior)
        items = Gaussians(embedding.means, embedding.variances)
        self._items = FixedSide.of(items, embedding.precisions, implicit)
        # The last entry stands for every item past the fitted ones.
        self._columns = positions_in(embedding.items, embedding.items[-1] + 2)

    def __call__(self, ratings: Interactions, users: int) -> Floats:
        """Users x features."""
        mean, spread = self._embedding.rating_scale
        columns = self._columns.take(ratings.items, mode="clip")
        rows = np.flatnonzero(columns >= 0)
        rows = rows[np.argsort(ratings.users[rows], kind="stable")]
        known = Interactions(ratings.users, columns, (ratings.values - mean) / spread).take(rows)
        matrix = by_row(known, (users, len(self._embedding.items)))
        posterior, _ = regress(matrix, self._items, self._prior, np.ones(users))
        contexts = (posterior.means - self._prior.means) @ self._embedding.projection
        return contexts * (np.diff(matrix.indptr) > 0)[:, None]


def _validate(
    ratings: Interactions, shape: tuple[int, int], implicit: bool
) -> tuple[Floats, Fidelity | None, Fit | None]:
    """Each part's scale, the scaled model's fidelity, and a fit to most of the ratings."""
    tested, found = [], None
    for train, test, kept in folds(ratings, shape, implicit):
        factors = _factors(found := fit(train, shape, implicit))
        mean, part_means = _means(factors, train, implicit)
        by_biases = predict_by_biases(train, test, shape, implicit)
        predicted = (np.full(len(test.users), mean), factors.parts(test) - part_means, by_biases)
        tested.append((test.values, *(column / kept for column in predicted)))
    if sum(len(columns[0]) for columns in tested) < 2:
        return np.zeros(PARTS), None, None
    truth, means, parts, by_biases = map(np.concatenate, zip(*tested, strict=True))
    evidence = (parts, truth - means, len(tested) / FOLDS)
    scales = supported_scales(*evidence)
    predictions = means + cross_predictions(*evidence) if scales.any() else means
    scale = (0 if implicit else ratings.values.min(), ratings.values.max())
    return scales, compare_predictions(truth, predictions.clip(*scale), means, by_biases), found


def _means(factors: Factors, ratings: Interactions, implicit: bool) -> tuple[float, Floats]:
    """The mean rating, and each part's mean over the rated pairs.

    The fit's own mean will not do: it weighs items by precision, and so favours the unclicked.
    """
    if implicit:  # Every pair counts, and over all of them each part averages 0.
        return ratings.values.sum() / (len(factors.users) * len(factors.items)), np.zeros(PARTS)
    sample = ratings.take(np.arange(0, len(ratings.users), 1 + len(ratings.users) // 2**17))
    return float(ratings.values.mean()), factors.parts(sample).mean(axis=0)


def _factors(found: Fit) -> Factors:
    """The model less its mean: each side centred, and the tastes on their principal axes."""
    user_mean, item_mean = found.user_prior.means, found.item_prior.means
    users, items = found.users.means - user_mean, found.items.means - item_mean
    user_turn, item_turn = principal_axes(users[:, :-1], items[:, :-1])

    def with_level(turn: Floats, other_mean: Floats) -> Floats:
        """A side's level is its bias, and its factors' product with the other side's mean."""
        level = found.spread * np.append(other_mean[:-1], 1.0)
        return np.column_stack([np.vstack([turn, np.zeros(len(turn))]), level])

    projection = with_level(found.spread * user_turn, item_mean)
    vectors = items @ with_level(item_turn, user_mean)
    return Factors(users @ projection, vectors, projection)


def _rows(table: Floats, positions: Ints) -> Floats:
    """The rows at these positions, and zeros for -1."""
    return np.where(positions[:, None] >= 0, table[positions], 0.0)
