"""Biased matrix factorisation by variational Bayes (Lim and Teh, 2007), with no ridge to choose.

Each half sweep finds every user's posterior, or every item's. The prior of each factor and the
noise are then set from those posteriors. A factor that the ratings do not need shrinks to nothing.

Large data needs few sweeps if it starts from a fit to its dense core.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from recbandit_envs.building.dense_core import LARGE_RATINGS, Core, core_of
from recbandit_envs.building.posteriors import FixedSide, Gaussians, regress
from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.history import Interactions

RANK = 24
FIRST_SWEEPS = 3
"""Of plain least squares. From a random start, the variational fit would drop every factor."""
FIRST_RIDGE = 1.0
SWEEPS = 15
REFIT_SWEEPS = 3
CORE_SWEEPS = 7
LARGE_SWEEPS = 3
"""Of the whole, after those of the core."""
LARGE_REFIT_SWEEPS = 1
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


@dataclass(frozen=True)
class _Data:
    by_user: Any
    """The scaled ratings, as a users x items matrix in CSR form."""
    implicit: bool
    noise_prior: float

    @cached_property
    def by_item(self) -> Any:
        return self.by_user.tocsc()


def fit(
    ratings: Interactions, shape: tuple[int, int], implicit: bool, start: Fit | None = None
) -> Fit:
    """Fit ratings that are sorted by user. If `implicit`, each unlisted pair is a rating of 0.

    `start` is an earlier fit to nearly the same ratings, from which a few sweeps are enough.
    """
    values = ratings.values
    # Zeros must stay zeros, so clicks are not centred. The biases' prior mean takes that up.
    mean = 0.0 if implicit else float(values.mean())
    spread, kurtosis = _spread_and_kurtosis(
        values, shape[0] * shape[1] if implicit else len(values)
    )
    by_user = by_row(ratings._replace(values=(values - mean) / spread), shape)
    data = _Data(by_user, implicit, NOISE_PRIOR * max(kurtosis, 1.0))
    if start:
        sweeps = LARGE_REFIT_SWEEPS if len(values) > LARGE_RATINGS else REFIT_SWEEPS
    elif core := core_of(by_user):
        start, sweeps = _from_core(data, core), LARGE_SWEEPS
    else:
        start, sweeps = _first_fit(data), SWEEPS
    return replace(_swept(start, data, sweeps), mean=mean, spread=spread)


def _spread_and_kurtosis(values: Floats, cells: int) -> tuple[float, float]:
    """Of so many cells, which hold the `values` and otherwise 0."""
    average, zeros = values.sum() / cells, cells - len(values)
    squares = (values - average) ** 2
    second = (squares.sum() + zeros * average**2) / cells
    fourth = (squares @ squares + zeros * average**4) / cells
    spread = float(np.sqrt(second)) or 1.0
    return spread, fourth / spread**4


def by_row(ratings: Interactions, shape: tuple[int, int]) -> Any:
    """Built from row offsets, so that a pair that is listed twice is not added together."""
    every_user = np.arange(shape[0] + 1, dtype=np.int32)
    offsets = np.searchsorted(ratings.users, every_user).astype(np.int32)
    return csr_array((ratings.values, ratings.items.astype(np.int32, copy=False), offsets), shape)


def principal_axes(users: Floats, items: Floats) -> tuple[Floats, Floats]:
    """Two matrices that turn users' and items' factors, and leave their products as they were.

    Turned, the items' factors have a mean square of 1, and the users' go from largest to smallest.
    """
    sizes, axes = np.linalg.eigh(items.T @ items / len(items))
    sizes = np.sqrt(sizes.clip(1e-12))
    whitened = users @ (axes * sizes)
    turn = np.linalg.eigh(whitened.T @ whitened)[1][:, ::-1]
    # An eigenvector's sign is arbitrary, and would differ from one machine to another.
    turned = items @ (axes / sizes) @ turn
    turn = turn * np.where((turned**2 * turned).sum(axis=0) < 0, -1, 1)
    return (axes * sizes) @ turn, (axes / sizes) @ turn


def _from_core(data: _Data, core: Core) -> Fit:
    """A fit to the core, extended to every user and then to every item."""
    part = replace(data, by_user=data.by_user[core.users][:, core.items])
    found = _swept(_first_fit(part), part, CORE_SWEEPS)
    part = replace(data, by_user=data.by_user[:, core.items])
    users = _users_given_items(found, part)
    del part  # `data.by_item` needs the room.
    precisions = np.full(data.by_user.shape[1], np.median(found.precisions))
    precisions[core.items] = found.precisions
    found = replace(found, users=users, precisions=precisions)
    return replace(found, items=_items_given(users, found, data)[0])


def _first_fit(data: _Data) -> Fit:
    """By least squares, from a random start."""
    shape = data.by_user.shape
    size = min(RANK, *shape) + 1
    users, items = (Gaussians(*np.zeros((2, count, size))) for count in shape)
    items.means[:, :-1] = np.random.default_rng(0).normal(0, 0.1, (shape[1], size - 1))
    prior = Gaussians(np.zeros(size), np.full(size, 1 / FIRST_RIDGE))
    found = Fit(0.0, 1.0, users, items, prior, prior, np.ones(shape[1]))
    for _ in range(FIRST_SWEEPS):
        users = _users_given_items(found, data)
        users.variances[:] = 0
        items, _ = _items_given(users, found, data)
        items.variances[:] = 0
        found = replace(found, users=users, items=items)
    return _on_principal_axes(found)


def _users_given_items(found: Fit, data: _Data) -> Gaussians:
    items = FixedSide.of(found.items, found.precisions, data.implicit)
    return regress(data.by_user, items, found.user_prior, np.ones(data.by_user.shape[0]))[0]


def _items_given(users: Gaussians, found: Fit, data: _Data) -> tuple[Gaussians, Floats]:
    fixed = FixedSide.of(users, np.ones(len(users.means)), data.implicit)
    return regress(data.by_item, fixed, found.item_prior, found.precisions)


def _on_principal_axes(found: Fit) -> Fit:
    """Beliefs about the factors are independent, which holds best along these axes."""
    users, items = found.users.means[:, :-1], found.items.means[:, :-1]
    user_turn, item_turn = principal_axes(users, items)
    users[:], items[:] = users @ user_turn, items @ item_turn
    return replace(found, user_prior=_prior(found.users), item_prior=_prior(found.items))


def _swept(found: Fit, data: _Data, sweeps: int) -> Fit:
    user_count, item_count = data.by_item.shape
    counts = np.full(item_count, user_count) if data.implicit else np.diff(data.by_item.indptr)
    for _ in range(sweeps):
        users = _users_given_items(found, data)
        items, errors = _items_given(users, found, data)
        pooled = data.noise_prior * errors.sum() / counts.sum()
        precisions = 1 / ((errors + pooled) / (counts + data.noise_prior)).clip(LEAST_NOISE)
        priors = (_prior(users), _prior(items))
        found = _pruned(Fit(found.mean, found.spread, users, items, *priors, precisions))
    return found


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
