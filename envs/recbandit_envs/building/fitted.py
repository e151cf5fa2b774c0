"""The fitted reward: a factor model of the ratings, whose error on unseen ones is its noise."""

from typing import NamedTuple, Self

import numpy as np

from recbandit_envs.building.calibration import hits_and_misses, noisy_ratings
from recbandit_envs.building.contexts import rounded
from recbandit_envs.building.factors import Factors, fit_model
from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.facts import Fidelity
from recbandit_envs.core.history import Interactions
from recbandit_envs.world.rewards import FittedReward


class RewardModel(NamedTuple):
    mean: float
    factors: Factors
    fidelity: Fidelity | None
    noise: float
    clicks: Floats | None
    """The listed ratings, if every unlisted pair is a miss."""

    @classmethod
    def of(cls, ratings: Interactions, shape: tuple[int, int], implicit: bool) -> Self:
        mean, factors, _, fidelity = fit_model(ratings, shape, implicit)
        noise = fidelity["rmse"] if fidelity else float(ratings.values.std())
        return cls(mean, factors, fidelity, noise, ratings.values if implicit else None)

    def reward(self, levels: Floats, users: int, arms: Ints) -> FittedReward:
        """For the first so many users and these items. It pays one of `levels`."""
        tastes, vectors = self.factors.users[:users], self.factors.items[arms]
        # Each side's level meets a 1 on the other, so that a prediction is one dot product.
        by_user = np.column_stack([tastes[:, :-1], np.ones(users), self.mean + tastes[:, -1]])
        by_arm = np.column_stack([vectors, np.ones(len(arms))])
        if self.clicks is None:
            chances = noisy_ratings(levels, round(self.noise, 4))
        else:
            chances = hits_and_misses(levels, self.clicks)
        return FittedReward(levels, chances, rounded(by_user), rounded(by_arm))
