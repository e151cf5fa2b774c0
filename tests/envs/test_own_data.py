import io

import numpy as np
import pandas as pd
import pytest

import recbandit
from recbandit import InputError
from support import write

ITEMS = 'item,title,tags\n007,"Spy, The",Action|Drama\n7,Seven,Drama\nb,=1+1,Comedy\n'
EVENTS = """user,item,rating,date
ann,007,4.5,2020-01-31
ann,7,1,2021-02-01
bo,7,3,2021-03-01
bo,b,5,2020-05-01
"""
REVIEWS = EVENTS.replace("date", "review")


def build(events=EVENTS, items=ITEMS, **options):
    folder = write({"interactions.csv": events, "items.csv": items})
    return recbandit.build(folder, **options)


def test_a_table_keeps_ids_as_text():
    env = build(contexts="tags", split="none")
    assert env.arm_ids == ["7", "007", "b"]
    assert env.arm_titles == ["Seven", "Spy, The", "=1+1"]
    assert env.contexts.tolist() == [[0.75, 0, -0.25], [0, 1, 0]]
    assert env.reward.kind == "fitted"


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ";").replace("4.5", "4,5"),
        lambda text: text.replace(",", " , "),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text.rstrip(),
        lambda text: "Ratings, by user\n\n" + text,
        lambda text: text.replace("\nbo", "\n\n,,,\n  \nbo"),
        lambda text: text.replace("user,item,rating", "User ID,ITEM_ID,Rating"),
        lambda text: text.replace("\n", ",\n").replace("31,", '31,"a review,\nin two lines"'),
        lambda text: text.replace(",7,", ",7.0,"),
        lambda text: "".join(f",{line},\n" for line in text.splitlines()),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_environment(resave):
    expected = build().digest
    assert build(resave(EVENTS)).digest == expected


def test_parquet_and_dataframes_give_the_same_environment():
    events, items = (
        pd.read_csv(io.StringIO(text), dtype={"item": str}) for text in (EVENTS, ITEMS)
    )
    expected = build().digest
    items["tags"] = items.tags.str.split("|")
    events["user"] = pd.Categorical(events.user, ["ann", "bo", "unused"])
    events.to_parquet("log.parquet", row_group_size=1)
    items.to_parquet("things.parquet")
    assert recbandit.build("log.parquet", items="things.parquet").digest == expected
    assert recbandit.build(events, items=items.set_index("item")).digest == expected
    items.to_csv("lists.csv")
    assert recbandit.build(events, items="lists.csv").digest == expected


def test_named_columns_and_an_encoding():
    events = EVENTS.replace("user,item,rating", "wer,was,Größe")
    items = ITEMS.replace("item,title,tags", "nr,titel,art").replace("Seven", "Sévén")
    files = {"a.csv": events, "b.csv": items}
    options = {
        "user_column": "wer",
        "item_column": "was",
        "rating_column": "Größe",
        "items": "b.csv",
    }
    options |= {"items_id_column": "nr", "title_column": "titel", "tags_column": "art"}
    source = write(files, encoding="cp1252") / "a.csv"
    assert "Sévén" in recbandit.build(source, encoding="cp1252", **options).arm_titles
    with pytest.raises(InputError, match=r"a\.csv is not utf-8 text; .* set encoding"):
        recbandit.build(source, **options)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"events": EVENTS.replace("rating", "mark")},
            "no rating column .* rating_column, as its columns are user, item, mark",
        ),
        ({"events": EVENTS.replace("date", "rating")}, "two columns named 'rating'"),
        ({"events": REVIEWS.replace("2021-02-01", '"oops')}, "line 3: a quote is not closed"),
        ({"events": REVIEWS.replace(",2021-0", ',"')}, "line 3: a quote is not closed"),
        ({"events": ""}, "is empty"),
        ({"events": "user,item,rating\n"}, "no ratings are left"),
        ({"events": EVENTS.replace("4.5", '"1,234"')}, "row 2: rating '1,234' is ambiguous"),
        ({"items": ITEMS + "7,Again,War\n"}, "row 5: id '7' is listed twice"),
        (
            {"items": ITEMS.replace("\n7,", "\nx7,").replace("\nb,", "\nxb,")},
            "id columns may not match",
        ),
    ],
)
def test_a_fault_is_named(files, message):
    with pytest.raises(InputError, match=message):
        build(**files)


def test_quotes_can_be_ordinary_text():
    expected = build(REVIEWS).digest
    events = REVIEWS.replace(",", "\t").replace("2021-02-01", '"oops')
    assert build(events, ITEMS.replace('"Spy, The"', '"Spy'), quoted=False).digest == expected


@pytest.mark.parametrize("name", ["clicked", "rating", "value"])
def test_a_column_of_clicks_is_read_under_any_usual_name(name):
    env = build(f"user,item,{name}\na,7,1\na,b,0\nc,7,0\nc,b,0\n", values="clicks")
    assert env.facts["data_ratings"] == {"levels": [0, 1], "shares": [0.75, 0.25]}


def test_a_column_that_is_no_click_is_left_out_of_a_log_of_clicks():
    env = build("user,item,value\na,7,19.5\na,b,0\nc,007,3\n", values="clicks", reward="cosine")
    assert env.facts["data_ratings"]["shares"] == [0.5, 0.5]
    assert "and left out value. Each row is a click." in " ".join(env.facts["notes"])


def test_dates_that_could_be_read_two_ways_need_a_format():
    options = {"task": "genres", "periods": "rating-month"}
    expected = build(**options)
    assert expected.periods == ["2020-01", "2020-05", "2021-02", "2021-03"]
    frame = pd.read_csv(io.StringIO(EVENTS), dtype={"item": str}, parse_dates=["date"])
    assert build(frame.to_csv(date_format="%d %B %Y"), **options).digest == expected.digest
    for spelling in ("%d/%m/%Y", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M:%S"):
        assert build(frame.to_csv(date_format=spelling), **options).digest == expected.digest
        unclear = frame.replace(frame.date[0], frame.date[0].replace(day=2))
        with pytest.raises(InputError, match=rf'row 2: .* two ways; .*"{spelling}"'):
            build(text := unclear.to_csv(date_format=spelling), **options)
        assert build(text, time_format=spelling, **options).digest == expected.digest


def test_a_log_of_clicks_alone_gives_chances_of_a_click():
    rng = np.random.default_rng(0)
    chance = np.where(np.arange(200)[:, None] % 2 == np.arange(30) % 2, 0.7, 0.05)
    users, items = np.nonzero(rng.random(chance.shape) < chance)
    log = pd.DataFrame({"user": users, "item": items})
    tagged = pd.DataFrame({"item": range(30), "tags": ["even", "odd"] * 15})
    env = recbandit.build(log, items=tagged, values="clicks")
    assert env.reward.levels.tolist() == [0, 1]
    assert env.expected_rewards(np.arange(200)).mean() == pytest.approx(chance.mean(), abs=0.03)
    truth = chance[np.ix_(np.array(env.user_ids, int), np.array(env.arm_ids, int))]
    assert np.corrcoef(truth.ravel(), env.expected_rewards(np.arange(200)).ravel())[0, 1] > 0.8
    with pytest.raises(InputError, match="values: clicks"):
        recbandit.build(log.assign(rating=1), items=tagged)


def test_free_tags_give_features_that_tell_items_apart():
    rows = [(f"g{n}", tag, 900) for n in range(30) for tag in ("favorites", "owned")]
    rows += [(f"g{n}", ["Sci-Fi", "sci-fi", "poetry"][n % 3], 50) for n in range(30)]
    rows += [
        (f"g{n}", tag, weight) for n in range(9) for tag, weight in (("dull", 70), ("rare", 1))
    ]
    tags = pd.DataFrame(rows, columns=["work", "tag", "count"])
    items = pd.DataFrame({"id": range(30), "work": [f"g{n}" for n in range(30)]})
    log = pd.DataFrame(
        {"user": np.arange(60) % 7, "item": np.arange(60) % 30, "plays": range(1, 61)}
    )
    options = {"items": items, "tags": tags, "values": "counts", "tags_id_column": "work"}
    options["contexts"] = "tags"
    chosen = {"tags_join_column": "work", "tags_per_item": 1, "exclude_tags": ["DULL"]}
    env = recbandit.build(log, **options, **chosen)
    assert env.feature_names == ["Sci-Fi", "poetry"]
    assert "favorites, owned" in " ".join(env.facts["notes"])
    with pytest.raises(InputError, match="id columns may not match"):
        recbandit.build(log, **options)


def test_features_are_matched_by_name():
    files = {
        "users.csv": "id,a,b\nu,1,0\nv,3,4\n",
        "items.csv": "id,title,B,A\nx,X,0,2\ny,Y,1,0\nz,Z,0,0\n",
    }
    env = recbandit.build(write(files))
    assert env.expected_rewards([0, 1]).tolist() == [[5, 1], [4, 5]]
    assert env.facts["dropped"] == {"no_features": 1}
    with pytest.raises(InputError, match="'b' is in the users but not in the items"):
        recbandit.build(write({"items.csv": "id,a,c\nx,1,0\n"}))


def test_labels_as_typed_are_one_and_unclear_rows_are_refused():
    def labels(text, **options):
        return recbandit.build(write({"t.csv": text}) / "t.csv", format="labels", **options)

    assert labels("x,label\n1,Café\n2,cafe\u0301.\n3,tea\n").arm_ids == ["Café", "tea"]
    assert labels("x,label\n1,a\n2,b\n7,Sum\n").arm_ids == ["a", "b", "Sum"]
    with pytest.raises(InputError, match="is a total"):
        labels("x,label\n1,a\n2,b\n3,Total\n")
    with pytest.raises(InputError, match=r"row 2: x '3\.910' is ambiguous"):
        labels("x;label\n3.910;a\n950;b\n")
    remarked = "x,Remarks,label\n1,checked,a\n2,,b\n"
    with pytest.raises(InputError, match=r"Remarks .* list it in exclude_columns"):
        labels(remarked)
    assert labels(remarked, exclude_columns="remarks").feature_names == ["x"]
    assert labels("x;label\n3.910;a\n950;b\n", decimal=",").contexts[0] == 3910


def test_every_shard_of_features_and_labels_is_read():
    users = {"users-1.csv": "id,x,y\na,1,2\n", "users-2.csv": "Y,X,id\n4,3,b\n"}
    items = {"items-1.csv": "id,x,y\np,1,0\n", "items-2.csv": "id,x,y\nq,0,1\n"}
    env = recbandit.build(write(users | items, "f"), format="features")
    assert (env.contexts.tolist(), env.arm_ids) == ([[1, 2], [3, 4]], ["p", "q"])
    shards = {"labels-1.csv": "x,label\n1,a\n2,b\n", "labels-2.csv": "x,label\n3,c\n"}
    assert recbandit.build(write(shards, "l"), format="labels").arm_ids == ["a", "b", "c"]
    with pytest.raises(InputError, match=r"'x' is in the first shard but not in .*labels-3"):
        recbandit.build(write({"labels-3.csv": "z,label\n3,c\n"}, "l"), format="labels")


def test_shards_are_recognised_in_any_mix_of_types_and_read_in_number_order():
    shards = {"labels-10.tsv": "user_id\tx\tlabel\n9\t3\t2.0\n", "labels_about.txt": "Notes"}
    folder = write(shards | {"labels-2.csv": "user_id,x,label\n8,2,2\n"}, "l")
    for name, user in (("labels-1", 7), ("labels-2", 8)):
        pd.DataFrame({"user_id": [user], "x": 1, "label": 1}).to_parquet(f"l/{name}.parquet")
    env = recbandit.build(folder)
    assert (env.user_ids, env.arm_ids, env.feature_names) == (["7", "8", "9"], ["1", "2"], ["x"])
    pd.DataFrame({"x": [1], "label": 3}).to_parquet("l/labels_all.parquet")
    assert recbandit.build(folder).facts["notes"] == [
        "It read labels-1.parquet, labels-2.csv and labels-10.tsv.",
        "labels_all.parquet is not read.",
    ]
    with pytest.raises(InputError, match="are not numbered shards of one table"):
        recbandit.build(write({"labels_test.csv": "x,label\n1,a\n"}, "l"))
    whole = recbandit.build(write({"labels.csv": "x,label\n1,a\n2,b\n"}, "l"))
    assert whole.facts["notes"][1].startswith("labels-1.parquet is not read")


def test_a_bad_number_is_blamed_before_those_that_it_leaves_ambiguous():
    with pytest.raises(InputError, match="row 4: x 'oops' is not a number"):
        recbandit.build(write({"labels.csv": "x,label\n2.466,a\n0.5,b\noops,b\n"}))


def test_labels_pay_for_the_right_one_and_can_be_learnt():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(1000, 1, 500), "y": rng.normal(0, 1e-3, 500)})
    table["class"] = np.where(table.x > 1000, "cat", "dog")
    env = recbandit.build(table, format="labels")
    assert env.arm_ids == ["cat", "dog"]
    np.testing.assert_array_equal(env.expected_rewards(np.arange(500))[:, 0], table.x > 1000)
    assert recbandit.run(env, "lints", steps=3000, seeds=2).final_reward > 0.9
    with pytest.raises(InputError, match="needs arms with features"):
        recbandit.run(env, "lints", model="shared")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": 5}, "items"),
        ({"exclude_tags": ["new"]}, "items"),
        ({"weight_column": "w"}, "weight_column applies only with tags"),
        ({"tags": "t.csv", "tag_separator": ";"}, "tag_separator applies only without tags"),
    ],
)
def test_an_option_for_tags_is_not_ignored(options, message):
    write({"log.csv": "user,item,rating\n1,1,5\n1,2,3\n2,1,4\n2,2,1\n"})
    with pytest.raises(InputError, match=message):
        recbandit.build("log.csv", **options)
