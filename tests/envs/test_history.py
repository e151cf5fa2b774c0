"""The split, what policies may see of it, and users who remember. All of the data is synthetic."""

from collections import Counter

import gymnasium
import numpy as np
import pandas as pd
import pytest

import recbandit
from recbandit import InputError, Log
from recbandit_envs.world.reference import reference_levels
from support import logged, with_tastes, write

ID = "recbandit_envs:RecBandit-v0"
LOG, _ = with_tastes()
IS_EARLIER = (
    LOG.groupby("user").time.rank() <= (LOG.groupby("user").time.transform("size") + 1) // 2
)


def rows(env, ratings):
    users, arms, values = ratings
    return list(
        zip(
            np.array(env.user_ids, int)[users],
            np.array(env.arm_ids, int)[arms],
            values,
            strict=True,
        )
    )


def triples(table):
    return list(table[["user", "item", "rating"]].itertuples(index=False, name=None))


def test_the_history_is_each_users_earlier_ratings_oldest_first():
    env = recbandit.build(LOG)
    assert rows(env, env.history) == triples(LOG[IS_EARLIER].sort_values("time"))
    assert rows(env, env.held_out) == triples(LOG[~IS_EARLIER].sort_values("time"))
    as_text = pd.to_datetime(LOG.time, unit="s").dt.strftime("%d %b %Y %H:%M:%S")
    for times in (as_text, LOG.time * 1000, LOG.time.rank()):
        assert recbandit.build(LOG.assign(time=times)).digest == env.digest


def test_without_times_it_is_a_share_that_no_order_of_rows_changes():
    undated = LOG.drop(columns="time")
    env = recbandit.build(undated, history=0.25)
    assert len(env.history.users) == (undated.groupby("user").size() / 4 + 0.5).astype(int).sum()
    assert recbandit.build(undated[::-1], history=0.25).digest == env.digest
    assert "at random, since the data has no times" in " ".join(env.facts["notes"])


def test_with_a_split_by_users_those_who_came_last_arrive_unknown():
    env = recbandit.build(LOG, split="users", reward="observed")
    last = set(LOG.groupby("user").time.min().nlargest(60).index)
    assert set(rows(env, env.held_out)) == set(triples(LOG[LOG.user.isin(last)]))
    log, _ = logged(env, "random", 10**5)
    assert {int(env.user_ids[user]) for user in log.user} == last
    assert not log.context.any()


def test_ratings_of_one_item_count_once_and_the_history_knows_no_later_one():
    early, late = LOG[IS_EARLIER][:1], LOG[~IS_EARLIER][:1]
    plain, after = recbandit.build(LOG, scale=[0, 5]), LOG.time.max() + 1
    for again, side in ((early, "history"), (late.assign(time=after), "held_out")):
        ((user, item, rating),) = triples(again)
        env = recbandit.build(pd.concat([LOG, again.assign(rating=0)]), scale=[0, 5])
        changed = set(rows(env, getattr(env, side))) - set(rows(plain, getattr(plain, side)))
        assert changed == {(user, item, rating / 2)}
    env = recbandit.build(pd.concat([LOG, early.assign(rating=0, time=after)]), scale=[0, 5])
    assert rows(env, env.history) == rows(plain, plain.history)
    assert "1 later ratings of an item by one user are not used." in env.facts["notes"]


def test_one_like_is_enough_and_a_click_counts_once():
    twice = recbandit.build(pd.concat([LOG, LOG.assign(rating=1)]), liked=4)
    assert twice.digest == recbandit.build(LOG, liked=4).digest
    history, later = (LOG.loc[side, ["user", "item"]] for side in (IS_EARLIER, ~IS_EARLIER))
    tables = (later, pd.concat([later, history]))
    apart, overlapping = (recbandit.build(history, held_out=t, values="clicks") for t in tables)
    assert overlapping.digest == apart.digest
    trained = recbandit.run(twice, "lints", 1, 1).trained
    once, thrice = (trained.recommend(history=pd.concat([LOG[:20]] * n)) for n in (1, 3))
    pd.testing.assert_frame_equal(once, thrice)


def test_a_column_of_durations_is_pointed_out_and_can_be_ignored():
    undated = recbandit.build(LOG.drop(columns="time")).digest
    watched = LOG.assign(time=60 * LOG.rating)
    assert "set time_column: none" in " ".join(recbandit.build(watched).facts["notes"])
    assert recbandit.build(watched, time_column="none").digest == undated
    with pytest.raises(InputError, match=r"'morning' is not a date; .* time_column: none"):
        recbandit.build(LOG.assign(time="morning"))


class Spy(recbandit.Policy):
    warm_start: bool = True

    def start(self):
        self.logs = []

    def select(self, context, open_arms):
        return open_arms.argmax()

    def learn(self, log):
        self.logs.append(log)


def seen_by_a_policy(env):
    """Its problem, the history that it is taught, and what built-in policies make of those."""
    spy = recbandit.run(env, Spy, steps=1, seeds=1).trained.policy
    problem = vars(spy.problem) | {"history": vars(Log.join(spy.logs[:-1]))}
    firsts = [
        logged(env, name, 1)[0].arm for name in ("popular", "lints") if env.open_counts.min() > 30
    ]
    return problem, env.contexts, env.feature_names, env.embedding, firsts


@pytest.mark.parametrize(
    "options",
    [{}, {"reward": "observed"}, {"liked": 4}, {"contexts": "tags"}, {"split": "users"}],
    ids=str,
)
def test_held_out_ratings_change_nothing_that_a_policy_can_see(options):
    items = pd.DataFrame({"item": range(60), "tags": [f"t{item % 4}" for item in range(60)]})
    env = recbandit.build(LOG, items=items, **options)
    later = {pair[:2] for pair in rows(env, env.held_out)}
    is_later = [pair[:2] in later for pair in triples(LOG)]
    changed = LOG.assign(rating=LOG.rating.mask(is_later, 6 - LOG.rating))
    other = recbandit.build(changed, items=items, **options)
    assert other.digest != env.digest
    np.testing.assert_equal(seen_by_a_policy(other), seen_by_a_policy(env))


def test_nor_does_which_items_a_later_table_lists():
    history, later = LOG[IS_EARLIER], LOG[~IS_EARLIER]
    others = later[later.item > 9].assign(item=lambda table: 69 - table.item)
    built = [recbandit.build(history, held_out=each, arms=50) for each in (later, others)]
    np.testing.assert_equal(*map(seen_by_a_policy, built))


def test_nor_does_a_rating_beyond_the_historys_if_the_scale_is_given():
    history, later = LOG[IS_EARLIER], LOG[~IS_EARLIER]
    tables = (later, later.assign(rating=2 * later.rating))
    built = [recbandit.build(history, held_out=each, scale=[0, 10]) for each in tables]
    np.testing.assert_equal(*map(seen_by_a_policy, built))


def test_with_repeats_the_best_arm_is_one_that_is_open():
    facts = recbandit.build(LOG, reward="observed", repeats=True).facts
    assert facts["random"] < facts["best_arm"] < facts["oracle"]


def test_a_later_table_is_not_read_as_a_shard_of_the_history():
    files = {"interactions-1.csv": LOG[IS_EARLIER], "interactions-2.csv": LOG[~IS_EARLIER]}
    folder = write({name: table.to_csv(index=False) for name, table in files.items()})
    env = recbandit.build(folder, held_out="interactions-2.csv")
    assert set(rows(env, env.history)) == set(triples(LOG[IS_EARLIER]))
    assert set(rows(env, env.held_out)) == set(triples(LOG[~IS_EARLIER]))


def test_observed_pays_only_what_users_really_gave():
    env = recbandit.build(LOG.assign(rating=LOG.rating + LOG.item / 100), reward="observed")
    log, _ = logged(env, "thompson", 10**5)
    assert set(rows(env, (log.user, log.arm, log.reward))) < set(rows(env, env.held_out))
    expected = (~IS_EARLIER).groupby(LOG.user).sum() // 2
    assert Counter(np.array(env.user_ids, int)[log.user]) == expected.to_dict()


def test_with_liked_every_other_item_is_open_and_a_miss():
    env = recbandit.build(LOG, reward="observed", liked=4, visits=7)
    log, _ = logged(env, "random", 10**5)
    likes = {pair[:2] for pair in triples(LOG[~IS_EARLIER & (LOG.rating >= 4)])}
    shown = rows(env, (log.user, log.arm, log.reward))
    assert len(shown) == 300 * 7
    assert all(reward == ((user, item) in likes) for user, item, reward in shown)
    taught = Log.join(recbandit.run(env, Spy, steps=1, seeds=1).trained.policy.logs[:-1])
    assert len(taught) == len(set(zip(taught.user, taught.arm, strict=True))) == 300 * 60
    hits = {row[:2] for row in rows(env, (taught.user, taught.arm, taught.reward)) if row[2]}
    assert hits == {pair[:2] for pair in triples(LOG[IS_EARLIER & (LOG.rating >= 4)])}


def test_a_run_is_cut_to_one_pass_and_says_so():
    env = recbandit.build(LOG, visits=3)
    printed = recbandit.run(env, "random", steps=5000, seeds=1).to_dict()
    assert (printed["steps"], printed["steps_asked"], env.facts["pass_steps"]) == (900, 5000, 900)
    assert "steps_asked" not in recbandit.run(env, "random", steps=900, seeds=1).to_dict()
    with pytest.raises(InputError, match="no user has the 80 open arms"):
        recbandit.run(env, "random", slate=40)


@pytest.mark.parametrize(("slate", "steps"), [(1, 1), (1, 1500), (3, 10**5)])
def test_reference_levels_follow_the_share_of_the_pass(slate, steps):
    env = recbandit.build(LOG, reward="observed", liked=4)
    for name in ("oracle", "random"):
        result = recbandit.run(env, name, steps, seeds=1000 if steps == 1 else 20, slate=slate)
        level = reference_levels(env, slate, result.configuration["steps"])[name]
        margin = 2 * (result.reward_high - result.mean_reward)
        assert result.mean_reward == pytest.approx(level, abs=0.03 if steps == 1 else margin / 2)


@pytest.mark.parametrize("width", [1, 7, 300])
def test_gymnasium_masks_what_a_user_has_had_and_starts_a_new_pass(width):
    env = recbandit.build(LOG, visits=7)
    vector = gymnasium.make_vec(ID, width, path=env)
    vector.reset(seed=0)
    for _ in range(2):
        is_open = np.ones((300, 60), bool)
        is_open[env.history[:2]] = False
        for _ in range(2100 // width):
            observations, info = vector.unwrapped._observe()
            users = np.abs(env.contexts - observations[:, None]).sum(axis=2).argmin(axis=1)
            np.testing.assert_array_equal(info["action_mask"], is_open[users])
            arms = info["action_mask"].argmax(axis=1)
            is_open[users, arms] = False
            vector.step(arms), vector.step(arms)  # The second only resets.
        assert (~is_open).sum() == len(env.history.users) + 2100


def test_more_episodes_than_users_still_get_what_their_masks_promise():
    env = recbandit.build(
        LOG.assign(rating=LOG.rating + 1), users=5, scale=[0, 6], reward="observed"
    )
    vector = gymnasium.make_vec(ID, 64, path=env)
    _, info = vector.reset(seed=0)
    for _ in range(30):
        arms = info["action_mask"].argmax(axis=1)
        paid = vector.step(arms)[1]
        info = vector.step(arms)[4]
    assert paid.mean() > 3


def test_an_environment_with_a_history_loads_whole():
    for options in ({"liked": 4, "split": "users"}, {"reward": "observed"}):
        env = recbandit.build(LOG, **options)
        env.save("kept")
        assert recbandit.load("kept").describe() == env.describe()
        assert len(env.catalogue.ids) == 60
