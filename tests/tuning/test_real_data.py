"""Regrets on the real datasets: reference values, and what the defaults promise."""

import numpy as np
import pandas as pd
import pytest

import recbandit
from recbandit_envs.building.genres import from_rating_counts

HORIZONS = (3000, 5000, 10_000, 20_000)


@pytest.fixture(scope="module")
def cinema(real):
    return recbandit.build(
        real / "ml-1m", task="genres", reward="observed", first_period=1980, last_period=2000
    )


def regrets(env, name, seeds=100, **parameters):
    runs = (recbandit.run(env, name, steps=steps, seeds=seeds, **parameters) for steps in HORIZONS)
    return np.array([run.regret for run in runs])


def tuned(env, **parameters):
    ranges = (0.5, 0.75, 1, 1.25, 1.5)
    return np.min([regrets(env, "thompson", reward_range=b, **parameters) for b in ranges], axis=0)


@pytest.mark.parametrize(
    ("name", "parameters", "expected"),
    [
        ("thompson", {}, [1412, 2210, 3880, 6355]),
        ("its", {}, [1448, 2298, 4130, 7070]),
        ("its", {"inherit": "evidence"}, [1390, 2165, 3765, 6158]),
        ("thompson", {"forget": False}, [1165, 1760, 3031, 5177]),
    ],
)
def test_regrets_match_an_independent_implementation(cinema, name, parameters, expected):
    assert (~cinema.open_arms).sum() == 42
    np.testing.assert_allclose(regrets(cinema, name, seeds=30, **parameters), expected, rtol=0.03)


@pytest.mark.slow
def test_adaptive_its_beats_thompson_even_when_that_is_tuned(cinema):
    adaptive = regrets(cinema, "adaptive-its")
    assert (adaptive < 0.45 * regrets(cinema, "thompson")).all()
    assert (adaptive < 0.9 * tuned(cinema)).all()


@pytest.mark.parametrize(
    ("name", "periods"), [("ml-100k", "release-year"), ("ml-1m-dated", "rating-month")]
)
def test_adaptive_its_wins_on_other_data(real, name, periods):
    env = recbandit.build(real / name, task="genres", reward="observed", periods=periods)
    assert (regrets(env, "adaptive-its", seeds=5) < regrets(env, "thompson", seeds=5)).all()


@pytest.mark.slow
@pytest.mark.parametrize("world", ["pooled", "permuted"])
def test_adaptive_its_is_near_the_better_extreme(real, cinema, world):
    rated = pd.read_csv(real / "ml-1m/ratings.dat", sep=":", usecols=[2, 4], header=None)
    films = pd.read_csv(
        real / "ml-1m/movies.dat", sep="::", header=None, engine="python", encoding="latin-1"
    )
    films = films.assign(year=films[1].str[-5:-1], genre=films[2].str.split("|")).explode("genre")
    joined = rated.set_axis([0, "stars"], axis=1).merge(films, on=0)
    cells = pd.MultiIndex.from_product([cinema.periods, cinema.arm_ids, range(1, 6)])
    counts = joined.value_counts(["year", "genre", "stars"]).reindex(cells, fill_value=0)
    counts, rng = counts.to_numpy(float).reshape(21, 18, 5), np.random.default_rng(0)
    years = [counts.sum(axis=0) if world == "pooled" else rng.permutation(year) for year in counts]
    env = from_rating_counts(np.array(years), np.arange(1.0, 6), cinema.arm_ids, cinema.periods, {})
    better = np.minimum(tuned(env, forget=True), tuned(env, forget=False))
    assert (regrets(env, "adaptive-its") < 1.4 * better).all()


def test_a_shared_linear_model_all_but_solves_the_papers_environment(real):
    result = recbandit.run(
        real / "paper-movielens", "lints", steps=100_000, seeds=3, model="shared"
    )
    assert result.regret <= 0.01 * 100_000


@pytest.mark.parametrize("name", ["linucb", "lints"])
def test_linear_policies_beat_the_best_single_arm(real, name):
    env = recbandit.build(real / "ml-1m", reward="cosine")
    result = recbandit.run(env, name, steps=100_000, seeds=3)
    assert result.regret / 100_000 < env.facts["oracle"] - env.facts["best_arm"]


@pytest.mark.parametrize(("reward", "gain"), [("fitted", 0.1), ("observed", 0.06)])
def test_lints_beats_popular_on_movielens_1m(real, reward, gain):
    env = recbandit.build(real / "ml-1m", reward=reward)
    lints, popular = (recbandit.run(env, name, seeds=2) for name in ("lints", "popular"))
    assert lints.mean_reward > popular.mean_reward + gain


def test_irecs_protocol_on_the_users_who_came_last_to_movielens_100k(real):
    options = {"split": "users", "liked": 4, "arms": 1682, "visits": 100}
    env = recbandit.build(real / "ml-100k", reward="observed", **options)
    assert (env.is_visitor.sum(), len(env.held_out.users)) == (189, 16_892)
    assert 100 * recbandit.run(env, "popular").mean_reward == pytest.approx(17.80, abs=0.03)
    assert 100 * recbandit.run(env, "collaborative", seeds=1).mean_reward > 25.6
