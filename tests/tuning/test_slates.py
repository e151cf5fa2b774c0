"""Slates, closed arms and logs, against direct calculations."""

from collections import Counter
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recbandit
from recbandit import InputError, Log, Problem, Request
from recbandit_envs.core.compiled import kernel
from recbandit_envs.world import environment
from recbandit_envs.world.reference import reference_levels
from recbandit_tuning.contract import environments
from recbandit_tuning.policies.best_arms import Scoreboard, best_arms
from recbandit_tuning.policies.policy import begin
from recbandit_tuning.registry import BUILT_IN, make_policy
from support import by_period, logged, simulate, write

ENVIRONMENTS = environments()
EVERYTHING = ENVIRONMENTS["contexts, periods and each user's closed arms"]
RETURNING = ENVIRONMENTS["a history, and users who remember"]


def assert_exact(env, log, outcomes, slate):
    """Replay a log against the truth, one step at a time, beside an oracle with its own memory."""
    steps, regret, reward = outcomes.steps[0, -1], 0.0, 0.0
    assert np.unique(log.step).tolist() == list(range(steps))
    ours = np.full((len(env.user_ids), len(env.arm_ids)), env.held_out is None)
    if env.held_out:
        ours[env.held_out[:2]] = True
    if env.history:
        ours[env.history[:2]] = False
    oracles = ours.copy()
    for step in range(steps):
        rows = log[log.step == step]
        user, in_period = rows.user[0], env.open_arms[rows.period[0]]
        is_open = in_period & ours[user]
        assert rows.position.tolist() == list(range(min(slate, is_open.sum())))
        assert len(set(rows.arm)) == len(rows)
        assert is_open[rows.arm].all()
        assert (rows.context == env.contexts[user]).all()
        expected = env.expected_rewards([user])[0]
        np.testing.assert_array_equal(rows.reward, expected[rows.arm])  # These have no noise.
        best = np.where(in_period & oracles[user], expected, -np.inf).argsort()[-len(rows) :]
        regret += expected[best].mean() - expected[rows.arm].mean()
        reward += rows.reward.mean()
        if env.visits:
            ours[user, rows.arm] = oracles[user, best] = False
    assert (outcomes.regret[0], outcomes.total_reward[0, -1]) == pytest.approx((regret, reward))


class Remembers(recbandit.Policy):
    """Shows each user the arms that it has shown them least."""

    def start(self):
        self.shown, self.logs = np.zeros((self.problem.users, self.problem.arms)), []

    def choose(self, request, k):
        return np.where(request.open_arms, self.shown[request.user], np.inf).argsort()[:k]

    def learn(self, log):
        self.logs.append(log)
        np.add.at(self.shown, (log.user, log.arm), 1)


class LastOpen(recbandit.Policy):
    def select(self, context, open_arms):
        return np.flatnonzero(open_arms)[-1]

    def update(self, context, arm, reward):
        pass


@pytest.mark.parametrize("policy", [*(n for n in BUILT_IN if n != "rllib"), Remembers, LastOpen])
@pytest.mark.parametrize(("slate", "update_every"), [(1, 1), (3, 1), (4, 23)])
def test_regret_is_exact_with_closed_arms_memory_slates_and_delay(policy, slate, update_every):
    chosen = policy if isinstance(policy, str) else policy()
    if policy == "fixed":
        chosen = make_policy(policy, {"scores": write({"s.csv": "item,score\na,1\n2,2"}) / "s.csv"})
    for env in (RETURNING,) if policy == "popular" else (EVERYTHING, RETURNING):
        log, outcomes = logged(env, chosen, 600, slate=slate, update_every=update_every)
        assert_exact(env, log, outcomes, slate)
        assert (outcomes.regret[0] == 0) == (policy == "oracle")


@pytest.mark.parametrize("algorithm", ["PPO", "DQN", "APPO", "IMPALA"])
def test_so_it_is_for_stock_algorithms(ray_cluster, algorithm):
    policy = make_policy("rllib", {"algorithm": algorithm, "batch_size": 256})
    assert_exact(EVERYTHING, *logged(EVERYTHING, policy, 500, slate=4), slate=4)


@pytest.mark.parametrize("runners", [0, 2])
def test_a_stock_algorithm_never_repeats_an_arm_on_any_runner(ray_cluster, runners):
    policy = make_policy("rllib", {"batch_size": 128, "env_runners": runners})
    assert_exact(RETURNING, *logged(RETURNING, policy, 160, slate=2), slate=2)


def test_users_are_known_where_there_is_no_table_of_grades(monkeypatch):
    monkeypatch.setattr(environment, "TABLE_CELLS", 10)
    for env in map(replace, (EVERYTHING, RETURNING)):
        assert not env.has_grade_table
        assert_exact(env, *logged(env, Remembers(), 300, slate=2), slate=2)


@pytest.mark.parametrize("update_every", [1, 7, 1000])
def test_a_policy_learns_from_the_whole_log_in_order(update_every):
    policy = Remembers()
    log, _ = logged(EVERYTHING, policy, 200, slate=3, update_every=update_every)
    np.testing.assert_equal(vars(Log.join(policy.logs)), vars(log))
    assert all(len(set(part.period)) == 1 for part in policy.logs)
    assert max(len(set(part.step)) for part in policy.logs) == min(update_every, 50)


def test_a_slate_of_all_arms_has_no_regret_and_independent_noise():
    log, outcomes = logged(by_period([[0.1, 0.5, 0.7, 0.5]]), "random", 20_000, slate=4)
    assert outcomes.regret[0] == 0
    paid = log.reward[np.lexsort([log.arm, log.step])].reshape(-1, 4)
    assert paid.mean(axis=0) == pytest.approx([0.1, 0.5, 0.7, 0.5], abs=0.012)
    np.testing.assert_allclose(np.corrcoef(paid.T), np.eye(4), atol=0.025)


@pytest.mark.parametrize("slate", [1, 3])
def test_reference_levels_are_what_the_oracle_and_random_choices_earn(slate):
    levels = reference_levels(EVERYTHING, slate)
    for name in ("oracle", "random"):
        earned = simulate(EVERYTHING, name, 400_000, [0], slate=slate).mean_reward[0]
        assert earned == pytest.approx(levels[name], abs=0.01)


@pytest.mark.parametrize("name", ["lints", "linucb", "a2c", "dqn", "ppo"])
def test_policies_learn_to_personalise_slates(films, name):
    levels = reference_levels(films, 4)
    result = recbandit.run(films, name, steps=12_000, seeds=1, slate=4)
    assert result.final_reward > (levels["best_arm"] + levels["oracle"]) / 2


@kernel
def slates(scores, open_arms, k, count, rng):
    board = Scoreboard(scores, np.empty(len(scores)), np.empty(len(scores), np.int64))
    found = np.empty((count, k), np.int64)
    for slate in found:
        best_arms(board, open_arms, rng, slate)
    return found


@given(st.lists(st.tuples(st.sampled_from([-np.inf, 0, 1, 2.5, np.inf]), st.booleans())), st.data())
def test_a_slate_has_the_highest_open_scores_in_order(arms, data):
    scores, is_open = map(np.array, zip(*arms, (1.0, True), strict=True))
    k = data.draw(st.integers(1, is_open.sum()))
    (slate,) = slates(scores, is_open, k, 1, np.random.default_rng(0))
    assert is_open[slate].all()
    assert len(set(slate)) == k
    assert scores[slate].tolist() == sorted(scores[is_open], reverse=True)[:k]


def test_every_order_of_tied_arms_is_as_likely():
    scores = np.array([1.0, 2, 0, 2, 1, 2, 1])
    found = slates(scores, np.ones(7, bool), 5, 72_000, np.random.default_rng(0))
    counts = Counter(map(tuple, found.tolist()))
    orders = [a + b for a in permutations([1, 3, 5]) for b in permutations([0, 4, 6], 2)]
    assert counts == pytest.approx(dict.fromkeys(orders, 2000), rel=0.08)


def test_an_actor_draws_a_slate_without_replacement(films):
    agent = begin(make_policy("a2c", {}), Problem.of(films, 100), 0)
    agent.weights += np.random.default_rng(1).normal(0, 0.3, len(agent.weights)).astype("f")
    request = Request(0, films.contexts[0], np.arange(20) < 3)
    chances = agent.scores(films.contexts[:1])[0, :3]
    chances /= chances.sum()
    counts = Counter(tuple(agent.choose(request, 2)) for _ in range(10_000))
    for first, second in permutations(range(3), 2):
        expected = chances[first] * chances[second] / (1 - chances[first])
        assert counts[first, second] / 10_000 == pytest.approx(expected, abs=0.015)

    shown = np.tile(request.open_arms, (3, 1))
    columns = {"step": [0, 0, 1], "position": [0, 1, 0], "open_arms": shown}
    agent.learn(Log.of([2, 0, 1], [3, 4, 5], films.contexts[[0, 0, 1]], **columns))
    left = agent.snapshot()["waiting.open_arms"]
    assert [np.flatnonzero(row).tolist() for row in left] == [[0, 1, 2], [0, 1], [0, 1, 2]]


@pytest.mark.parametrize("slate", [[0, 0], [0], [0, 1, 3], [0, 2], [0.0, 1.0], 0, None, [[0, 1]]])
def test_only_a_slate_of_different_open_arms_is_accepted(slate):
    policy = type("Stubborn", (LastOpen,), {"choose": lambda self, request, k: slate})()
    with pytest.raises(ValueError, match="Stubborn chose"):
        simulate(by_period([[0.5, 0.5, np.nan, 0.5]]), policy, 10, [0], slate=2)


@pytest.mark.parametrize("name", ["lints", "dqn", LastOpen])
def test_a_bad_request_or_log_is_refused_and_changes_nothing(films, name):
    policy = make_policy(name, {}) if isinstance(name, str) else name()
    begin(policy, Problem.of(films, 100), 0)
    before, good = policy.snapshot(), Request(0, films.contexts[0], np.arange(20) < 3)
    for request, k, message in (
        (good, 4, "cannot choose 4 arms where 3 are open"),
        (good._replace(user=300), 1, "user 300 is not"),
        (good._replace(context=np.full(18, np.inf)), 1, "not finite"),
        (good._replace(open_arms=[True]), 1, "open_arms has 20 values"),
    ):
        with pytest.raises(InputError, match=message):
            policy.choose(request, k)
    columns = {"arm": [0, 1], "reward": [3, 4], "context": films.contexts[:2], "user": [0, -1]}
    for column, values in (
        *(("arm", [0, 20]), ("arm", [0, 0.5]), ("user", [0, 300]), ("user", ["a", "b"])),
        *(("reward", [3, np.nan]), ("reward", [3]), ("context", np.zeros((2, 3)))),
    ):
        with pytest.raises(InputError, match=f"'s {column} (must be|has shape)"):
            policy.learn(Log.of(**columns | {column: values}))
    with pytest.raises(InputError, match="spans periods"):
        policy.learn(Log.of(**columns, period=[0, 1]))
    with pytest.raises(InputError, match="not a dict"):
        policy.learn(columns)
    policy.learn(Log.of([], []))
    np.testing.assert_equal(policy.snapshot(), before)
    policy.learn(Log.of([0, 1], 4, films.contexts[3], user=3))
