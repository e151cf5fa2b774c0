"""Tastes in a history of clicks: principal components, each as strong as held-out users show it.

The variance along a component flatters it, since the component was chosen to make that large. So
components are found again without a fifth of the users, and measured on those (Lam, 2016). Whatever
does not exceed the noise there is dropped. Nothing here is as large as users x arms.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.sparse import csr_array

from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.history import History, click_worth

ACTIVITY_POWER = 0.3
"""A user's row is divided by this power of their clicks, so that a few do not decide everything."""
HELD_OUT = 5
ITERATIONS = 8
LEAST_Z = 3.5
"""The strongest component must exceed the noise by this many standard errors, or there are none."""


def click_components(
    history: History, variances_of: Callable[[Floats, float], Floats], rank: int
) -> tuple[Floats, Floats]:
    """The users' vectors and the arms', by factor analysis. A user without a history has zeros."""
    users, arms, values = history.ratings
    known, rows = np.unique(users, return_inverse=True)
    if len(known) < 2 * HELD_OUT:
        return np.zeros((len(history.contexts), 1)), np.zeros((history.arms, 1))
    rates = np.bincount(arms, values, history.arms) / len(known)
    spreads = np.sqrt(variances_of(rates, worth := click_worth(values)))
    clicks = csr_array((values / spreads[arms], (rows, arms)), (len(known), history.arms))
    centre, activity = rates / spreads, np.bincount(rows, values) / worth
    weights = (activity + 5) ** -ACTIVITY_POWER

    is_held_out = np.arange(len(known)) % HELD_OUT == 0
    tested = _leading_axes(clicks, centre, weights * ~is_held_out, rank)
    held_out = clicks[is_held_out]
    by_arm = held_out.power(2).mean(axis=0) - 2 * centre * held_out.mean(axis=0) + centre**2
    noises = by_arm @ tested**2
    excess = (held_out @ tested - centre @ tested) ** 2 - noises
    strengths = isotonic_regression(excess.mean(axis=0), increasing=False).x.clip(0)
    is_clear = excess.mean(axis=0) > LEAST_Z * excess.std(axis=0) / np.sqrt(len(excess))
    strengths *= is_clear.any()
    kept = max(1, int(np.count_nonzero(strengths)))

    axes = _leading_axes(clicks, centre, weights, rank)[:, :kept] * np.sqrt(strengths[:kept])
    found = np.zeros((len(history.contexts), kept))
    found[known] = (clicks @ axes - centre @ axes) / (strengths + noises)[:kept].clip(1e-12)
    return found, axes * spreads[:, None]


def _leading_axes(rows: Any, centre: Floats, weights: Floats, rank: int) -> Floats:
    """Columns x rank, of (sparse `rows` - `centre`) x `weights`, by subspace iteration."""
    axes = np.random.default_rng(0).normal(size=(len(centre), min(rank + 16, *rows.shape)))
    for _ in range(ITERATIONS):
        scores = weights[:, None] ** 2 * (rows @ axes - centre @ axes)
        axes = np.linalg.qr(rows.T @ scores - np.outer(centre, scores.sum(axis=0)))[0]
    scores = weights[:, None] * (rows @ axes - centre @ axes)
    return axes @ np.linalg.eigh(scores.T @ scores)[1][:, ::-1][:, :rank]
