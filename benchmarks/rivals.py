"""Reward a step beside what a team would do anyway, on real data and on the same data shuffled.

Our policies have their defaults. A rival that has parameters gets the best of a grid, chosen on the
very data that judges it.
"""

import logging
from itertools import product

import numpy as np

import recbandit
from benchmarks import data
from benchmarks.harness import heading, row
from recbandit_tuning.conditions import Conditions
from recbandit_tuning.evaluation.evaluator import evaluate
from recbandit_tuning.evaluation.simulation import Simulation
from recbandit_tuning.evaluation.statistics import estimate
from recbandit_tuning.registry import make_policy

SEEDS, WHOLE_PASS = 5, 10**7
LIKES = {"reward": "observed", "liked": 4}
CLICKS = {"reward": "observed", "values": "clicks"}
PUBLISHED = {5: 1.88, 10: 3.57, 20: 6.64, 50: 15.91, 100: 25.53}
"""Hits a user by visits: the best of eleven policies in github.com/ncsilvaa/wscb."""


class Ease(recbandit.Policy):
    """Steck's (2019) regression of each item on the others. It learns from the history alone."""

    ridge: float = 500.0

    def start(self):
        users, arms, values = self.problem.history.ratings
        likes = np.zeros((self.problem.users, self.problem.arms))
        likes[users, arms] = values
        inverse = np.linalg.inv(likes.T @ likes + self.ridge * np.eye(self.problem.arms))
        self.losses = likes @ (inverse / inverse.diagonal()) - likes

    def choose(self, request, k):
        return np.where(request.open_arms, self.losses[request.user], np.inf).argsort()[:k]

    def learn(self, log):
        pass


class Result:
    def __init__(self, environment, policy, slate=1, seeds=SEEDS, **parameters):
        chosen = make_policy(policy, parameters) if isinstance(policy, str) else policy
        simulation = Simulation(environment, Conditions(WHOLE_PASS, slate=slate))
        outcomes = evaluate(simulation, chosen, range(seeds))
        self.reward, self.by_group = float(outcomes.mean_reward.mean()), outcomes.by_group

    def lead(self, other):
        """With a 95% margin, over groups of users."""
        gains, steps = (self.by_group - other.by_group).mean(axis=0)[0], self.by_group[0, 1]
        mean, _, high = estimate(gains - steps * gains.sum() / steps.sum())
        return f"{self.reward - other.reward:+.4f} +- {(high - mean) / steps.mean():.4f}"


def best(results):
    return max(results, key=lambda result: result.reward)


def new_users():
    heading("Visits", "popular", "Best published", "collaborative", "Shuffled: popular", "ours")
    table = data.real_table("ml-100k")
    for visits, published in PUBLISHED.items():
        options = {"split": "users", "arms": 100_000, "visits": visits, **LIKES}
        real, fake = (
            [f"{visits * Result(built, name).reward:.2f}" for name in ("popular", "collaborative")]
            for built in (recbandit.build(t, **options) for t in (table, without_tastes(table)))
        )
        row(visits, real[0], f"{published:.2f}", real[1], *fake)


def known_users():
    heading(
        "Data", "popular", "EASE", "collaborative", "Times popular", "Lead on EASE", "on popular"
    )
    for name, options in (("ml-100k", LIKES), ("ml-1m", LIKES), ("kuairec", CLICKS)):
        table = data.real_table(name)
        for label, source in ((name, table), ("shuffled", without_tastes(table))):
            built = recbandit.build(source, visits=10, **options)
            popular, ours = (Result(built, each, 5) for each in ("popular", "collaborative"))
            ridges = (30, 100, 200, 300, 500, 1000, 2000, 3000, 10_000, 30_000)
            ease = best(Result(built, Ease(ridge=ridge), 5, seeds=1) for ridge in ridges)
            rewards = (f"{result.reward:.4f}" for result in (popular, ease, ours))
            row(label, *rewards, ours.reward / popular.reward, ours.lead(ease), ours.lead(popular))


def ratings():
    heading("Policy", "fitted", "observed", "Shuffled: fitted", "observed")
    table = data.real_table("ml-1m")
    real, fake = recbandit.build(data.real("ml-1m")), recbandit.build(data.shuffled(table, 0))
    names = ("random", "popular", "lints", "linucb", "collaborative", "a2c", "dqn", "ppo", "oracle")
    for name in names:
        environments = (real, real.observed, fake, fake.observed)
        row(name, *(f"{recbandit.run(e, name, seeds=3).mean_reward:.3f}" for e in environments))


def changing_catalogue():
    names = ("random", "newest", "collaborative", "adaptive-its")
    heading("Deskdrop", *names, "its, tuned", "Times newest", "Times its", "Lead on its")
    table = data.real_table("deskdrop").astype({"user": str, "item": str})
    undated = table.assign(time=np.random.default_rng(0).permutation(table.time))
    for label, source in (("as it is", table), ("dates shuffled", undated)):
        built = recbandit.build(source, periods="rating-week", lifetime=8, **CLICKS)
        found = {name: Result(built, name) for name in names}
        its = tuned_its(built)
        ours = found["adaptive-its"]
        rewards = (f"{result.reward:.4f}" for result in (*found.values(), its))
        ratios = (ours.reward / rival.reward for rival in (found["newest"], its))
        row(label, *rewards, *ratios, ours.lead(its))


def tuned_its(environment):
    """The best on one seed, and then on all."""
    grid = product(("mean", "evidence"), (0.3, 0.7, 0.9, 1.0), (0.03, 0.1, 0.2, 0.3, 0.5, 1.0))
    settings = [
        dict(zip(("inherit", "inheritance", "reward_range"), at, strict=True)) for at in grid
    ]
    chosen = max(settings, key=lambda each: Result(environment, "its", seeds=1, **each).reward)
    return Result(environment, "its", **chosen)


def without_tastes(table):
    """The ratings are dealt to the users anew. Each item keeps its own, and so its popularity."""
    order = np.random.default_rng(0).permutation(len(table))
    dealt = {name: table[name].to_numpy()[order] for name in ("item", "rating") if name in table}
    return table.assign(**dealt)


def main():
    logging.getLogger("recbandit").setLevel(logging.WARNING)
    for measure in (new_users, known_users, ratings, changing_catalogue):
        measure()
        print()
