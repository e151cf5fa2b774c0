"""Codes, outliers, amounts, events and damaged ids."""

import numpy as np
import pandas as pd
import pytest

import recbandit
from recbandit import InputError
from support import shuffled, small_shop, write

LOG, ITEMS = small_shop()
AMOUNTS = np.random.default_rng(0).lognormal(0, 1.5, len(LOG))


def build(log, **options):
    source = log if options.pop("as_is", False) else write({"log.csv": log.to_csv()}) / "log.csv"
    return recbandit.build(source, items=ITEMS, reward="cosine", **options)


def changed(column, value, rows=(5,)):
    return LOG.assign(**{column: LOG[column].astype(object).mask(LOG.index.isin(rows), value)})


@pytest.mark.parametrize(
    ("cell", "code"), [(-1, -1), (99.0, "99"), ("?", "?"), ("NULL", None), ("", "")]
)
def test_rows_that_are_not_rated_are_refused_or_dropped_and_counted(cell, code):
    log = changed("rating", cell, range(5, 60))
    with pytest.raises(InputError, match=r"row 7: rating .* unrated"):
        build(log)
    env = build(log, unrated=[code])
    assert env.facts["dropped"] == {"unrated": 55}
    assert env.digest == build(LOG.drop(range(5, 60))).digest


@pytest.mark.parametrize("stray", [99, 9, -999, 45])
def test_one_stray_rating_is_named(stray):
    with pytest.raises(InputError, match=rf"row 7: rating '{stray}' .* 1 to 5; .*unrated.*scale"):
        build(changed("rating", stray))
    assert build(changed("rating", stray), scale=[-1000, 100]).facts["dropped"] == {}


@pytest.mark.parametrize(
    "values",
    [
        [0, 1, 5],
        [-1, 1],
        [-1, 0, 1],
        [1] * 50 + [10],
        [0] * 9 + list(range(1, 11)),
        [0, 20, 40, 60, 80, 100],
        np.random.default_rng(0).normal(0, 5, 99),
        np.random.default_rng(0).beta(0.2, 3, 99),
    ],
)
def test_other_scales_are_not_taken_for_faults(values):
    env = build(LOG.assign(rating=np.resize(values, len(LOG))))
    assert env.feedback.high == pytest.approx(max(values), rel=1e-3)


def test_a_common_zero_is_pointed_out():
    notes = build(changed("rating", 0, range(150))).facts["notes"]
    assert f"{150 / len(LOG):.0%} of the ratings are 0. If that means no" in " ".join(notes)


@pytest.mark.parametrize("unit", [1e-4, 1, 3.6e6])
def test_amounts_go_by_doublings_whatever_their_unit(unit):
    log = LOG.assign(rating=AMOUNTS * unit)
    if unit >= 1:
        with pytest.raises(InputError, match=r"row \d+: .* set values: counts"):
            build(log)
    options = {"values": "counts", "split": "none"}
    env = recbandit.build(log, **options)
    rated = env.held_out
    pairs = zip(
        np.array(env.user_ids, int)[rated.users],
        np.array(env.arm_ids, int)[rated.items],
        strict=True,
    )
    amounts = log.set_index(["user", "item"]).rating[list(pairs)].to_numpy()
    expected = np.floor(np.log2(amounts / env.facts["unit"])).clip(0) + 1
    np.testing.assert_array_equal(rated.values, expected)
    assert (expected == 1).mean() < 0.15


def test_one_huge_amount_rates_as_the_highest_of_the_rest():
    plays = LOG.rename(columns={"rating": "plays"}).assign(plays=np.ceil(AMOUNTS))
    top, huge = (
        plays.assign(plays=plays.plays.mask(LOG.index == 5, n)) for n in (plays.plays.max(), 1e9)
    )
    assert build(huge).digest == build(top).digest == build(top, values="counts").digest


def test_a_return_can_be_dropped_and_a_further_play_takes_nothing_away():
    plays, options = LOG.assign(rating=2**LOG.rating), {"values": "counts", "split": "none"}
    more = pd.concat([plays, plays.assign(rating=1), plays[:7].assign(rating=-plays.rating)])
    with pytest.raises(InputError, match="set unrated: negative"):
        recbandit.build(more, **options)
    env = recbandit.build(more, unrated="negative", **options)
    assert env.facts["dropped"] == {"unrated": 7}
    assert sorted(env.held_out.values) == sorted(LOG.rating + 1)


@pytest.mark.parametrize("cell", [2, -1, ""])
def test_one_odd_cell_does_not_turn_misses_into_clicks(cell):
    log = LOG.assign(rating=(LOG.rating // 5).astype(object).mask(LOG.index == 5, cell))
    with pytest.raises(InputError, match="row 7: rating"):
        build(log, values="clicks")
    shares = build(log, values="clicks", unrated=[cell]).facts["data_ratings"]["shares"]
    assert shares[1] == pytest.approx((LOG.rating.drop(5) == 5).mean())


@pytest.fixture(scope="module")
def events():
    """Everyone views items 0 to 4, often. Half buy item 5, and few others view it."""
    rng = np.random.default_rng(0)
    rows = [(u, i, "view") for u in range(200) for i in rng.integers(5, size=12)]
    rows += [(u, 5, e) for u in range(0, 200, 2) for e in ("view", "view", "view", "Purchase")]
    rows += [(u, 6, "scroll") for u in range(30)]
    return pd.DataFrame(rows, columns=["visitorid", "itemid", "event"])


def test_a_purchase_can_outweigh_a_view(events):
    advice = r"event_weights, such as \{view: 1, Purchase: 2, scroll: 3\}.* values: clicks"
    with pytest.raises(InputError, match=advice):
        recbandit.build(events)
    with pytest.raises(InputError, match="no event is 'buy'; others are 'Purchase' and 'scroll'"):
        recbandit.build(events, event_weights={"view": 1, "buy": 5})

    weights = {"view": 1, "purchase": 5}
    env = recbandit.build(events, event_weights=weights, split="none", repeats=True)
    assert env.facts["dropped"] == {"other_event": 30}
    heaviest = events.assign(w=events.event.str.lower().map(weights)).groupby(
        ["itemid", "visitorid"]
    )
    truth = (heaviest.w.max().groupby("itemid").sum() / 200)[list(map(int, env.arm_ids))]
    np.testing.assert_allclose(env.expected_rewards(np.arange(200)).mean(axis=0), truth, atol=0.1)
    assert (env.facts["best_arm_title"], env.reward.levels.tolist()) == ("5", [0, 1, 5])


def test_the_weights_unit_changes_nothing_else():
    rng = np.random.default_rng(0)
    users, items = np.nonzero(
        rng.random((300, 40))
        < np.where(np.arange(300)[:, None] % 2 == np.arange(40) % 2, 0.5, 0.03)
    )
    log = pd.DataFrame(
        {"user": users, "item": items, "event": rng.choice(["a", "a", "b"], len(users))}
    )
    gains = []
    for table, size in ((log, 1), (log, 64), (shuffled(log, 0), 1)):
        env = recbandit.build(
            table, event_weights={"a": size, "b": 4 * size}, reward="observed", visits=3
        )
        ours, popular = (recbandit.run(env, name, seeds=2) for name in ("collaborative", "popular"))
        gains.append(ours.mean_reward / popular.mean_reward)
    assert gains[0] > 1.5 and gains[1] == pytest.approx(gains[0], rel=0.02) and gains[2] < 1.15


@pytest.mark.parametrize("cell", ["NULL", "", r"\N", "nan", "None", "#N/A"])
def test_rows_without_an_id_are_dropped_and_counted(cell):
    log = changed("user", cell, range(9)).assign(item=changed("item", cell, [20]).item)
    env = build(log)
    assert env.facts["dropped"] == {"no_user": 9, "no_item": 1}
    assert env.digest == build(LOG.drop([*range(9), 20])).digest


def test_a_listed_item_may_be_called_na():
    log, items = (table.replace({"item": {3: "NA"}}) for table in (LOG, ITEMS))
    assert "NA" in recbandit.build(log, items=items, reward="cosine").arm_ids


BIG = LOG.user * 7_919_123_456_789_123 + 10**18


@pytest.mark.parametrize(
    "users",
    [
        (LOG.user + 1_234_970_000_000).map("{:.5E}".format),
        (LOG.user + 1_234_970_000_000).map("{:.5E}".format).str.replace(".", ","),
        (LOG.user + 12_345_600).map("{:g}".format),
        BIG.astype(float),
        BIG.map("{:.1f}".format),
        BIG // 10**4 * 10**4,
        BIG // 10**4 * 10,
        BIG.astype(float).astype(int),
        (LOG.user * 1000 + 1_234_560).map("{:.4e}".format),
    ],
)
def test_ids_that_lost_digits_are_refused(users):
    with pytest.raises(InputError, match=r"row 2: user '1.* has lost digits"):
        build(LOG.assign(user=users))


def test_floats_too_narrow_for_their_ids_are_refused():
    with pytest.raises(InputError, match="has lost digits"):
        build(LOG.assign(user=(LOG.user + 2**24).astype("float32")), as_is=True)


@pytest.mark.parametrize(
    "spell",
    [
        float,
        "{:.2f}".format,
        "{:.18e}".format,
        lambda n: np.format_float_scientific(n, trim="-"),
        lambda n: np.format_float_scientific(n, trim="0").replace("e+0", "E"),
    ],
)
def test_ids_that_kept_every_digit_are_restored(spell):
    log = LOG.assign(user=LOG.user * 100_000)
    assert build(log.assign(user=log.user.map(spell))).user_ids == build(log).user_ids


def test_ids_that_only_look_like_floats_are_text():
    for users in (
        BIG,
        BIG // 4096 * 4096,
        BIG // 10**6 * 10**6,
        "12e" + LOG.user.astype(str),
        "1." + LOG.user.astype(str),
    ):
        assert set(build(LOG.assign(user=users)).user_ids) == set(users.astype(str))
