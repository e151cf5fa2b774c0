"""Sets of (user, arm) pairs, as users x arms with eight arms to a byte."""

import numpy as np
from numpy.typing import NDArray

from recbandit_envs.core.arrays import Mask
from recbandit_envs.core.history import Interactions

Pairs = NDArray[np.uint8]


def pairs_of(shape: tuple[int, int], *ratings: Interactions | None) -> Pairs:
    """The pairs that any of `ratings` lists."""
    pairs = np.zeros((shape[0], -(-shape[1] // 8)), np.uint8)
    for users, arms, _ in filter(None, ratings):
        np.bitwise_or.at(pairs, (users, arms >> 3), (128 >> (arms & 7)).astype(np.uint8))
    return pairs


def as_masks(pairs: Pairs, arms: int) -> Mask:
    return np.unpackbits(pairs, axis=-1, count=arms).view(bool)
