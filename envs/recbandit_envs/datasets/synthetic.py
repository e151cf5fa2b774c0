"""Synthetic ratings in MovieLens's format, at any size.

They have the structure that policies can learn: users have tastes in genres, popularity is skewed,
and each genre's quality drifts with the year of release.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from recbandit_envs.core.location import Location
from recbandit_envs.datasets.movielens import GENRES_100K
from recbandit_envs.files.folder import File

GENRES = GENRES_100K.split("|")[1:]
YEARS = np.arange(1980, 2001)
MARKER = "SYNTHETIC.txt"
"""Written last, so it shows both that a folder's data is synthetic and that it is complete."""
_BLOCK_ROWS = 2**20


def generate(
    folder: str | Path,
    users: int = 2_000,
    films: int = 1_500,
    ratings: int = 200_000,
    seed: int = 0,
) -> None:
    """Write `movies.csv` and `ratings.csv`. As in MovieLens, ratings are grouped by user."""
    rng = np.random.default_rng(seed)
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, MARKER).unlink(missing_ok=True)

    genre_shares = rng.dirichlet(np.full(len(GENRES), 4.0))
    genres = rng.choice(len(GENRES), (films, 3), p=genre_shares)
    # A film has up to three genres. An unused slot repeats the first.
    genres = np.where(rng.random((films, 3)) < [1, 0.6, 0.3], genres, genres[:, :1])
    year = rng.integers(len(YEARS), size=films)
    drift = rng.normal(0, 0.12, (len(YEARS), len(GENRES))).cumsum(axis=0)
    genre_quality = rng.normal(0, 0.35, len(GENRES)) + drift - drift.mean(axis=0)
    quality = 3.5 + genre_quality[year[:, None], genres].mean(axis=1) + rng.normal(0, 0.2, films)
    cumulative_popularity = np.cumsum(rng.permutation(1 / (np.arange(films) + films / 100)))
    movies = {
        "movieId": np.arange(1, films + 1),
        "title": [f"Synthetic film {film + 1} ({YEARS[year[film]]})" for film in range(films)],
        "genres": ["|".join(GENRES[genre] for genre in sorted(set(row))) for row in genres],
    }
    csv.write_csv(pa.table(movies), Path(folder, "movies.csv"))

    archetypes = rng.normal(0, 0.7, (6, len(GENRES)))
    taste = archetypes[rng.integers(len(archetypes), size=users)]
    taste += rng.normal(0, 0.4, (users, len(GENRES)))
    taste += rng.normal(0, 0.25, (users, 1))
    activity = rng.lognormal(0, 0.8, users)
    user_ends = np.cumsum(1 + rng.multinomial(ratings - users, activity / activity.sum()))
    with Path(folder, "ratings.csv").open("wb") as file:
        file.write(b"userId,movieId,rating,timestamp\n")
        for start in range(0, ratings, _BLOCK_ROWS):
            rows = np.arange(start, min(start + _BLOCK_ROWS, ratings))
            user = np.searchsorted(user_ends, rows, "right")
            draws = rng.random(len(user)) * cumulative_popularity[-1]
            film = np.searchsorted(cumulative_popularity, draws)
            mean_rating = quality[film] + taste[user[:, None], genres[film]].mean(axis=1)
            rating = mean_rating + rng.normal(0, 0.6, len(user))
            half_stars = np.rint(2 * rating).clip(1, 10).astype(int)
            rating_text = pa.array([f"{half / 2:.1f}" for half in range(11)]).take(half_stars)
            time = rng.integers(978_307_200, 1_104_537_600, len(user))  # 2001 to 2004
            block = pa.table([user + 1, film + 1, rating_text, time], ["u", "m", "r", "t"])
            csv.write_csv(block, file, csv.WriteOptions(include_header=False, quoting_style="none"))
    Path(folder, MARKER).write_text("These ratings are synthetic. No person gave them.\n")


def sample(folder: Location) -> Location:
    """The dataset called `sample`, generated on first use."""
    if not (folder / MARKER).exists():
        generate(str(folder))
    return folder


def is_synthetic(file: File) -> bool:
    """Whether `file` is in a folder that `generate` filled."""
    return (file.location.parent / MARKER).exists()
