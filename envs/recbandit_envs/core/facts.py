"""What a build found out about its data and its reward. None of it affects a simulation."""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

import numpy as np

MAX_LEVELS = 32


class Histogram(TypedDict):
    levels: list[float]
    shares: list[float]


def histogram_of(counts: Mapping[float, float]) -> Histogram:
    """The distinct ratings, ascending, and the share of the data that each has.

    If there are more than MAX_LEVELS, they are rounded to that many evenly spaced levels.
    """
    levels = np.array(sorted(counts))
    weights = np.array([counts[level] for level in levels], np.float64)
    if len(levels) > MAX_LEVELS:
        grid = np.linspace(levels[0], levels[-1], MAX_LEVELS)
        nearest = np.rint((levels - grid[0]) / (grid[1] - grid[0])).astype(int)
        levels, weights = grid, np.bincount(nearest, weights).astype(np.float64)
    return {"levels": levels.tolist(), "shares": (weights / weights.sum()).tolist()}


class Fidelity(TypedDict):
    """Errors in predicting held-out ratings: the reward's, the mean rating's and the biases'."""

    rmse: float
    mean_rmse: float
    bias_rmse: float
    correlation: float | None
    ratings: int


class ReferenceLevels(TypedDict, total=False):
    """The expected reward a step of three ways to choose."""

    random: float
    best_arm: float
    """Always showing the arm or slate that is best overall, or without repeats, the best left."""
    best_arm_title: str
    oracle: float
    simulated_ratings: Histogram
    """The rewards that random choices are paid."""


class Facts(ReferenceLevels, total=False):
    """Each stage of a build adds its own. Data without ratings lacks those about ratings."""

    fidelity: Fidelity | None
    ratings: int
    data_ratings: Histogram
    arm_ratings: list[int]
    """How many ratings each arm has."""
    pass_steps: int
    """The length of a pass, with one arm a step, if users are never shown an arm twice."""
    rows: int
    """Of a log, as are the next three."""
    slate: int
    logged_reward: float
    least_propensity: float
    unit: float
    """The amount that counts as 1, if ratings are doublings of amounts."""
    columns: dict[str, str]
    """The names that a table's columns had, by the option that could name each."""
    dropped: dict[str, int]
    """Rows, by cause."""
    notes: list[str]
    format: str
    options: dict[str, Any]
    synthetic: bool


class Description(Facts):
    """What `recbandit inspect --json` prints."""

    name: str
    digest: str
    reward: str
    users: int
    arms: int
    features: int
    periods: int
    history_ratings: NotRequired[int]
    """Of the environment's users and arms, if it has a history. So are those held out."""
    held_out_ratings: NotRequired[int]


def own_names(facts: Facts, *options: str) -> list[str]:
    """The names that a build was given, or found, for columns such as `item_column`."""
    known = facts.get("options", {}) | facts.get("columns", {})
    return [name for name in map(known.get, options) if isinstance(name, str) and name != "none"]
