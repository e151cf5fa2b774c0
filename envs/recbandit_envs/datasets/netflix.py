"""The Netflix Prize data. It has no genres, so the user supplies a file of them if they are used.

A ratings file has a heading for each film, such as `17:`, followed by that film's ratings as
`user,rating,date`.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbandit_envs.building.dataset import Dataset, RatingsParser
from recbandit_envs.building.recipe import Inputs, Source, folder_of
from recbandit_envs.building.values import ValueRule
from recbandit_envs.core.errors import InputError
from recbandit_envs.datasets.items import split_lines
from recbandit_envs.datasets.ratings import RatingsRecipe
from recbandit_envs.files import tables
from recbandit_envs.files.columns import records
from recbandit_envs.files.delimited import TextPart
from recbandit_envs.files.folder import Folder
from recbandit_envs.files.header import ColumnSelection
from recbandit_envs.files.layout import Layout
from recbandit_envs.files.lines import Lines
from recbandit_envs.files.rows import Column, Rows

RATINGS_FILES = ("combined_data_*.txt", "mv_*.txt")
HEADING_AS_ROW = (b":", b",film,")
"""Turns `17:` into `17,film,`, which has three fields like a rating."""


class Netflix(RatingsRecipe):
    signature = (*RATINGS_FILES, "training_set")

    def find_inputs(self, source: Source) -> Inputs:
        folder = folder_of(source)
        if folder.location.name == "training_set" and not folder.find("movie_titles.*"):
            folder = Folder(folder.location.parent)
        inner = folder.location / "training_set"  # As the prize had it.
        is_inside = folder.location.holds(inner.name) and not folder.find(*RATINGS_FILES)
        find = folder.require if self.needs_tags else folder.find
        return {
            "ratings": (Folder(inner) if is_inside else folder).require(*RATINGS_FILES),
            "items": folder.require("movie_titles.csv", "movie_titles.txt")[:1],
            "genres": find("netflix_genres.csv", "*genres.csv")[:1],
        }

    def read(self, inputs: Inputs) -> Dataset:
        listed = tables.read(
            inputs["genres"], ColumnSelection({"id": ["movieId"], "genres": ["genres"]})
        )
        genres = {
            item: names.split("|") for item, names in records(listed, "id", "genres") if names
        }
        films = list(split_lines(inputs["items"][0], "latin-1", ",", 3))
        layout = Layout(",", 3, {"user": 0, "rating": 1, "time": 2}, rewrites=[HEADING_AS_ROW])
        return Dataset(
            items=[(item, title, genres.get(item, [])) for item, _, title in films],
            parts=[TextPart(Lines(file), layout) for file in inputs["ratings"]],
            reading=RatingsParser(ValueRule((1.0, 5.0)), prepare=_add_item_column),
            years={item: int(year) for item, year, _ in films if year.isdecimal()},
        )


def _add_item_column(blocks: Iterable[Rows]) -> Iterator[Rows]:
    """Give each rating the id in the heading above it as its `item`, and drop the headings."""
    current_film = pa.array([""])  # A film's ratings may continue from one block into the next.
    for rows in blocks:
        texts, codes = rows.columns["rating"]
        is_heading = pc.equal(texts, "film").to_numpy(zero_copy_only=False)[codes]
        if len(rows) and not is_heading[0] and not current_film[0].as_py():
            raise InputError(f"{rows.locate(0)}: a rating comes before any film's heading")
        ids, codes = rows.columns["user"]
        films = pa.concat_arrays([current_film, ids.take(codes[is_heading])])
        rows.columns["item"] = Column(films, np.cumsum(is_heading, dtype=np.int32))
        current_film = films[-1:]
        yield rows.take(~is_heading)
