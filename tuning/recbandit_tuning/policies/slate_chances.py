"""A policy's distribution over slates for one request, in a form whose chances are exact.

Some policies rank the arms, and leave only ties and a share of random slates to chance. For any
other, such as Thompson sampling, a few of its own draws stand in for it.
"""

from typing import NamedTuple, Protocol

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints, Mask
from recbandit_envs.core.compiled import inlined, kernel
from recbandit_tuning.policies.best_arms import Rng


class Slates(Protocol):
    def draw(self, rng: Rng) -> Ints: ...

    def chances(self, slate: Ints) -> Floats:
        """By position: the chance that a draw has this slate's arm there."""


class Ranked(NamedTuple):
    """The `k` open arms with the highest scores. Among equal scores, every order is as likely."""

    scores: Floats
    open_arms: Mask
    k: int

    def draw(self, rng: Rng) -> Ints:
        arms = rng.permutation(np.flatnonzero(self.open_arms))
        return arms[np.argsort(-self.scores[arms], kind="stable")[: self.k]]

    def chances(self, slate: Ints) -> Floats:
        return _chances(self.scores, self.open_arms, slate)


class Drawn(NamedTuple):
    """One of these slates, each as likely as the others."""

    slates: Ints
    """Draws x positions."""

    def draw(self, rng: Rng) -> Ints:
        return self.slates[rng.integers(len(self.slates))]

    def chances(self, slate: Ints) -> Floats:
        return (self.slates == slate).mean(axis=0)


class WithRandom(NamedTuple):
    """A slate from `others`, or for a `share` of requests, one of uniformly random open arms."""

    others: Slates
    share: float
    open_arms: Mask
    k: int

    def draw(self, rng: Rng) -> Ints:
        if rng.random() < self.share:
            return rng.choice(np.flatnonzero(self.open_arms), self.k, replace=False)
        return self.others.draw(rng)

    def chances(self, slate: Ints) -> Floats:
        uniform = 1 / np.count_nonzero(self.open_arms)
        return (1 - self.share) * self.others.chances(slate) + self.share * uniform


@inlined
def chance_at(scores: Floats, open_arms: Mask, arm: int, position: int, share: float) -> float:
    """An open arm's chance of that position, if a `share` is random and the rest Ranked."""
    own, above, ties, choices = scores[arm], 0, 0, 0
    for other in range(len(scores)):
        above += open_arms[other] & (scores[other] > own)
        ties += open_arms[other] & (scores[other] == own)
        choices += open_arms[other]
    ranked = 1 / ties if above <= position < above + ties else 0.0
    return (1 - share) * ranked + share / choices


@kernel
def _chances(scores: Floats, open_arms: Mask, slate: Ints) -> Floats:
    chances = np.empty(len(slate))
    for position, arm in enumerate(slate):
        chances[position] = chance_at(scores, open_arms, arm, position, 0.0)
    return chances
