"""Biased matrix factorisation by variational Bayes (Lim and Teh, 2007), with no ridge to choose.

Each half sweep finds every user's posterior, or every item's. The prior of each factor and the
noise are then set from those posteriors. A factor that the ratings do not need shrinks to nothing.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from recbandit_envs.building.posteriors import FixedSide, Gaussians, regress
from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.history import Interactions

RANK = 24
FIRST_SWEEPS = 3
"""Of plain least squares. From a random start, the variational fit would drop every factor."""
FIRST_RIDGE = 1.0
SWEEPS = 15
REFIT_SWEEPS = 3
NOISE_PRIOR = 20.0
"""An item's noise starts as that of all items, which is worth this many ratings x the kurtosis."""
LEAST_NOISE = 1e-3
LEAST_FACTOR = 1e-5
"""A factor is dropped once it explains less than this share of the ratings' variance."""


@dataclass(frozen=True)
class Fit:
    """A posterior, for ratings less `mean` and divided by `spread`."""

    mean: float
    spread: float
    users: Gaussians
    items: Gaussians
    user_prior: Gaussians
    item_prior: Gaussians
    precisions: Floats
    """Of each item's ratings. Without this, a popular item's clicks would capture the factors."""


def fit(
    ratings: Interactions, shape: tuple[int, int], implicit: bool, start: Fit | None = None
) -> Fit:
    """Fit ratings that are sorted by user. If `implicit`, each unlisted pair is a rating of 0.

    `start` is an earlier fit to nearly the same ratings, from which a few sweeps are enough.
    """
    values, cells = ratings.values, shape[0] * shape[1] if implicit else len(ratings.values)
    # Zeros must stay zeros, so clicks are not centred. The biases' prior mean takes that up.
    mean = 0.0 if implicit else float(values.mean())
    average, zeros = values.sum() / cells, cells - len(values)
    squares = (values - average) ** 2
    second = (squares.sum() + zeros * average**2) / cells
    fourth = (squares @ squares + zeros * average**4) / cells
    spread = float(np.sqrt(second)) or 1.0
    noise_prior = NOISE_PRIOR * max(fourth / spread**4, 1.0)

    by_user = by_row(ratings._replace(values=(values - mean) / spread), shape)
    matrices = (by_user, by_user.tocsc())
    found = replace(start or _random_start(shape), mean=mean, spread=spread)
    if start is None:
        for _ in range(FIRST_SWEEPS):
            found = _least_squares(found, matrices, implicit)
        found = _on_principal_axes(found)
    for _ in range(REFIT_SWEEPS if start else SWEEPS):
        found = _pruned(_sweep(found, matrices, implicit, noise_prior))
    return found


def by_row(ratings: Interactions, shape: tuple[int, int]) -> Any:
    """Built from row offsets, so that a pair that is listed twice is not added together."""
    offsets = np.searchsorted(ratings.users, np.arange(shape[0] + 1)).astype(np.int32)
    return csr_array((ratings.values, ratings.items.astype(np.int32), offsets), shape)


def principal_axes(users: Floats, items: Floats) -> tuple[Floats, Floats]:
    """Two matrices that turn users' and items' factors, and leave their products as they were.

    Turned, the items' factors have a mean square of 1, and the users' go from largest to smallest.
    """
    sizes, axes = np.linalg.eigh(items.T @ items / len(items))
    sizes = np.sqrt(sizes.clip(1e-12))
    whitened = users @ (axes * sizes)
    turn = np.linalg.eigh(whitened.T @ whitened)[1][:, ::-1]
    # An eigenvector's sign is arbitrary, and would differ from one machine to another.
    turn = turn * np.where(((items @ (axes / sizes) @ turn) ** 3).sum(axis=0) < 0, -1, 1)
    return (axes * sizes) @ turn, (axes / sizes) @ turn


def _random_start(shape: tuple[int, int]) -> Fit:
    size = min(RANK, *shape) + 1
    users, items = (Gaussians(*np.zeros((2, count, size))) for count in shape)
    items.means[:, :-1] = np.random.default_rng(0).normal(0, 0.1, (shape[1], size - 1))
    prior = Gaussians(np.zeros(size), np.full(size, 1 / FIRST_RIDGE))
    return Fit(0.0, 1.0, users, items, prior, prior, np.ones(shape[1]))


def _least_squares(found: Fit, matrices: tuple[Any, Any], implicit: bool) -> Fit:
    by_user, by_item = np.ones(len(found.users.means)), found.precisions
    users, _ = regress(
        matrices[0], FixedSide.of(found.items, by_item, implicit), found.user_prior, by_user
    )
    users.variances[:] = 0
    items, _ = regress(
        matrices[1], FixedSide.of(users, by_user, implicit), found.item_prior, by_item
    )
    items.variances[:] = 0
    return replace(found, users=users, items=items)


def _on_principal_axes(found: Fit) -> Fit:
    """Beliefs about the factors are independent, which holds best along these axes."""
    users, items = found.users.means[:, :-1], found.items.means[:, :-1]
    user_turn, item_turn = principal_axes(users, items)
    users[:], items[:] = users @ user_turn, items @ item_turn
    return replace(found, user_prior=_prior(found.users), item_prior=_prior(found.items))


def _sweep(found: Fit, matrices: tuple[Any, Any], implicit: bool, noise_prior: float) -> Fit:
    by_user, by_item = np.ones(len(found.users.means)), found.precisions
    users, _ = regress(
        matrices[0], FixedSide.of(found.items, by_item, implicit), found.user_prior, by_user
    )
    items, errors = regress(
        matrices[1], FixedSide.of(users, by_user, implicit), found.item_prior, by_item
    )
    counts = np.full(len(errors), len(by_user)) if implicit else np.diff(matrices[1].indptr)
    noise = (errors + noise_prior * errors.sum() / counts.sum()) / (counts + noise_prior)
    priors = (_prior(users), _prior(items))
    return Fit(found.mean, found.spread, users, items, *priors, 1 / noise.clip(LEAST_NOISE))


def _prior(posterior: Gaussians) -> Gaussians:
    variances = posterior.means.var(axis=0) + posterior.variances.mean(axis=0)
    return Gaussians(posterior.means.mean(axis=0), variances.clip(1e-12))


def _pruned(found: Fit) -> Fit:
    kept = (found.users.means**2).mean(axis=0) * (found.items.means**2).mean(axis=0) > LEAST_FACTOR
    kept[-1] = True
    if kept.all():
        return found
    sides: dict[str, Any] = {
        name: Gaussians._make(array.compress(kept, axis=-1) for array in getattr(found, name))
        for name in ("users", "items", "user_prior", "item_prior")
    }
    return replace(found, **sides)
