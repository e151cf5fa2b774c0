"""What a history says of arms and users, as a model that a policy can start from.

A reward is the arm's level, plus the arm's vector times the user's, plus noise. Before anything is
known of a user, each entry of their vector is standard normal.
"""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.history import History, Interactions, click_worth
from recbandit_envs.core.problem import Problem

RANK = 48
COLD_TASTES = 0.3
"""Where nothing tells, users are taken to differ by this share of a reward's deviation."""
COLD_PULLS = 15.0
"""And arms by as much as the mean of this many rewards does."""
KNOWN_SHARE = 0.5
"""Of the prior's variance, what is left for a user who has a history. Tastes move on."""
CLICK_NOISE = 0.7
"""Of a click's variance, the share that tastes leave unexplained."""
MOST_CLICK_PULLS = 70.0
"""Where tastes differ, the history's clicks came from other people than those now shown an arm. So
they are worth no more than this to its level."""
CLICKS_IN_A_PERIOD = 0.3
"""Tastes are learnt from who ever clicked. They count this much toward a click in one period."""


class Tastes(NamedTuple):
    levels: Floats
    """By arm, as are the next two."""
    pulls: Floats
    """How many rewards each level is worth."""
    noises: Floats
    """The variance of a reward."""
    vectors: Floats
    """Arms x rank."""
    users: Floats
    """Users x rank."""
    variances: Floats
    """By user: of each entry of their vector."""
    from_context: Floats
    """(1 + features) x rank. Times [1, standardised context], it gives a stranger's vector."""

    def affine(self) -> Floats:
        """(1 + features) x arms: the expected rewards, from [1, standardised context]."""
        weights = self.from_context @ self.vectors.T
        weights[0] += self.levels
        return weights


def cold_tastes(problem: Problem) -> Tastes:
    """Without a history, the arms' features stand in for their vectors."""
    noise, features = ((problem.high - problem.low) / 4) ** 2, problem.arm_features
    centred = features - features.mean(axis=0)
    if problem.features >= RANK:
        centred = centred @ np.linalg.eigh(centred.T @ centred)[1][:, 1 - RANK :]
    length = np.sqrt(np.sum(centred**2) / problem.arms) or 1.0
    vectors = np.column_stack([centred / length, np.ones(problem.arms)])
    return Tastes(
        levels=np.full(problem.arms, (problem.low + problem.high) / 2),
        pulls=np.full(problem.arms, COLD_PULLS),
        noises=np.full(problem.arms, noise),
        vectors=vectors * COLD_TASTES * np.sqrt(noise),
        users=np.zeros((problem.users, vectors.shape[1])),
        variances=np.ones(problem.users),
        from_context=np.zeros((problem.features + 1, vectors.shape[1])),
    )


def learnt_tastes(problem: Problem) -> Tastes:
    """From the problem's history. The answer is shared, and must not be changed."""
    return _learnt(_SameHistory(problem))


class _SameHistory(NamedTuple):
    """A key for all the problems of one environment, whatever their steps and slates."""

    problem: Problem

    def __hash__(self) -> int:
        return hash(self.problem.history)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _SameHistory) and other.problem.history is self.problem.history


@lru_cache(maxsize=2)
def _learnt(key: _SameHistory) -> Tastes:
    problem, history = key.problem, key.problem.history
    assert history
    users, vectors = _factors(problem, history)
    if history.implicit and problem.lifespans:
        vectors = vectors * CLICKS_IN_A_PERIOD
    is_known = users.any(axis=1)
    inputs = np.column_stack([np.ones(problem.users), problem.standardise(history.contexts)])
    moments = inputs.T @ inputs + 1e-6 * np.eye(problem.features + 1)
    from_context = np.linalg.solve(moments, inputs.T @ users)

    if not history.implicit:  # People rate what suits them, which is no credit to the item.
        raters, arms, values = history.ratings
        personal = sum(
            user[raters] * arm[arms] for user, arm in zip(users.T, vectors.T, strict=True)
        )
        history = replace(history, ratings=Interactions(raters, arms, values - personal))
    levels, pulls = history.shrunken_means((problem.low + problem.high) / 2)
    if history.implicit:
        noises = CLICK_NOISE * click_variances(levels, click_worth(history.ratings.values))
        if vectors.shape[1] > 1:  # One alone is how much people click, which orders nothing.
            pulls = pulls.clip(max=MOST_CLICK_PULLS)
    else:
        errors, guess = (
            history.ratings.values - levels[arms],
            (problem.high - problem.low) ** 2 / 16,
        )
        noises = np.full(problem.arms, (errors @ errors + guess) / (len(errors) + 1))
    variances = np.where(is_known, KNOWN_SHARE, 1.0)
    return Tastes(levels, pulls, noises, vectors, users, variances, from_context)


def click_variances(rates: Floats, worth: float) -> Floats:
    """With a floor, so that one click of an obscure item does not decide a user's tastes."""
    return rates * (worth - rates).clip(0) + 0.01 * worth**2


def _factors(problem: Problem, history: History) -> tuple[Floats, Floats]:
    """The users' vectors and the arms'. A user who has no history has zeros."""
    if history.implicit and problem.lifespans is None:
        from recbandit_tuning.policies.components import click_components

        return click_components(history, click_variances, RANK)
    if problem.learnt_contexts:
        users, vectors = history.contexts, problem.arm_features
    elif problem.lifespans is None and len(history.ratings.users):
        from recbandit_envs.building.factors import fit_model

        ratings = history.ratings.take(np.argsort(history.ratings.users, kind="stable"))
        users, items, _ = fit_model(ratings, (problem.users, problem.arms), False).factors
        vectors = np.column_stack([items[:, :-1], np.ones(problem.arms)])
    else:  # Only tags can describe items that have yet to arrive.
        cold = cold_tastes(problem)
        return cold.users, cold.vectors
    sizes = np.sqrt(np.sum(users**2, axis=0) / max(1, np.count_nonzero(users.any(axis=1))))
    return users / np.where(sizes > 0, sizes, 1.0), vectors * sizes
