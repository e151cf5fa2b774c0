"""A user's own interactions and items, as CSV, TSV, Parquet or DataFrames."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, Self

from pydantic import Field, model_validator

from recbandit_envs.building.dataset import Dataset, Reading
from recbandit_envs.building.recipe import Inputs, RatingsRecipe, Source
from recbandit_envs.building.tally import Tally
from recbandit_envs.core.errors import InputError
from recbandit_envs.datasets import user_files as files
from recbandit_envs.datasets.items import unique_ids, year_in_title
from recbandit_envs.datasets.tags import TagOptions
from recbandit_envs.datasets.user_files import TableOption
from recbandit_envs.files import columns, tables
from recbandit_envs.files.columns import records
from recbandit_envs.files.header import Dialect, Wanted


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

    @property
    def is_click_log(self) -> bool:
        return self.values == "clicks"

    def inputs(self, source: Source) -> Inputs:
        return {
            "ratings": files.main_tables(source, self.interactions, "interactions", "ratings"),
            "items": files.other_tables(source, self.items, "items"),
            "tags": [] if self.tags is None else files.other_tables(source, self.tags),
        }

    def read(self, inputs: Inputs) -> Dataset:
        dates = {"time": ("time_column", ("timestamp", "time", "date"), True)}
        wanted = self._wanted(
            user=("user_column", columns.USER_NAMES, True),
            item=("item_column", columns.ITEM_NAMES, True),
            rating=("rating_column", columns.RATING_NAMES, not self.is_click_log),
            **(dates if self.needs_dates else {}),
        )
        parts = [p for table in inputs["ratings"] for p in tables.split(table, wanted, self)]
        scale = (0.0, 1.0) if self.is_click_log else self.scale
        reading = Reading(scale, self.values == "counts", self.decimal, self.time_format)

        rows = self._item_rows(inputs)
        if inputs["tags"]:
            tagged = self._long_tags(inputs, [(item, join) for item, _, _, _, join in rows])
        else:
            tagged = self._listed_tags([(item, tags) for item, _, _, tags, _ in rows])
        tags, notes = self.choose_tags(tagged)
        items = [(item, title or item, tags.get(item, [])) for item, title, *_ in rows]
        years = {row[0]: year for row in rows if (year := _year(row[2]) or year_in_title(row[1]))}
        return Dataset(list(items), parts, reading, years, notes)

    def check(self, tally: Tally, data: Dataset) -> None:
        total = tally.histogram.total() + tally.dropped.total()
        unknown, featureless = tally.dropped["unknown_item"], tally.dropped["no_features"]
        if 2 * (unknown + featureless) > total:
            raise InputError(
                f"of {total:,} interactions, {unknown:,} name an item that is not listed and "
                f"{featureless:,} an item without tags. The id columns may not match: check "
                "item_column, items_id_column and tags_join_column "
                f"(the first item's id is {data.items[0][0]!r:.60})"
            )
        super().check(tally, data)

    def _item_rows(self, inputs: Inputs) -> list[tuple[str, ...]]:
        item_names = columns.names(self.item_column, ())
        wanted = self._wanted(
            id=("items_id_column", (*item_names, *columns.ID_NAMES), True),
            title=("title_column", columns.TITLE_NAMES, False),
            year=("year_column", ("year", "release_year"), False),
            tags=("tags_column", ("tags", "genres", "categories", "genre", "category"),
                  not inputs["tags"]),
            join=("tags_join_column", (), False),
        )  # fmt: skip
        blocks = tables.read(inputs["items"], wanted, self)
        if not (rows := list(records(unique_ids(blocks), "id", "title", "year", "tags", "join"))):
            raise InputError(f"{tables.name_of(inputs['items'][0])} lists no items")
        return rows

    def _listed_tags(self, cells: list[tuple[str, str]]) -> Iterator[tuple[str, str, float]]:
        present = (mark for mark in "|;," if any(mark in cell for _, cell in cells))
        separator = self.tag_separator or next(present, "|")
        for item, cell in cells:
            if cell.startswith("[") and cell.endswith("]"):  # From Python, numpy or JSON.
                quoted = [tag for _, tag in re.findall(r"""(['"])(.*?)\1""", cell)]
                tags = quoted or cell[1:-1].split(",")
            else:
                tags = cell.split(separator)
            yield from ((item, tag, 1) for tag in tags)

    def _long_tags(
        self, inputs: Inputs, joins: list[tuple[str, str]]
    ) -> Iterator[tuple[str, str, float]]:
        given = [self.tags_join_column or self.items_id_column or self.item_column or "id"]
        wanted = self._wanted(
            id=("tags_id_column", (*given, *columns.ID_NAMES), True),
            tag=("tag_column", ("tag", "tag_name", "genre", "tag_id"), True),
            weight=("weight_column", ("weight", "count", "relevance"), False),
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

    def _wanted(self, **roles: tuple[str, Sequence[str], bool]) -> Wanted:
        """Each column is (the option that names it, its usual names, whether it is needed)."""
        required, optional = {}, {}
        for role, (option, usual, needed) in roles.items():
            if (chosen := getattr(self, option)) or needed:
                required[role] = columns.names(chosen, usual)
            else:
                optional[role] = usual
        return Wanted(required, optional, options={role: c[0] for role, c in roles.items()})


def _year(cell: str) -> int | None:
    found = re.search(r"(?<!\d)\d{4}(?!\d)", cell)
    return int(found[0]) if found else None
