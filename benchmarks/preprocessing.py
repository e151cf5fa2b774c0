"""Builds of synthetic files: cosine beside a pandas and scipy script, and fitted beside cosine.

Each is a process of its own with an empty cache. A time runs from the call to its result. A cold
one includes importing, starting and stopping Ray.
"""

import sys

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks import data
from benchmarks.harness import heading, in_child, row, seconds


def pandas_movielens(folder):
    types = {"userId": np.int32, "movieId": np.int32, "rating": np.float32}
    ratings = pd.read_csv(f"{folder}/ratings.csv", usecols=[0, 1, 2], dtype=types)
    genres = pd.read_csv(f"{folder}/movies.csv", index_col="movieId").genres.str.get_dummies()
    users, _ = pd.factorize(ratings.userId)
    films = genres.index.get_indexer(ratings.movieId)
    feedback = sparse.coo_array(((ratings.rating - 2.75) / 2.25, (users, films)))
    contexts = feedback @ genres.to_numpy(float)[: feedback.shape[1]]
    active, popular = np.argsort(-np.bincount(users)), np.argsort(-np.bincount(films))
    return contexts[active[:10_000]], genres.iloc[popular[:100]]


def pandas_imdb(folder):
    options = {"sep": "\t", "quoting": 3, "na_values": r"\N", "keep_default_na": False}
    wanted = ["tconst", "primaryTitle", "genres"]
    titles = pd.read_csv(f"{folder}/title.basics.tsv", usecols=wanted, **options)
    votes = pd.read_csv(f"{folder}/title.ratings.tsv", **options)
    top = titles.dropna(subset="genres").merge(votes).nlargest(10_000, "numVotes")
    return top.genres.str.get_dummies(",")


def measure(way, folder, reward):
    """Runs in the child process."""
    if way == "pandas":
        return seconds(lambda: (pandas_imdb if "imdb" in folder else pandas_movielens)(folder))[0]
    import recbandit
    from recbandit.cluster import connection

    def build(source):
        return recbandit.build(source, reward=reward, engine="ray" if "Ray" in way else "local")

    if way != "Ray up":
        return seconds(lambda: build(folder))[0]
    with connection():
        build(data.movielens(1_500_000, 3000, 500))
        return seconds(lambda: build(folder))[0]


def main():
    every_way, both = ("pandas", "in-process", "Ray up", "Ray cold"), ("cosine", "fitted")
    inputs = {
        "25M ratings": (data.movielens(25_000_000), every_way, both),
        "250M ratings": (data.movielens(250_000_000), ("in-process", "Ray up"), both),
        "10M titles": (data.imdb(10_000_000), every_way, ("cosine",)),
    }
    heading("input", "way", "reward", "seconds", "times", "largest process, MB")
    for name, (folder, ways, rewards) in inputs.items():
        times, repeats = {}, 2 if "pandas" in ways else 1
        for way in ways:
            for reward in ("",) if way == "pandas" else rewards:
                took, memory = min(in_child(__name__, way, folder, reward) for _ in range(repeats))
                times[reward or way] = took
                base = {"cosine": "pandas", "fitted": "cosine"}.get(reward)
                ratio = f"{took / times[base]:.2g} x {base}" if base in times else ""
                row(name, way, reward, took, ratio, memory)


if __name__ == "__main__":
    print(measure(*sys.argv[1:]))
