"""What a table's columns say of each item, whether it has one row for each or many."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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
MOST_REPEATS = 0.05
"""Of the rows in a table of items."""


@dataclass
class ItemCells:
    tables: dict[str, pa.Table] = field(default_factory=dict)
    """By role, each `item` with each different `text` that it has there. None is empty."""
    rows: int = 0

    @classmethod
    def of(cls, blocks: Iterable[Rows]) -> Self:
        found, count = defaultdict(list), 0
        for rows in blocks:
            ids, items = rows.columns["id"]
            for role, (texts, codes) in rows.columns.items():
                keys = pc.unique(items * np.int64(len(texts)) + codes).to_numpy()
                pairs = {
                    "item": ids.take(keys // len(texts)),
                    "text": texts.take(keys % len(texts)),
                }
                found[role].append(pa.table(pairs).filter(pc.not_equal(pairs["text"], "")))
                # Merging now and then bounds the memory, at a cost that stays linear.
                if sum(map(len, found[role])) > 4 * len(found[role][0]):
                    found[role] = [_distinct(found[role])]
            count += len(rows)
        return cls({role: _distinct(pairs) for role, pairs in found.items()}, count)

    def merge(self, other: Self) -> Self:
        for role, table in other.tables.items():
            self.tables[role] = _distinct([self.tables.get(role, table[:0]), table])
        self.rows += other.rows
        return self

    def pairs(self, role: str) -> tuple[list[str], list[str]]:
        """The items and their texts, with each item's texts in alphabetical order."""
        if role not in self.tables:
            return [], []
        table = self.tables[role].sort_by([("item", "ascending"), ("text", "ascending")])
        return table["item"].to_pylist(), table["text"].to_pylist()

    def by_item(self, role: str) -> dict[str, str]:
        return dict(zip(*self.pairs(role), strict=True))

    def describes_items(self, role: str) -> bool:
        """As opposed to rows, as the title of a review does."""
        items = pc.count_distinct(self.tables[role]["item"]).as_py()
        return len(self.tables[role]) - items <= MOST_CHANGES * min(items, self.rows - items)


def _distinct(pairs: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(pairs).group_by(["item", "text"], use_threads=False).aggregate([])


def listed_cells(shards: Sequence[Table], wanted: ColumnSelection, dialect: Dialect) -> ItemCells:
    """From a table of items. If many are listed again with other cells, the ids are wrong."""
    blocks = list(tables.read(shards, wanted, dialect))
    for rows in blocks:
        rows.filled("id")
    if not (cells := ItemCells.of(blocks)).rows:
        raise InputError(f"{tables.name_of(shards[0])} lists no items")
    seen: dict[str, tuple[str, ...]] = {}
    for rows in blocks if len(cells.tables["id"]) < (1 - MOST_REPEATS) * cells.rows else ():
        texts = (rows.texts(role) for role in ("id", *sorted(rows.columns)))
        for row, record in enumerate(zip(*texts, strict=True)):
            if seen.setdefault(record[0], record) != record:
                raise InputError(
                    f"{rows.locate(row)}: id {record[0]!r:.60} is listed twice; check "
                    "items_id_column, or if each row is one tag, give it as tags, with items: none"
                )
    return cells


def joined_cells(
    shards: Sequence[Table], names: Mapping[str, str], asked: Collection[str], dialect: Dialect
) -> ItemCells:
    """From interactions. A column that was not `asked` for is kept if it describes the items."""

    def wanted(roles: Iterable[str]) -> ColumnSelection:
        return ColumnSelection({"id": [names["id"]]}, {role: [names[role]] for role in roles})

    def kept(cells: ItemCells) -> list[str]:
        return [role for role in cells.tables if role in asked or cells.describes_items(role)]

    # A look at the first rows spares a pass over all of them, if every column varies.
    first = next(tables.read_raw(shards, wanted(names), dialect), None)
    sample = [Rows.of(first.head(10_000).arrays, first.locate)] if first else []
    roles = kept(start := ItemCells.of(map(_with_ids, sample)))
    if set(roles) <= {"id"} and "id" not in asked:
        return ItemCells(rows=start.rows)
    parts = [part for table in shards for part in tables.split(table, wanted(roles), dialect)]
    cells = Engine().aggregate(_cells_in, parts)
    return ItemCells({role: cells.tables[role] for role in kept(cells)}, cells.rows)


def _cells_in(parts: Sequence[Part]) -> ItemCells:
    return ItemCells.of(_with_ids(rows) for part in parts for rows in part)


def _with_ids(rows: Rows) -> Rows:
    return rows.without("id", is_placeholder(rows.columns["id"].distinct))
