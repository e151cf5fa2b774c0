"""When arms arrive and retire, in a catalogue that changes."""

from typing import NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Ints, Mask


class Lifespans(NamedTuple):
    """By arm. A run's first period is 0, so the history's periods are negative."""

    arrivals: Ints
    """The first period in which it is open."""
    retirements: Ints
    """The first period in which it is closed again."""

    def open_in(self, periods: int | Ints) -> Mask:
        """By arm, or as periods x arms."""
        at = np.asarray(periods)[..., None]
        return (self.arrivals <= at) & (at < self.retirements)


AGE_GROUPS = 16


def age_groups(ages: Ints) -> Ints:
    """0, 1 and 2 by themselves, and then ever wider: 3-4, 5-6, 7-10, 11-14, 15-21 and so on."""
    return (2 * np.log2(1 + ages.clip(0)) - 1).astype(np.int64).clip(0, AGE_GROUPS - 1)
