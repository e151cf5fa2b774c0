"""Users who are made up on the spot, as the first paper does for IMDb, which has none."""

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.catalogue import Catalogue, Feedback
from recbandit_envs.core.compiled import kernel


def invent_users(
    catalogue: Catalogue, feedback: Feedback, ratings: int, count: int, rng: np.random.Generator
) -> Floats:
    """Contexts of users who each rate so many distinct titles, uniformly over the whole scale."""
    # One spare feature takes the padding.
    packed = np.zeros((count, len(catalogue.feature_names) + 1), np.int64)
    draws = rng.random((count, ratings))
    _rate_titles(draws, catalogue.padded_features, int(feedback.low), int(feedback.high), packed)
    sums, counts = packed[:, :-1] >> 32, packed[:, :-1] & (2**32 - 1)
    return feedback.contexts(sums, counts)


@kernel
def _rate_titles(draws: Floats, features: Ints, low: int, high: int, packed: Ints) -> None:
    """Add each user's random ratings to `packed`, which is users x features.

    An entry packs two integers, so that one addition updates both: the sum of the ratings in its
    high 32 bits, and their count in its low 32 bits.
    """
    users, ratings = draws.shape
    titles = len(features)
    rated_by = np.full(titles, -1, np.int32)
    for user in range(users):
        for k in range(ratings):
            # Floyd's sampling without replacement. A draw's whole part picks the title, and its
            # fraction, which is independent of that, picks the rating.
            last = titles - ratings + k
            spread = draws[user, k] * (last + 1)
            whole = int(spread)
            rating = low + int((spread - whole) * (high - low + 1))
            title = np.uint64(last if rated_by[np.uint64(whole)] == user else whole)
            rated_by[title] = user
            for slot in range(features.shape[1]):
                packed[user, features[title, slot]] += (rating << 32) + 1
