"""A cosine build of synthetic files, beside a plain pandas and scipy script.

Each is a process of its own with an empty cache. A time runs from the call to its result. A cold
one includes importing, starting and stopping Ray.
"""

import sys
import tempfile

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks import data
from benchmarks.harness import command, heading, row, seconds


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


def measure(way, folder):
    """Runs in the child process."""
    if way == "pandas":
        return seconds(lambda: (pandas_imdb if "imdb" in folder else pandas_movielens)(folder))[0]
    import recbandit
    from recbandit.cluster import connection

    if way != "Ray up":
        return seconds(
            lambda: recbandit.build(
                folder, reward="cosine", engine="ray" if "Ray" in way else "local"
            )
        )[0]
    with connection():
        recbandit.build(data.movielens(1_500_000, 3000, 500), reward="cosine", engine="ray")
        return seconds(lambda: recbandit.build(folder, reward="cosine", engine="ray"))[0]


def main():
    inputs = {
        "25M ratings": (data.movielens(25_000_000), ("pandas", "in-process", "Ray up", "Ray cold")),
        "250M ratings": (data.movielens(250_000_000), ("in-process", "Ray up")),
        "10M titles": (data.imdb(10_000_000), ("pandas", "in-process", "Ray up", "Ray cold")),
    }
    heading("input", "way", "seconds", "times pandas", "largest process, MB")
    for name, (folder, ways) in inputs.items():
        times = {}
        for way in ways:
            runs = []
            for _ in range(2 if "pandas" in ways else 1):
                with tempfile.TemporaryDirectory() as home:
                    child = [sys.executable, "-m", __name__, way, folder]
                    _, memory, printed = command(child, RECBANDIT_HOME=home)
                runs.append((float(printed.split()[-1]), memory))
            times[way], memory = min(runs)
            row(
                name,
                way,
                times[way],
                times[way] / times["pandas"] if "pandas" in ways else "",
                memory,
            )


if __name__ == "__main__":
    print(measure(*sys.argv[1:]))
