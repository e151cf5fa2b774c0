"""A context as a linear model's input: 1 for the intercept, then the scaled features."""

from typing import NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats
from recbandit_envs.core.compiled import inlined


class Encoder(NamedTuple):
    by_direction: bool
    """Whether to scale the context to length 1 first."""
    centre: Floats
    """By feature, as is the spread."""
    spread: Floats
    x: Floats
    """The latest input, with features + 1 entries."""

    @staticmethod
    def of(by_direction: bool, centre: Floats, spread: Floats) -> "Encoder":
        return Encoder(by_direction, centre.copy(), spread.copy(), np.ones(len(centre) + 1))


@inlined
def encode(encoder: Encoder, context: Floats) -> None:
    """Write the input for `context` to `encoder.x`."""
    squares = 0.0
    for value in context:
        squares += value * value
    length = np.sqrt(squares) if encoder.by_direction and squares > 0 else 1.0
    for j in range(len(context)):
        encoder.x[j + 1] = (context[j] / length - encoder.centre[j]) / encoder.spread[j]
