"""How well a reward predicts real ratings that it has not seen."""

from collections.abc import Callable
from typing import Any

import numpy as np

from recbandit_envs.building.factors import fit_biases
from recbandit_envs.building.sample import Events
from recbandit_envs.core.arrays import Floats
from recbandit_envs.world.facts import Fidelity

Predictor = Callable[[Events, Events], Floats]
"""Given training and test ratings, predicts the test ratings from the training ratings alone."""


def measure_fidelity(events: Events, item_count: int, predict: Predictor) -> Fidelity | None:
    """The RMSE of `predict` on a held-out tenth of the ratings, beside those of two baselines.

    The baselines are the mean rating, and the mean plus user and item biases. Returns None if there
    are too few ratings to split.
    """
    held_out = events.held_out()
    if not 2 <= np.count_nonzero(held_out) < len(held_out):
        return None
    train, test = events.take(~held_out), events.take(held_out)
    truth = test.values.astype(np.float64)

    def rmse(predictions: Any) -> float:
        return float(np.sqrt(np.mean((predictions - truth) ** 2)))

    predictions = predict(train, test)
    bias_predictions = fit_biases(train, item_count).predict(test)
    varies = np.ptp(predictions) > 0 and np.ptp(truth) > 0
    return {
        "rmse": rmse(predictions),
        "mean_rmse": rmse(train.values.mean(dtype=np.float64)),
        "bias_rmse": rmse(bias_predictions.clip(train.values.min(), train.values.max())),
        "correlation": float(np.corrcoef(predictions, truth)[0, 1]) if varies else None,
        "ratings": len(truth),
    }
