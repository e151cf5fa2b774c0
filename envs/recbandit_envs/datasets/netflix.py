"""The Netflix Prize data. Netflix gives no genres, so they come from a file of the user's."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbandit_envs.building.dataset import Dataset, Reading
from recbandit_envs.building.recipe import Inputs, RatingsRecipe, Source, folder_of
from recbandit_envs.core.errors import InputError
from recbandit_envs.datasets.items import fields
from recbandit_envs.files import tables
from recbandit_envs.files.columns import records
from recbandit_envs.files.header import Layout, Wanted
from recbandit_envs.files.rows import Column, Rows


class Netflix(RatingsRecipe):
    signature = ("combined_data_*.txt", "mv_*.txt")

    def inputs(self, source: Source) -> Inputs:
        folder = folder_of(source)
        return {
            "ratings": folder.need(*self.signature),
            "items": folder.need("movie_titles.csv", "movie_titles.txt")[:1],
            "genres": folder.need("netflix_genres.csv", "*genres.csv")[:1],
        }

    def read(self, inputs: Inputs) -> Dataset:
        listed = tables.read(inputs["genres"], Wanted({"id": ["movieId"], "genres": ["genres"]}))
        genres = {
            item: names.split("|") for item, names in records(listed, "id", "genres") if names
        }
        films = list(fields(inputs["items"][0], "latin-1", ",", 3))
        layout = Layout(",", 3, {"user": 0, "rating": 1, "time": 2})
        return Dataset(
            items=[(item, title, genres.get(item, [])) for item, _, title in films],
            parts=[tables.TextPart(file, layout, rewrite=_pad) for file in inputs["ratings"]],
            reading=Reading((1.0, 5.0), prepare=_under_their_films),
            years={item: int(year) for item, year, _ in films if year.isdecimal()},
        )


def _pad(data: bytes) -> bytes:
    """Make a film's heading, `17:`, into a row as wide as the ratings under it."""
    return data.replace(b":", b",film,")


def _under_their_films(blocks: Iterable[Rows]) -> Iterator[Rows]:
    film = pa.array([""])
    for rows in blocks:
        words, codes = rows.columns["rating"]
        heading = pc.equal(words, "film").to_numpy(zero_copy_only=False)[codes]
        if len(rows) and not heading[0] and not film[0].as_py():
            raise InputError(f"{rows.locate(0)}: a rating comes before any film's heading")
        ids, codes = rows.columns["user"]
        films = pa.concat_arrays([film, ids.take(codes[heading])])
        rows.columns["item"] = Column(films, np.cumsum(heading, dtype=np.int32))
        film = films[-1:]
        yield rows.take(~heading)
