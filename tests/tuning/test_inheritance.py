"""Carrying evidence from period to period, and from earlier arms to new ones."""

import re

import numpy as np
import pandas as pd
import pytest

import recbandit
from recbandit import Log, Problem
from recbandit_tuning.policies.policy import begin
from recbandit_tuning.policies.regression import fade, regress
from recbandit_tuning.registry import make_policy
from support import logged, simulate


def reward(env, policy, **parameters):
    return simulate(env, make_policy(policy, parameters), 10**6, range(3)).mean_reward.mean()


@pytest.mark.parametrize("share", [0.0, 0.01, 0.6, 1.0])
def test_fading_is_regression_on_that_share_of_the_evidence(share):
    rng, size = np.random.default_rng(0), 5
    means, precisions = rng.normal(size=size), rng.uniform(0.5, 4, size)
    x, y = rng.normal(size=(30, size)), rng.normal(size=30)
    weights, roots, scratch = np.zeros((size, 1)), np.zeros((1, 15)), np.zeros((2, size))
    fade(weights, roots, 0, 0.0, means, precisions, scratch)
    for row, target in zip(x, y, strict=True):
        regress(weights, roots, 0, row, target, 1.0, scratch[0])
    fade(weights, roots, 0, share, means, precisions, scratch)

    covariance = np.linalg.inv(np.diag(precisions) + share * x.T @ x)
    root = np.zeros((size, size))
    root[np.tril_indices(size)] = roots[0]
    np.testing.assert_allclose(root.T @ root, covariance, atol=1e-10)
    np.testing.assert_allclose(weights[:, 0], covariance @ (precisions * means + share * x.T @ y))


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("linucb", {}), ("lints", {"model": "shared"}), ("collaborative", {})],
)
def test_uncertainty_returns_to_the_prior_and_no_further(timeline, name, parameters):
    rng, problem, rows = np.random.default_rng(0), Problem.of(timeline, 100), 500
    new, used = (
        begin(make_policy(name, parameters | {"inheritance": 0.5}), problem, 0) for _ in range(2)
    )
    users, arms = rng.integers(20, size=rows), rng.integers(problem.arms, size=rows)
    used.learn(Log.of(arms, rng.uniform(1, 5, rows), timeline.contexts[users], user=users))
    for _ in range(60):
        used.next_period()
        new.next_period()
    for policy in (new, used):
        policy.scores_for(np.arange(20), timeline.contexts[:20])  # A user catches up when met.
    prior, faded = new.snapshot(), used.snapshot()
    beliefs = [key for key in prior if not re.search("noise|shift\\.|by_age", key)]
    assert any("roots" in key for key in beliefs)
    for key in beliefs:
        np.testing.assert_allclose(faded[key], prior[key], atol=1e-5, err_msg=key)


@pytest.mark.parametrize("name", ["linucb", "lints", "collaborative"])
def test_forgetting_pays_where_the_best_arms_change(name):
    rng, rows = np.random.default_rng(0), 30_000
    users, items, months = (rng.integers(count, size=rows) for count in (10_000, 10, 12))
    means = rng.uniform(1.5, 4.5, (4, 10))[months // 3, items]
    times = np.datetime64("2024-01") + months
    table = pd.DataFrame({"user": users, "item": items, "time": times.astype("M8[s]")})
    table["rating"] = np.rint(rng.normal(means, 0.5)).clip(1, 5)
    env = recbandit.build(table, periods="rating-month", first_period="2024-03", repeats=True)
    assert reward(env, name, inheritance=0.1) > reward(env, name, inheritance=1.0) + 0.05


def news(chances_by_age):
    """Synthetic clicks. Twenty items come out each week, and are alike but for their age."""
    rng, rows = np.random.default_rng(0), 8000
    items = rng.integers(600, size=rows)
    weeks = items // 20 + rng.choice(len(chances_by_age), rows, p=chances_by_age)
    table = pd.DataFrame({"user": rng.integers(100, size=rows), "item": items})
    table["time"] = np.datetime64("2024-01-01", "s") + weeks * 7 * 86_400
    firsts = {"user": 100 + np.arange(600), "item": np.arange(600), "time": np.sort(table.time)[0]}
    firsts["time"] += (firsts["item"] // 20 * 7).astype("m8[D]")
    table = pd.concat([table[weeks < 30], pd.DataFrame(firsts)])
    return recbandit.build(
        table, values="clicks", reward="observed", periods="rating-week", lifetime=6
    )


@pytest.mark.parametrize("name", ["adaptive-its", "collaborative"])
def test_it_learns_the_age_at_which_items_pay(name):
    env = news([0.04, 0.04, 0.8, 0.04, 0.04, 0.04])
    log, outcomes = logged(env, name, 10**6)
    ages = (log.period - env.lifespans.arrivals[log.arm])[log.period > 10]
    assert np.mean(ages == 2) > 0.6
    rivals = [reward(env, "newest"), reward(env, "its", inherit="evidence", reward_range=0.2)]
    assert outcomes.mean_reward[0] > 1.5 * max(rivals)


def test_newest_shows_the_latest_arrivals(timeline):
    log, _ = logged(timeline, "newest", 100)
    assert (timeline.lifespans.arrivals[log.arm] == log.period).all()
