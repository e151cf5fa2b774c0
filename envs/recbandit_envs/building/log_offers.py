"""Which arms a logging policy could have shown: those listed, while they were on offer."""

from collections.abc import Sequence

import numpy as np

from recbandit_envs.building.log_rows import OFFER_ROLES, ParsedRows, listed_ids
from recbandit_envs.core.arrays import Ints, first_and_last
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.pairs import Pairs
from recbandit_envs.core.real_log import LoggedRows

MAX_OFFER_BYTES = 2**30
LEAST_CHANCE = 1e-6
"""An item is taken to be off offer only if its absence would otherwise be less likely than this."""


class Offers:
    """Numbers the distinct sets of available arms. The first has them all."""

    def __init__(self, arm_ids: Sequence[str]) -> None:
        self._arms = {arm: position for position, arm in enumerate(arm_ids)}
        self._numbers = {self._packed("", ""): 0}

    def of(self, block: ParsedRows) -> Ints:
        """Each row's number."""
        if not block.offers:
            return np.zeros(len(block.rewards), np.int32)
        texts = {role: column.distinct.to_pylist() for role, column in block.offers.items()}
        codes = np.column_stack([column.codes for column in block.offers.values()])
        distinct, index = np.unique(codes, axis=0, return_inverse=True)
        numbers = []
        for pair in distinct.tolist():
            cells = {role: texts[role][code] for role, code in zip(texts, pair, strict=True)}
            packed = self._packed(*(cells.get(role, "") for role in OFFER_ROLES))
            numbers.append(self._numbers.setdefault(packed, len(self._numbers)))
        if len(self._numbers) * len(self._arms) > 8 * MAX_OFFER_BYTES:
            raise InputError(
                f"the log has over {len(self._numbers):,} different sets of available items; the "
                f"limit on those times its items is {8 * MAX_OFFER_BYTES:,}"
            )
        return np.array(numbers, np.int32)[index.ravel()]

    @property
    def table(self) -> Pairs:
        packed = np.frombuffer(b"".join(self._numbers), np.uint8)
        return packed.reshape(len(self._numbers), -1).copy()

    def _packed(self, available: str, unavailable: str) -> bytes:
        """The extra last entry takes the items that the log never shows."""
        mask = np.full(len(self._arms) + 1, not available)
        for text, is_open in ((available, True), (unavailable, False)):
            arms = [self._arms.get(item) or self._look_up(item) for item in listed_ids(text) or ()]
            mask[arms] = is_open
        return np.packbits(mask[:-1]).tobytes()

    def _look_up(self, item: str) -> int:
        if item not in self._arms and item.isdecimal() and str(int(item)) in self._arms:
            raise InputError(
                f"the log lists the item {item!r:.60} but shows only {int(item)}; its column of "
                "items seems to have lost its leading zeros, so read and save it as text"
            )
        return self._arms.get(item, -1)


def spans_of(rows: LoggedRows, arms: int, may_retire: bool) -> Ints:
    """Arms x 2: the rows at which each arrives and has retired.

    An item that is shown only during a part of the log may have been on offer throughout, but
    seldom chosen. So its absence must be unlikely both at its own rate and at the propensity of the
    log's least favoured items, and its weights, whose sum estimates its time on offer, must agree.
    """
    count = len(rows.arms)
    first, last = first_and_last(rows.arms, arms)
    shown, length = np.bincount(rows.arms, minlength=arms), last + 1.0 - first
    on_offer = np.bincount(rows.arms, 1 / rows.propensities, arms)
    fits = (length / 4 < on_offer) & (on_offer < (length + count) / 2)
    rarest = np.quantile(rows.propensities[:: -(-count // 10**6)], 0.001)
    fits &= rarest < 1
    arrives, retires = (
        fits
        & ((length / (length + absence)) ** (shown - 1) < LEAST_CHANCE)
        & ((1 - rarest) ** absence < LEAST_CHANCE)
        for absence in (first, count - 1 - last)
    )
    spans = [np.where(arrives, first, 0), np.where(retires & may_retire, last + 1, count)]
    return np.column_stack(spans).astype(np.int64)
