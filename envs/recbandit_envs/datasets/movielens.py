"""MovieLens, as `ratings.csv` (20M, 25M, 32M), `ratings.dat` (1M, 10M) or `u.data` (100K)."""

from collections.abc import Iterator, Sequence

from recbandit_envs.building.calibration import Formula
from recbandit_envs.building.dataset import Dataset, RatingsParser
from recbandit_envs.building.recipe import Inputs, Source, folder_of
from recbandit_envs.building.values import ValueRule
from recbandit_envs.core.errors import InputError
from recbandit_envs.datasets.items import NO_TAG, split_lines, unique_ids, year_in_title
from recbandit_envs.datasets.ratings import RatingsRecipe
from recbandit_envs.files import tables
from recbandit_envs.files.columns import records
from recbandit_envs.files.delimited import text_parts
from recbandit_envs.files.folder import File
from recbandit_envs.files.header import ColumnSelection
from recbandit_envs.files.layout import Layout
from recbandit_envs.files.parts import Part

NOT_GENRES = {"imax", "unknown", *NO_TAG}
GENRES_100K = (
    "unknown|Action|Adventure|Animation|Children's|Comedy|Crime|Documentary|Drama|Fantasy|"
    "Film-Noir|Horror|Musical|Mystery|Romance|Sci-Fi|Thriller|War|Western"
)
ITEM_FILES = {"csv": "movies.csv", "dat": "movies.dat", "data": "u.item"}
"""The file of items that goes with each extension of the ratings file."""


class MovieLens(RatingsRecipe):
    signature = ("movies.csv", "movies.dat", "u.item")

    formula: Formula = "movielens"
    scale: tuple[float, float] | None = None
    _kind: str = ""

    def find_inputs(self, source: Source) -> Inputs:
        folder = folder_of(source)
        # Exact names come first, so that a `ratings_backup.csv` beside `ratings.csv` is not read
        # as a shard, which would count every rating twice.
        patterns = ("ratings.csv", "ratings.dat", "u.data", "ratings*.csv", "ratings*.dat")
        ratings = [folder.named_file] if folder.named_file else folder.require(*patterns)
        if _extension(ratings[0]) not in ITEM_FILES:
            raise InputError(f"{ratings[0]} is not one of MovieLens's ratings files")
        return {"ratings": ratings, "items": folder.require(ITEM_FILES[_extension(ratings[0])])[:1]}

    def read(self, inputs: Inputs) -> Dataset:
        items = [
            (item, title, [genre for genre in genres if genre.lower() not in NOT_GENRES])
            for item, title, genres in _films(inputs["items"][0])
        ]
        years = {item: year for item, title, _ in items if (year := year_in_title(title))}
        self._kind = _extension(inputs["ratings"][0])
        reading = RatingsParser(
            ValueRule(self.scale or (1.0 if self._kind == "data" else 0.5, 5.0))
        )
        parts = [part for file in inputs["ratings"] for part in self._parts(file)]
        return Dataset(list(items), parts, reading, years)

    def scale_of(self, given: tuple[float, float], seen: list[float]) -> tuple[float, float]:
        """1M and 10M have the same files, but only 10M has half stars."""
        is_1m = self._kind == "dat" and not self.scale and all(map(float.is_integer, seen))
        return (1.0, 5.0) if is_1m else given

    def held_out_parts(self, table: tables.Table) -> Sequence[Part]:
        """It may also have no header, as in `u1.test` and `ratings.dat`."""
        if isinstance(table, File) and _extension(table) in ("dat", "data", "test"):
            return self._parts(table)
        return super().held_out_parts(table)

    def _parts(self, file: File) -> Sequence[Part]:
        names = {"user": ["userId"], "item": ["movieId"], "rating": ["rating"]}
        times = {"time": ["timestamp"]} if self.reads_times else {}
        if _extension(file) == "csv":
            wanted = (names | times, {}) if self.needs_dates else (names, times)
            return tables.split(file, ColumnSelection(*wanted))
        # Arrow's separators are one character, so `::` is two of them around an empty column.
        separator, stride = (":", 2) if _extension(file) == "dat" else ("\t", 1)
        positions = {role: stride * position for position, role in enumerate(names | times)}
        return text_parts(file, Layout(separator, 3 * stride + 1, positions))


def _extension(file: File) -> str:
    return file.name.rpartition(".")[2]


def _dat_encoding(file: File) -> str:
    """10M's titles are in UTF-8, and 1M's in Latin-1, which is not valid as that."""
    try:
        b"".join(file.chunks()).decode()
    except UnicodeError:
        return "latin-1"
    return "utf-8-sig"


def _films(file: File) -> Iterator[tuple[str, str, list[str]]]:
    """Yield each film's id, title and genres."""
    if file.name == "u.item":
        names = GENRES_100K.split("|")
        lines = split_lines(file, "latin-1", "|", 5 + len(names))
        for item, title, _release, _video_release, _url, *genre_flags in lines:
            flags = zip(names, genre_flags, strict=True)
            yield item, title, [name for name, flag in flags if flag == "1"]
    elif file.name == "movies.dat":
        for item, title, genres in split_lines(file, _dat_encoding(file), "::", 3):
            rest, separator, genres = genres.rpartition("::")  # A title may contain `::`.
            yield item, title + separator + rest, genres.split("|")
    else:
        wanted = ColumnSelection({"id": ["movieId"], "title": ["title"], "genres": ["genres"]})
        blocks = unique_ids(tables.read([file], wanted))
        for item, title, genres in records(blocks, "id", "title", "genres"):
            yield item, title, [genre.strip() for genre in genres.split("|")]
