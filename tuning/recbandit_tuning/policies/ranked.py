"""The exact chances of a policy that ranks the arms, and breaks ties at random."""

from typing import NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints, Mask
from recbandit_envs.core.compiled import inlined, kernel
from recbandit_tuning.policies.best_arms import Rng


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
