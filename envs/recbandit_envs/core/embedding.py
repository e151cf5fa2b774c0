"""What is kept of the history's factor model, so that anyone's ratings can become a context."""

from typing import NamedTuple

from recbandit_envs.core.arrays import Floats, Ints


class Embedding(NamedTuple):
    """The items' side of a fit. Its *terms* are the factors, and then the bias."""

    items: Ints
    """The fitted items' positions in the catalogue, ascending."""
    means: Floats
    """Items x terms, as are the variances."""
    variances: Floats
    precisions: Floats
    """Of each item's ratings."""
    prior: Floats
    """2 x terms: the mean and the variance of a user's terms, before any rating."""
    rating_scale: Floats
    """What the fit subtracts from a rating, and what it then divides it by."""
    projection: Floats
    """Terms x features. It turns a user's terms, less the prior's mean, into their context."""
