"""Serving by id: exploring, the decision log, feedback, and a catalogue that changes."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbandit
from recbandit import InputError
from recbandit.serving import new_users
from recbandit_tuning.artifacts.snapshots import state_digest
from support import cli, click_log, modules_loaded_by, small_shop, write

MEANS = '''
from collections import defaultdict
import numpy as np
import recbandit

class Means(recbandit.Policy):
    """Keeps what it learns in several kinds of container."""

    def start(self):
        self.arms = self.problem.arms
        self.pulls, self.totals = [1] * self.arms, np.zeros((1, self.arms))
        self.by_user = defaultdict(lambda: np.zeros(self.problem.arms))
        self.untried = set(range(self.arms))

    def select(self, context, open_arms):
        noisy = self.scores([context])[0] + self.rng.normal(size=self.arms)
        return int(np.where(open_arms, noisy, -np.inf).argmax())

    def update(self, context, arm, reward):
        self.pulls[arm] += 1
        self.totals[0, arm] += reward
        self.by_user["all"][arm] += 1
        self.untried.discard(arm)

    def scores(self, contexts):
        return (self.totals / self.pulls).repeat(len(contexts), axis=0)
'''
OWN = "served_means:Means"


@pytest.fixture(autouse=True)
def _own_policy():
    write({"served_means.py": MEANS})


@pytest.fixture(scope="module")
def shop():
    return recbandit.build(click_log(300).drop(columns=["context.age", "context.device"]))


@pytest.fixture
def counter(shop):
    """A saved policy with nothing learnt, whose pulls can be counted."""
    recbandit.run(shop, "ucb").trained.afresh().save("live")
    return recbandit.load_policy("live")


def quiet_user(env):
    return min(env.user_ids, key=lambda user: env.rated_by(env.user_rows[user]).sum())


def pulls(trained):
    return dict(zip(trained.environment.arm_ids, trained.policy._state.pulls, strict=True))


@pytest.mark.parametrize("policy", ["random", "epsilon-greedy", "lints", "dqn", OWN])
def test_each_item_is_shown_as_often_as_its_propensity_says(returning, policy):
    trained, calls = recbandit.run(returning, policy, 200, 1).trained, 800
    user, before = quiet_user(returning), state_digest(trained.policy)
    stock = trained.recommend(user, top=7).arm.tolist()
    options = {"top": 3, "explore": True, "floor": 0.3, "available": stock, "exclude": stock[0]}
    found = [trained.recommendations(user, None, None, seed=s, **options) for s in range(calls)]
    served = pd.DataFrame([row for each in found for row in each.rows], columns=found[0].columns)
    assert set(served.arm) == set(stock[1:]) and not served.duplicated(["request", "arm"]).any()
    cells = served.groupby(["rank", "arm"]).propensity.agg(["size", "min", "max"])
    assert (cells["min"] == cells["max"]).all() and cells["min"].min() >= 0.3 / 6 - 1e-12
    assert cells["min"].groupby("rank").sum().tolist() == pytest.approx([1, 1, 1])
    spread = np.sqrt(calls * cells["min"] * (1 - cells["min"]))
    assert (abs(cells["size"] - calls * cells["min"]) < 4 * spread).all()
    assert state_digest(trained.policy) == before


def test_what_is_available_is_read_however_it_is_listed(counter):
    files = {"bare.txt": "3\n1\nnew\n", "named.csv": "Stock\n\nItem ID;left\n3;5\n;\n1.0;2\n"}
    for given in (*files, [3, "1"], pd.DataFrame({"sku": [1, 3]})):
        write(files)
        assert set(counter.recommend(available=given).arm) == {"1", "3"}
    assert counter.recommend(available=[], explore=True, log="log.csv").empty
    for options, message in (
        ({"available": ["x"]}, "none of the"),
        ({"floor": 1}, "only with explore"),
    ):
        with pytest.raises(InputError, match=message):
            counter.recommend(**options)


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_a_decision_log_builds_once_its_rewards_are_there(returning, name):
    read, fill = {"csv": (pd.read_csv, "to_csv"), "parquet": (pd.read_parquet, "to_parquet")}[
        name[4:]
    ]
    trained = recbandit.run(returning, "lints", 200, 1).trained
    options = {"top": 2, "explore": True, "floor": 1, "log": name, "exclude": returning.arm_ids[:3]}
    with ThreadPoolExecutor(4) as pool:
        served = list(
            pool.map(lambda _: trained.recommend(returning.user_ids, **options), range(8))
        )
    served, log = pd.concat(served), read(name)
    assert sorted(
        zip(log.request, log["item"].astype(str), log.propensity.round(9), strict=True)
    ) == sorted(zip(served.request, served.arm, served.propensity.round(9), strict=True))
    with pytest.raises(InputError, match="reward is missing"):
        recbandit.build(name)
    assert trained.learn(name).waiting == len(log)

    getattr(log.assign(reward=1 + np.arange(len(log)) % 5), fill)(name, index=False)
    env = recbandit.build(name)
    assert recbandit.run(env, "random").effective_rows == pytest.approx(len(log))
    assert (trained.learn(name).rows, trained.learn(name).repeated) == (len(log), len(log))
    assert recbandit.run(env, "lints", seeds=1).trained.learn(name).rows == 0
    user = quiet_user(returning)
    assert not set(trained.recommend(user, top=60).arm) & set(served.arm[served.user == user])


def test_ids_stay_text_in_a_csv_log(counter):
    counter.learn(items=pd.DataFrame({"item": ["=1+1", 'a,"b"|c']}))
    counter.recommend("@me", top=7, log="log.csv", exclude="0")
    log = pd.read_csv("log.csv", dtype=str)
    assert "'=1+1" in set(log["item"]) and set(log.user) == {"'@me"}
    log.assign(reward=np.arange(6) % 2).to_csv("paid.csv", index=False)
    assert counter.learn("paid.csv").rows == 6 and pulls(counter)["=1+1"] == 1
    assert set(recbandit.build("paid.csv").arm_ids) == set(counter.environment.arm_ids) - {"0"}
    with pytest.raises(InputError, match="has other columns"):
        counter.recommend(log=write({"mine.csv": "a,b\n1,2\n"}) / "mine.csv")


def test_feedback_is_learnt_as_the_policy_itself_would_learn_it(returning):
    by_id, direct = (recbandit.run(returning, "collaborative", 50, 1).trained for _ in range(2))
    users, arms, stars = np.arange(40) % 7, np.arange(40), 1.0 + np.arange(40) % 5
    ids = {
        "User ID": np.array(returning.user_ids)[users],
        "movieId": np.array(returning.arm_ids)[arms],
    }
    by_id.learn(pd.DataFrame(ids | {"Rating": stars, "time": np.arange(40)})[::-1])
    direct.policy.learn(recbandit.Log.of(arms, stars, returning.contexts[users], user=users))
    assert state_digest(by_id.policy) == state_digest(direct.policy)


@pytest.mark.parametrize("key", ["request", "time", None])
def test_feedback_given_twice_counts_once(counter, key):
    rows = click_log(100)[["item", "reward"]].assign(user=np.arange(100) % 20)
    rows = rows.assign(**{key: np.arange(100)}) if key else rows
    assert counter.learn(rows[:60]).rows == 60
    counter.save()
    again = recbandit.load_policy("live")
    assert again.learn(rows[:60].sample(frac=1, random_state=0))[:2] == (0, 60)
    assert again.learn(rows)[:2] == (40, 60)
    assert again.learn(rows[30:90]).rows == (0 if key else 60)  # Or else it may be another day's.
    assert sum(pulls(again).values()) == (100 if key else 160)


def test_rows_with_times_are_known_again_whatever_else_changes(counter):
    day = pd.DataFrame({"user": "u", "date": "2024-05-01", "item": 3, "reward": [0, 0, None, 1]})
    assert [counter.learn(rows).rows for rows in (day, day.fillna(0), day.fillna(1))] == [3, 1, 0]
    log = click_log(200).assign(time=1.7e9 + np.arange(200) // 4)
    trained = recbandit.run(recbandit.build(log[:150]), "ucb").trained
    assert trained.learn(log[::-1]).rows == 50
    with pytest.raises(InputError, match="1 rows without a reward, and no request or time"):
        counter.learn(day[["item", "reward"]])


def test_ratings_become_likes_as_they_did_in_the_build(ratings):
    env = recbandit.build(ratings, arms=60, liked=4, reward="observed")
    trained = recbandit.run(env, "ucb", 10, 1).trained.afresh()
    for arm, column in enumerate([{"rating": 1}, {"rating": 4.5}, {"reward": 1}]):
        trained.learn([{"user": env.user_ids[0], "item": env.arm_ids[arm]} | column])
    assert trained.policy._state.totals[:3].tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("name", "save", "options"),
    [
        ("f.jsonl", lambda rows, to: rows.to_json(to, orient="records", lines=True), {}),
        ("f", lambda rows, to: rows.to_parquet(to, partition_cols=["reward"]), {}),
        (
            "f.txt",
            lambda rows, to: rows.to_csv(to, sep=" ", header=False, index=False),
            {"columns": "request,item,reward"},
        ),
    ],
)
def test_feedback_is_the_same_in_any_shape(counter, name, save, options):
    rows = pd.DataFrame({"request": range(9), "item": [0, 1, 2] * 3, "reward": [0, 1, 1] * 3})
    save(rows, name)
    assert counter.learn(name, **options).rows == counter.learn(rows).repeated == 9


@pytest.mark.parametrize(
    ("column", "options", "cells", "rewards"),
    [
        ("hours", {"unrated": -1}, [0.25, 1.5, 1e9, -1], [1, 3, 5]),
        ("action", {"event_weights": {"view": 1, "buy": 4}}, ["view", "Buy", "buy", ""], [1, 4, 4]),
    ],
)
def test_histories_and_feedback_are_valued_as_in_the_build(column, options, cells, rewards):
    log = small_shop()[0].rename(columns={"user": "person_id"})
    values = (
        2.0 ** (log.rating - 3) if column == "hours" else np.where(log.rating > 3, "buy", "view")
    )
    log = log.drop(columns="rating").assign(**{column: values})
    env = recbandit.build(log, split="none", repeats=True, **options)
    trained = recbandit.run(env, OWN, steps=9, seeds=1).trained.afresh()
    people = new_users.from_histories(env, log, {})
    np.testing.assert_allclose(
        people.contexts, env.contexts[[env.user_rows[u] for u in people.ids]]
    )
    trained.learn(
        pd.DataFrame({"person_id": 1, "item": env.arm_ids[:4], "request": range(4), column: cells})
    )
    assert trained.policy.totals[0, :4].tolist() == [*rewards, 0]


@pytest.mark.parametrize("rename", [str.upper, lambda name: name.replace(".", "_")])
def test_feedback_keeps_its_contexts_however_their_columns_are_spelt(rename):
    log = click_log(300).assign(user=1)
    run = recbandit.run(recbandit.build(log), "linucb", seeds=1)
    clean, resaved = run.trained.afresh(0), run.trained.afresh(0)
    clean.learn(log)
    resaved.learn(log.rename(columns=rename))
    assert state_digest(resaved.policy) == state_digest(clean.policy)


def test_a_new_items_tags_may_be_one_hot(returning):
    tags, found = returning.catalogue.feature_names, []
    for cells in ({"genres": [tags[:2]]}, {tag: [tag in tags[:2]] for tag in tags}, {}):
        trained = recbandit.run(returning, "ucb", steps=9, seeds=1).trained
        trained.learn(items=pd.DataFrame({"item": ["new"]} | cells))
        found.append(trained.environment.arm_features[-1].tolist())
    assert found[0] == found[1] != found[2]


def test_a_writer_takes_up_anothers_changes_and_retires_only_what_it_meant_to(counter):
    other = recbandit.load_policy("live")
    counter.learn(items=pd.DataFrame({"item": ["0", "1", "new"]}))
    other.learn(retire=["3", "4"])
    for writer in (other, counter, other):
        writer.save()
    assert set(other.recommend().arm) == {"0", "1", "2", "new"}


def test_another_table_of_the_same_few_rows_is_new_feedback(counter):
    rows = pd.DataFrame({"item": [0, 1, 0, 1], "reward": [1, 0, 0, 0]})
    assert [counter.learn(table).rows for table in (rows, rows[::-1], rows)] == [4, 4, 0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("item,reward\n1,1\n9,1\n", "row 3: item '9' is not among the policy's items"),
        ("item,reward\n1,1\n2,5\n", "row 3: reward '5' is off the policy's scale of 0 to 1"),
        ("item,reward\n1,1\n2,lots\n", "row 3: reward 'lots' is not a number"),
        ("item\n1\n", "no reward column"),
    ],
)
def test_bad_feedback_changes_nothing(counter, rows, message):
    with pytest.raises(InputError, match=message):
        counter.learn(write({"f.csv": rows}) / "f.csv", items=pd.DataFrame({"item": ["new"]}))
    assert pulls(counter) == dict.fromkeys("01234", 0)


def test_writers_to_one_policy_lose_nothing(counter):
    def teach(number):
        trained = copies[number]
        rows = {"request": [number, "shared"], "item": [f"new {number}", "0"], "reward": 1}
        trained.learn(pd.DataFrame(rows), items=pd.DataFrame({"item": [f"new {number}"]}))
        trained.save("live")

    copies = [recbandit.load_policy("live") for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(teach, range(6)))
    learnt = {item: count for item, count in pulls(recbandit.load_policy("live")).items() if count}
    assert learnt == {"0": 1} | {f"new {number}": 1 for number in range(6)}

    counter.policy.update([], 1, 1.0)  # That could not be given again to their version.
    counter.learn([{"item": 2, "reward": 0}])
    with pytest.raises(InputError, match="may have learnt from real feedback"):
        counter.save()


@pytest.mark.parametrize(
    ("policy", "options"),
    [
        *((name, {}) for name in ("popular", "thompson", "adaptive-its", "lints", "collaborative")),
        ("lints", {"model": "shared"}),
        ("dqn", {}),
        (OWN, {}),
    ],
)
def test_new_items_leave_what_was_learnt_and_can_be_learnt_too(timeline, policy, options):
    trained = recbandit.run(timeline, policy, 300, 1, **options).trained
    user, tag = timeline.user_ids[0], timeline.catalogue.feature_names[0]
    before = trained.recommend(user, top=1000).set_index("arm").score
    items = pd.DataFrame({"id": ["x", "y"], "title": ["Ex", ""], "genres": [tag, "unheard of"]})
    assert trained.learn(items=items, retire=before.index[0])[-2:] == (2, 1)
    trained.save("live")
    loaded = recbandit.load_policy("live")
    after = loaded.recommend(user, top=1000).set_index("arm")
    assert after.title[["x", "y"]].tolist() == ["Ex", "y"] and before.index[0] not in after.index
    np.testing.assert_allclose(after.score[before.index[1:]], before[1:], rtol=1e-5)
    assert not loaded.recommend(history={"x": 5, timeline.arm_ids[0]: 1}, explore=True).empty
    loaded.learn(pd.DataFrame({"user": timeline.user_ids[1:250], "item": "x", "rating": 5}))
    if policy not in ("popular", "dqn"):
        assert loaded.recommend(user, top=1000).set_index("arm").score["x"] > after.score["x"]
    with pytest.raises(InputError, match="no rewards to judge policies by"):
        recbandit.run(loaded.environment, "random")


def test_a_list_with_most_items_is_the_catalogue_and_a_retired_item_can_return(counter):
    counter.learn([{"item": 4, "reward": 1}])
    assert counter.learn(items=pd.DataFrame({"item": list("012a")}))[-2:] == (1, 2)
    assert set(counter.recommend().arm) == set("012a")
    for added in (5, 0):
        assert counter.learn(items=pd.DataFrame({"item": list("4bcde")}))[-2:] == (added, 0)
    assert pulls(counter)["4"] == 1 and len(counter.recommend()) == 9


def test_the_loop_from_the_command_line_needs_neither_ray_nor_torch(counter):
    write({"stock.txt": "0\n1\n2\n", "new.csv": "item,title\nx,Ex\n"})
    asking = ("live", "--top", 2, "--explore", "--log", "log.csv", "--available", "stock.txt")
    served = pd.read_csv(io.StringIO(cli("recommend", *asking, "--csv").stdout))
    assert served.propensity.tolist() == pytest.approx([1 / 3] * 2)
    pd.read_csv("log.csv").assign(reward=1).to_csv("paid.csv")
    loaded = modules_loaded_by("learn", "live", "paid.csv", "--items", "new.csv")
    assert not loaded & {"ray", "torch", "mlflow"}
    saved = Path("live/policy.json").read_bytes()
    assert json.loads(cli("learn", "live", "paid.csv", "--json").stdout)["repeated"] == 2
    assert Path("live/policy.json").read_bytes() == saved
    assert sum(pulls(recbandit.load_policy("live")).values()) == 2
