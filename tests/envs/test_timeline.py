"""Contextual environments with periods, checked against the table of ratings itself."""

import gymnasium
import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

import recbandit
from recbandit import InputError
from recbandit_envs.building import drift
from recbandit_envs.world.timeline import _open_counts
from support import logged, simulate

WEEKS = {"periods": "rating-week", "values": "clicks", "reward": "observed"}
MONTHS = {"periods": "rating-month", "first_period": "2002-01", "lifetime": 12}


@pytest.fixture(scope="module")
def clicks():
    """Ten weeks from a Monday. Some users come back to an item in a later week."""
    rng = np.random.default_rng(0)
    items = rng.integers(200, size=1500)
    hours = items * 7 + rng.exponential(200, len(items)).astype(int)
    table = pd.DataFrame({"user": rng.integers(60, size=len(items)), "item": items}).astype(str)
    return table.assign(time=pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h"))[hours < 1680]


def first_weeks(clicks, keys, first="2024-01-01"):
    return ((clicks.groupby(keys).time.min() - pd.Timestamp(first)).dt.days // 7).to_dict()


@pytest.mark.parametrize("slate", [1, 2])
def test_every_step_follows_from_the_table(clicks, slate):
    env = recbandit.build(clicks, first_period="2024-01-15", lifetime=3, **WEEKS)
    touched, arrived = (first_weeks(clicks, by, "2024-01-15") for by in (["user", "item"], "item"))
    log, _ = logged(env, "random", 10**6, slate=slate)
    users, items = np.take(env.user_ids, log.user), np.take(env.arm_ids, log.arm)

    assert env.periods[:2] == ["2024-01-15", "2024-01-22"]
    assert len(set(zip(users, items, strict=True))) == len(log)
    assert (np.diff(log.period) >= 0).all()
    assert log.reward.sum() > 10
    for user, item, week, reward in zip(users, items, log.period, log.reward, strict=True):
        assert 0 <= week - arrived[item] < 3
        assert touched.get((user, item), week) >= week
        assert reward == (touched.get((user, item)) == week)
    real = [(u, week) for (u, item), week in touched.items() if week >= 0 and item in env.arm_ids]
    came = zip(users[log.position == 0], log.period[log.position == 0], strict=True)
    assert sorted(came) == sorted(real)


@pytest.mark.parametrize("options", [{}, {"lifetime": 2}, {"reward": "fitted", "repeats": True}])
def test_open_arms_are_counted_without_listing_them(clicks, options):
    env = recbandit.build(clicks, first_period="2024-01-15", **WEEKS | options)
    users = np.arange(len(env.user_ids))
    for period in range(len(env.periods)):
        counted = _open_counts(env, users, np.full(len(users), period))
        assert (counted == env.open_to(users, period).sum(axis=1)).all()


def test_fewer_steps_thin_the_visits_evenly(clicks):
    env = recbandit.build(clicks, **WEEKS)
    whole, thin = (np.bincount(logged(env, "random", steps)[0].period) for steps in (10**6, 300))
    np.testing.assert_allclose(thin, 300 * whole / whole.sum(), atol=1)


@pytest.mark.parametrize(
    ("kind", "frequency", "form"),
    [("day", "D", "%Y-%m-%d"), ("week", "W", "%Y-%m-%d"), ("month", "M", "%Y-%m")],
)
def test_periods_are_the_calendars(clicks, kind, frequency, form):
    env = recbandit.build(clicks, **WEEKS | {"periods": f"rating-{kind}"})
    times = clicks.groupby(["user", "item"]).time.min()
    expected = pd.period_range(times.min(), times.max(), freq=frequency).start_time.strftime(form)
    assert env.periods == list(expected)


def test_the_levels_are_what_random_and_the_oracle_earn(timeline):
    for name in ("random", "oracle"):
        reward = simulate(timeline, name, 10**6, range(4)).mean_reward.mean()
        assert reward == pytest.approx(timeline.facts[name], abs=0.015)


@pytest.fixture(scope="module")
def tables(dated):
    ratings = pd.read_csv(dated / "ratings.csv")
    return ratings, pd.read_csv(dated / "movies.csv"), ratings.timestamp >= 1_009_843_200  # 2002


def test_later_ratings_reach_nothing_that_a_policy_knows(tables):
    ratings, items, is_later = tables
    changed = ratings.assign(rating=ratings.rating.mask(is_later, 5.5 - ratings.rating))
    one, other = (recbandit.build(each, items=items, **MONTHS) for each in (ratings, changed))
    assert one.arm_ids == other.arm_ids
    for name in ("contexts", "arm_features", "history", "lifespans"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name))
    assert one.digest != other.digest


def test_a_new_item_takes_its_vector_from_its_tags(timeline, tables):
    genres = tables[1].set_index("movieId").genres[list(map(int, timeline.arm_ids))].to_numpy()
    is_new = timeline.lifespans.arrivals >= 0
    tastes = pd.DataFrame(timeline.arm_features[is_new, :-1]).groupby(genres[is_new])
    assert (tastes.nunique() == 1).all(axis=None)
    assert len(tastes.first().drop_duplicates()) == tastes.ngroups > 10


def change_of_levels(env):
    """The variance over its life of an item's mean reward, on average."""
    users = np.arange(len(env.user_ids))
    levels = np.array([env.expected_rewards(users, at).mean(0) for at in range(len(env.periods))])
    return levels.var(axis=0, where=env.open_arms).mean()


def test_levels_change_only_if_the_dates_say_so(timeline, tables):
    ratings, rng = tables[0], np.random.default_rng(0)
    undated = ratings.assign(
        timestamp=ratings.groupby("movieId").timestamp.transform(rng.permutation)
    )
    assert change_of_levels(timeline) > 0.03
    assert change_of_levels(recbandit.build(undated, **MONTHS)) < 0.001


def test_the_smoother_is_gaussian_regression_under_the_likeliest_prior():
    rng, sizes = np.random.default_rng(0), np.array([0.1, 1.0])
    lags = abs(np.arange(9)[:, None] - np.arange(9))
    precisions = rng.uniform(0.5, 5, (9, 40))
    means = rng.multivariate_normal(np.zeros(9), 0.8**lags, 40).T
    means += rng.normal(size=means.shape) / np.sqrt(precisions)
    columns = [(mean, np.diag(1 / each)) for mean, each in zip(means.T, precisions.T, strict=True)]
    prior = max(
        (size * persistence**lags for size in sizes for persistence in drift.PERSISTENCES),
        key=lambda k: sum(multivariate_normal(cov=k + noise).logpdf(m) for m, noise in columns),
    )
    expected = [prior @ np.linalg.solve(prior + noise, mean) for mean, noise in columns]
    np.testing.assert_allclose(drift.smoothed(means, precisions, sizes).T, expected, atol=1e-9)


def test_ratios_of_clicks_are_kept_only_where_they_are_real():
    rng, expected = np.random.default_rng(0), np.full(2000, 5.0)
    assert (drift.shrunken_ratios(rng.poisson(expected), expected) == 1).all()
    counts = rng.poisson(expected * rng.gamma(3, 1 / 3, 2000))
    np.testing.assert_allclose(drift.shrunken_ratios(counts, expected), (counts + 3) / 8, rtol=0.15)


@pytest.mark.parametrize("reward", ["fitted", "observed"])
def test_it_opens_as_it_was_saved(clicks, reward):
    env = recbandit.build(clicks, first_period="2024-01-15", **WEEKS | {"reward": reward})
    env.save("saved")
    ours, loaded = (logged(each, "newest", 500)[0] for each in (env, recbandit.load("saved")))
    np.testing.assert_array_equal([ours.arm, ours.reward], [loaded.arm, loaded.reward])


def test_gymnasium_goes_through_the_periods_and_starts_again(clicks):
    built = recbandit.build(clicks, lifetime=3, **WEEKS)
    env, periods = gymnasium.make("recbandit_envs:RecBandit-v0", path=built, horizon=100), []
    env.reset(seed=0)
    for _ in range(200):
        _, info = env.reset()
        assert not (info["action_mask"].astype(bool) & ~built.open_arms[info["period"]]).any()
        env.step(info["action_mask"].argmax())
        periods.append(info["period"])
    assert set(periods) == set(range(10))
    assert 1 <= np.count_nonzero(np.diff(periods) < 0) <= 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lifetime": 3}, "lifetime applies only with periods"),
        ({"periods": "rating-week", "visits": 5}, "visits applies only with no periods"),
        ({"periods": "release-year"}, "only with task: genres"),
        ({"periods": "rating-month", "first_period": "2024-01-15"}, "such as 2000 or 2000-06"),
        ({"periods": "rating-week", "first_period": "2030"}, "first_period"),
        ({"periods": "rating-week", "time_column": "none"}, "time"),
    ],
)
def test_a_mistake_is_named(clicks, options, message):
    with pytest.raises(InputError, match=message):
        recbandit.build(clicks, values="clicks", **options)
