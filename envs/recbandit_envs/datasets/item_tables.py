"""The items of a user's own data: from a table of them, or from the columns of a joined one."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from pydantic import Field, model_validator

from recbandit_envs.building.recipe import Inputs
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.options import Names
from recbandit_envs.datasets.accounts import columns_note, listed
from recbandit_envs.datasets.item_cells import ItemCells, joined_cells, listed_cells
from recbandit_envs.datasets.items import year_in_title
from recbandit_envs.datasets.tag_lists import split_tags
from recbandit_envs.datasets.tags import TagOptions
from recbandit_envs.files import columns, tables
from recbandit_envs.files.cells import MISSING, as_flag
from recbandit_envs.files.columns import records, select
from recbandit_envs.files.header import ColumnSelection, matching
from recbandit_envs.files.layout import ColumnNames, Dialect
from recbandit_envs.files.lists import list_in
from recbandit_envs.files.tables import Table, TableOption

LONG_TABLE_OPTIONS = {"tags_id_column", "tags_join_column", "tag_column", "weight_column"}
CELL_OPTIONS = {"tags_column", "tag_separator"}
TITLE_NAMES = (*columns.TITLE_NAMES, "item_name", "product_name", "movie_title", "book_title")
YEAR_NAMES = ("year", "release_year", "year_of_publication")
TAGS_NAMES = (*columns.TAGS_NAMES, "class")
TAG_NAMES = ("tag", "tag_name", "genre", "tag_id")
HEADER_ADVICE = (
    "Add one, or name its columns in their order with items_columns, from id, title, year, tags "
    "and any other word"
)
Tagged = Iterator[tuple[str, str, float]]
"""Items, tags and weights."""


class Items(NamedTuple):
    rows: list[tuple[str, str, Sequence[str]]]
    """Each one's id, title and tags. If there are none, the ratings name the items."""
    years: dict[str, int]
    thinned: frozenset[str]
    """As in Dataset."""
    read: list[str]
    """The names of the columns that were read."""
    columns: dict[str, str]
    """As in Facts."""
    notes: list[str]


class ItemOptions(TagOptions, Dialect):
    items: TableOption = Field(None, exclude=True)
    items_columns: ColumnNames = None
    items_id_column: str | None = None
    title_column: str | None = None
    year_column: str | None = None
    tags_column: Names
    tag_separator: str | None = Field(None, min_length=1)

    tags: TableOption = Field(None, exclude=True)
    tags_id_column: str | None = None
    tags_join_column: str | None = None
    """The column of `items` that `tags_id_column` refers to, if not its id."""
    tag_column: str | None = None
    weight_column: str | None = None

    @model_validator(mode="after")
    def _check_tags(self) -> Self:
        unused = self.model_fields_set & (LONG_TABLE_OPTIONS if self.tags is None else CELL_OPTIONS)
        for key in sorted(key for key in unused if getattr(self, key)):
            raise ValueError(
                f"{key} applies only {'with' if self.tags is None else 'without'} tags"
            )
        return self

    def read_items(self, inputs: Inputs, taken: Mapping[str, str], needs_tags: bool) -> Items:
        """`taken` has the names of the interactions' own columns, by role."""
        needs_tags |= bool(self.model_fields_set & {"tag_separator", *TagOptions.model_fields})
        cells, names = self._cells(inputs, taken, needs_tags)
        if inputs["tags"]:
            tagged = list(self._tags_from_table(inputs["tags"], cells, names["id"]))
        else:
            tagged = list(self._tags_from_cells(cells, names))
        if needs_tags and not tagged and (inputs["items"] or cells.rows):
            raise InputError(
                f"{tables.name_of((inputs['items'] or inputs['ratings'])[0])} has no tags, and "
                "these options need the items' features; name their column with tags_column, or "
                "their table with items"
            )
        chosen, thinned, notes = self.choose_tags(tagged)
        titles, years = cells.by_item("title"), cells.by_item("year")
        ids = cells.pairs("id")[0]
        found = {i: _year(years.get(i, "")) or year_in_title(titles.get(i, "")) for i in ids}
        rows = [(item, titles.get(item, item), chosen.get(item, [])) for item in ids]
        dated = {item: year for item, year in found.items() if year}
        tags = [name for role, name in names.items() if role.startswith("tags ")]
        roles = {role: names[role] for role in ("id", "title", "year") if role in names}
        taken = roles | ({"tags": listed(tags)} if tags else {})
        notes = [columns_note("items'", taken)] * bool(ids) + notes
        if inputs["items"] and (again := cells.rows - len(ids)):
            notes.append(f"{again:,} rows list an item again. It has the tags of all its rows.")
        own = {f"{role}_column".replace("id_", "items_id_"): n for role, n in roles.items()}
        own |= {"tags_column": tags[0]} if len(tags) == 1 else {}
        return Items(list(rows), dated, thinned, list(names.values()), own, notes)

    def _cells(
        self, inputs: Inputs, taken: Mapping[str, str], needs_tags: bool
    ) -> tuple[ItemCells, dict[str, str]]:
        """With the name of each column that was read. A column of tags has the role `tags NAME`."""
        is_joined = not inputs["items"]
        shards = inputs["items"] or [*inputs["ratings"], *inputs["held_out"]]
        dialect = self if is_joined else self.with_columns(self.items_columns)
        ids = [taken["item"]] if is_joined else [self.items_id_column or taken["item"]]
        ids += (
            ()
            if is_joined or self.items_id_column
            else (*columns.ID_NAMES, *columns.MORE_ITEM_NAMES)
        )
        usual = {"title": TITLE_NAMES, "year": YEAR_NAMES, "tags_join": ()}
        wanted = select(self, {"id": ids}, usual)
        keys = {**wanted.options, "id": "items_id_column"}
        wanted = replace(wanted, options=keys, header_advice=HEADER_ADVICE)
        header, names = tables.columns_in(shards[0], wanted, dialect)

        used = {*names.values(), *(taken.values() if is_joined else ())}
        rest = [name for name in header if name and name not in used and header.count(name) == 1]
        found = ColumnSelection({}, {"tags": TAGS_NAMES}).found(rest)
        if inputs["tags"] or self.tags_column == ["none"]:
            tags = []
        elif self.tags_column:
            tags = matching(self.tags_column, rest, tables.name_of(shards[0]))
        elif found or (is_joined and not needs_tags):
            tags = [rest[at] for at in found.values()]
        else:
            tags = _one_hot_columns(shards[0], wanted, rest, dialect)
        tag_names = {f"tags {name}": name for name in tags}
        names |= tag_names

        if is_joined:
            are_asked = self.tags_column or (needs_tags and found)
            asked = {*wanted.required, *(tag_names if are_asked else ())} - {"id"}
            cells = joined_cells(shards, names, asked | ({"id"} if inputs["tags"] else set()), self)
        else:
            cells = listed_cells(shards, wanted.plus(tag_names), dialect)
        return cells, {role: name for role, name in names.items() if role in cells.tables}

    def _tags_from_cells(self, cells: ItemCells, names: Mapping[str, str]) -> Tagged:
        """A one-hot column is a tag itself. Any other lists tags."""
        columns = {role: name for role, name in names.items() if role.startswith("tags ")}
        for role, name in columns.items():
            items, texts = cells.pairs(role)
            if len(columns) > 1 and _are_flags(texts):
                lists = [[name] * bool(as_flag(text)) for text in texts]
            else:
                lists = split_tags(texts, self.tag_separator, name)
            yield from ((i, tag, 1) for i, tags in zip(items, lists, strict=True) for tag in tags)

    def _tags_from_table(self, shards: list[Table], cells: ItemCells, id_name: str) -> Tagged:
        """From a table that has a row for each item and tag."""
        ids = [self.tags_join_column or id_name, *columns.ID_NAMES]
        required = {"id": columns.candidate_names(self.tags_id_column, ids), "tag": TAG_NAMES}
        wanted = select(self, required, {"weight": ("weight", "count", "relevance")})
        wanted = replace(wanted, options={**wanted.options, "id": "tags_id_column"})
        items = defaultdict(list)
        for item, key in zip(
            *cells.pairs("tags_join" if self.tags_join_column else "id"), strict=True
        ):
            items[key].append(item)
        matched = False
        for rows in tables.read(shards, wanted, self.with_columns()):
            weighted = "weight" in rows.columns
            weights = rows.numbers("weight", self.decimal).values() if weighted else None
            for row, (key, tag) in enumerate(records([rows], "id", "tag")):
                tags = [tag] if (listed_tags := list_in(tag)) is None else listed_tags
                weight = 1 if weights is None else weights[row]
                for item in items.get(key, ()):
                    matched = True
                    yield from ((item, each, weight) for each in tags)
        if not matched:
            advice = "the id columns may not match: check tags_id_column and tags_join_column"
            raise InputError(f"no tag belongs to a listed item; {advice}")


def _one_hot_columns(
    table: Table, wanted: ColumnSelection, names: list[str], dialect: Dialect
) -> list[str]:
    """Those of `names` that start with nothing but 0 and 1, if there are several."""
    roles = {f"tags {name}": name for name in names}
    rows = tables.first_rows(table, wanted.plus(roles), dialect)
    texts = {name: rows.text(role).texts(role) if rows else [] for role, name in roles.items()}
    found = [name for name in names if _are_flags(texts[name])]
    return found if len(found) > 1 else []


def _are_flags(texts: Sequence[str]) -> bool:
    distinct = {text for text in set(texts) if text.lower() not in MISSING}
    return bool(distinct) and all(as_flag(text) is not None for text in distinct)


def _year(cell: str) -> int | None:
    found = re.search(r"(?<!\d)\d{4}(?!\d)", cell)
    return int(found[0]) if found else None
