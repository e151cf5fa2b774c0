"""What a policy learns from: the arms that were shown, and what each one paid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from recbandit_envs.core.arrays import Floats, Ints, Mask
from recbandit_envs.core.request import UNKNOWN_USER


@dataclass(eq=False)
class Log:
    """Columns with a row for each arm shown, in the order in which they were shown.

    A step's rows are consecutive, and start at position 0. Slice it or index it like an array.
    """

    step: Ints
    period: Ints
    user: Ints
    """Positions in `Problem.user_ids`, or -1 for an unknown user."""
    context: Floats
    """Rows x features."""
    position: Ints
    """The arm's place in its step's slate, from 0."""
    arm: Ints
    reward: Floats
    propensity: Floats
    """The chance that the policy had of showing that arm there, or NaN if it is not known."""
    open_arms: Mask | None = None
    """Rows x arms: what the arm was chosen from, if that was recorded."""

    @classmethod
    def of(cls, arm: ArrayLike, reward: ArrayLike, context: Any = None, **columns: Any) -> Self:
        """From the columns that are at hand. One value, or one context, stands for every row.

        By default, each row is a step of its own by an unknown user.
        """
        rows = np.size(arm)
        usual = {"step": np.arange(rows), "period": 0, "user": UNKNOWN_USER, "position": 0}
        given = usual | {"propensity": np.nan, "arm": arm, "reward": reward} | columns
        given["context"] = () if context is None else context
        arrays: dict[str, Any] = {}
        for name, column in given.items():
            array, row_rank = np.asarray(column), int(name in ("context", "open_arms"))
            arrays[name] = array[None].repeat(rows, axis=0) if array.ndim == row_rank else array
        return cls(**arrays)

    @classmethod
    def join(cls, logs: Sequence[Self]) -> Self:
        """One log after another."""
        if len(logs) == 1:
            return logs[0]
        columns = zip(*(vars(log).values() for log in logs), strict=True)
        joined: list[Any] = [
            None if any(part is None for part in parts) else np.concatenate(parts)
            for parts in columns
        ]
        return cls(*joined)

    def __len__(self) -> int:
        return len(self.arm)

    def __getitem__(self, rows: slice | Ints | Mask) -> Self:
        taken: list[Any] = [None if col is None else col[rows] for col in vars(self).values()]
        return type(self)(*taken)
