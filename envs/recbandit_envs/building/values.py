"""How a value becomes a rating: as it is, by doublings of an amount, or by an event's weight."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbandit_envs.core.arrays import Floats, Mask
from recbandit_envs.core.errors import InputError
from recbandit_envs.files.cells import MISSING, is_among, normalise_text
from recbandit_envs.files.rows import Column, Rows
from recbandit_envs.world.environment import Environment

MAX_RATING = 1e6
OTHER_EVENT = "other_event"
"""The cause for dropping an event that has no weight. While counting, its name follows."""
UNRATED_ADVICE = "if it means no rating, list it in unrated"
COUNTS_ADVICE = "if these are amounts, such as plays, time or money, set values: counts"
Codes = Sequence[float | str | None]


@dataclass(frozen=True)
class Doublings:
    """An amount rates a point for each doubling: 0 rates 0, 1 rates 1, 2-3 rate 2, 4-7 rate 3."""

    unit: float | None = None
    """What counts as 1. Less, if above 0, rates the same.

    Until it is known, an amount under 1 rates as the power of two below it, which shows its size.
    """
    top: float = np.inf
    """The highest rating."""

    def rate(self, amounts: Floats) -> Floats:
        doublings = np.frexp(amounts / (self.unit or 1.0))[1]
        small = 1.0 if self.unit else np.ldexp(0.5, doublings.clip(-60, 0))
        return (np.where(doublings >= 1, doublings, small) * (amounts > 0)).clip(max=self.top)


@dataclass(frozen=True)
class ValueRule:
    scale: tuple[float, float] | None = None
    """The format's rating scale. Without one, the data's own range is taken."""
    doublings: Doublings | None = None
    """If the values are amounts, such as plays."""
    decimal: str | None = None
    unrated: Codes = ()
    event_weights: Mapping[str, float] | None = None
    off_scale: str = ""
    """What to say of a value that is off the scale, in place of naming the scale."""

    @classmethod
    def of(cls, environment: Environment, decimal: str | None) -> Self:
        """The rule by which its ratings were read, for reading more."""
        feedback, facts = environment.feedback, environment.facts
        if feedback is None:
            return cls(decimal=decimal)
        options = facts.get("options", {})
        doublings = Doublings(facts.get("unit", 1.0), feedback.high) if feedback.counts else None
        given = (options.get("unrated", ()), options.get("event_weights"))
        return cls((feedback.low, feedback.high), doublings, decimal, *given)

    def is_unrated_text(self, texts: pa.Array) -> Mask:
        """Any way to write a missing value stands for them all."""
        words = {(code or "").lower() for code in self.unrated if isinstance(code, str | None)}
        return is_among(pc.utf8_lower(texts), [*words, *MISSING * bool(words & set(MISSING))])

    def is_unrated(self, values: Floats) -> Mask:
        codes = [code for code in self.unrated if not isinstance(code, str | None)]
        return np.isin(values, codes) | ((values < 0) & ("negative" in self.unrated))

    def rated(self, rows: Rows, dropped: Counter[str]) -> Rows:
        """The rows that have a rating. The others are counted in `dropped`."""
        if self.event_weights and "event" in rows.columns:
            events = rows.columns["event"]
            is_other = np.isnan(self.weights_of(events.distinct))
            counts = events.take(is_other[events.codes]).counts() if is_other.any() else {}
            dropped.update({f"{OTHER_EVENT} {name!r:.40}": n for name, n in counts.items()})
            return rows.without("event", is_other)
        if not (self.unrated and "rating" in rows.columns):
            return rows
        before = len(rows)
        rows = rows.without("rating", self.is_unrated_text(rows.columns["rating"].distinct))
        rows = rows.without("rating", self.is_unrated(self._numbers(rows).distinct))
        dropped["unrated"] += before - len(rows)
        return rows

    def weights_of(self, events: pa.Array) -> Floats:
        """NaN for an event that has none."""
        weights = {normalise_text(name): w for name, w in (self.event_weights or {}).items()}
        return np.array([weights.get(normalise_text(e), np.nan) for e in events.to_pylist()])

    def ratings(self, rows: Rows) -> Column:
        """Of rows that are `rated`. Raises an InputError if one is off the scale."""
        if self.event_weights and "event" in rows.columns:
            events, codes = rows.columns["event"]
            return Column(self.weights_of(events), codes)
        if "rating" not in rows.columns:  # Each row is a click.
            return Column(np.ones(1), np.zeros(len(rows), np.int32))
        values, codes = self._numbers(rows)
        if self.doublings:
            advice = "to drop such rows, as for returns, set unrated: negative"
            rows.require("rating", values >= 0, f"is not a count; {advice}")
            return Column(self.doublings.rate(values), codes)
        low, high = self.scale or (-MAX_RATING, MAX_RATING)
        advice = UNRATED_ADVICE if self.scale else f"{COUNTS_ADVICE}; {UNRATED_ADVICE}"
        problem = self.off_scale or f"is off the scale of {low:g} to {high:g}; {advice}"
        rows.require("rating", (low <= values) & (values <= high), problem)
        return Column(values, codes)

    def _numbers(self, rows: Rows) -> Column:
        try:
            return rows.numbers("rating", self.decimal)
        except InputError as error:
            if str(error).endswith("is empty"):
                raise InputError(f'{error}; to drop such rows, set unrated: [""]') from None
            if str(error).endswith("is not a number"):
                advice = "if the column holds words, give it as event_column, with event_weights"
                raise InputError(f"{error}; {UNRATED_ADVICE}; {advice}") from None
            raise
