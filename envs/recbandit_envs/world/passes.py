"""Users who come back, and are never shown the same arm twice.

A *pass* brings each user a few times, in a random order. It remembers what each has been shown,
and separately what an oracle would have shown them.
"""

import numpy as np

from recbandit_envs.core.arrays import Ints, Mask
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.pairs import as_masks
from recbandit_envs.world.environment import Environment


def visit_counts(environment: Environment, slate: int) -> Ints:
    """How often each user comes in a pass: never so often as to use over half of their open arms.

    Past that, every policy would show them much the same. With repeats there are no passes, and
    each visitor counts as 1.
    """
    if not environment.visits:
        return environment.is_visitor.astype(np.int64)
    counts = np.minimum(environment.visits, environment.open_counts // (2 * slate))
    return counts * environment.is_visitor


def pass_length(environment: Environment, slate: int) -> int:
    """The steps in a pass. Raises an InputError if there are none."""
    if not (steps := int(visit_counts(environment, slate).sum())):
        raise InputError(
            f"no user has the {2 * slate} open arms that a slate of {slate} needs, since at most "
            "half of them are shown; use a smaller slate, more arms, or repeats: true"
        )
    return steps


class Pass:
    """Its steps come in rounds of `width`, and no user comes twice in a round.

    If the users are too few for that, each comes as several people, with a memory for each.
    """

    def __init__(
        self, environment: Environment, rng: np.random.Generator, slate: int, width: int
    ) -> None:
        counts, steps = visit_counts(environment, slate), pass_length(environment, slate)
        rounds = max(steps // width, counts.max())
        self.users = np.tile(rng.permutation(np.flatnonzero(counts)), -(-rounds * width // steps))
        # Each person's visits run down the columns of a grid, and its rows are the rounds.
        people = np.arange(len(self.users)).repeat(counts[self.users])[: rounds * width]
        self.order = people.reshape(width, rounds).T[rng.permutation(rounds)].ravel()
        self.cursor, self.environment = 0, environment
        assert environment.open_pairs is not None
        self._open = np.stack([environment.open_pairs[self.users]] * 2)
        """The policy's, then the oracle's: people x arms, packed into bits."""
        self._lent: tuple[Ints, Mask, Mask] | None = None

    @property
    def is_over(self) -> bool:
        return self.cursor == len(self.order)

    def take(self, count: int, period: int) -> tuple[Ints, Ints, Mask]:
        """The next `count` visits, or as many as are left: their users, mask indices and masks.

        The masks are 2 x people x arms, for the policy and the oracle. Whatever is closed in them
        before the next call stays closed.
        """
        if self._lent:
            people, masks, out_of_period = self._lent
            self._open[:, people] &= np.packbits(masks | out_of_period, axis=-1)
        steps = self.order[self.cursor : self.cursor + count]
        self.cursor += len(steps)
        people, mask_index = np.unique(steps, return_inverse=True)
        in_period = self.environment.open_arms[period]
        masks = as_masks(self._open.take(people, axis=1), len(in_period)) & in_period
        self._lent = (people, masks, ~in_period)
        return self.users[steps], mask_index, masks
