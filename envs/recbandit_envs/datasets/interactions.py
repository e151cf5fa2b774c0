"""The columns of a user's own interactions, and what their values mean."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from recbandit_envs.building.values import MAX_RATING, Doublings, ValueRule
from recbandit_envs.core.errors import InputError
from recbandit_envs.files import columns, tables
from recbandit_envs.files.cells import as_flag, normalise_text
from recbandit_envs.files.columns import select
from recbandit_envs.files.folder import File
from recbandit_envs.files.header import ColumnSelection, matches
from recbandit_envs.files.layout import Dialect
from recbandit_envs.files.tables import Table

IDS = {
    "user": (*columns.USER_NAMES, *columns.MORE_USER_NAMES),
    "item": (*columns.ITEM_NAMES, *columns.MORE_ITEM_NAMES),
}
COUNT_NAMES = ("count", "plays", "play_count", "listen_count", "hours")
RATING_NAMES = (
    *columns.RATING_NAMES,
    *columns.CLICK_NAMES[2:],
    *COUNT_NAMES[2:],
    "overall",
    "book_rating",
    "label",
)
EVENT_NAMES = ("event", "event_type", "event_name", "action", "behavior", "behavior_type")
TIME_NAMES = (*columns.TIME_NAMES, "datetime", "created_at", "event_time", "unix_review_time")
_WITHOUT_RATINGS = (
    "if each row is a click, set values: clicks",
    "for amounts, such as time or money, set rating_column and values: counts",
)
_NOT_INTEREST = "impression|shown|display|skip|dislike|remove"
Weight = Annotated[float, Field(ge=0, le=MAX_RATING)]


class InteractionOptions(Dialect):
    user_column: str | None = None
    item_column: str | None = None
    rating_column: str | None = None
    time_column: str | None = None
    time_format: str | None = None
    values: Literal["ratings", "counts", "clicks"] | None = None
    """By default they are ratings, unless their column is named like a count."""
    scale: tuple[float, float] | None = None
    event_column: str | None = None
    event_weights: dict[str, Weight] | None = None

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        if self.scale and (self.values not in (None, "ratings") or self.scale[0] >= self.scale[1]):
            raise ValueError("scale is [lowest, highest], and applies only with values: ratings")
        if self.rating_column == "none" and self.values != "clicks":
            raise ValueError("rating_column: none applies only with values: clicks")
        if (weights := self.event_weights) is not None:
            for key in sorted(k for k in ("rating_column", "values", "scale") if getattr(self, k)):
                raise ValueError(f"{key} does not apply with event_weights, which give the ratings")
            if not any(weights.values()) or len(set(map(normalise_text, weights))) < len(weights):
                raise ValueError("event_weights lists each event once, and some must be above 0")
        return self

    def has_ids(self, file: File) -> bool:
        """Whether it has a column of users and one of items."""
        with suppress(InputError):
            return bool(tables.columns_in(file, select(self, IDS, {}), self).names)
        return False

    def value_rule(self, names: dict[str, str], is_thresholded: bool) -> ValueRule:
        """With a threshold, such as `liked`, amounts keep their own units unless asked."""
        if self.event_weights:
            scale = (0.0, max(self.event_weights.values()))
            return ValueRule(scale, event_weights=self.event_weights)
        if self.values == "clicks":
            advice = "if each row is a click, set rating_column: none; for amounts, values: counts"
            return ValueRule((0.0, 1.0), decimal=self.decimal, off_scale=f"is not 0 or 1; {advice}")
        is_named = any(matches(names["rating"], name) for name in COUNT_NAMES)
        is_plain = self.values or self.scale or is_thresholded
        are_counts = self.values == "counts" or (is_named and not is_plain)
        return ValueRule(self.scale, Doublings() if are_counts else None, self.decimal)

    def selection(
        self, table: Table, with_times: bool, needs_times: bool = False
    ) -> ColumnSelection:
        required, optional = dict[str, Sequence[str]](IDS), dict[str, Sequence[str]]()
        if with_times:
            (required if needs_times else optional)["time"] = TIME_NAMES
        if self.event_weights:
            required["event"] = EVENT_NAMES
        elif self.event_column:
            raise InputError(f"event_column needs weights; {self._event_advice(table)}")
        elif self.values == "clicks":
            optional["rating"] = columns.CLICK_NAMES + self._flag_column(table)
        else:
            required["rating"] = RATING_NAMES
        wanted = select(self, required, optional)
        header = tables.header_of(table, wanted, self)
        if wanted.required.keys() - wanted.found(header) == {"rating"} and not self.rating_column:
            advice = "; ".join(filter(None, [self._event_advice(table), *_WITHOUT_RATINGS]))
            return replace(wanted, advice={"rating": advice})
        return wanted

    def _flag_column(self, table: Table) -> tuple[str, ...]:
        """A column such as `value` is the click if it is mostly 0 and 1, and otherwise is not."""
        wanted = replace(select(self, IDS, {}), optional={"rating": RATING_NAMES})
        rows = tables.first_rows(table, wanted, self)
        texts = rows.present("rating").texts("rating") if rows and "rating" in rows.arrays else []
        cells = Counter(as_flag(text) for text in texts if text)
        is_mostly = cells[True] and cells[False] and 2 * cells[None] < cells.total()
        return RATING_NAMES if cells and (is_mostly or not cells[None]) else ()

    def _event_advice(self, table: Table) -> str:
        wanted = select(self, IDS, {"event": EVENT_NAMES})
        if "event" not in tables.columns_in(table, wanted, self).names:
            return ""
        counts = Counter[str]()
        for rows in tables.read([table], wanted, self):  # The rarest matter most.
            counts.update(rows.columns["event"].counts())
        events = [name for name, _ in counts.most_common(8) if name]
        liked = [name for name in events if not re.search(_NOT_INTEREST, name, re.IGNORECASE)]
        weights = (f"{e:.40}: {liked.index(e) + 1 if e in liked else 0}" for e in events)
        return (
            f"to say what each event is worth, set event_weights, such as {{{', '.join(weights)}}}"
        )
