"""How well a reward predicts real ratings that it has not seen."""

from collections.abc import Callable
from typing import Any

import numpy as np

from recbandit_envs.building.sample import Events
from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.compiled import kernel
from recbandit_envs.core.facts import Fidelity
from recbandit_envs.core.history import Interactions

BIAS_RIDGE = 3.0
Predictor = Callable[[Events, Events], Floats]
"""Given training and test ratings, predicts the test ratings from the training ratings alone."""


def measure_fidelity(events: Events, item_count: int, predict: Predictor) -> Fidelity | None:
    """Test `predict` on a tenth of the ratings. Returns None if there are too few to split."""
    held_out = events.held_out()
    if not 2 <= np.count_nonzero(held_out) < len(held_out):
        return None
    train, test = events.take(~held_out), events.take(held_out)
    known, truth = (Interactions(e.users, e.items, e.values.astype(float)) for e in (train, test))
    by_biases = predict_by_biases(known, truth, (len(events.user_hashes), item_count))
    return compare_predictions(truth.values, predict(train, test), known.values.mean(), by_biases)


def compare_predictions(
    truth: Floats, predictions: Floats, by_mean: Any, by_biases: Floats
) -> Fidelity:
    """The error of `predictions`, beside those of the mean rating and of user and item biases."""

    def rmse(predicted: Any) -> float:
        return float(np.sqrt(np.mean((predicted - truth) ** 2)))

    varies = np.any(predictions != by_mean) and np.ptp(predictions) > 0 and np.ptp(truth) > 0
    return {
        "rmse": rmse(predictions),
        "mean_rmse": rmse(by_mean),
        "bias_rmse": rmse(by_biases),
        "correlation": float(np.corrcoef(predictions, truth)[0, 1]) if varies else None,
        "ratings": len(truth),
    }


def predict_by_biases(
    train: Interactions, test: Interactions, shape: tuple[int, int], implicit: bool = False
) -> Floats:
    """The mean rating plus a user's bias and an item's. If `implicit`, unlisted pairs are 0."""
    users, items, values = train
    if implicit:
        by_user = np.bincount(users, values, shape[0]) / shape[1]
        by_item = np.bincount(items, values, shape[1]) / shape[0]
        return (by_user[test.users] + by_item[test.items] - by_user.mean()).clip(0, values.max())
    mean, user_bias = values.mean(), np.zeros(shape[0])
    for _ in range(4):
        item_bias = _biases(items, shape[1], values, mean, users, user_bias)
        user_bias = _biases(users, shape[0], values, mean, items, item_bias)
    predictions = mean + user_bias[test.users] + item_bias[test.items]
    return predictions.clip(values.min(), values.max())


@kernel
def _biases(
    rows: Ints, count: int, values: Floats, mean: float, others: Ints, other_biases: Floats
) -> Floats:
    """One side's biases by ridge regression, given the other's."""
    sums, weights = np.zeros(count), np.full(count, BIAS_RIDGE)
    for entry in range(len(rows)):
        sums[rows[entry]] += values[entry] - mean - other_biases[others[entry]]
        weights[rows[entry]] += 1
    return sums / weights
