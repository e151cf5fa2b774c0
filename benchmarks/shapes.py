"""A cosine build of the same synthetic ratings in each shape, beside pandas only parsing them."""

import sys
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import data
from benchmarks.harness import WORK, heading, in_child, row, seconds

RATINGS = 5_000_000
FOLDER = WORK / f"shapes-{RATINGS}"
NAMES = ["user", "item", "rating", "time"]
SHAPES = {
    "CSV": ("plain.csv", {}, pd.read_csv),
    "No header, `::`": ("bare.dat", {"columns": NAMES}, partial(pd.read_csv, sep=":", header=None)),
    "JSON lines": ("lines.jsonl", {}, partial(pd.read_json, lines=True)),
    "Parquet, 100 partitions": ("parts", {}, pd.read_parquet),
    "One joined table": ("joined.csv", {"items": None}, pd.read_csv),
    "Events": ("events.csv", {"event_weights": {"view": 1, "buy": 5}}, pd.read_csv),
    "Hours, in fractions": ("hours.csv", {}, pd.read_csv),
}


def generate():
    source, rng = data.movielens(RATINGS, 50_000, 20_000), np.random.default_rng(0)
    log = pd.read_csv(source / "ratings.csv").set_axis(NAMES, axis=1)
    items = pd.read_csv(source / "movies.csv").rename(columns={"movieId": "item"})
    FOLDER.mkdir(parents=True, exist_ok=True)
    save = partial(pd.DataFrame.to_csv, index=False)
    save(log, FOLDER / "plain.csv")
    (FOLDER / "bare.dat").write_text(save(log, header=False).replace(",", "::"))
    log.to_json(FOLDER / "lines.jsonl", orient="records", lines=True)
    log.assign(day=log.index * 100 // len(log)).to_parquet(FOLDER / "parts", partition_cols="day")
    save(log.merge(items), FOLDER / "joined.csv")
    unrated = log.drop(columns="rating")
    save(unrated.assign(event=np.where(log.rating == 5, "buy", "view")), FOLDER / "events.csv")
    save(unrated.assign(hours=rng.lognormal(0, 2, len(log)).round(2)), FOLDER / "hours.csv")
    save(items, FOLDER / "films.csv")


def measure(shape, way):
    """Runs in the child process."""
    name, options, parse = SHAPES[shape]
    if way == "pandas":
        return seconds(lambda: parse(FOLDER / name))[0]
    import recbandit

    options = {"reward": "cosine", "items": "films.csv"} | options
    return seconds(lambda: recbandit.build(FOLDER / name, **options))[0]


def main():
    if not (FOLDER / "films.csv").exists():
        generate()
    heading("shape", "build, s", "MB", "pandas parses it, s", "MB", "times pandas")
    for shape in SHAPES:
        build, pandas = (in_child(__name__, shape, way) for way in ("build", "pandas"))
        row(shape, *build, *pandas, build[0] / pandas[0])


if __name__ == "__main__":
    print(measure(*sys.argv[1:]))
