import copy
import io
import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import recbandit
from recbandit import InputError
from recbandit.serving.new_users import kind_of
from support import cli, with_tastes, write


@pytest.fixture(scope="module")
def trained(films):
    return recbandit.run(films, "lints", steps=5000, seeds=1).trained


@pytest.mark.parametrize(
    ("name", "parameters"), [("linucb", {"model": "shared"}), ("dqn", {}), ("a2c", {})]
)
def test_a_saved_policy_chooses_the_same_in_a_new_process(films, name, parameters):
    trained = recbandit.run(films, name, steps=2000, seeds=1, **parameters).trained
    greedy = np.array(films.arm_ids)[trained.policy.scores(films.contexts).argmax(axis=1)]
    trained.save("policy")
    pd.DataFrame(films.contexts, columns=films.feature_names).iloc[:, ::-1].to_csv("contexts.csv")
    printed = cli("recommend", "policy", "--contexts", "contexts.csv", "--top", 1, "--csv").stdout
    assert pd.read_csv(io.StringIO(printed), dtype=str).arm.tolist() == greedy.tolist()
    assert len(set(greedy)) > 1


def test_a_history_gives_that_users_scores_without_what_they_rated(trained, ratings):
    history = pd.read_csv(ratings / "ratings.csv").query("userId in (3, 4)")
    new = trained.recommend(history=history, top=99)
    known = trained.recommend([3, 4], top=99)
    rated = set(zip(history.userId.astype(str), history.movieId.astype(str), strict=True))
    expected = known[[pair not in rated for pair in zip(known.user, known.arm, strict=True)]]
    assert 0 < len(new) < len(known)
    assert new.arm.tolist() == expected.arm.tolist()
    np.testing.assert_allclose(new.score, expected.score)
    own = history.query("userId == 3").drop_duplicates("movieId")
    as_dictionary = trained.recommend(history=dict(zip(own.movieId, own.rating, strict=True)))
    assert as_dictionary.arm.tolist() == trained.recommend(history=own).arm.tolist()


@pytest.mark.parametrize(
    ("header", "kind"),
    [
        (["User ID"], "user"),
        (["ID"], "user"),
        (["movieId"], "history"),
        (["item", "stars"], "history"),
    ],
)
def test_a_models_input_is_known_by_its_columns(films, header, kind):
    assert kind_of(films, header) == kind
    assert kind_of(films, [*header, *map(str.upper, films.feature_names)]) == "contexts"


def test_a_loaded_bandit_goes_on_learning_or_starts_afresh(trained, films):
    trained.save("policy")
    loaded, context = recbandit.load_policy("policy"), films.contexts[0]
    blank = loaded.afresh(seed=0)
    assert np.ptp(blank.policy.scores(films.contexts)) == 0
    worst = films.arm_ids.index(loaded.recommend(contexts=context, top=20).arm.iloc[-1])
    for policy, count in ((blank, 1), (loaded, 3000)):
        for _ in range(count):
            policy.policy.update(context, worst, 5.0)
        policy.save("further", overwrite=True)
        assert (
            recbandit.load_policy("further").recommend(contexts=context).arm[0]
            == films.arm_ids[worst]
        )


@pytest.mark.parametrize("name", ["lints", "a2c"])
@pytest.mark.parametrize("copied", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_goes_on_learning_by_itself(films, name, copied):
    original = recbandit.run(films, name, steps=600, seeds=1).trained
    twin, context = copied(original), films.contexts[:1]
    before = original.policy.scores(context)
    for _ in range(600):
        twin.policy.update(context[0], before.argmin(), 5)
    twin.save("twin")
    after = recbandit.load_policy("twin").policy.scores(context)
    np.testing.assert_array_equal(original.policy.scores(context), before)
    np.testing.assert_array_equal(twin.policy.scores(context), after)
    assert after[0, before.argmin()] > before.min()


def test_a_policy_is_saved_with_the_code_that_it_ran(films):
    source = """
import numpy as np, recbandit

class Edited(recbandit.Policy):
    def select(self, context, open_arms):
        return np.flatnonzero(open_arms)[{}]

    def update(self, context, arm, reward):
        pass
"""
    versions = {}
    for position in (0, -1):
        write({"edited.py": source.format(position)})
        versions[position] = recbandit.run(films, "edited:Edited", steps=9, seeds=1).trained
    for position, trained in versions.items():
        trained.save(f"v{position}")
    first, _ = recbandit.load_policy("v0"), recbandit.load_policy("v-1")
    first.afresh().save("v0")
    for position in versions:
        assert recbandit.load_policy(f"v{position}").recommend(1).arm[0] == films.arm_ids[position]


def test_a_policy_whose_module_cannot_be_found_runs_but_is_not_saved(films):
    class Homeless(recbandit.Policy):
        __module__ = "nowhere"

        def select(self, context, open_arms):
            return open_arms.argmax()

        def update(self, context, arm, reward):
            pass

    trained = recbandit.run(films, Homeless, steps=9, seeds=1).trained
    with pytest.raises(InputError, match="cannot find the module of nowhere:Homeless"):
        trained.save("policy")


@pytest.mark.parametrize("kind", ["user", "history", "contexts"])
def test_excluded_items_are_left_out(trained, films, kind):
    asking = {kind: {"user": 1, "history": {"1": 5}, "contexts": films.contexts[0]}[kind]}
    first, second, *rest = trained.recommend(**asking, top=5).arm
    assert trained.recommend(**asking, top=3, exclude={int(first), second}).arm.tolist() == rest


class Centred(recbandit.Policy):
    def start(self):
        self.total = 0.0

    def select(self, context, open_arms):
        return open_arms.argmax()

    def update(self, context, arm, stars):
        self.total += stars

    def learn(self, log):
        for row in zip(log.context, log.arm, log.reward - 3, strict=True):
            self.update(*row)


def test_a_users_policy_refuses_an_impossible_reward_too(films):
    first = recbandit.run(films, Centred, steps=9, seeds=1).trained.afresh()
    policy, context = copy.deepcopy(first).policy, films.contexts[0]
    with pytest.raises(InputError, match=r"scale of 0\.5 to 5"):
        policy.update(context, 0, stars=4500)
    with pytest.raises(InputError, match=r"scale of 0\.5 to 5"):
        policy.learn(recbandit.Log.of([0, 1], [5, 4500], context))
    policy.learn(recbandit.Log.of([0], [1], context))
    assert (policy.total, first.policy.total) == (-2, 0)
    assert policy.snapshot().keys() == {"total"}


def test_row_numbers_are_not_taken_for_items(trained):
    write({"history.csv": "id,user,film,stars\n1,ann,3,5\n2,ann,7,1\n"})
    with pytest.raises(InputError, match="no item column"):
        trained.recommend(history="history.csv")


def test_without_contexts_the_last_periods_open_arms_are_ranked(genres):
    recbandit.run(genres, "adaptive-its", steps=3000, seeds=1).trained.save("policy")
    rows = json.loads(cli("recommend", "policy", "--top", 99, "--json").stdout)
    assert {row["arm"] for row in rows} == set(np.array(genres.arm_ids)[genres.open_arms[-1]])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "give one of"),
        ({"user": "nobody"}, "'nobody' is not among"),
        ({"history": {"x": 3}}, "no known item"),
        ({"history": {"1": 9}}, "off the scale"),
        ({"contexts": [1.0, 2.0]}, "18 finite numbers"),
        ({"contexts": "c.csv"}, "no feature 'Adventure' column"),
        ({"user": 1, "k": 3}, "unknown key 'k'; choose from top, exclude"),
        ({"history": {"1": 3}, "k": 3}, "unknown key 'k'"),
        ({"user": 1, "top": 2.5}, "top: 2.5 should be a valid integer"),
        ({"user": 1, "decimal": ","}, "decimal says how a file is read"),
        ({"user": 1, "exclude": [7.0]}, "not the float 7.0"),
    ],
)
def test_a_mistake_is_named(trained, given, message):
    write({"c.csv": "id,Action\n1,2\n"})
    with pytest.raises(InputError, match=message):
        trained.recommend(**given)


def test_a_zero_is_no_click_where_the_build_did_not_record_its_columns():
    log = with_tastes()[0].rename(columns={"rating": "value"})
    env = recbandit.build(log.assign(value=log.value // 4), values="clicks")
    earlier = replace(env, facts={k: v for k, v in env.facts.items() if k != "columns"})
    history = log[:20].assign(value=[1, 0] * 10, user="new")
    now, before = (recbandit.run(e, "lints", 99, 1).trained for e in (env, earlier))
    scores = now.recommend(history=history).score.tolist()
    assert before.recommend(history=history).score.tolist() == scores
    assert before.recommend(history=history.assign(value=1)).score.tolist() != scores
