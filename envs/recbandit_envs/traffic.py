"""The users who arrive, and what an arm pays them. The simulator and Gymnasium both draw here."""

from typing import NamedTuple

import numpy as np

from recbandit_envs.arrays import Floats, Ints
from recbandit_envs.catalogue import Catalogue, Feedback
from recbandit_envs.compiled import kernel
from recbandit_envs.environment import BLOCK_CELLS, Environment
from recbandit_envs.rewards import Grades


class Visits(NamedTuple):
    """Consecutive steps, with the truth about each. A policy is shown only the contexts."""

    contexts: Floats
    rows: Ints
    """Each step's row of `grades`."""
    grades: Grades
    best: Grades
    """Each row's highest grade."""
    luck: Floats
    """Each step's quantile in the chosen arm's distribution, shared by all arms."""
    cumulative: Floats
    levels: Floats

    def between(self, start: int, stop: int) -> "Visits":
        part = slice(start, stop)
        contexts, rows, grades, best, luck, cumulative, levels = self
        return Visits(contexts[part], rows[part], grades, best, luck[part], cumulative, levels)

    def regrets(self, arms: Ints, means: Floats) -> Floats:
        """What each choice is expected to pay less than the best one, given each grade's mean."""
        chosen = self.grades.take(self.rows * self.grades.shape[1] + arms)
        return means.take(self.best.take(self.rows)) - means.take(chosen)


class Traffic:
    """An endless stream of visits. What a seed gives does not depend on how it is cut up."""

    def __init__(self, environment: Environment, rng: np.random.Generator) -> None:
        self.environment = environment
        self._users, self._noise = rng.spawn(2)
        width = len(environment.feature_names)
        if not environment.has_grade_table:
            width += len(environment.arm_ids)
        self.block_size = min(2**13, max(1, BLOCK_CELLS // max(width, 1)))

    def draw(self, count: int, period: int = 0) -> Visits:
        env = self.environment
        if not env.is_contextual:
            rows, contexts = np.full(count, period), np.empty((count, 0))
        elif env.simulated_ratings:
            rows, contexts = np.arange(count), self.invent_users(count)
        else:
            rows = (self._users.random(count) * len(env.user_ids)).astype(np.int64)
            contexts = env.contexts.take(rows, axis=0)
        if not env.has_grade_table:
            grades, rows = env.reward.grades(rows, contexts), np.arange(count)
            best = grades.max(axis=1)
        else:
            grades, best = env.grade_table
        luck = self._noise.random(count)
        return Visits(contexts, rows, grades, best, luck, env.reward.cumulative, env.reward.levels)

    def invent_users(self, count: int) -> Floats:
        env = self.environment
        assert env.catalogue and env.feedback
        return simulate_users(
            env.catalogue, env.feedback, env.simulated_ratings, count, self._users
        )


def period_starts(steps: int, periods: int) -> list[int]:
    """The first step of each period, and then `steps`. None is lost to rounding."""
    return [steps * period // periods for period in range(periods + 1)]


@kernel
def pay(cumulative: Floats, levels: Floats, grade: int, luck: float) -> float:
    """The level at quantile `luck` of a grade's distribution."""
    level = 0
    while cumulative[grade, level] <= luck:
        level += 1
    return levels[level]


@kernel
def pay_all(visits: Visits, arms: Ints) -> Floats:
    rewards = np.empty(len(arms))
    for t in range(len(arms)):
        grade = visits.grades[visits.rows[t], arms[t]]
        rewards[t] = pay(visits.cumulative, visits.levels, grade, visits.luck[t])
    return rewards


def simulate_users(
    catalogue: Catalogue, feedback: Feedback, ratings: int, count: int, rng: np.random.Generator
) -> Floats:
    """Contexts of users who each rate so many distinct titles, uniformly over the whole scale."""
    # One spare feature takes the padding.
    totals = np.zeros((count, len(catalogue.feature_names) + 1), np.int64)
    draws = rng.random((count, ratings))
    _rate_titles(draws, catalogue.padded_features, int(feedback.low), int(feedback.high), totals)
    return feedback.contexts(totals[:, :-1] >> 32, totals[:, :-1] & (2**32 - 1))


@kernel
def _rate_titles(draws: Floats, features: Ints, low: int, high: int, totals: Ints) -> None:
    """A total holds the sum of ratings above their count, so that one addition serves both."""
    users, ratings = draws.shape
    titles = len(features)
    rated_by = np.full(titles, -1, np.int32)
    for user in range(users):
        for k in range(ratings):
            # Floyd's sampling without replacement. A draw's whole part picks the title, and its
            # fraction, which is independent of that, picks the rating.
            last = titles - ratings + k
            spread = draws[user, k] * (last + 1)
            whole = int(spread)
            rating = low + int((spread - whole) * (high - low + 1))
            title = np.uint64(last if rated_by[np.uint64(whole)] == user else whole)
            rated_by[title] = user
            for slot in range(features.shape[1]):
                totals[user, features[title, slot]] += (rating << 32) + 1
