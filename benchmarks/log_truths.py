"""Estimates and verdicts on logs that were drawn from a table in which every reward is known."""

import logging
import shutil
from collections import Counter
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

import recbandit
from benchmarks import data
from benchmarks.harness import WORK, heading, row
from recbandit.cluster import connection
from recbandit_tuning.conditions import Conditions
from recbandit_tuning.evaluation.evaluator import evaluate
from recbandit_tuning.evaluation.evidence import evaluator_for
from recbandit_tuning.evaluation.measures import Measures
from recbandit_tuning.registry import make_policy

LOGS, SWEEPS, SEEDS = 200, 20, 5
ESTIMATED = ("random", "popular", "thompson", "linucb")
SWEPT = ["random", "popular", "thompson", {"name": "linucb", "exploration": [0, 1.5]}, "lints"]
SKEWS = {"uniform": 0.0, "skewed": 1.5}
"""The deviation of a logging policy's log-odds, by item and by kind of user."""


class World(NamedTuple):
    name: str
    means: np.ndarray
    """Users x items."""
    contexts: np.ndarray
    is_drawn: bool
    """Whether a mean is the chance of a click. If not, it is the reward itself."""
    rows: tuple[int, int]
    """Of a short log, and of one that is long enough to choose by."""

    def log(self, rows, skew, seed):
        rng = np.random.default_rng(seed)
        users, arms = self.means.shape
        odds = np.exp(skew * (rng.normal(size=arms) + rng.normal(size=(2, arms))) / np.sqrt(2))
        chances = odds / odds.sum(axis=1, keepdims=True)
        user = rng.integers(users, size=rows)
        kind = (self.contexts[user, 0] > 0).astype(int)
        item = np.where(kind, *(rng.choice(arms, rows, p=each) for each in chances[::-1]))
        reward = self.means[user, item]
        reward = (rng.random(rows) < reward).astype(int) if self.is_drawn else reward
        contexts = pd.DataFrame(self.contexts[user]).add_prefix("context.")
        return contexts.assign(user=user, item=item, reward=reward, propensity=chances[kind, item])


def synthetic(rate):
    rng = np.random.default_rng(100)
    contexts = rng.normal(size=(100_000, 4))
    lifts = np.exp(rng.normal(0, 0.4, 34) + contexts @ rng.normal(0, 0.25, (4, 34)))
    means = (rate * lifts / lifts.mean()).clip(max=1)
    return World(f"Synthetic, {rate:.1%}", means, contexts, True, (10_000, int(10_000 / rate)))


def from_matrix(name, matrix, arms, rows):
    """Some items are the arms. A context is the user's leading components on all the others."""
    shown, known = np.split(np.random.default_rng(100).permutation(matrix, axis=1), [arms], axis=1)
    contexts = np.linalg.svd(known - known.mean(axis=0), full_matrices=False)[0][:, :6]
    return World(name, shown, contexts * np.sqrt(len(matrix)), False, rows)


def worlds():
    jokes = data.real_table("jester").pivot(index="user", columns="item", values="rating")
    likes = data.real_table("kuairec")
    videos = pd.crosstab(likes.user, likes.item).to_numpy().clip(max=1).astype(float)
    yield from_matrix("Jester", jokes.to_numpy(), 50, (10_000, 300_000))
    yield from_matrix("KuaiRec", videos, 50, (10_000, 300_000))
    yield from map(synthetic, (0.005, 0.05))


def covered(means, built, name):
    """Whether each interval holds what the policy's choices would really have paid."""
    policy, evaluator = make_policy(name, {}), evaluator_for(built, Conditions(len(built.log)))
    seeds, paid = range(1 if evaluator.is_repeatable(policy) else SEEDS), []
    watches = dict.fromkeys(seeds, lambda log, _: paid.append(means[log.user, log.arm]))
    found = Measures.of(evaluate(evaluator, policy, seeds, watches))
    truth = means[built.log.rows.users].mean() if name == "random" else np.concatenate(paid).mean()
    bounds = (
        (found.reward_low, found.reward_high),
        (found.doubly_robust_low, found.doubly_robust_high),
    )
    return [*(low <= truth <= high for low, high in bounds), found.effective_rows]


def coverage(world, logger, rows):
    logs = (recbandit.build(world.log(rows, SKEWS[logger], seed)) for seed in range(LOGS))
    found = []
    for built in logs:
        means = world.means[np.ix_(np.array(built.user_ids, int), np.array(built.arm_ids, int))]
        found.append([covered(means, built, name) for name in ESTIMATED])
    found = np.array(found)
    shares = [f"{s.mean():.1%}, {s.min():.1%}" for s in found[..., :2].mean(axis=0).T]
    row(world.name, logger, f"{rows:,}", round(np.median(found[:, -1, 2])), *shares)
    shutil.rmtree(WORK / "home" / "environments")


def sweep(tables):
    sources = {str(number): {"source": table} for number, table in enumerate(tables)}
    spec = {"name": "logs", "environments": sources, "policies": SWEPT}
    shutil.rmtree(WORK / "logs", ignore_errors=True)
    return recbandit.sweep(spec | {"seeds": 2, "fresh_seeds": SEEDS}, WORK / "logs")


def served_reward(world, folder):
    """What a saved policy's first recommendation really pays, over a sample of the users."""
    trained, users = recbandit.load_policy(folder), np.arange(min(5000, len(world.means)))
    items = trained.recommend(contexts=world.contexts[users], top=1).arm.astype(int)
    if folder.rpartition("-")[0].endswith("random"):
        return world.means.mean()
    return world.means[users, items].mean()


def verdicts(world, logger):
    short, long = world.rows
    logs = [world.log(5 * short, SKEWS[logger], seed) for seed in range(SWEEPS)]
    rng = np.random.default_rng(0)
    noise = sweep(log.assign(reward=rng.permutation(log.reward)) for log in logs).results.rankings
    shares, told = [], Counter()
    for first in range(0, SWEEPS, 5):
        result = sweep(world.log(long, SKEWS[logger], seed) for seed in range(first, first + 5))
        told.update(ranking.verdict for ranking in result.results.rankings)
        paid = np.reshape([served_reward(world, folder) for folder in result.policies], (5, -1))
        shares += list(paid[:, 0] / paid.max(axis=1))
        shutil.rmtree(WORK / "home" / "environments")
    close = f"{np.count_nonzero(np.array(shares) >= 0.95)}, {min(shares):.1%}"
    best = sum(ranking.verdict == "best" for ranking in noise)
    row(world.name, logger, best, f"{long:,}", close, told["best"])


def main():
    logging.getLogger("recbandit").setLevel(logging.WARNING)
    heading("Data", "Logging", "Rows", "Effective", "Self-normalised", "Doubly robust")
    for world, logger, rows in product(worlds(), SKEWS, (10_000, 50_000)):
        coverage(world, logger, rows)
    print()
    heading("Data", "Logging", "Shuffled: best", "Rows", "Within 5%, and the worst", "Called best")
    with connection():
        for world, logger in product(worlds(), SKEWS):
            verdicts(world, logger)
