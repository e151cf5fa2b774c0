"""What a build and a sweep find in real data, and in the same data shuffled."""

import logging
import shutil
from collections import Counter

import numpy as np
import pandas as pd

import recbandit
from benchmarks import data
from benchmarks.harness import WORK, heading, row
from recbandit.cluster import connection

SHUFFLES, SWEPT_SHUFFLES = 5, 20
CLICKS = {"values": "clicks"}
POLICIES = ["thompson", "linucb", {"name": "lints", "exploration": [0.1, 0.5]}]


def tables():
    """Each dataset's name, its table and its options."""
    for name in ("ml-100k", "ml-1m", "ml-25m-head", "jester"):
        yield name, data.real_table(name), {}
    yield "lastfm", data.real_table("lastfm"), {"values": "counts"}
    ratings = data.real_table("ml-100k")
    yield "ml-100k, 5 stars as a click", ratings.assign(rating=ratings.rating // 5), CLICKS
    for name in ("kuairec", "deskdrop"):
        yield f"{name}, clicks alone", data.real_table(name), CLICKS
    weights = {"view": 1, "like": 3, "bookmark": 3}
    yield "deskdrop, weighted events", data.real_table("deskdrop"), {"event_weights": weights}


def headroom(source, **options):
    """As a share of the scale's width, of which 0.05 of a star in 1 to 5 is 1.25%."""
    built = recbandit.build(source, **options)
    return (built.facts["oracle"] - built.facts["best_arm"]) / np.ptp(built.scale)


def by_user():
    heading("Data", "Headroom for personalising", f"Shuffled: most of {SHUFFLES}")
    for name, table, options in tables():
        fake = max(headroom(data.shuffled(table, seed), **options) for seed in range(SHUFFLES))
        row(name, f"{headroom(table, **options):.2%}", f"{fake:.2%}")


def by_period():
    heading("Data", "Reward", "Headroom for the drift", f"Dates shuffled: most of {SHUFFLES}")
    for name in ("ml-100k", "ml-1m", "ml-25m-head"):
        table, films = data.real_table(name), recbandit.build(data.real(name), reward="cosine")
        listed = films.catalogue
        tags = np.split(np.array(listed.feature_names)[listed.features], listed.offsets[1:-1])
        items = pd.DataFrame({"item": listed.ids, "tags": map("|".join, tags)})
        dated, rng = table[table.time > 0], np.random.default_rng(0)
        for reward in ("fitted", "observed"):
            options = {
                "items": items,
                "task": "genres",
                "periods": "rating-month",
                "reward": reward,
            }
            fakes = (dated.assign(time=rng.permutation(dated.time)) for _ in range(SHUFFLES))
            fake = max(headroom(each, **options) for each in fakes)
            row(name, reward, f"{headroom(dated, **options):.2%}", f"{fake:.2%}")


def verdicts():
    """Only where ratings are shuffled. With clicks alone, `popular` really beats `random` still."""
    heading("Data", "Reward", f"Of {SWEPT_SHUFFLES} shuffles: best", "leads", "no winner")
    for name, table, options in tables():
        if "rating" not in table or len(table) > 200_000:
            continue
        for reward in ("fitted", "observed"):
            sources = {
                str(seed): {"source": data.shuffled(table, seed), "reward": reward, **options}
                for seed in range(SWEPT_SHUFFLES)
            }
            spec = {"name": "noise", "environments": sources, "policies": POLICIES}
            spec |= {"steps": 5000, "seeds": 5}
            shutil.rmtree(WORK / "noise", ignore_errors=True)
            rankings = recbandit.sweep(spec, WORK / "noise").results.rankings
            counts = Counter(ranking.verdict for ranking in rankings)
            row(name, reward, counts["best"], counts["leads"], counts[None])


def main():
    logging.getLogger("recbandit").setLevel(logging.WARNING)
    by_user()
    print()
    by_period()
    print()
    with connection():
        verdicts()
