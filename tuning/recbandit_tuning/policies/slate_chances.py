"""A policy's distribution over slates for one request, in a form whose chances are exact.

Some policies rank the arms, and leave only ties and a share of random slates to chance. For any
other, such as Thompson sampling, a few of its own draws stand in for it.
"""

from typing import NamedTuple, Protocol

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints, Mask


class Slates(Protocol):
    def draw(self, rng: np.random.Generator) -> Ints: ...

    def chances(self, slate: Ints) -> Floats:
        """By position: the chance that a draw has this slate's arm there."""


class Drawn(NamedTuple):
    """One of these slates, each as likely as the others."""

    slates: Ints
    """Draws x positions."""

    def draw(self, rng: np.random.Generator) -> Ints:
        return self.slates[rng.integers(len(self.slates))]

    def chances(self, slate: Ints) -> Floats:
        return (self.slates == slate).mean(axis=0)


class WithRandom(NamedTuple):
    """A slate from `others`, or for a `share` of requests, one of uniformly random open arms."""

    others: Slates
    share: float
    open_arms: Mask
    k: int

    def draw(self, rng: np.random.Generator) -> Ints:
        if rng.random() < self.share:
            return rng.choice(np.flatnonzero(self.open_arms), self.k, replace=False)
        return self.others.draw(rng)

    def chances(self, slate: Ints) -> Floats:
        uniform = 1 / np.count_nonzero(self.open_arms)
        return (1 - self.share) * self.others.chances(slate) + self.share * uniform
