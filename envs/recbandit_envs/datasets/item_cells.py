"""What a table's columns say of each item, whether it has one row for each or many."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from recbandit_envs.building.engine import Engine
from recbandit_envs.core.errors import InputError
from recbandit_envs.files import tables
from recbandit_envs.files.header import ColumnSelection
from recbandit_envs.files.ids import is_placeholder
from recbandit_envs.files.layout import Dialect
from recbandit_envs.files.parts import Part, Table
from recbandit_envs.files.rows import Rows

MOST_CHANGES = 0.1
"""A column describes items if at most this share of them have a second value, as after a rename."""


@dataclass
class ItemCells:
    pairs: dict[str, set[tuple[str, str]]] = field(default_factory=lambda: defaultdict(set))
    """By role, each item's id with each different text that it has there. None is empty."""
    rows: int = 0

    @classmethod
    def of(cls, blocks: Iterable[Rows]) -> Self:
        cells = cls()
        for rows in blocks:
            ids, items = rows.columns["id"]
            for role, (texts, codes) in rows.columns.items():
                keys = np.unique(items * np.int64(len(texts)) + codes)
                found = (ids.take(keys // len(texts)), texts.take(keys % len(texts)))
                pairs = zip(*(side.to_pylist() for side in found), strict=True)
                cells.pairs[role].update(pair for pair in pairs if pair[1])
            cells.rows += len(rows)
        return cells

    def merge(self, other: Self) -> Self:
        for role, pairs in other.pairs.items():
            self.pairs[role] |= pairs
        self.rows += other.rows
        return self

    def by_item(self, role: str) -> dict[str, str]:
        """Of several texts, the first in alphabetical order."""
        return dict(sorted(self.pairs.get(role, ()), reverse=True))

    def describes_items(self, role: str) -> bool:
        """As opposed to rows, as the title of a review does."""
        items = len({item for item, _ in self.pairs[role]})
        return len(self.pairs[role]) - items <= MOST_CHANGES * min(items, self.rows - items)


def listed_cells(shards: Sequence[Table], wanted: ColumnSelection, dialect: Dialect) -> ItemCells:
    """From a table of items. One may be listed again, but only with the same cells."""
    blocks, seen = list(tables.read(shards, wanted, dialect)), dict[str, tuple[str, ...]]()
    for rows in blocks:
        rows.filled("id")
        texts = (rows.texts(role) for role in ("id", *sorted(rows.columns)))
        for row, cells in enumerate(zip(*texts, strict=True)):
            if seen.setdefault(cells[0], cells) != cells:
                raise InputError(
                    f"{rows.locate(row)}: id {cells[0]!r:.60} is listed twice; if the table has a "
                    "row for each of an item's tags, give it as tags, with items: none"
                )
    if not seen:
        raise InputError(f"{tables.name_of(shards[0])} lists no items")
    return ItemCells.of(blocks)


def joined_cells(
    shards: Sequence[Table], names: Mapping[str, str], asked: Collection[str], dialect: Dialect
) -> ItemCells:
    """From interactions. A column that was not `asked` for is kept if it describes the items."""

    def parts(roles: Iterable[str]) -> list[Part]:
        wanted = ColumnSelection({"id": [names["id"]]}, {role: [names[role]] for role in roles})
        return [part for table in shards for part in tables.split(table, wanted, dialect)]

    def kept(cells: ItemCells) -> list[str]:
        return [role for role in cells.pairs if role in asked or cells.describes_items(role)]

    # A look at the first rows spares a pass over all of them, if every column varies.
    first = next((rows for part in parts(names) for rows in part.filled()), None)
    sample = [Rows.of(first.head(10_000).arrays, first.locate)] if first else []
    roles = kept(start := ItemCells.of(map(_with_ids, sample)))
    if set(roles) <= {"id"} and "id" not in asked:
        return ItemCells(rows=start.rows)
    cells = Engine().aggregate(_cells_in, parts(roles))
    return ItemCells({role: cells.pairs[role] for role in kept(cells)}, cells.rows)


def _cells_in(parts: Sequence[Part]) -> ItemCells:
    return ItemCells.of(_with_ids(rows) for part in parts for rows in part)


def _with_ids(rows: Rows) -> Rows:
    return rows.without("id", is_placeholder(rows.columns["id"].distinct))
