"""The k highest of many values, in compiled code. It is quick where k is small."""

from typing import Any

from recbandit_envs.core.arrays import Array, Mask
from recbandit_envs.core.compiled import inlined


@inlined
def insert_top(top: Array, count: int, value: Any) -> None:
    """Put `value` among the first `count` of `top`, which descend, if it beats the last of them."""
    place = count - 1
    if value > top[place]:
        while place > 0 and value > top[place - 1]:
            top[place] = top[place - 1]
            place -= 1
        top[place] = value


@inlined
def find_top(values: Array, allowed: Mask, lowest: Any, top: Array, count: int) -> None:
    """Fill the first `count` of `top` with the highest allowed values, descending.

    `lowest` is no more than any value, and fills the places that are left over.
    """
    if count == 1:  # This loop has no branches, so it is vectorised.
        highest = lowest
        for index in range(len(values)):
            value = values[index]
            highest = max(highest, value if allowed[index] else lowest)
        top[0] = highest
        return
    for place in range(count):
        top[place] = lowest
    for index in range(len(values)):
        if values[index] > top[count - 1] and allowed[index]:
            insert_top(top, count, values[index])
