"""The policies without contexts, against their equations."""

import numpy as np
import pytest

import recbandit
from recbandit import InputError, Log, Problem, Request
from recbandit_tuning.policies.policy import begin
from recbandit_tuning.registry import make_policy
from support import by_period

NOBODY = np.zeros(0)


def begun(name, arms=2, **parameters):
    problem = Problem.of(by_period([[3] * arms], 1, 5), 1000)
    return begin(make_policy(name, parameters), problem, 0)


def shares(policy, draws=40_000, open_arms=None):
    arms = policy.problem.arms
    chosen = [policy.select(NOBODY, open_arms) for _ in range(draws)]
    return np.bincount(chosen, minlength=arms) / draws


def chance_of_beating(mean, variance, other_mean, other_variance):
    from scipy.stats import norm

    return norm.cdf((mean - other_mean) / np.sqrt(variance + other_variance))


@pytest.mark.parametrize("inherit", ["mean", "evidence"])
def test_its_draws_from_the_stated_distribution(inherit):
    x, periods = 0.4, [([5, 4, 4], [2]), ([1], []), ([], [3, 5]), ([4], [5, 4])]
    policy = begun("its", inheritance=x, inherit=inherit)
    history, weight = np.zeros(2), np.zeros(2)
    for rewards in periods:
        for arm, paid in enumerate(rewards):
            for reward in paid:
                policy.update(NOBODY, arm, reward)
        n, total = np.array([(len(paid), sum(paid)) for paid in rewards]).T
        mu = (total + weight * history) / (n + weight)
        mean = (1 - weight) * mu + weight * history if inherit == "mean" else mu
        variance = 4**2 / (4 * (n + weight))
        assert policy.scores(np.zeros((1, 0)))[0] == pytest.approx(mean)
        expected = chance_of_beating(mean[0], variance[0], mean[1], variance[1])
        assert shares(policy)[0] == pytest.approx(expected, abs=0.008)
        policy.next_period()
        history, weight = mean, np.full(2, x) if inherit == "mean" else x * (weight + n)


def test_its_without_inheritance_is_exactly_thompson(genres):
    its = recbandit.run(genres, "its", steps=3000, seeds=3, inheritance=0)
    np.testing.assert_array_equal(
        its.regrets, recbandit.run(genres, "thompson", steps=3000, seeds=3).regrets
    )


def test_thompson_pulls_each_open_arm_once_in_each_period():
    policy, open_arms = begun("thompson", arms=5), np.array([1, 1, 0, 1, 1], bool)
    for _ in range(2):
        chosen = []
        for _ in range(4):
            chosen.append(policy.select(NOBODY, open_arms))
            policy.update(NOBODY, chosen[-1], 5.0)
        assert sorted(chosen) == [0, 1, 3, 4]
        policy.next_period()


def test_beta_thompson_draws_from_betas():
    policy = begun("beta-thompson", threshold=4)
    for reward in (4, 5, 3):
        policy.update(NOBODY, 0, reward)
    assert shares(policy)[0] == pytest.approx(3 / 5, abs=0.008)  # P(Beta(3, 2) > uniform)

    weighted = begun("beta-thompson")
    weighted.learn(Log.of([0] * 20_000, [4] * 20_000))
    assert weighted.scores(np.zeros((1, 0)))[0, 0] == pytest.approx(0.75, abs=0.01)


def test_ucb_and_epsilon_greedy_follow_their_formulas():
    rng, ucb, greedy = (
        np.random.default_rng(0),
        begun("ucb", 3),
        begun("epsilon-greedy", 3, epsilon=0.3),
    )
    pulls, totals = np.zeros((2, 3))
    for t in range(200):
        arm = ucb.select(NOBODY)
        if t >= 3:
            assert arm == np.argmax(totals / pulls + 4 * np.sqrt(2 * np.log(t + 1) / pulls))
        reward = rng.uniform(1, 3 + arm)
        pulls[arm] += 1
        totals[arm] += reward
        ucb.update(NOBODY, arm, reward), greedy.update(NOBODY, arm, reward)
    assert shares(greedy) == pytest.approx([0.1, 0.1, 0.8], abs=0.008)


def test_a_forgotten_arm_returns_to_the_prior_and_no_further():
    policy = begun("discounted-thompson", discount=0.9)
    policy.learn(Log.of([0] * 50, [5] * 50))
    policy.learn(Log.of([1] * 20_000, [4] * 20_000))
    expected = chance_of_beating(3, 4, (4 * 10 + 3) / 11, 4 / 11)
    assert shares(policy)[0] == pytest.approx(expected, abs=0.008)


def test_a_long_closed_arm_keeps_a_bounded_prior():
    rng, adaptive, its = np.random.default_rng(0), begun("adaptive-its", 3), begun("its", 3)
    for period in range(1000):
        arms = np.repeat([0, 1, 2] if period == 0 else [1, 2], 20)
        rewards = rng.normal(3, 0.5, 3)[arms] + rng.normal(0, 0.5, len(arms))
        for policy in (adaptive, its):
            policy.learn(Log.of(arms, rewards.clip(1, 5)))
            policy.next_period()
    assert 1 / 2.1 < adaptive._state.beliefs.history_weight[0] < 10
    assert its._state.beliefs.spreads[0] == pytest.approx(0.3**-0.5)
    assert 1 < its._state.beliefs.centres[0] < 5


def test_adaptive_its_inherits_what_lasts():
    rng = np.random.default_rng(0)
    means = rng.uniform(0.2, 0.8, 8)
    inherited = [
        recbandit.run(by_period(table), "adaptive-its", steps=20_000, seeds=5)
        .logs["inheritance"]
        .mean
        for table in ([means] * 20, [rng.permutation(means) for _ in range(20)])
    ]
    assert inherited[0][0] == 0
    assert inherited[0][-1] > 0.8 > 0.2 > inherited[1][-1]


def test_ties_are_broken_fairly_among_open_arms():
    assert shares(begun("random", 4), open_arms=[1, 0, 1, 1]) == pytest.approx(
        [1 / 3, 0, 1 / 3, 1 / 3], abs=0.008
    )


def test_a_nan_score_is_an_error():
    policy = begun("thompson")
    policy._state.beliefs.centres[1] = np.nan
    with pytest.raises(FloatingPointError, match="NaN"):
        policy.select(NOBODY)
    with pytest.raises(FloatingPointError, match="NaN"):
        policy.choose(Request(-1, NOBODY, np.ones(2, bool)), 2)


@pytest.mark.parametrize("name", ["thompson", "a2c"])
@pytest.mark.parametrize("feedback", [(2, 1), (-1, 1), (0.5, 1), ("x", 1), (0, None), (0, np.nan)])
def test_bad_feedback_is_refused(name, feedback):
    with pytest.raises(InputError, match="give a position from 0 to 1, and a reward on the"):
        begun(name).update(NOBODY, *feedback)


@pytest.mark.parametrize("name", ["thompson", "ucb", "lints", "dqn"])
@pytest.mark.parametrize("reward", [4500, 5.01, 0, -np.inf])
def test_an_impossible_reward_changes_nothing(name, reward):
    policy = begun(name)
    before = policy.snapshot()
    with pytest.raises(InputError, match="scale of 1 to 5"):
        policy.update(NOBODY, 0, reward)
    with pytest.raises(InputError, match="scale of 1 to 5"):
        policy.learn(Log.of([0, 1], [5, reward]))
    np.testing.assert_equal(policy.snapshot(), before)


@pytest.mark.parametrize("name", ["thompson", "its", "adaptive-its", "ucb", "epsilon-greedy"])
def test_an_untried_arm_scores_as_an_average_one(name):
    policy = begun(name, 4)
    assert policy.scores(NOBODY[None]).tolist() == [[3.0] * 4]
    policy.update(NOBODY, 0, 1.5)
    assert policy.scores(NOBODY[None]).tolist() == [[1.5, 2.25, 2.25, 2.25]]
    policy.update(NOBODY, 1, 4.5)
    assert policy.scores(NOBODY[None]).tolist() == [[1.5, 4.5, 3.0, 3.0]]


@pytest.mark.parametrize(
    "name",
    ["ucb", "beta-thompson", "thompson", "its", "adaptive-its", "discounted-thompson", "lints"],
)
def test_defaults_follow_the_scale(name):
    chances = np.random.default_rng(0).uniform(0.1, 0.9, (3, 5))
    clicks = recbandit.run(by_period(chances), name, steps=900, seeds=3)
    stars = recbandit.run(by_period(2 + 8 * chances, 2, 10), name, steps=900, seeds=3)
    assert stars.regret == pytest.approx(8 * clicks.regret, rel=0.02)
