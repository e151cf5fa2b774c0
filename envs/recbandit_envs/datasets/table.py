"""A user's own interactions, with or without a table of items."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pydantic import Field

from recbandit_envs.building.dataset import Dataset, RatingsParser
from recbandit_envs.building.recipe import Inputs, Source
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.location import Location
from recbandit_envs.datasets import user_files as files
from recbandit_envs.datasets.accounts import columns_note
from recbandit_envs.datasets.interactions import InteractionOptions
from recbandit_envs.datasets.item_tables import ItemOptions
from recbandit_envs.datasets.ratings import RatingsRecipe
from recbandit_envs.files import tables
from recbandit_envs.files.folder import File, Folder
from recbandit_envs.files.ids import PLACEHOLDERS
from recbandit_envs.files.parts import Part
from recbandit_envs.files.tables import Table, TableOption


class UserTables(RatingsRecipe, InteractionOptions, ItemOptions):
    signature = ("interactions*", "ratings*.csv", "ratings*.tsv", "ratings*.parquet")

    interactions: TableOption = Field(None, exclude=True)

    @property
    def reads_times(self) -> bool:
        return self.needs_dates or (self.has_history and self.time_column != "none")

    @property
    def is_click_log(self) -> bool:
        return self.values == "clicks"

    @property
    def is_implicit(self) -> bool:
        return super().is_implicit or self.event_weights is not None

    @property
    def names_shards(self) -> bool:
        return self.interactions is not None

    def find_inputs(self, source: Source) -> Inputs:
        if self.interactions is None:
            ratings = files.source_tables(source, ("interactions", "ratings"), self.has_ids)
        else:
            ratings = files.find_tables(source, self.interactions)
        items = files.items_tables(source, self.items)
        if self.items is None and isinstance(source, Location) and isinstance(ratings[0], File):
            items = items or list(Folder(source).find(f"{ratings[0].stem}.item"))  # RecBole's.
        tags = [] if self.tags is None else files.find_tables(source, self.tags)
        return {"ratings": ratings, "items": items, "tags": tags}

    def read(self, inputs: Inputs) -> Dataset:
        wanted = self.selection(first := inputs["ratings"][0], self.reads_times, self.needs_dates)
        header, names = tables.columns_in(first, wanted, self)
        if "rating" in names:  # A shard without it would be taken for clicks alone.
            wanted = replace(
                wanted, required={"rating": wanted.optional.get("rating", ()), **wanted.required}
            )
        parts = [part for table in inputs["ratings"] for part in tables.split(table, wanted, self)]
        items = self.read_items(inputs, names, self.needs_tags)
        no_item = set(PLACEHOLDERS).difference(item for item, _, _ in items.rows)
        no_ids = {"user": PLACEHOLDERS, "item": sorted(no_item)}
        rule = self.value_rule(names, self.liked is not None)
        reading = RatingsParser(rule, self.time_format, placeholders=no_ids)

        read = {*names.values(), *(() if inputs["items"] else items.read)}
        unread = [name for name in header if name not in read]
        notes = [columns_note("interactions'", names, unread), *items.notes]
        if self.is_click_log and "rating" not in names:
            notes.insert(1, "Each row is a click.")
        taken = {f"{role}_column": name for role, name in names.items()} | items.columns
        return Dataset(items.rows, parts, reading, items.years, notes, items.thinned, taken)

    def held_out_parts(self, table: Table) -> Sequence[Part]:
        return tables.split(table, self.selection(table, with_times=False), self)

    def check(self, ratings: int, dropped: Counter[str], data: Dataset) -> None:
        total = ratings + dropped["unknown_item"] + dropped["no_features"]
        if 2 * dropped["unknown_item"] > total:
            listed = {item for item, _, _ in data.items}
            ids = (i for p in data.parts for rows in p for i in rows.columns["item"].distinct)
            unknown = next(
                (item for item in map(str, ids) if item not in listed), "one in held_out"
            )
            raise InputError(
                f"of {total:,} interactions, {dropped['unknown_item']:,} name an item that is not "
                f"listed, such as {unknown!r:.60}, where the items have {data.items[0][0]!r:.60}. "
                "The id columns may not match: check item_column and items_id_column, or set "
                "items: none to do without that table"
            )
        if self.tags is not None and not data.thinned and 2 * dropped["no_features"] > total:
            raise InputError(
                f"of {total:,} interactions, {dropped['no_features']:,} name an item without tags. "
                "The id columns may not match: check tags_id_column and tags_join_column"
            )
        super().check(ratings, dropped, data)
