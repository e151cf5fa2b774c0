"""Reading the rows of a log. A served policy's feedback is read by the same functions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from recbandit_envs.building.log_keys import keys_of, timed_keys
from recbandit_envs.building.spool import Spool
from recbandit_envs.core.arrays import Array, Floats, Ints
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.log_file import FORMULA_STARTS
from recbandit_envs.files.cells import NO_TIME
from recbandit_envs.files.ids import is_placeholder
from recbandit_envs.files.lists import list_in
from recbandit_envs.files.parts import NumberedPart
from recbandit_envs.files.raw import RawRows
from recbandit_envs.files.rows import Column

LEAST_PROPENSITY = 1e-12
MAX_POSITION = 1000
OFFER_ROLES = ("available", "unavailable")
CATEGORY_ADVICE = " (if the column holds categories, list it in category_columns)"


class ParsedRows(NamedTuple):
    """A block of a log. Users, items and text go by their names."""

    items: Column
    users: Column | None
    rewards: Floats
    propensities: Floats
    positions: Ints
    """As the file counts them."""
    times: Floats | None
    requests: Array | None
    """Hashed."""
    periods: Column | None
    offers: dict[str, Column]
    """JSON lists of ids, by which of OFFER_ROLES the log has."""
    numbers: Array
    """Rows x numeric context columns. A missing value is NaN."""
    categories: list[Column]
    keys: Array
    """Rows x 1 or 0: as `log_keys` gives them, if the log has requests or times."""


@dataclass(frozen=True)
class LogParser:
    numeric: Sequence[str]
    """The roles of the context columns, as are the next."""
    categorical: Sequence[str]
    scale: tuple[float, float] | None
    decimal: str | None
    time_format: str | None
    needs_dates: bool = False

    def collect(self, parts: Sequence[NumberedPart]) -> Spool[ParsedRows]:
        blocks = Spool[ParsedRows]()
        for number, part in parts:
            for index, rows in enumerate(part.filled()):
                blocks[number, index] = self.parse(rows)
        return blocks

    def parse(self, rows: RawRows) -> ParsedRows:
        items, has = ids_in(rows, "item"), rows.arrays.keys()
        offers = {role: rows.present(role).columns[role] for role in OFFER_ROLES if role in has}
        for role, column in offers.items():
            _check_offers(rows, role, column, items)
        users = ids_in(rows, "user", may_lack=True) if "user" in has else None
        times = read_times(rows, self.time_format, self.needs_dates) if "time" in has else None
        requests = keys_of(ids_in(rows, "request")) if "request" in has else None
        keys = np.zeros((len(rows), 0), np.uint64)
        if requests is not None:
            keys = keys_of(requests, items)[:, None]
        elif times is not None:
            keys = timed_keys(users, items, times)[:, None]
        return ParsedRows(
            items=items,
            users=users,
            rewards=self._rewards(rows),
            propensities=self._propensities(rows),
            positions=read_positions(rows, self.decimal),
            times=times,
            requests=requests,
            periods=rows.text("period").columns["period"] if "period" in has else None,
            offers=offers,
            numbers=self._numbers(rows),
            categories=[rows.present(role).columns[role] for role in self.categorical],
            keys=keys,
        )

    def _rewards(self, rows: RawRows) -> Floats:
        rewards = rows.numbers("reward", self.decimal)
        advice = "give each row its reward, which is 0 where nothing was clicked, or delete the row"
        rows.require("reward", ~np.isnan(rewards), f"is missing; {advice}")
        low, high = self.scale or (-1e100, 1e100)
        is_on_scale = (low <= rewards) & (rewards <= high)
        rows.require("reward", is_on_scale, f"is off the scale of {low:g} to {high:g}")
        return rewards.copy()

    def _propensities(self, rows: RawRows) -> Floats:
        chances = rows.numbers("propensity", self.decimal)
        is_possible = (chances >= LEAST_PROPENSITY) & (chances <= 1 + 1e-6)
        if not is_possible.all():
            row = int(is_possible.argmin())
            problem = "is missing" if np.isnan(chances[row]) else "is impossible"
            meaning = "the chance that this item had of being shown there: above 0, and at most 1"
            rows.refuse("propensity", row, f"{problem}; it is {meaning}")
        return chances.clip(max=1.0)

    def _numbers(self, rows: RawRows) -> Array:
        numbers = np.empty((len(self.numeric), len(rows)), np.float32)
        for column, role in zip(numbers, self.numeric, strict=True):
            try:
                values = rows.numbers(role, self.decimal)
            except InputError as error:
                raise InputError(f"{error}{CATEGORY_ADVICE}") from None
            rows.require(role, ~(np.abs(values) > 1e18), "is too large for a context")
            column[:] = values
        return numbers.T


def read_positions(rows: RawRows, decimal: str | None) -> Ints:
    if "position" not in rows.arrays:
        return np.zeros(len(rows), np.int16)
    places = rows.numbers("position", decimal)
    is_place = (places >= 0) & (places <= MAX_POSITION) & (places == np.floor(places))
    rule = f"a whole number from 0 to {MAX_POSITION:,}; if it is no place in a slate"
    rows.require("position", is_place, f"is not {rule}, set position_column: none")
    return places.astype(np.int16)


def read_times(rows: RawRows, time_format: str | None, as_dates: bool) -> Floats:
    times = rows.times("time", time_format, as_dates)
    advice = "is missing; fill it in, or set time_column: none to keep the order of the rows"
    rows.require("time", ~np.isnan(times), advice)
    return np.where(times == NO_TIME, 0.0, times)


def ids_in(rows: RawRows, role: str, may_lack: bool = False) -> Column:
    """Without the quote that keeps a spreadsheet from running an id as a formula.

    A user or a request such as `NULL` is empty. An item is not, since `None` may be an offer.
    """
    text = rows.text(role)
    distinct, codes = text.columns[role]
    if role != "item" and (lacks := is_placeholder(distinct)).any():
        text.columns[role] = Column(pc.if_else(lacks, "", distinct), codes)
    distinct, codes = text.columns[role] if may_lack else text.filled(role)
    if pc.any(pc.starts_with(distinct, "'")).as_py():
        distinct = pc.replace_substring_regex(distinct, f"^'([{FORMULA_STARTS}])", r"\1")
    return Column(distinct, codes)


def listed_ids(text: str) -> list[str] | None:
    """The ids in a cell of `available` or `unavailable`, or None if it is not a list."""
    if not text.startswith(("[", "{")):
        return [each.strip() for each in re.split("[|,;]", text)] if text else []
    return list_in(text)


def _check_offers(rows: RawRows, role: str, offers: Column, items: Column) -> None:
    """Each cell must be a list, which agrees that the row's own item could be shown."""
    names, order = items.distinct.to_pylist(), np.argsort(offers.codes, kind="stable")
    starts = offers.codes[order].searchsorted(np.arange(len(offers.distinct) + 1))
    for code, text in enumerate(offers.distinct.to_pylist()):
        its_rows = order[starts[code] : starts[code + 1]]
        if not (text and len(its_rows)):
            continue
        if (listed := listed_ids(text)) is None:
            rows.refuse(role, int(its_rows[0]), 'is not a list of ids, such as ["12", "40"]')
        shown = {names[item] for item in np.unique(items.codes[its_rows])}
        if wrong := shown.difference(listed) if role == "available" else shown.intersection(listed):
            row = next(int(row) for row in its_rows if names[items.codes[row]] in wrong)
            advice = f"if its cells do not list ids as the items have them, set {role}_column: none"
            rows.refuse("item", row, f"was shown, though the row's {role} rules it out; {advice}")
