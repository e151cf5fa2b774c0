"""Each feature as users call it, on small inputs and on awkward ones. All data is synthetic.

Times are for the whole process, with compiled code already cached.
"""

import gzip
import inspect
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks import data
from benchmarks.harness import CLI, WORK, command, heading, row
from benchmarks.slates import Greedy

OWN_POLICY = f"import numpy as np, recbandit\n{inspect.getsource(Greedy)}"
RECOMMEND = """
import recbandit
trained = recbandit.load_policy("policy")
for _ in range(1000): trained.recommend({})
"""
GYM = """
import gymnasium, numpy
env = gymnasium.make_vec("recbandit_envs:RecBandit-v0", 256, path="{}")
env.reset()
for _ in range(2 * 100_000 // 256): env.step(numpy.zeros(256, int))
"""


def awkward_inputs():
    """5M shuffled ratings with text ids and 300 tags, plain, gzipped and as Parquet."""
    folder = WORK / "awkward"
    if not (folder / "items.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(0)
        log = pd.read_csv(data.movielens(5_000_000, 100_000, 20_000) / "ratings.csv")
        log = log.sample(frac=1, random_state=0)
        log["userId"], log["movieId"] = (
            "user-" + log.userId.astype(str),
            "sku-" + log.movieId.astype(str),
        )
        log.to_csv(folder / "plain.csv", index=False)
        log.to_parquet(folder / "log.parquet", index=False)
        with (
            (folder / "plain.csv").open("rb") as plain,
            gzip.open(folder / "packed.csv.gz", "wb", 1) as packed,
        ):
            shutil.copyfileobj(plain, packed)
        tags = ["|".join(f"tag{tag}" for tag in rng.choice(300, 6)) for _ in range(20_000)]
        items = {"id": [f"sku-{item + 1}" for item in range(20_000)], "tags": tags}
        pd.DataFrame(items).to_csv(folder / "items.csv", index=False)
    return folder


def sweep(name, policy, seeds, steps=2100):
    spec = {"environments": {"e": "genres"}, "steps": steps, "seeds": seeds, "policies": [policy]}
    Path(f"{name}.yaml").write_text(yaml.dump(spec))
    return f"sweep {name}.yaml"


def cases(small, medium, awkward):
    wide = "--set reward=cosine --set features=300"
    monthly, short = "--set task=genres --set periods=rating-month", "--steps 10000"
    once = "--seeds 1 --policy"
    grid = {"name": "its", "inheritance": [number / 1000 for number in range(1000)]}
    search = {"name": "its", "inheritance": {"low": 0, "high": 1}, "trials": 50}
    return {
        "--help": "--help",
        "policies": "policies",
        "build, 1M ratings": f"build {small} --out films --set reward=cosine",
        "build, genres": f"build {small} --out genres --set task=genres",
        "build, fitted": f"build {small} --out fitted",
        "build, 25M ratings, genres by month": f"build {medium} --out m {monthly}",
        "build, 25M ratings, fitted": f"build {medium} --out f",
        "build, 5,000 arms": f"build {medium} --out arms --set arms=5000 --set reward=cosine",
        "build, 5M, text ids, 300 features": f"build {awkward}/plain.csv --out wide {wide}",
        "the same, gzip": f"build {awkward}/packed.csv.gz --out wide {wide}",
        "the same, Parquet": f"build {awkward}/log.parquet --out wide {wide}",
        "inspect": "inspect films",
        "inspect, 5,000 arms": "inspect arms",
        "run its, 1M steps": f"run genres {once} its --steps 1000000",
        "run its, 1,000 seeds of 10k steps": f"run genres --policy its {short} --seeds 1000",
        "run lints, 1M steps": f"run films {once} lints --steps 1000000 --save policy",
        "run lints, updating every 1,000": f"run films {once} lints --update-every 1000",
        "run lints, slates of 5, with a log": f"run films {once} lints --slate 5 --log a.parquet",
        "run thompson, 5,000 arms, slates of 20": f"run arms {once} thompson --slate 20",
        "run thompson, 5,000 arms": f"run arms {once} thompson",
        "run lints shared, 5,000 arms": f"run arms {once} lints --set model=shared",
        "run lints, 300 features, 10k steps": f"run wide {once} lints {short}",
        "the same, linucb": f"run wide {once} linucb {short}",
        "the same, lints shared": f"run wide {once} lints {short} --set model=shared",
        "run lints, fitted": f"run fitted {once} lints --save warm",
        "run popular, fitted": f"run fitted {once} popular",
        "run ppo": f"run films {once} ppo",
        "run a Python policy, 1M steps": f"run films {once} own:Greedy --steps 1000000",
        "recommend": "recommend policy --user 1",
        "recommend, fitted": "recommend warm --user 1",
        "recommend, fitted, from a history": "recommend warm --history history.csv",
        "recommend, from a history": "recommend policy --history history.csv",
        "recommend, 10,000 histories": f"recommend policy --history {small}/ratings.csv --csv",
        "Python: build and run": [
            "-c",
            f"import recbandit as r; r.run(r.build('{small}'), 'linucb', seeds=1)",
        ],
        "Python: 1,000 recommendations": ["-c", RECOMMEND.format("1")],
        "the same, from histories": ["-c", RECOMMEND.format("history={'1': 5, '2': 1}")],
        "Gymnasium": ["-c", GYM.format("films")],
        "Gymnasium, fitted": ["-c", GYM.format("fitted")],
        "Gymnasium, 5,000 arms": ["-c", GYM.format("arms")],
        "sweep demo": "sweep demo",
        "sweep, 1,000 seeds": sweep("seeds", "its", 1000),
        "sweep, 1,000 trials": sweep("trials", grid, 3),
        "sweep, a search of 50": sweep("search", search, 3),
        "sweep, a Python policy": sweep("own", "own:Greedy", 10, 100_000),
    }


def main():
    small, medium = data.movielens(1_000_000, 10_000, 4_000), data.movielens(25_000_000)
    awkward, origin = awkward_inputs(), Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("own.py").write_text(OWN_POLICY)
        Path("history.csv").write_text("item,rating\n1,5\n2,1\n")
        heading("what (100,000 steps unless stated)", "seconds", "largest process, MB")
        for name, case in cases(small, medium, awkward).items():
            arguments = [*CLI, *case.split()] if isinstance(case, str) else [sys.executable, *case]
            row(name, *command(arguments, RECBANDIT_HOME=f"{folder}/home")[:2])
        os.chdir(origin)
