"""What to expect of an arm that has not been tried, for policies that have no prior to play by."""

import numpy as np

from recbandit_envs.core.arrays import Floats, Mask
from recbandit_envs.core.problem import Problem


def scores_from_means(means: Floats, tried: Mask, problem: Problem, contexts: Floats) -> Floats:
    """Contexts x arms. An untried arm is taken to be an average one.

    That is the middle of the scale at first, and it moves toward the mean of the arms that have
    been tried. The middle alone would put every untried arm first where clicks are rare.
    """
    prior = ((problem.low + problem.high) / 2 + means[tried].sum()) / (1 + tried.sum())
    return np.tile(np.where(tried, means, prior), (len(contexts), 1))
