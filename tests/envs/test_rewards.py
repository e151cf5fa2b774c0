import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import recbandit
from recbandit_envs.building.calibration import cosine_reward, noisy_ratings
from recbandit_envs.world.traffic import Traffic
from recbandit_envs.world.visits import pay_each

FORMULAS = {
    "movielens": lambda c: np.clip(np.ceil(2 + 10 * c) / 2, 0.5, 5),
    "imdb": lambda c: np.clip(np.round(9 * np.sqrt((1 + c) / 2)), 1, 10),
    "imdb-text": lambda c: np.maximum(np.ceil(10 * np.sqrt((1 + c) / 2)), 1),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_a_staircase_equals_the_papers_formula(name):
    cosines = np.append(np.random.default_rng(0).uniform(-1, 1, 100_000), [-1, 0, 0.5, 1])
    reward = cosine_reward(name, np.eye(2), np.eye(2), {})
    np.testing.assert_array_equal(reward.means[reward.grade(cosines)], FORMULAS[name](cosines))


def test_reference_levels_equal_a_direct_calculation(films):
    lengths = np.outer(*(np.linalg.norm(x, axis=1) for x in (films.contexts, films.arm_features)))
    table = FORMULAS["movielens"]((films.contexts @ films.arm_features.T / lengths).round(12))
    expected = [table.mean(), table.mean(axis=0).max(), table.max(axis=1).mean()]
    assert [films.facts[name] for name in ("random", "best_arm", "oracle")] == pytest.approx(
        expected
    )


def test_a_calibrated_reward_follows_the_datas_ratings(ratings):
    facts = recbandit.build(ratings, reward="cosine", formula="calibrated").facts
    shares = pd.read_csv(ratings / "ratings.csv").rating.value_counts(normalize=True).sort_index()
    np.testing.assert_allclose(facts["simulated_ratings"]["shares"], shares, atol=0.005)


@pytest.mark.parametrize(
    ("levels", "noise"), [([1, 2, 3, 4, 5], 0.85), ([0, 1], 0.2), ([1, 2, 9], 0.01)]
)
def test_noise_leaves_each_grades_mean_where_it_belongs(levels, noise):
    chances = noisy_ratings(np.array(levels, float), noise)
    expected = np.linspace(levels[0], levels[-1], len(chances))
    np.testing.assert_allclose(chances @ levels, expected, atol=1e-6)


def test_fitted_rewards_average_to_their_exact_expectation(ratings):
    env = recbandit.build(ratings, users=1, arms=3, repeats=True)
    visits = Traffic(env, np.random.default_rng(0)).draw(200_000)
    fidelity = env.facts["fidelity"]
    for arm, expected in enumerate(env.expected_rewards([0])[0]):
        paid = pay_each(visits, np.arange(200_000), 0, np.full(200_000, arm))
        assert set(paid) <= set(np.arange(1, 11) / 2)
        assert paid.mean() == pytest.approx(expected, abs=0.006)
        assert paid.std() <= fidelity["rmse"] * 1.02
    assert fidelity["rmse"] < fidelity["bias_rmse"] < fidelity["mean_rmse"]


def test_fidelity_finds_nothing_in_noise():
    """Held-out ratings that leaked into the contexts or the fit would be predicted."""
    rng = np.random.default_rng(0)
    log = pd.DataFrame(
        {"user": rng.integers(3000, size=20_000), "item": rng.integers(40, size=20_000)}
    )
    log = log.drop_duplicates()
    log = pd.concat([log.assign(rating=rng.integers(1, 6, len(log)))] * 2)
    items = pd.DataFrame({"item": range(40), "tags": [f"t{n % 9}" for n in range(40)]})
    for reward in ("cosine", "fitted"):
        fidelity = recbandit.build(log, items=items, reward=reward).facts["fidelity"]
        assert abs(fidelity["correlation"] or 0) < 0.07
        assert fidelity["mean_rmse"] == pytest.approx(2**0.5, abs=0.05)


def test_a_large_environment_never_holds_users_by_arms(films):
    rng = np.random.default_rng(0)
    contexts, arms = rng.normal(size=(100_000, 18)), rng.random((10_000, 18))
    large = replace(
        films,
        user_ids=[""] * len(contexts),
        contexts=contexts,
        arm_ids=[""] * len(arms),
        arm_features=arms,
        reward=cosine_reward("movielens", contexts, arms, {}),
        open_arms=np.ones((1, len(arms)), bool),
    )
    recbandit.run(films, "thompson", steps=10, seeds=1)
    tracemalloc.start()
    result = recbandit.run(large, "thompson", steps=1000, seeds=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.regret > 0
    assert peak < 100e6
