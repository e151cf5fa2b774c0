"""The self-tuning fits, against direct calculations, on synthetic data and on noise."""

import numpy as np
import pandas as pd
import pytest

import recbandit
from recbandit_envs.building import dense_core, popularity, posteriors, variational
from recbandit_envs.building.posteriors import FixedSide, Gaussians
from recbandit_envs.building.shrinkage import shrunken_means
from recbandit_envs.building.variational import RANK, by_row
from recbandit_envs.core.history import Interactions
from support import shuffled, with_tastes


def headroom(env):
    return (env.facts["oracle"] - env.facts["best_arm"]) / np.ptp(env.scale)


@pytest.mark.parametrize("implicit", [False, True])
@pytest.mark.parametrize("factors", [0, 3, RANK])
def test_half_a_sweep_is_a_bayesian_regression_on_uncertain_inputs(implicit, factors):
    rng = np.random.default_rng(0)
    is_listed = rng.random((3, 900)) < 0.7  # More than one block of ratings in a row.
    table = rng.normal(size=is_listed.shape) * is_listed
    items = Gaussians(rng.normal(size=(900, factors + 1)), rng.random((900, factors + 1)))
    prior, by_item, by_user = (
        Gaussians(*rng.random((2, factors + 1))),
        rng.random(900),
        rng.random(3),
    )
    matrix = by_row(Interactions(*is_listed.nonzero(), table[is_listed]), table.shape)
    found, errors = posteriors.regress(
        matrix, FixedSide.of(items, by_item, implicit), prior, by_user
    )

    for user in range(3):
        w = by_item * (is_listed[user] | implicit)
        x, y = (
            np.column_stack([items.means[:, :-1], np.ones(900)]),
            table[user] - items.means[:, -1],
        )
        *spreads, bias_spread = posteriors.UNCERTAINTY_SHARE * w @ items.variances
        moments = x.T * w @ x + np.diag([*spreads, 0])
        precision = by_user[user] * moments + np.diag(1 / prior.variances)
        target = by_user[user] * x.T @ (w * y) + prior.means / prior.variances
        mean, variance = np.linalg.solve(precision, target), 1 / precision.diagonal()
        np.testing.assert_allclose([found.means[user], found.variances[user]], [mean, variance])
        unsure = mean[:-1] ** 2 @ spreads + bias_spread + variance @ moments.diagonal()
        assert errors[user] == pytest.approx(w @ (y - x @ mean) ** 2 + unsure)


KINDS = {
    "stars": (lambda log: log, {}),
    "continuous": (lambda log: log.assign(rating=7 * log.rating + log.index % 97 / 50), {}),
    "counts": (lambda log: log.assign(rating=4**log.rating), {"values": "counts"}),
    "impressions": (lambda log: log.assign(rating=log.rating // 4), {"values": "clicks"}),
    "likes": (lambda log: log, {"liked": 4}),
    "clicks": (lambda log: log[log.rating >= 4].drop(columns="rating"), {"values": "clicks"}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_it_finds_tastes_in_small_data_and_none_in_noise(kind):
    (log, truth), (convert, options) = with_tastes(), KINDS[kind]
    env = recbandit.build(convert(log), **options)
    truth = truth[np.ix_(np.array(env.user_ids, int), np.array(env.arm_ids, int))]
    fitted = env.expected_rewards(np.arange(len(truth)))
    assert np.corrcoef(truth.ravel(), fitted.ravel())[0, 1] > 0.7
    assert headroom(env) > 0.1
    assert env.facts["fidelity"]["rmse"] < env.facts["fidelity"]["bias_rmse"]
    for seed in range(3):
        assert headroom(recbandit.build(shuffled(convert(log), seed), **options)) < 0.0125


@pytest.mark.parametrize("options", [{}, {"liked": 4}], ids=str)
def test_a_fit_that_starts_from_a_dense_core_is_as_good(monkeypatch, options):
    log = with_tastes()[0]
    whole = recbandit.build(log, **options).facts["fidelity"]["rmse"]
    for module in (dense_core, variational):
        monkeypatch.setattr(module, "LARGE_RATINGS", len(log) // 3)
    for name, least in {"USERS": 1, "ITEMS": 45, "RATINGS": 1, "RATINGS_PER_USER": 1}.items():
        monkeypatch.setattr(dense_core, f"LEAST_{name}", least)
    # The rows' new orders keep the cache from answering.
    env, other = (recbandit.build(rows, **options) for rows in (log[::-1], log.sort_values("time")))
    assert env.digest == other.digest
    assert 0 < abs(env.facts["fidelity"]["rmse"] / whole - 1) < 0.02
    assert headroom(recbandit.build(shuffled(log[::-1], 0), **options)) < 0.0125


def test_with_too_many_ratings_the_least_rated_items_are_left_out_but_no_arm(monkeypatch):
    log = with_tastes()[0].query("user < 300 - 4 * item")
    monkeypatch.setattr(popularity, "MOST_FITTED_RATINGS", 1500)
    env = recbandit.build(log, arms=["0", "59"], split="none", repeats=True)
    counts = log.item.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    others = counts.drop([0, 59])
    kept = {0, 59, *others.index[others.cumsum() <= 1500 - counts[[0, 59]].sum()]}
    assert set(env.embedding.items) == kept
    assert f"The reward is fitted to {len(kept)} items" in " ".join(env.facts["notes"])
    assert env.facts["arm_ratings"] == counts[[0, 59]].tolist()


def test_a_rare_click_stays_as_rare_as_in_the_log():
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((600, 80)) < 0.6)
    log = pd.DataFrame({"user": users, "item": items, "clicked": rng.random(len(users)) < 0.007})
    facts = recbandit.build(log, values="clicks").facts
    assert [facts["random"], facts["oracle"]] == pytest.approx([log.clicked.mean()] * 2, rel=0.05)


def test_a_cell_is_shrunken_as_far_as_the_true_variances_would_have_it():
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 60, (80, 40)).astype(float)
    truth = rng.normal(0, 0.2, counts.shape)
    means = truth + rng.normal(0, counts**-0.5)
    found = shrunken_means(counts, counts * means, counts * means**2 + counts - 1)
    ideal = means * 0.04 / (0.04 + 1 / counts)
    assert np.std(found - truth) < 1.05 * np.std(ideal - truth) < 0.75 * np.std(means - truth)


def test_genres_keep_a_real_drift_and_lose_one_that_is_luck(ratings, genres):
    assert headroom(recbandit.build(ratings, task="genres")) > 0.4 * headroom(genres) > 0.01
    items = pd.DataFrame({"item": range(60), "tags": [f"t{item % 4}" for item in range(60)]})
    monthly = {"items": items, "task": "genres", "periods": "rating-month"}
    log = with_tastes()[0].assign(time=lambda log: 10**9 + 200 * (log.time - 10**9))  # At random.
    assert headroom(recbandit.build(log, reward="observed", **monthly)) > 0.02
    assert headroom(recbandit.build(log, **monthly)) == pytest.approx(0)
