"""Estimates on logs, against calculations that share no code with them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import recbandit
from recbandit import InputError
from recbandit_envs.core import real_log
from recbandit_tuning.conditions import Conditions
from recbandit_tuning.evaluation.evaluator import evaluate
from recbandit_tuning.evaluation.evidence import evaluator_for
from recbandit_tuning.evaluation.intervals import clopper_pearson
from recbandit_tuning.policies.linear import LinearPolicy
from recbandit_tuning.registry import BUILT_IN, make_policy
from support import click_log


@pytest.fixture(scope="module")
def clicks():
    return recbandit.build(click_log(6000).assign(user=np.arange(6000) % 500))


class ByDevice(recbandit.Policy):
    def select(self, context, open_arms):
        return int(context[1])

    def update(self, context, arm, reward):
        pass


class Witness(recbandit.Policy):
    """Notes how many rows it had learnt at each choice."""

    def start(self):
        self.rewards, self.known = [], []

    def choose(self, request, k):
        self.known.append(len(self.rewards))
        return np.flatnonzero(request.open_arms)[:k]

    def update(self, context, arm, reward):
        self.rewards.append(reward)


class BatchWitness(Witness):
    def learn(self, log):
        self.rewards += log.reward.tolist()


def choices(env, policy, seed=0, **conditions):
    shown = []
    watches = {seed: lambda log, _: shown.append(log.arm)}
    evaluate(evaluator_for(env, Conditions(len(env.log), **conditions)), policy, [seed], watches)
    return np.concatenate(shown)


def test_the_estimates_of_a_fixed_rule_are_the_textbook_ones():
    table = click_log(20_000, skew=1.0)
    result = recbandit.run(recbandit.build(table), ByDevice, seeds=2)
    weights = (table["item"] == (table["context.device"] == "laptop")) / table.propensity
    assert result.mean_reward == pytest.approx(np.average(table.reward, weights=weights))
    assert result.effective_rows == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert (result.mean_weight, result.logged_reward) == pytest.approx(
        (weights.mean(), table.reward.mean())
    )
    assert result.final_reward == pytest.approx(
        np.average(table.reward[-2000:], weights=weights[-2000:])
    )
    margin = 1.96 * np.sqrt(0.3 * 0.7 / result.effective_rows)
    assert (result.reward_high - result.reward_low) / 2 == pytest.approx(margin, rel=0.15)
    assert result.doubly_robust_low < 0.3 < result.doubly_robust_high
    assert "regret" not in result.to_dict() and result.to_dict()["steps"] == 20_000


def test_the_interval_is_clopper_and_pearsons():
    for clicks in (0, 3, 40):
        exact = stats.binomtest(clicks, 40).proportion_ci()
        assert np.array(clopper_pearson(clicks / 40, 40)) == pytest.approx(np.array(exact))


@pytest.mark.parametrize("kind", [Witness, BatchWitness])
@pytest.mark.parametrize("every", [1, 7, 100])
def test_a_policy_has_learnt_only_earlier_slates(monkeypatch, kind, every):
    monkeypatch.setattr(real_log, "BLOCK_ROWS", 50)
    table = click_log(600).assign(position=np.arange(600) % 3 + 1)
    table["context.age"] = np.arange(600)  # So that each row is a request of its own.
    policy = recbandit.run(recbandit.build(table), kind, seeds=1, update_every=every).trained.policy
    assert policy.known == [row // (3 * every) * 3 * every for row in range(600)]
    assert policy.rewards == table.reward.tolist()


def slates_of_two(rows, **options):
    """In two slates of three, both rows have the same context."""
    table = click_log(rows, **options).assign(position=np.arange(rows) % 2)
    firsts, contexts = (
        np.arange(rows) - (np.arange(rows) % 6 % 2) * (np.arange(rows) % 6 < 4),
        table.filter(like="context"),
    )
    return table.assign(**contexts.iloc[firsts].reset_index(drop=True))


def test_a_policy_chooses_once_for_the_rows_of_one_request():
    table = slates_of_two(600)
    policy = recbandit.run(recbandit.build(table), Witness, seeds=1).trained.policy
    assert (
        len(policy.known)
        == len(table.filter(like="context").assign(at=table.index // 2).drop_duplicates())
        < 410
    )


def test_a_compiled_policy_chooses_as_its_own_methods_do(monkeypatch):
    """The bounds that speed up a long log are taken often here, and must change no choice."""
    monkeypatch.setattr(real_log, "BLOCK_ROWS", 500)
    table = slates_of_two(3000, arms=12, skew=1)
    env, policy = recbandit.build(table), make_policy("linucb", {})
    found = choices(env, policy)
    assert np.isfinite(policy._state.ratios).all()
    twin, expected = recbandit.run(env, "linucb", 1, 1).trained.afresh().policy, []
    for block in env.log.blocks(3000, 3):
        for row in range(0, len(block.arms), 2):
            for position in (0, 1):
                request = recbandit.Request(-1, block.contexts[row + position], block.masks[0])
                expected.append(twin.choose(request, 2)[position])
            twin.learn(block.log(row, row + 2))
    assert found[300:].tolist() == expected[300:]  # Before that, untried arms tie.


@pytest.mark.parametrize("name", sorted(set(BUILT_IN) - {"oracle", "rllib", "fixed", "a2c", "ppo"}))
def test_every_policy_is_estimated_and_only_those_that_draw_differ_by_seed(clicks, name):
    policy, evaluator = make_policy(name, {}), evaluator_for(clicks, Conditions(6000))
    outcomes = evaluate(evaluator, policy, [0, 1])
    assert np.array_equal(*outcomes.tallies) == evaluator.is_repeatable(policy)
    if evaluator.is_repeatable(policy):  # Had it really run on another seed, it would weigh alike.
        other = evaluator._run(policy, 1, None, 6000)
        np.testing.assert_array_equal(other.tallies[0, ..., :-1], outcomes.tallies[0, ..., :-1])
    result = recbandit.run(clicks, name, seeds=3)
    truth = 0.3 if isinstance(policy, LinearPolicy) else None
    assert result.mean_weight == pytest.approx(1, abs=0.1)
    assert result.reward_high > (0.27 if truth else 0.13) and result.reward_low < (truth or 0.3)


def test_ties_and_epsilon_have_exact_chances(clicks):
    result = recbandit.run(clicks, "random", seeds=1)
    assert (result.mean_reward, result.effective_rows) == pytest.approx(
        (result.logged_reward, 6000)
    )
    greedy = recbandit.run(clicks, "epsilon-greedy", seeds=1, epsilon=0.5)
    assert greedy.effective_rows == pytest.approx(6000 / (5 * (0.6**2 + 4 * 0.1**2)), rel=0.05)


def test_effective_rows_are_those_of_the_weights_averaged_over_seeds(clicks):
    shown = [choices(clicks, make_policy("thompson", {}), seed) for seed in range(20)]
    weights = 5 * np.mean(shown == clicks.log.rows.arms, axis=0)
    found = recbandit.run(clicks, "thompson", seeds=20).effective_rows
    assert found == pytest.approx(weights.sum() ** 2 / (weights @ weights), rel=0.1)


@pytest.mark.parametrize("skew", [0, 2])
def test_intervals_cover_the_truth_of_rare_clicks(skew):
    pd.DataFrame({"item": [0], "score": [1]}).to_csv("first.csv", index=False)
    covered = []
    for seed in range(60):
        env = recbandit.build(click_log(5000, seed, arms=20, rate=0.005, lift=1, skew=skew))
        r = recbandit.run(env, "fixed", seeds=1, scores="first.csv")
        bounds = (r.reward_low, r.reward_high), (r.doubly_robust_low, r.doubly_robust_high)
        covered.append([low <= 0.005 <= high for low, high in bounds])
    assert (np.mean(covered, axis=0) >= 0.93).all()


def test_the_doubly_robust_interval_is_narrower_where_rewards_are_predictable():
    table = click_log(20_000)
    table["reward"] = table["context.age"] / 10 + table.reward
    result = recbandit.run(recbandit.build(table), ByDevice, seeds=1)
    assert result.doubly_robust_low < 4.85 + 0.3 < result.doubly_robust_high
    widths = (
        result.doubly_robust_high - result.doubly_robust_low,
        result.reward_high - result.reward_low,
    )
    assert widths[0] < 0.6 * widths[1]


def test_intervals_are_over_users_whose_rows_are_alike():
    table = click_log(20_000).assign(user=np.arange(20_000) % 50)
    table["reward"] = table.user % 2
    result = recbandit.run(recbandit.build(table), "random", seeds=1)
    assert result.reward_high - result.reward_low > 2 * 1.96 * np.sqrt(0.25 / 50)


def test_choices_that_the_log_never_made_may_pay_anything():
    table = click_log(20_000)
    table = table[(table["item"] != 1) | (table["context.device"] == "phone")]
    table = table.assign(propensity=np.where(table["context.device"] == "phone", 0.2, 0.25))
    result = recbandit.run(recbandit.build(table), ByDevice, seeds=1)
    assert result.mean_weight == pytest.approx(5 / 9, abs=0.03)
    assert result.reward_low < 0.3 * 5 / 9 and result.reward_high > 0.3 * 5 / 9 + 0.4


def test_periods_reach_the_policy():
    table = click_log(4000).assign(time=1.7e9 + 100 * np.arange(4000))
    env = recbandit.build(table, periods="rating-day")
    inherited = recbandit.run(env, "adaptive-its", seeds=1).logs["inheritance"].mean
    assert len(inherited) == len(env.periods) == 6 and inherited[-1] > 0


def test_what_a_log_cannot_do_is_refused(clicks):
    for policy, options, message in (
        ("oracle", {}, "needs the reward of any arm"),
        ("random", {"slate": 2}, "the log has slates of 1"),
        ("random", {"log_file": "log.csv"}, "shows nothing"),
    ):
        with pytest.raises(InputError, match=message):
            recbandit.run(clicks, policy, **options)
    assert recbandit.run(clicks, "random", 1000).effective_rows == pytest.approx(1000)


class Coin(recbandit.Policy):
    """Counts its choices, and takes the first open arm three times in four."""

    def start(self):
        self.choices = np.zeros(1)

    def select(self, context, open_arms):
        self.choices += 1
        return int(np.flatnonzero(open_arms)[int(self.rng.random() < 0.25)])

    def update(self, context, arm, reward):
        pass


@pytest.mark.parametrize("policy", ["epsilon-greedy", "thompson", "dqn", Coin])
def test_a_runs_log_builds_as_it_is_and_changes_nothing_of_the_run(returning, policy):
    kept = recbandit.run(returning, policy, 150, 1, slate=2, log_file="log.parquet")
    assert kept.regret == recbandit.run(returning, policy, 150, 1, slate=2).regret
    env, table = recbandit.build("log.parquet"), pd.read_parquet("log.parquet")
    assert (env.feature_names, env.facts["rows"]) == (returning.feature_names, 300)
    if policy is Coin:
        assert kept.trained.policy.choices == 300
        assert set(table.propensity[table.position == 0].round(0)) == {0, 1}
        assert table.propensity[table.position == 0].mean() == pytest.approx(0.625, abs=0.06)


def test_a_random_runs_log_has_exact_propensities_and_says_what_was_closed(returning):
    recbandit.run(returning, "random", seeds=1, log_file="log.csv")
    env = recbandit.build("log.csv")
    for block in env.log.blocks(len(env.log), len(env.feature_names)):
        assert block.propensities == pytest.approx(1 / block.masks[block.mask_index].sum(axis=1))
    assert recbandit.run(env, "popular").mean_weight == pytest.approx(1, abs=0.3)


def test_a_thompson_runs_log_weighs_each_arm_rightly(genres):
    recbandit.run(genres, "thompson", 20_000, 1, log_file="log.parquet", forget=True)
    env = recbandit.build("log.parquet")
    assert env.periods == genres.periods
    result, truth = (
        recbandit.run(env, "random"),
        recbandit.run(genres, "random", 20_000).mean_reward,
    )
    assert result.mean_weight == pytest.approx(1, abs=0.05)
    assert result.reward_low < truth < result.reward_high
