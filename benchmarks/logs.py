"""Judging policies on synthetic logs, beside Open Bandit Pipeline, and serving them."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

import recbandit
from benchmarks import data
from benchmarks.harness import CLI, WORK, command, heading, row, seconds

ARMS, FEATURES = 34, 20


def columns(rows, seed=0):
    rng, slopes = (
        np.random.default_rng(seed),
        np.random.default_rng(0).normal(0, 0.1, (ARMS, FEATURES)),
    )
    contexts, items = rng.normal(size=(rows, FEATURES)).round(4), rng.integers(ARMS, size=rows)
    clicks = rng.random(rows) < 0.01 * np.exp(np.einsum("ij,ij->i", contexts, slopes[items]))
    return {
        "context": contexts,
        "action": items,
        "reward": clicks * 1,
        "pscore": np.full(rows, 1 / ARMS),
    }


def table(rows, seed=0):
    found = columns(rows, seed)
    contexts = {f"context.{j}": column for j, column in enumerate(found.pop("context").T)}
    users = np.random.default_rng(seed).integers(500_000, size=rows)
    times = 1_700_000_000 + rows * seed + np.arange(rows)
    return pa.table({"time": times, "user": users} | found | contexts)


def numpy_linucb(log):
    """The same algorithm, with all arms in one array operation and Sherman-Morrison updates."""
    inverses = np.tile(np.eye(FEATURES + 1), (ARMS, 1, 1))
    sums, weights = np.zeros((2, ARMS, FEATURES + 1))
    inputs, matches = np.column_stack([np.ones(len(log["action"])), log["context"]]), []
    for x, arm, reward in zip(inputs, log["action"], log["reward"], strict=True):
        gains = inverses @ x
        matches.append(np.argmax(weights @ x + np.sqrt(gains @ x)) == arm)
        inverses[arm] -= np.outer(gains[arm], gains[arm]) / (1 + gains[arm] @ x)
        sums[arm] += reward * x
        weights[arm] = inverses[arm] @ sums[arm]
    return log["reward"][matches].mean()


def peers():
    log, rates = columns(20_000), {}
    if python := os.environ.get("RECBANDIT_OBP"):
        np.savez(WORK / "obp.npz", **log)
        script = [python, Path(__file__).with_name("obp_linucb.py"), WORK / "obp.npz"]
        rates["Open Bandit Pipeline"] = 20_000 / min(
            float(subprocess.check_output(script)) for _ in range(3)
        )
    rates["A numpy loop"] = 20_000 / seconds(lambda: numpy_linucb(log), 3)[0]
    heading("Rows a second", "", *(f"x {name}" for name in rates))
    for name, rate in rates.items():
        row(name, rate)
    for rows in (20_000, 200_000, 2_000_000):
        built = recbandit.build(table(rows))
        took, _ = seconds(lambda built=built: recbandit.run(built, "linucb"), 3)
        row(f"linucb, {rows:,} rows", rows / took, *(rows / took / rate for rate in rates.values()))


def ten_million():
    heading("Ten million rows", "Seconds", "MB")
    for kind, writer in (("parquet", parquet.ParquetWriter), ("csv", csv.CSVWriter)):
        if not (file := WORK / f"log.{kind}").exists():
            options = (
                {"write_options": csv.WriteOptions(quoting_header="none")} if kind == "csv" else {}
            )
            with writer(file, table(1).schema, **options) as stream:
                for seed in range(10):
                    stream.write_table(table(1_000_000, seed))
        for engine in ("local", "ray"):
            for folder in ("log", "home/environments"):
                shutil.rmtree(WORK / folder, ignore_errors=True)
            arguments = ["build", file, "--out", WORK / "log", "--set", f"engine={engine}"]
            row(f"build from {kind}, {engine}", *command([*CLI, *arguments])[:2])
    row("run linucb", *command([*CLI, "run", WORK / "log", "--policy", "linucb"])[:2])
    policies = "[random, {name: linucb, exploration: [0, 1.5]}]"
    (WORK / "log.yaml").write_text(f"environments: {{log: log}}\npolicies: {policies}\n")
    shutil.rmtree(WORK / "log-sweep", ignore_errors=True)
    row("sweep", *command([*CLI, "sweep", WORK / "log.yaml", "--out", WORK / "log-sweep"])[:2])


def serving():
    built = data.environment("returning")
    heading("Milliseconds for a top five at 1,000 arms", "Plain", "Exploring", "With a CSV log")
    for name in ("popular", "thompson", "linucb", "lints", "collaborative", "ppo"):
        trained, times = recbandit.run(built, name, 2000, 1).trained, []
        (WORK / "decisions.csv").unlink(missing_ok=True)
        for options in ({}, {"explore": True}, {"explore": True, "log": WORK / "decisions.csv"}):

            def calls(trained=trained, options=options):
                return [trained.recommend(user, top=5, **options) for user in built.user_ids[:500]]

            times.append(2 * seconds(calls, 2)[0])
        row(name, *times)


def main():
    for part in (peers, ten_million, serving):
        part()
        print()
