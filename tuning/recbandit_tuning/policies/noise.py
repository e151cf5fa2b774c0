"""A running estimate of the noise in a reward, for policies that are not told it."""

from typing import NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.compiled import inlined
from recbandit_envs.core.problem import Problem

PRIOR_COUNT = 4.0


class Noise(NamedTuple):
    """Each field is an array of one number, so that compiled code can change it."""

    squared_errors: Floats
    errors_seen: Floats


def prior_noise(problem: Problem) -> Noise:
    """A deviation of a quarter of the scale's width, worth a few observations."""
    return starting_at(((problem.high - problem.low) / 4) ** 2)


def starting_at(variance: float) -> Noise:
    return Noise(np.array([PRIOR_COUNT * variance]), np.array([PRIOR_COUNT]))


@inlined
def add_error(noise: Noise, squared_error: float) -> None:
    noise.squared_errors[0] += squared_error
    noise.errors_seen[0] += 1


@inlined
def noise_variance(noise: Noise) -> float:
    return noise.squared_errors[0] / noise.errors_seen[0]
