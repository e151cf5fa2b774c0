"""The same data, in each shape that a tool or a person gives it, is the same environment."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbandit
from recbandit import InputError
from recbandit_envs.files import lines
from support import small_shop, write

LOG, ITEMS = small_shop()
JOINED = LOG.merge(ITEMS)
ONE_HOT = ITEMS.tags.str.get_dummies()
UNTAGGED = ITEMS.drop(columns="tags")


def seen(source, **options):
    """The first paper's environment shows every rating and tag, and is quick to build."""
    env = recbandit.build(source, reward="cosine", **options)
    return env.digest, env.user_ids, env.arm_ids, env.arm_titles, env.feature_names


@pytest.fixture
def clean():
    write({"items.csv": ITEMS.to_csv(index=False)})
    return seen(LOG, items=ITEMS)


def text(table=LOG, separator=",", header=True):
    return table.to_csv(index=False, header=header, sep="\x01").replace("\x01", separator)


def json_lines(table=LOG):
    return table.to_json(orient="records", lines=True)


NAMES = ["user", "item", "rating"]
NESTED = "".join(
    json.dumps({"user": {"id": user}, "item": str(item) if user % 2 else item, "rating": rating})
    + "\n"
    for user, item, rating in LOG.to_numpy().tolist()
)


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        *(("log.txt", text(separator=mark), {"separator": mark}) for mark in (" ", "¦", "<SEP>")),
        ("log.dat", text(separator="::"), {}),
        *(("log.txt", text(LOG, s, False), {"columns": NAMES}) for s in (",", "\t", " ", "::")),
        ("log.txt", "# A comment\n\n" + text(header=False), {"columns": "user, item, rating"}),
        ("log.csv", text(), {"columns": NAMES}),
        ("log.csv", "Ratings of 2024\nuid,iid,r\n" + text(header=False), {"columns": NAMES}),
        ("log.txt", LOG.to_csv(sep=" ", index_label=False), {"columns": ["row", *NAMES]}),
        ("log.csv", "sep=,\n" + text(header=False).replace("\n", ",\n"), {"columns": NAMES}),
        ("log.csv", text(LOG, "~~").encode("utf-16"), {"separator": "~~", "encoding": "utf-16"}),
        ("log.jsonl", json_lines(), {}),
        ("log.json.gz", gzip.compress(json_lines(LOG.astype(float)).encode(), mtime=0), {}),
        ("log.ndjson", "\ufeff" + json_lines().replace("\n", "\r\n\r\n"), {}),
        ("log.json", LOG.to_json(orient="records", indent=2), {}),
        ("log.jsonl", NESTED, {}),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_interactions_as_text(clean, monkeypatch, name, content, options):
    monkeypatch.setattr(lines, "PART_BYTES", 500)
    folder = write({name: content})
    items = {"items": ITEMS} if "encoding" in options else {}
    assert seen(folder / name, **options, **items) == clean


def as_spark(folder, suffix, save):
    write({"_SUCCESS": "", f".part-00000{suffix}.crc": "x", f"part-00009-ab{suffix}": ""}, folder)
    for number, start in enumerate(range(0, len(LOG), 100)):
        save(LOG[start : start + 100], f"{folder}/part-0000{number}-0a1b-c000{suffix}")


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("ratings.parquet", lambda to: as_spark(to, ".snappy.parquet", pd.DataFrame.to_parquet)),
        ("export", lambda to: as_spark(to, ".csv.gz", pd.DataFrame.to_csv)),
        ("export", lambda to: as_spark(to, ".json", lambda t, f: write({f: json_lines(t)}))),
        ("ratings", lambda to: LOG.to_parquet(to, partition_cols=["rating"])),
        ("out", lambda to: LOG.assign(day="a/b").to_parquet(to, partition_cols=["day", "item"])),
        ("log.parquet", lambda to: LOG.set_index(["user", "item"]).to_parquet(to)),
    ],
)
def test_a_folder_of_parts_is_one_table(clean, name, save):
    save(name)
    assert seen(name) == seen(".") == seen(".", interactions=name) == clean


def test_a_bad_cell_among_many_small_files_is_named():
    shards = {f"log/part-{n}.csv": text(LOG[n::9]) for n in range(9)}
    write(
        shards
        | {"log/part-9.csv.gz": gzip.compress(b""), "log/part-6.csv": text(LOG[:2]) + "1,1,x"}
    )
    with pytest.raises(InputError, match=r"part-6\.csv, row 4: rating 'x'"):
        recbandit.build("log")


def test_a_changed_part_is_read_again_and_a_delta_table_is_refused(clean):
    LOG.to_parquet("ratings", partition_cols=["rating"])
    assert "It read ratings (5 files) and items.csv." in recbandit.build(".").facts["notes"]
    Path("ratings/rating=5").rename("ratings/rating=6")
    assert recbandit.build(".").scale == (1, 6)
    write({"ratings/_delta_log/0.json": "{}"})
    with pytest.raises(InputError, match="is a Delta table"):
        recbandit.build(".")


def test_recbole(clean):
    items = ITEMS.assign(tags=ITEMS.tags.str.replace("|", " "))
    inter = "user_id:token\titem_id:token\trating:float\n" + text(LOG, "\t", False)
    item = "item_id:token\tmovie_title:token_seq\tclass:token_seq\n" + text(items, "\t", False)
    folder = write({"shop.inter": inter, "shop.item": item, "shop.user": "user_id:token\n"}, "r")
    assert seen(folder) == seen(folder / "shop.inter") == clean


@pytest.mark.parametrize(
    "joined",
    [
        JOINED,
        pd.concat([JOINED.drop(columns="tags"), JOINED.tags.str.get_dummies()], axis=1).assign(
            weekend=np.arange(len(JOINED)) % 2
        ),
    ],
)
def test_one_joined_table(clean, joined):
    assert seen(joined) == clean


def test_a_joined_column_that_varies_describes_no_item():
    reviews = LOG.assign(title=[f"Review {n}" for n in LOG.index], category=LOG.rating > 3)
    env = recbandit.build(reviews, split="none", contexts="learned")
    assert (env.arm_titles, env.catalogue.feature_names) == (env.arm_ids, [])
    assert "left out title and category" in env.facts["notes"][0]


@pytest.mark.parametrize(
    "spell",
    [
        json.dumps,
        str,
        lambda tags: str(np.array(tags)),
        lambda tags: repr(np.array(tags, object)),
        lambda tags: str(list(np.array(tags))),
        lambda tags: str(tuple(tags)),
        lambda tags: str(set(tags)),
        lambda tags: str([[tag] for tag in tags]),
        lambda tags: str([{"id": 7, "name": tag} for tag in tags]),
        lambda tags: json.dumps(dict.fromkeys(tags, 3)),
        lambda tags: f"[{', '.join(tags)}]",
        lambda tags: f"{{{','.join(tags)},NULL}}",
        lambda tags: f"WrappedArray({', '.join(tags)})",
        lambda tags: f"c({json.dumps(tags)[1:-1]})",
        lambda tags: "; ".join([*tags, "NA", r"\N"]),
        lambda tags: [*tags, None],
        lambda tags: [[tag] for tag in tags],
        lambda tags: [{"id": 7, "name": tag} for tag in tags],
    ],
)
def test_tags_in_any_spelling(clean, spell):
    assert seen(LOG, items=ITEMS.assign(tags=ITEMS.tags.str.split("|").map(spell))) == clean


def tags_of(cells):
    items = pd.DataFrame({"item": range(1, 13), "tags": cells})
    return set(seen(LOG, items=items, max_prevalence=1)[-1])


@pytest.mark.parametrize(
    "spell", [json.dumps, str, lambda tags: str(np.array(tags)), lambda tags: tags]
)
def test_a_listed_tag_may_hold_any_mark(spell):
    tags = ["Children's", "Home, Garden", "a|b", 'The "Big" [Pond]', "Café"]
    assert tags_of([spell(tags)] * 12) == set(tags)


def test_one_odd_cell_does_not_change_the_separator():
    assert tags_of(["a,b"] * 6 + ["c,d"] * 5 + ["x|y"]) == {"a", "b", "c", "d", "x|y"}
    assert tags_of(["a, b|c"] * 4 + ["a, b"] * 8) == {"a, b", "c"}
    assert tags_of(["[1 2]", "[3]", "[]"] * 4) == {"1", "2", "3"}


@pytest.mark.parametrize(
    ("items", "options"),
    [
        (UNTAGGED.join(ONE_HOT).assign(price=2.5), {}),
        (UNTAGGED.join(ONE_HOT.astype(bool)), {}),
        (UNTAGGED.join(ONE_HOT.where(ONE_HOT > 0)), {}),
        (UNTAGGED.join(ONE_HOT).assign(genre="x"), {"tags_column": list(ONE_HOT)}),
        (
            UNTAGGED.join(ITEMS.tags.str.split("|", expand=True).add_prefix("genre ")),
            {"tags_column": "genre*"},
        ),
        (pd.concat([ITEMS, ITEMS[:2]]), {}),
    ],
)
def test_tags_in_several_columns(clean, items, options):
    assert seen(LOG, items=items, **options) == clean


def test_items_without_a_header_and_tags_without_items(clean):
    write({"things.txt": text(ITEMS, "\t", False)})
    with pytest.raises(InputError, match=r"has no header: .* with items_columns"):
        seen(LOG, items="things.txt")
    assert seen(LOG, items="things.txt", items_columns=["id", "title", "tags"]) == clean
    long = ITEMS.assign(tag=ITEMS.tags.str.split("|")).explode("tag")[["item", "tag"]]
    lists = ITEMS.assign(tag=ITEMS.tags.str.split("|"))
    assert seen(LOG, tags=long)[0] == seen(LOG, tags=lists)[0] == clean[0]


@pytest.mark.parametrize("options", [{"reward": "cosine"}, {"reward": "cosine", "repeats": False}])
def test_an_item_whose_tags_are_all_too_rare_is_kept(options):
    items = ITEMS.assign(tags=["common"] * 2 + [f"author {n}" for n in range(9)] + [""])
    env = recbandit.build(LOG, items=items, features=2, **options)
    assert sorted(map(int, env.arm_ids)) == list(range(1, 12))
    assert env.facts["dropped"] == {"no_features": (LOG.item == 12).sum()}


@pytest.mark.parametrize("title", ['The "Big" Pond', 'A "Pond"; A Life', '12"', "AC\\DC \\"])
def test_quotes_after_backslashes_are_never_garbled(title):
    items = ITEMS.replace("Thing 3", title)
    write({"a.csv": items.to_csv(sep=";", quoting=1, doublequote=False, escapechar="\\")})
    assert title in seen(LOG, items="a.csv", escaped=True)[3]
    if '"' in title:
        with pytest.raises(InputError, match=r"a\.csv, line 4: .* set escaped to true"):
            seen(LOG, items="a.csv")
    items = ITEMS.replace("Thing 3", standard := json.dumps(title))
    assert standard in seen(LOG, items=write({"b.csv": items.to_csv()}) / "b.csv")[3]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("log.csv", text(header=False), {}, "has no header: it starts with '1, 2, "),
        ("log.csv", text(header=False), {"columns": NAMES[:2]}, "2 columns are named, .* 3 fields"),
        ("log.csv", text(), {"columns": "item,user,rating"}, "with user where item is named"),
        ("log.csv", text(separator="^"), {}, "has one column, .*; set separator"),
        ("log.jsonl", json_lines() + "{'user': 1}", {}, f"row {len(LOG) + 1} is not valid JSON"),
        ("log.jsonl", json_lines() + "null\n", {}, "is not a JSON object"),
        ("log.jsonl", "\n" + json_lines(LOG.replace({"rating": {4: "x"}})), {}, "row \\d+: rating"),
        ("log.csv", text(), {"items": "a/b.csv"}, "no a/b.csv; a relative path starts from the s"),
        ("log.csv", text(LOG.assign(item="0" + LOG.item.astype(str))), {}, "such as '02', where"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_an_error_names_the_real_cause(clean, name, content, options, message):
    with pytest.raises(InputError, match=message):
        seen(write({name: content}) / name, **options)


def test_a_path_may_start_where_the_sources_own_did(clean):
    write({"logs/log.csv": text(), "catalogue/things.csv": text(ITEMS)})
    for items in ("catalogue/things.csv", "../catalogue/things.csv", "catalogue"):
        assert seen("logs/log.csv", items=items) == clean


def test_a_folders_interactions_are_found_by_their_columns(clean):
    folder = write({"reviews.csv": text(), "users.csv": "user,age\n1,30\n", "README.txt": "Hi"})
    assert seen(folder) == clean


@pytest.mark.parametrize(
    "ends",
    [
        ("_raw", "_clean"),
        ("_10k", "_100k"),
        ("_v1", "_v2"),
        (" (1)", " (2)"),
        ("-1", "-1 2"),
        ("_2020", "_old"),
    ],
)
@pytest.mark.parametrize("stem", ["ratings", "2024_x", "data1"])
def test_versions_of_a_file_are_never_added_together(clean, stem, ends):
    write({f"{stem}{ends[0]}.csv": text(LOG[:100]), f"{stem}{ends[1]}.csv": text(LOG[100:])})
    with pytest.raises(InputError, match=r"not numbered shards .* set interactions to a pattern"):
        seen(".")
    assert seen(".", interactions=f"{stem}*.csv") == clean


def test_a_build_says_what_it_read():
    log = LOG.rename(columns={"user": "Visitor ID", "rating": "stars"}).assign(review="Fine")
    files = {"ratings-1.csv": text(log[:9]), "ratings-2.jsonl": json_lines(log[9:])}
    notes = recbandit.build(write(files | {"items.csv": text(ITEMS)})).facts["notes"]
    assert notes[:4] == [
        "It read ratings-1.csv and ratings-2.jsonl; items.csv.",
        "Of the interactions' columns it took Visitor ID (the user), item and stars (the rating), "
        "and left out review.",
        "Of the items' columns it took item (the id), title and tags.",
        "The scale, 1 to 5, is the data's range.",
    ]
