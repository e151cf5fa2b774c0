"""The doubly robust estimate's model of rewards. It predicts each row from earlier steps alone.

A reward is the sum of terms for everyone, the position, the user and the arm, and of the
standardised context times slopes for everyone and for the arm. Each weight has a Gaussian belief of
its own, which makes a row cost a few passes over its features. Variances are in units of the noise.
"""

from typing import NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.compiled import inlined, kernel, vectorised
from recbandit_envs.core.problem import Problem
from recbandit_envs.core.real_log import LogBlock

OVERALL_VARIANCE = 100.0
TERM_VARIANCE = 0.1
SLOPE_VARIANCE = 0.3
MEAN, VARIANCE = 0, 1


class RewardModel(NamedTuple):
    terms: Floats
    """Terms x (MEAN, VARIANCE): the arms', the positions', everyone's, and then the users'."""
    slopes: Floats
    """(Arms, and then everyone) x (MEAN, VARIANCE) x features."""
    positions: int
    centre: Floats
    """By feature, as are the next two."""
    scaling: Floats
    x: Floats

    @staticmethod
    def of(problem: Problem) -> "RewardModel":
        terms = np.tile([0.0, TERM_VARIANCE], (problem.arms + problem.slate + problem.users + 2, 1))
        terms[problem.arms + problem.slate] = problem.low, OVERALL_VARIANCE
        slopes = np.zeros((problem.arms + 1, 2, problem.features))
        slopes[:, VARIANCE] = SLOPE_VARIANCE
        scaling, x = 1 / problem.spread, np.zeros(problem.features)
        return RewardModel(terms, slopes, problem.slate, problem.centre.copy(), scaling, x)


@kernel
def predict_and_learn(model: RewardModel, block: LogBlock, chosen: Ints) -> Floats:
    """2 x rows: the predicted reward of the logged arm, and then of the `chosen` one."""
    predictions = np.empty((2, len(chosen)))
    _go_through(model, block, chosen, predictions)
    return predictions


@inlined
def _go_through(model: RewardModel, block: LogBlock, chosen: Ints, predictions: Floats) -> None:
    (terms, slopes, positions, _, _, x), arms, first = model, len(model.slopes) - 1, 0
    everyone = arms + positions
    for row in range(len(chosen)):
        _standardise(model, block.contexts[row])
        # An unknown user, at -1, has the first of the users' terms.
        shared = terms[everyone, MEAN] + terms[everyone + 2 + block.users[row], MEAN]
        shared += terms[arms + block.positions[row], MEAN] + _dot(slopes[arms, MEAN], x)
        for side, arm in enumerate((block.arms[row], chosen[row])):
            predictions[side, row] = shared + terms[arm, MEAN] + _dot(slopes[arm, MEAN], x)
        if row + 1 == len(chosen) or block.steps[row + 1] != block.steps[row]:
            for past in range(row, first - 1, -1):
                if past != row:
                    _standardise(model, block.contexts[past])
                arm, user = block.arms[past], everyone + 2 + block.users[past]
                own = (arm, arms + block.positions[past], everyone, user)
                # The rows of a slate share an error of prediction, which must not count for each.
                error = (block.rewards[past] - predictions[0, past]) / (row + 1 - first)
                _learn(model, own, arm, error)
            first = row + 1


@inlined
def _standardise(model: RewardModel, context: Floats) -> None:
    for j in range(len(context)):
        model.x[j] = (context[j] - model.centre[j]) * model.scaling[j]


@vectorised
def _dot(weights: Floats, x: Floats) -> float:
    total = 0.0
    for j in range(len(x)):
        total += weights[j] * x[j]
    return total


@vectorised
def _learn(model: RewardModel, own: tuple[int, int, int, int], arm: int, error: float) -> None:
    """A Kalman update that keeps only the variances."""
    terms, slopes, x, everyone, variance = (
        model.terms,
        model.slopes,
        model.x,
        len(model.slopes) - 1,
        1.0,
    )
    for term in own:
        variance += terms[term, VARIANCE]
    for j in range(len(x)):
        variance += (slopes[arm, VARIANCE, j] + slopes[everyone, VARIANCE, j]) * x[j] ** 2
    precision = 1 / variance
    for term in own:
        gain = terms[term, VARIANCE] * precision
        terms[term, MEAN] += gain * error
        terms[term, VARIANCE] *= 1 - gain
    for whose in (arm, everyone):
        means, variances = slopes[whose, MEAN], slopes[whose, VARIANCE]
        for j in range(len(x)):
            gain = variances[j] * x[j] * precision
            means[j] += gain * error
            variances[j] *= 1 - gain * x[j]
