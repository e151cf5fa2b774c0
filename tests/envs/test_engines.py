"""The split into parts, and where they are tallied, must not matter."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbandit
from recbandit import InputError
from recbandit_envs.building import grouping, id_counts
from recbandit_envs.datasets import ratings as recipe
from recbandit_envs.files import lines, rows
from support import click_log, with_tastes, write


@pytest.fixture
def build(monkeypatch, tmp_path_factory):
    def uncached(source, part_bytes, engine, **options):
        monkeypatch.setenv("RECBANDIT_HOME", str(tmp_path_factory.mktemp("home")))
        monkeypatch.setattr(lines, "PART_BYTES", part_bytes)
        monkeypatch.setattr(recipe, "FIDELITY_RATINGS", 5000)
        return recbandit.build(source, engine=engine, **options)

    return uncached


@pytest.mark.parametrize(
    "options", [{}, {"reward": "cosine"}, {"task": "genres", "periods": "rating-year"}]
)
def test_ray_data_and_threads_agree_whatever_the_split(ray_cluster, build, ratings, options):
    whole = build(ratings, 10**9, "local", **options)
    for size, engine in ((7_001, "local"), (50_000, "ray")):
        assert build(ratings, size, engine, **options).describe() == whole.describe()


@pytest.mark.parametrize(
    "options",
    [{"users": 70}, {"split": "users"}, {"periods": "rating-day"}, {"held_out": "later.csv"}],
    ids=str,
)
def test_nor_does_the_size_of_a_group_of_users(monkeypatch, build, options):
    log = with_tastes()[0].sample(frac=1.2, replace=True, random_state=0)
    log["time"] += 86_400 * (np.arange(len(log)) % 3)
    files = {
        "ratings.csv": log[log.user > 9],
        "later.csv": log[:999].assign(item=log.item[:999] + 9),
    }
    folder = write({name: table.to_csv(index=False) for name, table in files.items()})
    whole = build(folder, 10**9, "local", reward="observed", **options)
    monkeypatch.setattr(grouping, "GROUP_RATINGS", 500)
    monkeypatch.setattr(id_counts, "LEAST_WAITING", 1)
    grouped = build(folder, 20_000, "local", reward="observed", **options)
    assert (grouped.digest, grouped.facts) == (whole.digest, whole.facts)


def test_times_that_seldom_repeat_are_read_like_any_others(monkeypatch, build):
    log = with_tastes()[0].astype({"time": str})
    log.loc[500::50, "time"] = None
    hashed = build(log, 10**9, "local", reward="observed")
    monkeypatch.setattr(rows, "REPEAT_SAMPLE", 100)
    assert build(log, 10**9, "local", reward="observed").digest == hashed.digest


def test_ratings_that_floats_cannot_hold_are_summed_exactly(build):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"user": rng.integers(9, size=9000), "item": rng.integers(3, size=9000)})
    log["rating"] = rng.random(9000)
    folder = write({"interactions.csv": log.to_csv(), "items.csv": "id,tags\n0,a\n1,a|b\n2,c\n"})
    built = [build(folder, size, "local", reward="cosine") for size in (10**9, 3_000, 41_000)]
    assert len({env.digest for env in built}) == 1


@pytest.mark.parametrize("engine", ["local", "ray"])
def test_a_bad_row_in_a_later_part_is_named(ray_cluster, build, ratings, engine):
    lines = (ratings / "ratings.csv").read_text().splitlines()
    lines[20_000] = "1,1,6,0"
    files = {"ratings.csv": "\n".join(lines), "movies.csv": (ratings / "movies.csv").read_text()}
    with pytest.raises(
        InputError, match=r"^\S+ratings.csv, row 20001: rating '6' is off the scale"
    ):
        build(write(files), 50_000, engine)


def test_a_log_is_the_same_in_parts_in_shards_and_on_ray(ray_cluster, monkeypatch):
    table = click_log(3000).assign(user=np.arange(3000) % 70, time=np.arange(3000)[::-1] // 3)
    whole = recbandit.build(table)
    Path("shards").mkdir()
    table[:1000].to_parquet("shards/log-1.parquet", row_group_size=300)
    table[1000:].to_csv("shards/log-2.csv", index=False)
    monkeypatch.setattr(lines, "PART_BYTES", 20_000)
    for engine, scale in (("local", [0, 1]), ("ray", None)):  # So that the cache does not answer.
        built = recbandit.build("shards", format="log", engine=engine, scale=scale)
        assert (built.digest, built.user_ids) == (whole.digest, whole.user_ids)
