from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest

import recbandit
from recbandit import InputError
from recbandit_envs.world import stored
from support import click_log, write

CLEAN = """time,user,item,position,reward,propensity,context.age,context.device
2024-05-02T10:00:00,ann,b,1,1,0.25,30,phone
2024-05-02T10:00:00,ann,007,2,0,0.5,30,phone
2024-05-01T09:00:00,bob,7,1,0,0.125,41.5,laptop
2024-05-03T09:00:00,,b,2,1,1,,Phone
2024-05-04T09:00:00,bob,7,1,0,0.125,42.5,
"""


def rows_of(env):
    (block,) = env.log.blocks(len(env.log), len(env.feature_names))
    return block


def test_a_log_is_put_in_time_order_with_its_slates_and_contexts():
    env = recbandit.build(write({"log.csv": CLEAN}) / "log.csv")
    block = rows_of(env)
    assert env.feature_names == ["age", "device=laptop", "device=phone"]
    assert [env.arm_ids[arm] for arm in block.arms] == ["7", "b", "007", "b", "7"]
    assert (env.user_ids, block.users.tolist()) == (["bob", "ann"], [0, 1, 1, -1, 0])
    assert (block.steps.tolist(), block.positions.tolist()) == ([0, 1, 1, 2, 3], [0, 0, 1, 1, 0])
    assert block.propensities.tolist() == [0.125, 0.25, 0.5, 1, 0.125]
    expected = [[41.5, 1, 0], [30, 0, 1], [30, 0, 1], [36, 0, 1], [42.5, 0, 0]]
    assert block.contexts.tolist() == expected
    assert env.contexts.tolist() == [expected[4], expected[2]]
    assert (env.facts["rows"], env.facts["slate"], env.facts["logged_reward"]) == (5, 2, 0.4)


def as_saved():
    semicolons = CLEAN.replace(",", ";").replace("0.", "0,").replace(".5", ",5")
    yield "a.csv", "\ufeffShown in May\n\n" + semicolons.replace("\n", "\r\n") + ";;;;;;;\r\n"
    yield "b.tsv", CLEAN.replace(",", "\t").replace("T1", " 1").replace("T0", " 0")
    header = "Timestamp,User ID,Item ID,Position,Click,Propensity Score"
    yield "c.csv", CLEAN.replace("time,user,item,position,reward,propensity", header)
    yield "d.csv", CLEAN.replace(",1,0.25", ",TRUE,.25").replace(",,Phone", ",NA, Phone ")


@pytest.mark.parametrize(("name", "text"), list(as_saved()))
def test_it_is_the_same_however_it_was_saved(name, text):
    folder = write({"log.csv": CLEAN, name: text})
    assert recbandit.build(folder / name).digest == recbandit.build(folder / "log.csv").digest


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0,0.5,", "0,,", "row 3: propensity is missing"),
        ("0,0.5,", "0,NaN,", "row 3: propensity 'NaN' is missing"),
        ("0,0.5,", "0,0,", "row 3: propensity '0' is impossible"),
        ("0,0.5,", "0,50,", "row 3: propensity '50' is impossible"),
        ("0,0.5,", "0,-0.5,", "row 3: propensity '-0.5' is impossible"),
        ("0,0.5,", "0,half,", "row 3: propensity 'half' is not a number"),
        ("0,0.5,", ",0.5,", "row 3: reward is missing"),
        ("ann,007,2", "ann,,2", "row 3: item is empty"),
        ("007,2", "007,1.5", "row 3: position '1.5' is not a whole number"),
        ("007,2", "007,9", "9 positions but only 3 items"),
        ("2024-05-01T09:00:00", "", "row 4: time is missing"),
        ("41.5", "old", "row 4: column 'context.age' 'old' is not a number .*category_columns"),
        (",propensity,", ",odds,", "no propensity column .*propensity_column"),
        (",1,0.25,30,phone\n", ",0,0.25,30,phone\n", None),
    ],
)
def test_a_bad_cell_is_an_error_that_names_its_row(old, new, message):
    text = CLEAN.replace(old, new)
    if message is None:
        text, message = text.replace("2,1,1,", "2,0,1,"), "every reward is 0"
    with pytest.raises(InputError, match=message):
        recbandit.build(write({"log.csv": text}) / "log.csv", format="log")


def test_it_is_the_same_as_json_as_a_folder_and_without_a_header():
    log = click_log(300).assign(request=range(300), user=["NULL", "a", "b"] * 100)
    log["available"] = [list(range(5))] * 300
    log.to_json("log.jsonl", orient="records", lines=True, double_precision=15)
    log.to_csv("log.txt", sep="\t", header=False, index=False)
    log.assign(day=np.arange(300) // 25).to_parquet("parts", partition_cols=["day"])
    expected = recbandit.build(log)
    assert expected.user_ids == ["a", "b"]
    for source, options in (("log.jsonl", {}), ("parts", {}), ("log.txt", {"columns": list(log)})):
        assert recbandit.build(source, **options).digest == expected.digest


def test_a_context_in_json_may_be_an_object_but_not_a_list():
    log = click_log(300).round(6)
    parts = log.filter(like="context.").rename(columns=lambda name: name.partition(".")[2])
    rest = log.drop(columns=log.filter(like="context.").columns)
    rest.assign(context=parts.to_dict("records")).to_json("a.json", orient="records")
    assert recbandit.build("a.json").digest == recbandit.build(log).digest
    with pytest.raises(InputError, match=r"row 1: .* give each its own column"):
        recbandit.build(rest.assign(context=[[0.5, 2]] * 300))


def test_a_bad_propensity_deep_in_parquet_names_its_row():
    table = click_log(5000)
    table.loc[4321, "propensity"] = None
    table.to_parquet("log.parquet", row_group_size=1000)
    with pytest.raises(InputError, match=r"log\.parquet, row 4322: propensity is missing"):
        recbandit.build("log.parquet")


def test_a_column_is_context_only_if_it_is_named_as_one():
    table = click_log(200).rename(columns={"context.age": "age"}).assign(dwell=lambda t: t.reward)
    env = recbandit.build(table)
    assert env.feature_names == ["device=laptop", "device=phone"]
    assert "It did not read age and dwell" in env.facts["notes"][0]
    assert recbandit.build(table, context_columns="A*").feature_names == ["age"]
    many = recbandit.build(table, context_columns=[], category_columns="age")
    assert len(many.feature_names) == 50 and "commonest values of age" in many.facts["notes"][1]
    for name, message in (("reward", "is the log's reward"), ("agee", "did you mean 'age'")):
        with pytest.raises(InputError, match=message):
            recbandit.build(table, context_columns=name)


def test_items_that_arrive_or_retire_are_closed_otherwise_and_rare_ones_are_not():
    rng = np.random.default_rng(0)
    early = pd.DataFrame({"item": rng.choice(["a", "b", "old"], 1000), "propensity": 1 / 3})
    late = pd.DataFrame({"item": rng.choice(["a", "b", "new"], 1000), "propensity": 1 / 3})
    table = pd.concat([early, late], ignore_index=True).assign(reward=np.arange(2000) % 2)
    table.loc[[1500, 1501], ["item", "propensity"]] = "rare", 0.001
    env = recbandit.build(table)
    blocks = list(env.log.blocks(2000, 0))
    offered = [np.array(env.arm_ids)[block.masks[0]].tolist() for block in (blocks[0], blocks[-1])]
    assert offered == [["a", "b", "old", "rare"], ["a", "b", "new", "rare"]]
    assert env.open_arms.tolist() == [[True, True, True, False, True]]


def test_a_former_favourite_is_not_taken_for_retired():
    rng, favourite = np.random.default_rng(0), 1 * (np.arange(5000) >= 4000)
    items = np.where(rng.random(5000) < 0.1, rng.integers(1, 200, 5000), favourite)
    table = pd.DataFrame({"item": items, "propensity": 0.1 / 200 + 0.9 * (items == favourite)})
    assert recbandit.build(table.assign(reward=np.arange(5000) % 2)).open_arms.all()


def test_a_log_may_list_what_was_available():
    cells = {
        "available": ['["a", "b", "unseen"]', "", "", "c|b"],
        "unavailable": ["", '["a"]', "", ""],
    }
    table = pd.DataFrame({"item": list("abcc"), "reward": [0, 1, 0, 1], "propensity": 0.3} | cells)
    block = rows_of(recbandit.build(table))
    assert (1 * block.masks[block.mask_index]).tolist() == [
        [1, 1, 0],
        [0, 1, 1],
        [1, 1, 1],
        [0, 1, 1],
    ]
    with pytest.raises(
        InputError, match="row 2: item 'a' was shown, though the row's unavailable rules"
    ):
        recbandit.build(table.assign(item=list("aabc")))
    with pytest.raises(InputError, match="lost its leading zeros"):
        recbandit.build(
            table.assign(item=[1, 2, 3, 3], available="", unavailable=["03", "", "", ""])
        )


def test_rows_that_repeat_a_request_count_once():
    table = click_log(100).assign(request=np.arange(100))
    twice = recbandit.build(pd.concat([table, table[:30]]))
    assert twice.digest == recbandit.build(table).digest
    assert twice.facts["dropped"] == {"repeated": 30}
    with pytest.raises(InputError, match=r"rows 6 and 101 .* with different rewards"):
        recbandit.build(pd.concat([table, table[5:6].assign(reward=0.5)]))


def test_a_requests_rows_are_one_slate_in_any_order():
    steps = np.arange(300) // 3
    table = click_log(300).assign(request=steps, time=steps // 10, position=np.arange(300) % 3)
    block = rows_of(
        recbandit.build(table.assign(item=table.position).sample(frac=1, random_state=0))
    )
    assert (block.steps.tolist(), block.arms.tolist()) == (steps.tolist(), table.position.tolist())


def test_periods_follow_the_dates_and_items_give_titles():
    items = pd.DataFrame({"id": ["b", "c"], "title": ["Bee", "Sea"], "device": "Phone"})
    env = recbandit.build(write({"log.csv": CLEAN}) / "log.csv", periods="rating-day", items=items)
    assert env.periods == ["2024-05-01", "2024-05-02", "2024-05-03", "2024-05-04"]
    assert [(b.period, len(b.arms)) for b in env.log.blocks(5, 3)] == [
        (0, 1),
        (1, 2),
        (2, 1),
        (3, 1),
    ]
    assert (env.arm_titles, env.arm_features[2].tolist()) == (["007", "7", "Bee"], [0, 0, 1])


def test_it_is_saved_in_shards_each_of_which_is_checked(monkeypatch):
    monkeypatch.setattr(stored, "SHARD_BYTES", 10_000)
    env = recbandit.build(click_log(1000))
    env.save("log")
    assert recbandit.load("log").digest == env.digest
    (shards := sorted(Path("log").glob("rows-*/*")))[2].unlink()
    with pytest.raises(InputError, match=f"it lacks rows-.*{shards[2].name}"):
        recbandit.load("log")
    recbandit.build(click_log(50)).save("log")
    assert len(list(Path("log").glob("rows-*/*"))) == 1


def test_it_cannot_be_stepped():
    with pytest.raises(InputError, match="no reward for what it did not show"):
        gymnasium.make("recbandit_envs:RecBandit-v0", path=recbandit.build(click_log(50)))
