"""A trial as MLflow's parameters and metrics."""

import math
import re
from collections.abc import Iterable, Iterator

import numpy as np
from mlflow.entities import Metric

from recbandit.reporting.columns import parameter_columns
from recbandit.tracking.mlflow_internals import MOST_LETTERS
from recbandit_tuning.evaluation.measures import Measures
from recbandit_tuning.sweep.trial import Trial

Point = tuple[str, float, int]
"""A metric's name, value and step."""


def params_of(trial: Trial) -> dict[str, str]:
    own = parameter_columns({_legal(name): value for name, value in trial.parameters.items()})
    return {name: str(value)[:MOST_LETTERS] for name, value in (trial.identity | own).items()}


def as_metrics(points: Iterable[Point], when: int) -> list[Metric]:
    return [Metric(name, value, when, step) for name, value, step in points if math.isfinite(value)]


def points_of(measures: Measures, stride: int) -> Iterator[Point]:
    """The curves at every `stride`-th checkpoint, the policy's logs and the final figures."""
    kept = slice((len(measures.curve_steps) - 1) % stride, None, stride)
    steps, rewards = measures.curve_steps[kept].tolist(), measures.reward_curve.mean
    curves = {"reward": rewards[kept]}  # On a log, each point is from all rows so far.
    if measures.regret_curve:
        totals = np.cumsum(rewards * np.diff(measures.curve_steps, prepend=0))
        curves["reward"] = np.diff(totals[kept], prepend=0) / np.diff(steps, prepend=0)
        curves["regret"] = measures.regret_curve.mean[kept]
    for name, curve in curves.items():
        yield from ((name, value, step) for value, step in zip(curve.tolist(), steps, strict=True))
    for name, by_period in measures.logs.items():
        values = enumerate(by_period.mean.tolist())
        yield from ((f"period_{_legal(name)}", value, period) for period, value in values)
    for name, value in measures.metrics.items():
        if name != "regret":  # That is the last point of its curve.
            yield name, value, steps[-1]


def _legal(name: str) -> str:
    return re.sub(r"[^\w -]", "_", name)[:200]
