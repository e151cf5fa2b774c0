import tracemalloc

import numpy as np
import pandas as pd
import pytest

import recbandit
from recbandit import Log, Problem
from recbandit_tuning.policies.tastes import learnt_tastes
from recbandit_tuning.policies.warm_start import trained_on_history
from recbandit_tuning.registry import make_policy
from support import simulate, with_tastes


def clicks(personal, users=1500, items=120):
    """Synthetic. If `personal`, each user mostly clicks one of four kinds of item."""
    rng = np.random.default_rng(0)
    suits = np.arange(users)[:, None] % 4 == np.arange(items) % 4
    chances = np.linspace(0.03, 0.25, items) * (np.where(suits, 3, 0.3) if personal else 1)
    user, item = np.nonzero(rng.random((users, items)) < chances)
    return pd.DataFrame({"user": user, "item": item})


def reward(env, policy, **parameters):
    return simulate(env, make_policy(policy, parameters), 10**6, range(2)).mean_reward.mean()


def warm(env, **parameters):
    return trained_on_history(make_policy("collaborative", parameters), Problem.of(env, 100))


@pytest.mark.parametrize("split", ["ratings", "users"])
def test_it_personalises_clicks_for_known_users_and_for_new_ones(split):
    env = recbandit.build(clicks(True), values="clicks", reward="observed", split=split)
    assert reward(env, "collaborative") > 1.5 * reward(env, "popular")


@pytest.mark.parametrize("split", ["ratings", "users"])
def test_it_personalises_ratings_for_known_users_and_for_new_ones(split):
    env = recbandit.build(with_tastes()[0], split=split, visits=12)
    assert reward(env, "collaborative") > reward(env, "popular") + 0.6


def test_without_tastes_it_is_popular():
    env = recbandit.build(clicks(False), values="clicks", reward="observed")
    problem = Problem.of(env, 100)
    assert not learnt_tastes(problem).vectors.any()
    popular = trained_on_history(make_policy("popular", {}), problem)
    np.testing.assert_allclose(warm(env).scores(env.contexts), popular.scores(env.contexts))
    assert reward(env, "collaborative") > 0.98 * reward(env, "popular")


def test_a_users_posterior_is_that_of_bayesian_regression():
    """With the levels known exactly, nothing is approximate."""
    env, rng = recbandit.build(with_tastes()[0]), np.random.default_rng(0)
    policy, user = warm(env), 7
    tastes, (levels, shift, *_) = policy._state.tastes, policy._state.learnt
    levels.variances[:] = shift.variances[:] = 0
    arms, rewards = rng.integers(60, size=25), rng.uniform(1, 5, 25)
    policy.learn(Log.of(arms, rewards, env.contexts[[user] * 25], user=[user] * 25))

    x, noises, prior = tastes.vectors[arms], tastes.noises[arms], tastes.variances[user]
    precision = x.T @ (x / noises[:, None]) + np.eye(x.shape[1]) / prior
    evidence = x.T @ ((rewards - tastes.levels[arms]) / noises) + tastes.users[user] / prior
    vectors = np.array([np.linalg.solve(precision, evidence), tastes.users[8]])
    found = policy.scores_for(np.array([user, 8]), env.contexts[[user, 8]])
    np.testing.assert_allclose(found, tastes.levels + vectors @ tastes.vectors.T, atol=1e-4)


def test_a_stranger_is_known_by_their_history():
    table, truth = with_tastes()
    recbandit.run(recbandit.build(table), "collaborative", seeds=1).trained.save("saved")
    history = {str(item): round(truth[1, item]) for item in range(16)}
    best = recbandit.load_policy("saved").recommend(history=history, top=5)
    assert (best.arm.astype(int) % 4 == 1).all()


def test_memory_is_far_below_users_times_arms():
    rng, users, arms = np.random.default_rng(0), 4000, 8000
    table = pd.DataFrame({"user": np.arange(users).repeat(20)})
    table["item"] = rng.integers(arms // 4, size=len(table)) * 4 + table.user % 4
    env = recbandit.build(table, values="clicks", reward="observed", arms=arms)
    tracemalloc.start()
    warm(env)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * users * arms  # Half of what single precision would take.


@pytest.mark.parametrize("name", ["a2c", "dqn", "ppo"])
def test_an_agent_starts_from_the_history_unless_it_has_the_papers_preset(name):
    env = recbandit.build(with_tastes()[0], visits=8)
    popular = reward(env, "popular")
    assert reward(env, name) > popular + 0.6
    assert reward(env, name, warm_start=False) < reward(env, name) - 0.2
    assert not make_policy(name, {"preset": "paper"}).warm_start
