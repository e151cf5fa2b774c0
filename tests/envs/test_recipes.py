"""Each recipe in the manual, on synthetic files in the shape of its public dataset."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml

import recbandit
from support import ROOT, small_shop, write

TABLE = (ROOT / "docs/data.md").read_text().partition("| Dataset | Source | Options |")[2]
RECIPES = re.findall(r"^\| (.+?) \| `(.+?)` \|(.*)\|$", TABLE, re.MULTILINE)
LOG, ITEMS = small_shop()
USER, ITEM, STARS, TIME = LOG.user, LOG.item, LOG.rating, 1_500_000_000 + 9000 * LOG.index
DATE = pd.to_datetime(TIME, unit="s").strftime("%Y-%m-%d")
ID, TITLE, TAGS = ITEMS.item, ITEMS.title, ITEMS.tags.str.split("|")
REVIEW = [f'Review "{n}", at length' for n in LOG.index]


def table(names, *columns, **options):
    frame = pd.DataFrame(dict(zip(names.split(), columns, strict=True)))
    if options.pop("as_json", False):
        return frame.to_json(orient="records", lines=True)
    return frame.to_csv(index=False, **options)


def bare(*columns, **options):
    return table(" ".join("abcde"[: len(columns)]), *columns, header=False, **options)


def events(*names):
    return np.array(names)[STARS % len(names)]


def crossing(*table_of):
    return table(*table_of, sep=";", quoting=1, doublequote=False, escapechar="\\").encode(
        "latin-1"
    )


# By source: the top of the scale, the number of tags, and the files, of which the first is itself.
SHAPES = {
    "ratings_Books.csv": (5, 0, [bare(USER, ITEM, STARS, TIME)]),
    "Books.csv": (5, 0, [bare(ITEM, USER, STARS, TIME)]),
    "Books.jsonl": (
        5,
        4,
        [
            table(
                "rating title asin parent_asin user_id timestamp",
                STARS,
                REVIEW,
                LOG.index,
                ITEM,
                USER,
                TIME * 1000,
                as_json=True,
            ),
            table(
                "title categories details parent_asin",
                TITLE,
                TAGS,
                [{"Size": "S"}] * 12,
                ID,
                as_json=True,
            ),
        ],
    ),
    "rating.csv": (
        10,
        4,
        [
            table("user_id anime_id rating", USER, ITEM, (2 * STARS).replace(2, -1)),
            table("anime_id name genre rating", ID, TITLE, TAGS.str.join(", "), 7.5),
        ],
    ),
    "BX-Book-Ratings.csv": (
        10,
        12,
        [
            crossing("User-ID ISBN Book-Rating", USER, ITEM, (2 * STARS).replace(2, 0)),
            crossing("ISBN Book-Title Book-Author", ID, 'Café "' + TITLE + '"', "By " + TITLE),
        ],
    ),
    "users_interactions.csv": (
        3,
        0,
        [
            table(
                "timestamp eventType contentId personId",
                TIME,
                events("VIEW", "LIKE", "BOOKMARK", "FOLLOW"),
                ITEM,
                USER,
            ),
        ],
    ),
    "ratings.txt": (5, 0, [bare(USER, ITEM, STARS, sep=" ")]),
    "ratings.csv": (
        5,
        3,
        [
            table("user_id book_id rating", USER, ITEM, STARS),
            table("book_id goodreads_book_id title", ID, ID + 500, TITLE),
            table("goodreads_book_id tag_id count", ID + 500, ID % 3, 9),
        ],
    ),
    "transactions_train.csv": (
        1,
        4,
        [
            table("t_dat customer_id article_id price", DATE, USER, ITEM, 0.05),
            table("article_id prod_name product_type_name", ID, TITLE, TAGS.str[0]),
        ],
    ),
    "small_matrix.csv": (
        1,
        4,
        [
            table(
                "user_id video_id time timestamp watch_ratio",
                USER,
                ITEM,
                DATE,
                TIME,
                np.random.default_rng(0).lognormal(0, 1.5, len(LOG)),
            ),
            table("video_id feat", ID, [[n % 4] for n in ID]),
        ],
    ),
    "usersha1-artmbid-artname-plays.tsv": (6, 0, [bare(USER, "x", ITEM, 2**STARS, sep="\t")]),
    "retail.csv": (
        6,
        0,
        [
            table(
                "StockCode Description Quantity CustomerID",
                ITEM,
                "Thing " + ITEM.astype(str),
                (2**STARS).replace(2, -2),
                USER.mask(LOG.index % 9 == 0),
            ),
        ],
    ),
    "ml-100k.inter": (
        5,
        0,
        [
            table(
                "user_id:token item_id:token rating:float timestamp:float",
                USER,
                ITEM,
                STARS,
                TIME,
                sep="\t",
            ),
        ],
    ),
    "events.csv": (
        5,
        0,
        [
            table(
                "timestamp visitorid event itemid transactionid",
                TIME * 1000,
                USER,
                events("view", "addtocart", "transaction"),
                ITEM,
                "",
            ),
        ],
    ),
    "steam-200k.csv": (
        6,
        0,
        [
            bare(USER, ITEM, "purchase", 1.0, 0) + bare(USER, ITEM, "play", 2.0**STARS, 0),
        ],
    ),
    "UserBehavior.csv": (
        5,
        4,
        [bare(USER, ITEM, ITEM % 4, events("pv", "fav", "cart", "buy"), TIME)],
    ),
    "yelp_academic_dataset_review.json": (
        5,
        4,
        [
            table(
                "user_id business_id stars text date", USER, ITEM, STARS, REVIEW, DATE, as_json=True
            ),
            table(
                "business_id name stars categories",
                ID,
                TITLE,
                4.5,
                TAGS.str.join(", "),
                as_json=True,
            ),
        ],
    ),
}


@pytest.mark.parametrize(("dataset", "source", "cell"), RECIPES, ids=[row[0] for row in RECIPES])
def test_a_recipe_reads_its_dataset(dataset, source, cell):
    options = yaml.safe_load("\n".join(re.findall("`(.+?)`", cell))) or {}
    top, tags, contents = SHAPES[source]
    names = [source, *(options[key] for key in ("items", "tags") if key in options)]
    write(dict(zip(names, contents, strict=True)))
    env = recbandit.build(source, reward="observed", **options)
    assert (len(env.user_ids), len(env.arm_ids)) == (40, 12)
    assert (env.scale[1], len(env.catalogue.feature_names)) == (top, tags)


def test_every_shape_has_a_recipe():
    assert [source for _, source, _ in RECIPES] == list(SHAPES)
