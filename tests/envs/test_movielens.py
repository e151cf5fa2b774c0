import gzip
import shutil

import numpy as np
import pandas as pd
import pytest

import recbandit
from recbandit import InputError
from recbandit_envs.datasets.movielens import GENRES_100K
from support import write

FILMS = [
    (1, "Léon: The Professional (1994)", "Action|Drama"),
    (5, 'Good, Bad and "Ugly" (1966)', "Western"),
    (7, "NA", "Drama"),
    (2_000_000_000, "None (1994)", "Action"),
]
RATINGS = [(1, 1, 5), (1, 5, 1), (2, 1, 3), (2, 7, 4), (2, 7, 2), (3, 2_000_000_000, 3), (3, 99, 4)]


def as_csv(ratings=RATINGS, films=FILMS):
    movies = pd.DataFrame(films, columns=["movieId", "title", "genres"]).to_csv(index=False)
    rows = "".join(f"{u},{i},{r},1000000000\n" for u, i, r in ratings)
    return {"movies.csv": movies, "ratings.csv": "userId,movieId,rating,timestamp\n" + rows}


def test_the_three_layouts_give_one_environment():
    flags = [["01"[g in film[2].split("|")] for g in GENRES_100K.split("|")] for film in FILMS]
    dat = {
        "movies.dat": "".join("::".join(map(str, film)) + "\n" for film in FILMS),
        "ratings.dat": "".join(f"{u}::{i}::{r}::1000000000\n" for u, i, r in RATINGS),
    }
    old = {
        "u.item": "".join(
            f"{f[0]}|{f[1]}||||{'|'.join(x)}\n" for f, x in zip(FILMS, flags, strict=True)
        ),
        "u.data": "".join(f"{u}\t{i}\t{r}\t1000000000\n" for u, i, r in RATINGS),
    }
    built = [
        recbandit.build(write(as_csv(), "csv"), scale=[1, 5], reward="cosine"),
        recbandit.build(write(dat, "dat", "latin-1"), reward="cosine"),
        recbandit.build(write(old, "old", "latin-1"), reward="cosine"),
    ]
    for env in built:
        assert env.digest == built[0].digest
        assert env.feature_names == ["Action", "Drama", "Western"]
        assert env.arm_ids == ["1", "7", "5", "2000000000"]
        assert env.arm_titles == [FILMS[at][1] for at in (0, 2, 1, 3)]
        assert env.user_ids == ["2", "1", "3"]
        assert env.contexts.tolist() == [[0, 0, 0], [1, 1, -1], [0, 0, 0]]
        assert np.isfinite(env.expected_rewards([0, 1, 2])).all()
        assert env.facts["dropped"] == {"unknown_item": 1}
        assert "only 3 users" in env.facts["notes"][-2]


def test_contexts_are_equation_2(ratings):
    rated = pd.read_csv(ratings / "ratings.csv")
    vectors = pd.read_csv(ratings / "movies.csv", index_col="movieId").genres.str.get_dummies()
    for feedback, scaled in (
        ("signed", (rated.rating - 2.75) / 2.25),
        ("unit", (rated.rating - 0.5) / 4.5),
    ):
        env = recbandit.build(ratings, reward="cosine", users=50, feedback=feedback)
        weighted = vectors.loc[rated.movieId].mul(scaled.to_numpy(), axis=0)
        expected = weighted.groupby(rated.userId.to_numpy()).sum()
        active = rated.groupby("userId").size().sort_values(ascending=False, kind="stable")[:50]
        assert env.user_ids == [str(user) for user in active.index]
        np.testing.assert_allclose(env.contexts, expected.loc[active.index], atol=1e-9)


def test_genre_means_are_the_ratings_means(ratings, genres):
    movies = pd.read_csv(ratings / "movies.csv")
    movies = movies.assign(year=movies.title.str[-5:-1], genre=movies.genres.str.split("|"))
    rated = pd.read_csv(ratings / "ratings.csv").merge(movies.explode("genre"))
    means = rated.pivot_table("rating", "year", "genre")
    assert (genres.periods, genres.arm_ids) == (list(means.index), list(means.columns))
    assert not genres.open_arms.all()
    np.testing.assert_array_equal(genres.open_arms, means.notna())
    np.testing.assert_allclose(genres.expected_rewards(np.arange(21)), means.fillna(0.5))
    assert genres.facts["random"] == pytest.approx(means.mean(axis=1).mean())
    assert genres.facts["oracle"] == pytest.approx(means.max(axis=1).mean())


def test_periods_by_the_date_of_rating(ratings):
    env = recbandit.build(
        ratings, task="genres", periods="rating-month", first_period="2002-11", last_period=2003
    )
    assert env.periods[:3] == ["2002-11", "2002-12", "2003-01"]
    dates = pd.to_datetime(pd.read_csv(ratings / "ratings.csv").timestamp, unit="s")
    assert env.facts["ratings"] == ((dates >= "2002-11") & (dates < "2004")).sum()


def test_a_film_without_a_year_is_in_no_period_and_is_counted():
    env = recbandit.build(write(as_csv()), task="genres")
    assert env.periods == ["1966", "1994"]
    assert env.facts["dropped"] == {"unknown_item": 1, "no_period": 2}


def test_a_named_ratings_file_is_the_one_that_is_read():
    files = as_csv() | {"ratings_small.csv": as_csv(RATINGS[:2])["ratings.csv"]}
    env = recbandit.build(write(files) / "ratings_small.csv", format="movielens", reward="cosine")
    assert env.user_ids == ["1"]


def test_imax_and_no_genres_are_not_features():
    films = [*FILMS, (99, "Big (1988)", "IMAX"), (100, "Bare (1988)", "(no genres listed)")]
    env = recbandit.build(write(as_csv(films=films)), reward="cosine")
    assert env.feature_names == ["Action", "Drama", "Western"]
    assert env.facts["dropped"] == {"no_features": 1}
    assert "99" in recbandit.build(write(as_csv(films=films)), contexts="tags").arm_ids


@pytest.mark.parametrize("reward", ["cosine", "fitted"])
def test_order_shards_and_compression_change_nothing(ratings, reward):
    header, *lines = (ratings / "ratings.csv").read_text().splitlines(keepends=True)
    np.random.default_rng(0).shuffle(lines)
    shards = {
        "ratings-1.csv": header + "".join(lines[:999]),
        "ratings-2.csv.gz": gzip.compress((header + "".join(lines[999:])).encode()),
        "movies.csv": (ratings / "movies.csv").read_text(),
    }
    archive = shutil.make_archive("packed", "zip", ratings.parent, ratings.name)
    expected = recbandit.build(ratings, reward=reward)
    for source in (write(shards, "shards"), archive):
        env = recbandit.build(source, reward=reward)
        assert (env.digest, env.facts["fidelity"]) == (expected.digest, expected.facts["fidelity"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("4,1,,1", "row 10: rating is empty"),
        ("4,1,good,1", "row 10: rating 'good' is not a number"),
        ("4,1,nan,1", "row 10: rating 'nan' is not a number"),
        ("4,1,7,1", "row 10: rating '7' is off the scale of 0.5 to 5"),
        (",1,3,1", "row 10: user is empty"),
        ("4,1", "row 10: expected 4 fields but found 2"),
    ],
)
@pytest.mark.parametrize("blank", ["", "  ", ",,,"])
def test_a_bad_row_is_named(line, message, blank):
    files = as_csv()
    files["ratings.csv"] += f"{blank}\n{line}"
    with pytest.raises(InputError, match=f"ratings.csv, {message}"):
        recbandit.build(write(files))


def test_a_compressed_file_that_is_cut_off_is_refused(ratings):
    packed = gzip.compress((ratings / "ratings.csv").read_bytes())
    files = {"ratings.csv.gz": packed[:-999], "movies.csv": (ratings / "movies.csv").read_text()}
    with pytest.raises(InputError, match=r"ratings\.csv\.gz"):
        recbandit.build(write(files))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arm": 5}, "did you mean 'arms'"),
        ({"arms": 1}, "arms: 1 should be a count from 2 to 100,000, or a list"),
        ({"arms": [3, "x"]}, "arms lists 1 items that have no usable ratings, such as 'x'"),
        ({"formula": "imdb"}, "formula applies only with reward: cosine"),
        ({"feedback": "unit"}, "feedback applies only with contexts: tags"),
        ({"repeats": True, "visits": 3}, "visits applies only with repeats: false"),
        ({"reward": "observed", "split": "none"}, "split: none has none"),
        ({"reward": "cosine", "contexts": "learned"}, "needs contexts: tags"),
        ({"task": "genres", "liked": 4}, "liked applies only with task: contextual"),
        ({"held_out": "ratings.csv"}, "held_out is the source itself"),
        ({"liked": 6}, "no rating is 6 or more"),
        ({"format": "movielense"}, "did you mean 'movielens'"),
        ({"periods": "release-year"}, "release-year applies only with task: genres"),
        ({"task": "genres", "first_period": 2020}, "no ratings are left"),
        ({"task": "genres", "first_period": "1990-03"}, "should be a period such as 2000"),
    ],
)
def test_a_wrong_option_is_named(ratings, options, message):
    with pytest.raises(InputError, match=message):
        recbandit.build(ratings, **options)
