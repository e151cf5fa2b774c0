"""Inputs: real data where RECBANDIT_TEST_DATA has it, and otherwise synthetic files."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

import recbandit
from benchmarks.harness import WORK
from recbandit_envs.datasets import synthetic


def movielens(ratings, users=162_000, films=62_000):
    folder = WORK / f"movielens-{ratings}-{users}-{films}"
    if not (folder / synthetic.MARKER).exists():
        synthetic.generate(folder, users, films, ratings)
    return folder


def imdb(titles):
    """Synthetic files with IMDb's columns. As there, about one title in seven has votes."""
    folder = WORK / f"imdb-{titles}"
    if (folder / "title.ratings.tsv").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    names = [f"Genre{number}" for number in range(27)]
    sets = [",".join(rng.choice(names, rng.integers(1, 4), replace=False)) for _ in range(2000)]
    digits = pc.utf8_lpad(pa.array(np.arange(1, titles + 1)).cast(pa.string()), 7, "0")
    ids = pc.binary_join_element_wise("tt", digits, "")
    title = pc.binary_join_element_wise("Synthetic title", digits, " ")
    basics = {"tconst": ids, "titleType": pa.repeat("tvEpisode", titles)}
    basics |= {"primaryTitle": title, "originalTitle": title, "isAdult": pa.repeat(0, titles)}
    basics |= {"startYear": rng.integers(1900, 2025, titles), "endYear": pa.repeat(r"\N", titles)}
    basics |= {"runtimeMinutes": rng.integers(5, 200, titles)}
    basics |= {"genres": pa.array(sets + [r"\N"] * 100).take(rng.integers(2100, size=titles))}
    rated = ids.filter(rng.random(titles) < 1 / 7)
    ratings = {"tconst": rated, "averageRating": rng.normal(7, 1, len(rated)).clip(1, 10).round(1)}
    ratings["numVotes"] = rng.lognormal(4, 2, len(rated)).astype(int) + 5
    options = csv.WriteOptions(delimiter="\t", quoting_style="none", quoting_header="none")
    csv.write_csv(pa.table(basics), folder / "title.basics.tsv", options)
    csv.write_csv(pa.table(ratings), folder / "title.ratings.tsv", options)
    return folder


def environment(name):
    """The papers' `movielens`, `imdb` or `genres`; or `returning`, which has all the defaults."""
    cosine = {"reward": "cosine"}
    folder, stand_in, options = {
        "movielens": ("paper-movielens", lambda: movielens(1_000_000, 10_000, 4_000), cosine),
        "returning": ("ml-1m", lambda: movielens(1_000_000, 10_000, 4_000), {}),
        "imdb": ("paper-imdb", lambda: imdb(100_000), {}),
        "genres": (
            "ml-1m",
            lambda: movielens(1_000_000, 10_000, 4_000),
            {"task": "genres", "reward": "observed", "first_period": 1980, "last_period": 2000},
        ),
    }[name]
    if not real(folder).exists():
        print(f"({name} is synthetic here)")
    return recbandit.build(real(folder) if real(folder).exists() else stand_in(), **options)


def real(name):
    return Path(os.environ.get("RECBANDIT_TEST_DATA", WORK), name)


def real_table(name):
    """A real dataset's `user`, `item` and perhaps `rating`, `event` and `time`."""
    file, columns, options = {
        "ml-100k": ("u.data", "user item rating time", {"sep": "\t", "header": None}),
        "ml-1m": ("ratings.dat", "user _ item __ rating ___ time", {"sep": ":", "header": None}),
        "ml-25m-head": ("ratings.csv", "user item rating time", {}),
        "jester": ("ratings.csv.gz", "user item rating", {}),
        "lastfm": ("user_artists.dat", "user item rating", {"sep": "\t"}),
        "kuairec": ("likes.csv.gz", "user item", {}),
        "deskdrop": ("users_interactions.csv.gz", "time event item user", {}),
    }[name]
    if not (real(name) / file).exists():
        raise SystemExit(f"this benchmark needs {name}/{file} in RECBANDIT_TEST_DATA")
    table = pd.read_csv(real(name) / file, **options).set_axis(columns.split(), axis=1)
    return table.filter(regex="^[a-z]")


def shuffled(table, seed):
    """Ratings are dealt out anew. In clicks alone, the items are, so each keeps its popularity."""
    column = "rating" if "rating" in table else "item"
    return table.assign(**{column: np.random.default_rng(seed).permutation(table[column])})
