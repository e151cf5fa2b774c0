"""What a team would do without a bandit, and bandits that start from the history."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbandit
from recbandit import InputError, Problem
from recbandit_tuning.policies.policy import begin
from recbandit_tuning.policies.shift import PRIOR_REWARDS
from recbandit_tuning.policies.warm_start import trained_on_history
from recbandit_tuning.registry import make_policy
from support import logged, simulate, write


def test_popular_shrinks_means_by_the_analysis_of_variance(returning):
    table = pd.DataFrame(returning.history._asdict()).groupby("items")["values"]
    counts, means, total = table.size(), table.mean(), len(returning.history.users)
    within = (table.var() * (counts - 1)).sum() / (total - 60)
    among = (counts * (means - returning.history.values.mean()) ** 2).sum() / 59
    pulls = within * (total - (counts**2).sum() / total) / 59 / (among - within)
    weights = counts / (counts + pulls)
    expected = weights * means + (1 - weights) * np.average(means, weights=weights)
    policy = recbandit.run(returning, "popular", seeds=1).trained.policy
    np.testing.assert_allclose(policy.scores(returning.contexts[:1])[0], expected)


def test_popular_needs_a_history(films):
    with pytest.raises(InputError, match="needs a history"):
        recbandit.run(films, "popular")


@pytest.mark.parametrize("name", ["ucb", "its", "adaptive-its", "discounted-thompson", "lints"])
def test_a_warm_start_is_the_history_learnt_row_by_row(returning, name):
    by_hand = begin(make_policy(name, {}), Problem.of(returning, 1), 0)
    for user, arm, reward in zip(*returning.history, strict=True):
        by_hand.update(returning.contexts[user], arm, reward)
    if name == "lints":  # Its shift starts again, to track how far live rewards fall short.
        by_hand._state.posterior.shift.rewards_seen[0] = PRIOR_REWARDS
    log, _ = logged(returning, warm := make_policy(name, {}), 1)
    by_hand.learn(log)
    np.testing.assert_allclose(warm.scores(returning.contexts), by_hand.scores(returning.contexts))


@pytest.mark.parametrize("contexts", ["learned", "tags"])
def test_a_history_of_clicks_is_learnt_at_once_as_it_would_be_row_by_row(ratings, contexts):
    env = recbandit.build(ratings, liked=4, arms=20, contexts=contexts)
    by_hand = begin(make_policy("lints", {}), problem := Problem.of(env, 1))
    for log in problem.history:
        by_hand.learn(log)
    found = trained_on_history(by_hand, problem).snapshot()
    assert found.pop("state.shift.rewards_seen") == PRIOR_REWARDS
    for name, array in found.items():
        np.testing.assert_allclose(array, by_hand.snapshot()[name], 1e-8, 1e-12, err_msg=name)


@pytest.mark.parametrize(("draws", "times"), [("", 1), ("start", 4), ("learn", 4)])
def test_a_users_policy_learns_the_history_once_unless_it_draws(returning, draws, times):
    rows = []

    class Means(recbandit.Policy):
        warm_start: bool = True

        def start(self):
            self.sums = np.zeros(self.problem.arms) + (draws == "start" and self.rng.random())

        def choose(self, request, k):
            return [np.where(request.open_arms, self.sums + self.rng.random(60), -1).argmax()]

        def learn(self, log):
            rows.append(len(log))
            np.add.at(
                self.sums, log.arm, log.reward / 999 + (draws == "learn" and self.rng.random())
            )

    together = simulate(returning, Means(), 50, range(4)).regret
    assert sum(rows) == times * len(returning.history.users) + 4 * 50
    assert list(together) == [simulate(returning, Means(), 50, [s]).regret[0] for s in range(4)]


def test_a_warm_start_helps_and_personalising_beats_popular(returning):
    def reward(name, **parameters):
        return recbandit.run(returning, name, seeds=3, **parameters).mean_reward

    assert reward("lints") > max(reward("lints", warm_start=False), reward("popular")) + 0.05
    assert reward("lints", model="shared") > reward("popular") + 0.05


@pytest.mark.parametrize("model", ["per-arm", "shared"])
def test_a_history_that_promises_too_much_does_not_turn_a_policy_from_its_best_arms(
    returning, model
):
    history = returning.history
    inflated = replace(returning, history=history._replace(values=history.values + 1.5))
    fair, misled = (
        recbandit.run(env, "lints", seeds=3, model=model) for env in (returning, inflated)
    )
    assert misled.mean_reward == pytest.approx(fair.mean_reward, abs=0.01)
    scores = [run.trained.policy.scores(returning.contexts).mean() for run in (fair, misled)]
    assert scores[1] == pytest.approx(scores[0], abs=0.1)


def test_a_users_policy_starts_cold_unless_it_asks(returning):
    class Counts(recbandit.Policy):
        def start(self):
            self.rewards = 0

        def select(self, context, open_arms):
            return open_arms.argmax()

        def update(self, context, arm, reward):
            self.rewards += 1

    class OwnMeaning(Counts):
        warm_start: int = 1

    def learnt(policy, **parameters):
        return recbandit.run(returning, policy, 10, 2, **parameters).trained.policy.rewards

    assert learnt(Counts) == learnt(OwnMeaning) == 10
    assert learnt(Counts, warm_start=True) == 10 + len(returning.history.users)


OWN_FILE = """
from pathlib import Path
import numpy as np, recbandit

class OwnFile(recbandit.Policy):
    table: Path = Path("none")

    def __init__(self, table="none"):
        super().__init__(table=table)

    def select(self, context, open_arms):
        return np.flatnonzero(open_arms)[int(self.table.read_text())]

    def update(self, context, arm, reward):
        pass
"""


def test_a_users_file_and_own_constructor_survive_saving(films):
    write({"pick.txt": "3", "own_file.py": OWN_FILE})
    recbandit.run(films, "own_file:OwnFile", 10, 1, table="pick.txt").trained.save("kept")
    Path("pick.txt").unlink()
    trained = recbandit.load_policy("kept")
    for each in (trained, trained.afresh()):
        assert each.recommend(films.user_ids[0], top=1).arm.item() == films.arm_ids[3]


def test_an_agent_is_told_what_was_open_when_it_chose(returning, monkeypatch):
    logs, policy = [], make_policy("a2c", {"batch_size": 2000})
    monkeypatch.setattr(type(policy), "learn", lambda self, log: logs.append(log), raising=False)
    monkeypatch.setattr("recbandit_tuning.policies.methods._found", {})
    simulate(returning, policy, 2000, [0])
    log, is_open = logs[-1], returning.open_to(np.arange(300), 0)
    for user, arm, offered in zip(log.user, log.arm, log.open_arms, strict=True):
        np.testing.assert_array_equal(offered, is_open[user])
        is_open[user, arm] = False


def test_fixed_with_the_true_scores_is_the_oracle_and_is_saved_with_them(returning):
    truth = returning.expected_rewards(np.arange(300))
    table = pd.DataFrame(truth, returning.user_ids, returning.arm_ids).stack()
    table.rename_axis(["User ID", "item"]).rename("score").to_csv("model.csv", sep=";", decimal=",")
    result = recbandit.run(returning, "fixed", seeds=2, slate=2, scores="model.csv")
    assert result.regret == 0
    Path("model.csv").unlink()
    result.trained.save("kept")
    recbandit.load_policy("kept").save("kept")
    best = recbandit.load_policy("kept").recommend(returning.user_ids[7], top=3)
    assert best.score.tolist() == pytest.approx(sorted(truth[7, ~returning.rated_by(7)])[:-4:-1])


def test_what_a_table_of_scores_leaves_out(films):
    (a, b, c), (known, other) = films.arm_ids[:3], films.user_ids[:2]

    def best(*rows):
        scores = pd.DataFrame(rows, columns=["user", "item", "score"])
        trained = recbandit.run(films, "fixed", 1, 1, scores=scores).trained
        return [trained.recommend(user, top=2).arm.tolist() for user in (known, other)]

    assert best((None, a, -1), (None, b, -2), (known, c, -1.5)) == [[a, c], [a, b]]
    assert best((known, c, -2), (known, b, -3), ("stranger", a, 5)) == [[c, b], [a, c]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,score\nx,1\n", "scores none of the arms"),
        ("item,score\n", "scores none of the arms"),
        ("user,item,score\nx,ARM,1\n", "names none of the environment's users"),
        ("item,score\nARM,1\nARM,2\n", "two scores of item"),
        ("item,score\nARM,high\n", "row 2: score 'high' is not a number"),
        ("item,rank\nARM,1\n", "no score column"),
        (None, "is not a file"),
    ],
)
def test_a_fault_in_the_scores_is_named(films, text, message):
    write({"s.csv": text.replace("ARM", films.arm_ids[0])} if text else {})
    with pytest.raises(InputError, match=message):
        recbandit.run(films, "fixed", scores="s.csv")
