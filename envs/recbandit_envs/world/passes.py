"""Users who come back, and are never shown the same arm twice.

A *pass* brings each user a few times: in a random order or, on a timeline, when they really came.
It remembers what each has been shown, and separately what an oracle would have shown them.
"""

from itertools import pairwise

import numpy as np

from recbandit_envs.core.arrays import Ints, Mask
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.pairs import as_masks
from recbandit_envs.world.environment import Environment
from recbandit_envs.world.timeline import real_visits


def visit_counts(environment: Environment, slate: int) -> Ints:
    """How often each user comes in a pass: never so often as to use over half of their open arms.

    Past that, every policy would show them much the same. With repeats there are no passes, and
    each visitor counts as 1. A timeline has its own visits.
    """
    if environment.has_timeline:
        return np.bincount(real_visits(environment, slate)[0], minlength=len(environment.user_ids))
    if not environment.visits:
        return environment.is_visitor.astype(np.int64)
    counts = np.minimum(environment.visits, environment.open_counts // (2 * slate))
    return counts * environment.is_visitor


def pass_length(environment: Environment, slate: int) -> int:
    """The steps in a pass. Raises an InputError if there are none."""
    if steps := int(visit_counts(environment, slate).sum()):
        return steps
    if environment.has_timeline:
        raise InputError(
            f"in no period does a user have enough open arms for a slate of {slate}; use a smaller "
            "slate, longer periods or a longer lifetime"
        )
    raise InputError(
        f"no user has the {2 * slate} open arms that a slate of {slate} needs, since at most "
        "half of them are shown; use a smaller slate, more arms, or repeats: true"
    )


class Pass:
    """Its steps come in rounds of `width`, and no user comes twice in a round.

    If the users are too few for that, each comes as several *people*, with a memory for each.
    A timeline is thinned evenly to at most `steps`.
    """

    def __init__(
        self, environment: Environment, rng: np.random.Generator, slate: int, width: int, steps: int
    ) -> None:
        self.cursor, self.environment, self.periods = 0, environment, None
        length = pass_length(environment, slate)
        if environment.has_timeline:
            kept = min(steps, length)
            rows = (np.arange(kept) * length + rng.integers(length)) // kept
            people, self.periods = (column[rows] for column in real_visits(environment, slate))
            if width > 1:
                people, self.periods = self._rounds_by_period(people, self.periods, rng, width)
        else:
            people = _in_rounds(visit_counts(environment, slate), rng, width)
        comes = np.bincount(people) > 0
        self.order = comes.cumsum()[people] - 1
        self.users = np.flatnonzero(comes) % len(environment.user_ids)
        self._shown = np.zeros((2, len(self.users), -(-len(environment.arm_ids) // 8)), np.uint8)
        """The policy's, then the oracle's: people x arms, in bits. Zeros take no memory yet."""
        self._lent: tuple[Ints, Mask, Mask] | None = None

    def _rounds_by_period(
        self, users: Ints, periods: Ints, rng: np.random.Generator, width: int
    ) -> tuple[Ints, Ints]:
        distinct, starts = np.unique(periods, return_index=True)
        rounds = [
            _in_rounds(
                np.bincount(users[a:b], minlength=len(self.environment.user_ids)), rng, width
            )
            for a, b in pairwise([*starts, len(users)])
        ]
        return np.concatenate(rounds), distinct.repeat(list(map(len, rounds)))

    @property
    def is_over(self) -> bool:
        return self.cursor == len(self.order)

    def take(self, count: int, period: int) -> tuple[int, Ints, Ints, Mask]:
        """The next `count` visits, or as many as are left: period, users, mask indices and masks.

        A timeline has its own period, and stops at its end. The masks are 2 x people x arms, for
        the policy and the oracle. Whatever is closed in them before the next call stays closed.
        """
        if self._lent:
            people, masks, offered = self._lent
            self._shown[:, people] |= np.packbits(offered & ~masks, axis=-1)
        if self.periods is not None:
            period = int(self.periods[self.cursor])
            count = int(
                self.periods[self.cursor : self.cursor + count].searchsorted(period, "right")
            )
        steps = self.order[self.cursor : self.cursor + count]
        self.cursor += len(steps)
        people, mask_index = np.unique(steps, return_inverse=True)
        offered = self.environment.open_to(self.users[people], period)
        masks = as_masks(~self._shown.take(people, axis=1), offered.shape[1]) & offered
        self._lent = (people, masks, offered)
        return period, self.users[steps], mask_index, masks


def _in_rounds(counts: Ints, rng: np.random.Generator, width: int) -> Ints:
    """Each step's person, given each user's visits. User u is the people u, u + users, ..."""
    steps = int(counts.sum())
    rounds = max(steps // width, counts.max())
    users = rng.permutation(np.flatnonzero(counts))
    copies = np.arange(-(-rounds * width // steps))[:, None]
    # Each person's visits run down the columns of a grid, and its rows are the rounds.
    people = (users + len(counts) * copies).repeat(counts[users], axis=1).ravel()[: rounds * width]
    return people.reshape(width, rounds).T[rng.permutation(rounds)].ravel()
