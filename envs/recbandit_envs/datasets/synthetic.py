"""Synthetic ratings in MovieLens's format, at any size.

They have the structure that policies can learn. Users have tastes in genres. In `generate`,
popularity is skewed and each genre's quality drifts with the year of release. In `releases`, films
come out month by month, and each one's standing changes.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.location import Location
from recbandit_envs.datasets.movielens import GENRES_100K
from recbandit_envs.files.folder import File

GENRES = GENRES_100K.split("|")[1:]
YEARS = np.arange(1980, 2001)
MARKER = "SYNTHETIC.txt"
"""Written last, so it shows both that a folder's data is synthetic and that it is complete."""
_BLOCK_ROWS = 2**20
_COLUMNS = ["userId", "movieId", "rating", "timestamp"]


def generate(
    folder: str | Path,
    users: int = 2_000,
    films: int = 1_500,
    ratings: int = 200_000,
    seed: int = 0,
) -> None:
    """Write `movies.csv` and `ratings.csv`. As in MovieLens, ratings are grouped by user."""
    rng = np.random.default_rng(seed)
    genres = _genres(rng, films)
    year = rng.integers(len(YEARS), size=films)
    drift = rng.normal(0, 0.12, (len(YEARS), len(GENRES))).cumsum(axis=0)
    genre_quality = rng.normal(0, 0.35, len(GENRES)) + drift - drift.mean(axis=0)
    quality = 3.5 + genre_quality[year[:, None], genres].mean(axis=1) + rng.normal(0, 0.2, films)
    cumulative_popularity = np.cumsum(rng.permutation(1 / (np.arange(films) + films / 100)))
    taste = _tastes(rng, users)
    activity = rng.lognormal(0, 0.8, users)
    user_ends = np.cumsum(1 + rng.multinomial(ratings - users, activity / activity.sum()))

    def blocks() -> Iterator[pa.Table]:
        for start in range(0, ratings, _BLOCK_ROWS):
            rows = np.arange(start, min(start + _BLOCK_ROWS, ratings))
            user = np.searchsorted(user_ends, rows, "right")
            draws = rng.random(len(user)) * cumulative_popularity[-1]
            film = np.searchsorted(cumulative_popularity, draws)
            stars = _stars(rng, quality[film] + taste[user[:, None], genres[film]].mean(axis=1))
            time = rng.integers(978_307_200, 1_104_537_600, len(user))  # 2001 to 2004
            yield pa.table([user + 1, film + 1, stars, time], _COLUMNS)

    _write(Path(folder), genres, YEARS[year], blocks())


def releases(
    folder: str | Path, users: int = 1_000, films: int = 288, ratings: int = 90_000, seed: int = 0
) -> None:
    """Films that come out from 2001 to 2003, and are rated for a year. Novelty soon wears off."""
    rng, months, life = np.random.default_rng(seed), 36, 12
    genres, taste = _genres(rng, films), _tastes(rng, users)
    release = np.arange(films) * months // films
    standing = rng.normal(0, 0.25, (films, life)).cumsum(axis=1) + 0.5 * 0.5 ** np.arange(life)
    standing += rng.normal(3.2, 0.2, (films, 1))

    user, film = np.divmod(np.sort(rng.choice(users * films, ratings, replace=False)), films)
    age = rng.integers(life, size=ratings)
    stars = _stars(rng, standing[film, age] + taste[user[:, None], genres[film]].mean(axis=1))
    month = release[film] + age
    time = (np.datetime64("2001-01") + month).astype("M8[s]").astype(np.int64)
    time += rng.integers(28 * 86_400, size=ratings)
    table = pa.table([user + 1, film + 1, stars, time], _COLUMNS).filter(month < months)
    _write(Path(folder), genres, 2001 + release // 12, [table])


def _genres(rng: np.random.Generator, films: int) -> Ints:
    """Films x 3. A film has up to three genres, and an unused slot repeats the first."""
    genres = rng.choice(len(GENRES), (films, 3), p=rng.dirichlet(np.full(len(GENRES), 4.0)))
    return np.where(rng.random((films, 3)) < [1, 0.6, 0.3], genres, genres[:, :1])


def _tastes(rng: np.random.Generator, users: int) -> Floats:
    """Users x genres."""
    archetypes = rng.normal(0, 0.7, (6, len(GENRES)))
    taste = archetypes[rng.integers(len(archetypes), size=users)]
    return taste + rng.normal(0, 0.4, (users, len(GENRES))) + rng.normal(0, 0.25, (users, 1))


def _stars(rng: np.random.Generator, means: Floats) -> pa.Array:
    """Noisy ratings in half stars, as text."""
    halves = np.rint(2 * (means + rng.normal(0, 0.6, len(means)))).clip(1, 10).astype(int)
    return pa.array([f"{half / 2:.1f}" for half in range(11)]).take(halves)


def _write(folder: Path, genres: Ints, years: Ints, ratings: Iterable[pa.Table]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).unlink(missing_ok=True)
    movies = {
        "movieId": np.arange(1, len(years) + 1),
        "title": [f"Synthetic film {film} ({year})" for film, year in enumerate(years, start=1)],
        "genres": ["|".join(GENRES[genre] for genre in sorted(set(row))) for row in genres],
    }
    csv.write_csv(pa.table(movies), folder / "movies.csv")
    with (folder / "ratings.csv").open("wb") as file:
        file.write(f"{','.join(_COLUMNS)}\n".encode())
        for block in ratings:
            csv.write_csv(block, file, csv.WriteOptions(include_header=False, quoting_style="none"))
    (folder / MARKER).write_text("These ratings are synthetic. No person gave them.\n")


SAMPLES = {"sample": generate, "sample-releases": releases}


def sample(name: str, folder: Location) -> Location:
    """One of SAMPLES, generated on first use."""
    if not (folder / MARKER).exists():
        SAMPLES[name](str(folder))
    return folder


def is_synthetic(file: File) -> bool:
    """Whether `file` is in a folder that this module filled."""
    return (file.location.parent / MARKER).exists()
