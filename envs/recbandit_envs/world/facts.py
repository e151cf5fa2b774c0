"""What a build found out about its data and its reward. None of it affects a simulation."""

from typing import Any, TypedDict


class Histogram(TypedDict):
    levels: list[float]
    shares: list[float]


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
    """Always showing the one arm, or the one slate, that is best overall."""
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
