"""The simulator's loop. It alone brings a policy's choices together with the truth.

It is written once. For a policy in Python it runs as Python, and for all others numba compiles it
around the policy's own functions.
"""

from collections.abc import Callable, Iterable
from typing import Any

from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.compiled import inlined, kernel
from recbandit_envs.core.request import Request
from recbandit_envs.world.visits import Visits, pay

Choose = Callable[[Any, Request, int, Ints], None]
"""(player, request, step, slate): fills the slate with different open arms."""
Learn = Callable[[Any, int, Floats, int, float], None]
"""(player, user, context, arm, reward): learns from one row."""
Loop = Callable[[Any, Visits, Ints, Floats, int, int, int], None]
NO_LEARNING = 0
"""The `cycle` of a player that will learn from the log afterwards, and not in the loop."""


@inlined
def learn_nothing(player: Any, user: int, context: Floats, arm: int, reward: float) -> None:
    pass


def make_loop(choose: Choose, learn: Learn) -> Loop:
    def loop(
        player: Any, visits: Visits, arms: Ints, rewards: Floats, first: int, stop: int, cycle: int
    ) -> None:
        """Play the steps from `first` to `stop`, and fill in their rows of `arms` and `rewards`.

        After every `cycle` steps, the player learns from their rows.
        """
        users, contexts, offsets = visits.users, visits.contexts, visits.offsets
        unlearnt = first
        for step in range(first, stop):
            request = Request(users[step], contexts[step], visits.masks[visits.mask_index[step]])
            start, end = offsets[step], offsets[step + 1]
            choose(player, request, step, arms[start:end])
            for row in range(start, end):
                rewards[row] = pay(visits, step, row, arms[row])
            if step + 1 - unlearnt == cycle:
                for past in range(unlearnt, step + 1):
                    for row in range(offsets[past], offsets[past + 1]):
                        learn(player, users[past], contexts[past], arms[row], rewards[row])
                unlearnt = step + 1

    return loop


def compile_loop(choose: Choose, learn: Learn, parts: Iterable[Callable[..., Any]]) -> Loop:
    """The loop as a kernel, which takes the player's state as the one item of a list or tuple.

    `choose` and `learn` are inlined functions, made from `parts`.
    """
    loop = inlined(make_loop(choose, learn))

    def unbox(
        box: Any, visits: Visits, arms: Ints, rewards: Floats, first: int, stop: int, cycle: int
    ) -> None:
        loop(box[0], visits, arms, rewards, first, stop, cycle)

    return kernel(unbox, parts)
