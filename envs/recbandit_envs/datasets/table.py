"""A user's own interactions and items, as CSV, TSV, Parquet or DataFrames."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from recbandit_envs.building.dataset import Dataset, RatingsParser
from recbandit_envs.building.recipe import Inputs, Source
from recbandit_envs.core.errors import InputError
from recbandit_envs.datasets import user_files as files
from recbandit_envs.datasets.items import split_tags, unique_ids, year_in_title
from recbandit_envs.datasets.ratings import RatingsRecipe
from recbandit_envs.datasets.tags import TagOptions
from recbandit_envs.files import columns, tables
from recbandit_envs.files.columns import records
from recbandit_envs.files.header import ColumnSelection, Dialect
from recbandit_envs.files.tables import TableOption

LONG_TABLE_OPTIONS = {"tags_id_column", "tags_join_column", "tag_column", "weight_column"}
CELL_OPTIONS = {"tags_column", "tag_separator"}
ITEM_OPTIONS = {"items", "items_id_column", "title_column", "year_column", "tags"}
ITEM_OPTIONS |= CELL_OPTIONS | TagOptions.model_fields.keys()
"""Any of these means that there is a table of items, which is otherwise optional."""


class _ColumnSpec(NamedTuple):
    """How to find a column in a user's table."""

    option: str
    """The option that sets the column's name."""
    default_names: Sequence[str]
    required: bool


class _ItemRow(NamedTuple):
    """A row of the items table, as text. A column that the table lacks is empty."""

    id: str
    title: str
    year: str
    tags: str
    join: str
    """Its cell in `tags_join_column`."""


class UserTables(RatingsRecipe, TagOptions, Dialect):
    signature = ("interactions*", "ratings*.csv", "ratings*.tsv", "ratings*.parquet")

    interactions: TableOption = Field(None, exclude=True)
    user_column: str | None = None
    item_column: str | None = None
    rating_column: str | None = None
    time_column: str | None = None
    time_format: str | None = None
    values: Literal["ratings", "counts", "clicks"] = "ratings"
    scale: tuple[float, float] | None = None

    items: TableOption = Field(None, exclude=True)
    items_id_column: str | None = None
    title_column: str | None = None
    year_column: str | None = None
    tags_column: str | None = None
    tag_separator: str | None = Field(None, min_length=1)

    tags: TableOption = Field(None, exclude=True)
    tags_id_column: str | None = None
    tags_join_column: str | None = None
    """The column of `items` that `tags_id_column` refers to, if not its id."""
    tag_column: str | None = None
    weight_column: str | None = None

    @model_validator(mode="after")
    def _check_scale(self) -> Self:
        if self.scale and (self.values != "ratings" or self.scale[0] >= self.scale[1]):
            raise ValueError("scale is [lowest, highest], and applies only with values: ratings")
        return self

    @model_validator(mode="after")
    def _check_tags(self) -> Self:
        for key in sorted(self.named & (LONG_TABLE_OPTIONS if self.tags is None else CELL_OPTIONS)):
            raise ValueError(
                f"{key} applies only {'with' if self.tags is None else 'without'} tags"
            )
        return self

    @property
    def reads_times(self) -> bool:
        return self.needs_dates or (self.has_history and self.time_column != "none")

    @property
    def is_click_log(self) -> bool:
        return self.values == "clicks"

    def find_inputs(self, source: Source) -> Inputs:
        ratings = files.source_tables(source, self.interactions, "interactions", "ratings")
        if self.needs_tags or self.named & ITEM_OPTIONS:
            items = files.find_tables(source, self.items, "items")
        else:
            items = files.named_tables(source, "items")
        return {
            "ratings": ratings,
            "items": items,
            "tags": [] if self.tags is None else files.find_tables(source, self.tags),
        }

    def read(self, inputs: Inputs) -> Dataset:
        parts = [p for table in inputs["ratings"] for p in self._parts(table, self.reads_times)]
        scale = (0.0, 1.0) if self.is_click_log else self.scale
        reading = RatingsParser(scale, self.values == "counts", self.decimal, self.time_format)
        if not inputs["items"]:
            return Dataset([], parts, reading)

        rows = self._item_rows(inputs)
        if inputs["tags"]:
            tagged = self._tags_from_table(inputs, [(row.id, row.join) for row in rows])
        else:
            tagged = self._tags_from_cells([(row.id, row.tags) for row in rows])
        tags, notes = self.choose_tags(tagged)
        items = [(row.id, row.title or row.id, tags.get(row.id, [])) for row in rows]
        years = {
            row.id: year for row in rows if (year := _year(row.year) or year_in_title(row.title))
        }
        return Dataset(list(items), parts, reading, years, notes)

    def held_out_parts(self, table: tables.Table) -> Sequence[tables.Part]:
        return self._parts(table, with_times=False)

    def _parts(self, table: tables.Table, with_times: bool) -> Sequence[tables.Part]:
        times = _ColumnSpec("time_column", columns.TIME_NAMES, required=self.needs_dates)
        wanted = self._wanted(
            user=_ColumnSpec("user_column", columns.USER_NAMES, required=True),
            item=_ColumnSpec("item_column", columns.ITEM_NAMES, required=True),
            rating=_ColumnSpec(
                "rating_column", columns.RATING_NAMES, required=not self.is_click_log
            ),
            **({"time": times} if with_times else {}),
        )
        return tables.split(table, wanted, self)

    def check(self, ratings: int, dropped: Counter[str], data: Dataset) -> None:
        total = ratings + dropped.total()
        unknown, featureless = dropped["unknown_item"], dropped["no_features"]
        if 2 * (unknown + featureless) > total:
            raise InputError(
                f"of {total:,} interactions, {unknown:,} name an item that is not listed and "
                f"{featureless:,} an item without tags. The id columns may not match: check "
                "item_column, items_id_column and tags_join_column "
                f"(the first item's id is {data.items[0][0]!r:.60})"
            )
        super().check(ratings, dropped, data)

    def _item_rows(self, inputs: Inputs) -> list[_ItemRow]:
        item_names = columns.candidate_names(self.item_column, ())
        wanted = self._wanted(
            id=_ColumnSpec("items_id_column", (*item_names, *columns.ID_NAMES), required=True),
            title=_ColumnSpec("title_column", columns.TITLE_NAMES, required=False),
            year=_ColumnSpec("year_column", ("year", "release_year"), required=False),
            tags=_ColumnSpec(
                "tags_column",
                columns.TAGS_NAMES,
                required=self.needs_tags and not inputs["tags"],
            ),
            join=_ColumnSpec("tags_join_column", (), required=False),
        )
        blocks = tables.read(inputs["items"], wanted, self)
        rows = [_ItemRow(*cells) for cells in records(unique_ids(blocks), *_ItemRow._fields)]
        if not rows:
            raise InputError(f"{tables.name_of(inputs['items'][0])} lists no items")
        return rows

    def _tags_from_cells(self, cells: list[tuple[str, str]]) -> Iterator[tuple[str, str, float]]:
        """Yield (item, tag, 1) from (item, cell) pairs, where a cell lists an item's tags."""
        lists = split_tags([cell for _, cell in cells], self.tag_separator)
        for (item, _), tags in zip(cells, lists, strict=True):
            yield from ((item, tag, 1) for tag in tags)

    def _tags_from_table(
        self, inputs: Inputs, joins: list[tuple[str, str]]
    ) -> Iterator[tuple[str, str, float]]:
        """Yield (item, tag, weight) from the `tags` table, which has a row for each item and tag.

        `joins` pairs each item's id with its cell in `tags_join_column`.
        """
        given = [self.tags_join_column or self.items_id_column or self.item_column or "id"]
        wanted = self._wanted(
            id=_ColumnSpec("tags_id_column", (*given, *columns.ID_NAMES), required=True),
            tag=_ColumnSpec("tag_column", ("tag", "tag_name", "genre", "tag_id"), required=True),
            weight=_ColumnSpec("weight_column", ("weight", "count", "relevance"), required=False),
        )
        items: dict[str, list[str]] = {}
        for item, join in joins:
            items.setdefault(join if self.tags_join_column else item, []).append(item)
        matched = False
        for rows in tables.read(inputs["tags"], wanted, self):
            weighted = "weight" in rows.columns
            weights = rows.numbers("weight", self.decimal).values() if weighted else None
            for row, (key, tag) in enumerate(records([rows], "id", "tag")):
                for item in items.get(key, ()):
                    matched = True
                    yield item, tag, 1 if weights is None else weights[row]
        if not matched:
            advice = "the id columns may not match: check tags_id_column and tags_join_column"
            raise InputError(f"no tag belongs to a listed item; {advice}")

    def _wanted(self, **roles: _ColumnSpec) -> ColumnSelection:
        """The columns to read, by role. A column that the user has named is always required."""
        required, optional = {}, {}
        for role, spec in roles.items():
            if (chosen := getattr(self, spec.option)) or spec.required:
                required[role] = columns.candidate_names(chosen, spec.default_names)
            else:
                optional[role] = spec.default_names
        options = {role: spec.option for role, spec in roles.items()}
        return ColumnSelection(required, optional, options=options)


def _year(cell: str) -> int | None:
    found = re.search(r"(?<!\d)\d{4}(?!\d)", cell)
    return int(found[0]) if found else None
