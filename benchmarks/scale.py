"""Histories, slates, timelines and serving at the size of a large shop, beside a small one.

All data is synthetic. Times are for the whole process, so run it twice if compiled code is not
yet cached.
"""

import inspect
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks import data
from benchmarks.harness import CLI, WORK, command, heading, row
from benchmarks.slates import Greedy

SIZES = {"small": (1_000, 500), "large": (100_000, 10_000)}
"""Users and items. Each user has about 50 ratings. Clicks keep 10,000 users, for their limit."""
RUN = "--seeds 3 --steps 10000 --slate 20 --policy"
SWEEP = {"steps": 2000, "slate": 20, "seeds": 3, "fresh_seeds": 10}
POLICIES = ("popular", "thompson", "lints", "linucb", "collaborative")
GYM = """
import gymnasium, numpy
env = gymnasium.make_vec("recbandit_envs:RecBandit-v0", 256, path="{}")
env.reset()
for _ in range(2 * 10_000 // 256): env.step(numpy.zeros(256, int))
"""
SERVE = """
import recbandit
trained = recbandit.load_policy("ratings-{}")
for user in trained.environment.user_ids[:200]: trained.recommend(user, top=20, explore=True)
"""


def shop(users, items):
    """A folder of ratings, and the same as a year in which each item is rated for 30 days."""
    ratings = data.movielens(50 * users, users, items)
    year = WORK / f"year-{users}-{items}.parquet"
    if not year.exists():
        log, rng = pd.read_csv(ratings / "ratings.csv"), np.random.default_rng(0)
        day = rng.integers(395, size=items + 1)[log.movieId] - rng.integers(30, size=len(log))
        log = log.assign(timestamp=pd.Timestamp("2020-12-02") + pd.to_timedelta(day, "D"))
        log[(day >= 0) & (day < 395)].to_parquet(year, index=False)
    return ratings, year


def cases(users, items):
    ratings, year = shop(users, items)
    whole = f"--set users={users} --set arms={items}"
    daily = "--set periods=rating-day --set first_period=2021-01-01 --set lifetime=30"
    scores = pd.DataFrame({"item": np.arange(1, items + 1), "score": np.arange(items) % 97})
    scores.to_csv("scores.csv", index=False)
    Path("own.py").write_text(f"import numpy as np, recbandit\n{inspect.getsource(Greedy)}")
    spec = {"environments": {"e": "ratings"}, **SWEEP}
    spec |= {"policies": [{"name": "fixed", "scores": "scores.csv"}, *POLICIES[2::2]]}
    Path("spec.yaml").write_text(yaml.dump(spec))
    found = {
        "build, ratings": f"build {ratings} --out ratings {whole}",
        "build, clicks": f"build {ratings} --out clicks --set arms={items} --set liked=4",
        "build, observed": f"build {ratings} --out observed {whole} --set reward=observed",
        "build, 365 days": f"build {year} --out days {whole} {daily}",
    }
    for name in ("ratings", "clicks", "days"):
        found |= {f"{name}: {p}": f"run {name} {RUN} {p} --save {name}-{p}" for p in POLICIES}
    return found | {
        "observed: collaborative": f"run observed {RUN} collaborative --slate 5",
        "days: newest": f"run days {RUN} newest",
        "days: adaptive-its": f"run days {RUN} adaptive-its",
        "days: lints, inheriting": f"run days {RUN} lints --set inheritance=0.9",
        "ratings: fixed": f"run ratings {RUN} fixed --set scores=scores.csv",
        "ratings: ppo, one seed": f"run ratings {RUN} ppo --seeds 1",
        "ratings: a Python policy": f"run ratings {RUN} own:Greedy",
        "ratings: epsilon-greedy, with a log": f"run ratings {RUN} epsilon-greedy --log a.parquet",
        "build, that log": "build a.parquet --out log",
        "log: lints": "run log --seeds 1 --policy lints",
        "recommend": "recommend ratings-collaborative --user 1 --top 20",
        "learn, 200,000 rows": "learn ratings-collaborative a.parquet",
        "Python: 200 explored slates, lints": ["-c", SERVE.format("lints")],
        "the same, collaborative": ["-c", SERVE.format("collaborative")],
        "Gymnasium, ratings": ["-c", GYM.format("ratings")],
        "Gymnasium, days": ["-c", GYM.format("days")],
        "sweep: fixed, popular, lints, collaborative": "sweep spec.yaml",
    }


def measure(size):
    origin = Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, case in cases(*SIZES[size]).items():
            arguments = [*CLI, *case.split()] if isinstance(case, str) else [sys.executable, *case]
            yield name, command(arguments, RECBANDIT_HOME=f"{folder}/home")[:2]
        os.chdir(origin)


def main():
    small = dict(measure("small"))
    heading("what", "small, seconds", "MB", "large, seconds", "MB")
    for name, figures in measure("large"):
        row(name, *small[name], *figures)
