"""From scores to a slate, in compiled code. Among equal scores, every order is as likely."""

from typing import NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints, Mask
from recbandit_envs.core.compiled import inlined, kernel
from recbandit_envs.core.top import find_top

Rng = np.random.Generator


class Scoreboard(NamedTuple):
    """Space for one choice. Each array has an entry for every arm."""

    scores: Floats
    top: Floats
    tied: Ints

    @staticmethod
    def empty(arms: int) -> "Scoreboard":
        return Scoreboard(np.zeros(arms), np.zeros(arms), np.zeros(arms, np.int64))


@inlined
def best_arms(board: Scoreboard, open_arms: Mask, rng: Rng, slate: Ints) -> None:
    """Fill `slate` with the open arms that have the highest scores, best first."""
    if len(slate) == 1:
        slate[0] = best_arm(board.scores, open_arms, rng)
    else:
        _best_several(board, open_arms, rng, slate)


@inlined
def best_arm(scores: Floats, open_arms: Mask, rng: Rng) -> int:
    """The open arm with the highest score."""
    # Written without branches on the scores, which are random and so cannot be predicted.
    top, ties, positions, invalid = -np.inf, 0, 0, False
    for arm in range(len(scores)):
        top = max(top, scores[arm] if open_arms[arm] else -np.inf)
    for arm in range(len(scores)):
        is_top = open_arms[arm] & (scores[arm] == top)
        ties += is_top
        positions += arm * is_top
        invalid |= open_arms[arm] & np.isnan(scores[arm])
    if invalid:
        raise FloatingPointError("an arm's score is NaN")
    if ties == 0:
        raise ValueError("no arm is open")
    if ties == 1:
        return positions
    best, left = -1, int(rng.random() * ties)
    while left >= 0:
        best += 1
        left -= open_arms[best] & (scores[best] == top)
    return best


@kernel
def _best_several(board: Scoreboard, open_arms: Mask, rng: Rng, slate: Ints) -> None:
    """Two passes over the arms, however long the slate is."""
    scores, top, tied = board
    find_top(scores, open_arms, -np.inf, top, len(slate))
    cutoff, above, ties = top[len(slate) - 1], 0, 0
    for arm in range(len(scores)):
        if not scores[arm] < cutoff and open_arms[arm]:
            if scores[arm] == cutoff:
                tied[ties] = arm
                ties += 1
            elif scores[arm] > cutoff:
                _insert(slate, above, arm, scores, rng)
                above += 1
            else:
                raise FloatingPointError("an arm's score is NaN")
    if above + ties < len(slate):
        raise ValueError("too few arms are open")
    for position in range(above, len(slate)):
        pick = int(rng.random() * ties)
        ties -= 1
        slate[position], tied[pick] = tied[pick], tied[ties]


@inlined
def _insert(slate: Ints, filled: int, arm: int, scores: Floats, rng: Rng) -> None:
    """Add `arm` to the first `filled` places, by score, and at random among its equals."""
    place = filled
    while place > 0 and scores[slate[place - 1]] < scores[arm]:
        slate[place] = slate[place - 1]
        place -= 1
    slate[place], equals = arm, 0
    while equals < place and scores[slate[place - equals - 1]] == scores[arm]:
        equals += 1
    if equals:
        other = place - int(rng.random() * (equals + 1))
        slate[place], slate[other] = slate[other], arm
