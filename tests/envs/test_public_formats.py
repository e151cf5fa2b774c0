import gzip

import numpy as np
import pytest

import recbandit
from recbandit import InputError
from recbandit_envs.core.catalogue import Catalogue, Feedback
from recbandit_envs.files import lines
from recbandit_envs.world.invented_users import invent_users
from recbandit_envs.world.traffic import Traffic
from support import write

BASICS = "".join(
    "\t".join(row) + "\n"
    for row in [
        ("tconst", "titleType", "primaryTitle", "genres"),
        ("tt0000001", "movie", '"Never closed', "Drama"),
        ("tt0000002", "short", "Amélie", "Comedy,Drama"),
        ("tt0000003", "movie", "Unrated", "War"),
        ("tt10000000", "movie", "NA", "Comedy"),
        ("tt0000005", "movie", "No genre", r"\N"),
    ]
)
VOTES = "tconst\taverageRating\tnumVotes\n" + "".join(
    f"{title}\t7.5\t{votes}\n"
    for title, votes in [("tt0000001", 5), ("tt0000002", 9), ("tt0000005", 99), ("tt10000000", 5)]
)


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_imdb(suffix):
    pack = gzip.compress if suffix else bytes
    texts = {"basics": BASICS, "ratings": VOTES}
    env = recbandit.build(
        write({f"title.{k}.tsv{suffix}": pack(v.encode()) for k, v in texts.items()})
    )
    assert env.arm_titles == ["Amélie", '"Never closed', "NA"]
    assert env.feature_names == ["Comedy", "Drama"]
    assert env.facts["dropped"] == {"no_features": 1, "no_votes": 1}
    assert env.facts["fidelity"] is None

    whole = Traffic(env, np.random.default_rng(0)).draw(100).contexts
    traffic = Traffic(env, np.random.default_rng(0))
    assert len(np.unique(whole, axis=0)) > 50
    np.testing.assert_array_equal(whole, np.vstack([traffic.draw(n).contexts for n in (1, 60, 39)]))


def test_a_simulated_user_rates_distinct_titles_uniformly():
    catalogue = Catalogue.of((str(title), "", [f"f{title}"]) for title in range(8))
    feedback = Feedback(1, 10, signed=True)
    contexts = invent_users(catalogue, feedback, 3, 40_000, np.random.default_rng(0))
    assert ((contexts != 0).sum(axis=1) == 3).all()
    np.testing.assert_allclose((contexts != 0).mean(axis=0), 3 / 8, atol=0.01)
    stars, counts = np.unique(np.rint(contexts[contexts != 0] * 4.5 + 5.5), return_counts=True)
    assert stars.tolist() == list(range(1, 11))
    np.testing.assert_allclose(counts / counts.sum(), 0.1, atol=0.005)


NETFLIX = {
    "combined_data_1.txt": "1:\n7,5,2004-01-02\n8,1,2005-03-04\n2:\n3:\n7,4,2005-01-01\n",
    "combined_data_2.txt": "4:\r\n8,3,2005-01-01\r\n",
    "movie_titles.csv": "1,2003,Café, Tea, or Me\n2,NULL,Empty\n3,1997,Three\n4,1997,No genre\n",
    "netflix_genres.csv": "movieId,genres\n1,Drama|War\n2,War\n3,War\n",
}


def test_netflix():
    folder = write(NETFLIX, encoding="latin-1")
    env = recbandit.build(folder, reward="cosine")
    assert env.arm_titles == ["Café, Tea, or Me", "Three"]
    assert env.contexts.tolist() == [[1, 1.5], [-1, -1]]
    assert env.facts["dropped"] == {"no_features": 1}
    assert recbandit.build(folder, task="genres", periods="rating-year").periods == ["2004", "2005"]


def test_netflix_as_the_prize_gave_it():
    films = ("1:\n7,5,2004-01-02\n8,1,2005-03-04\n", "2:\n", "3:\n7,4,2005-01-01\n")
    files = {f"training_set/mv_000000{n}.txt": text for n, text in enumerate(films, 1)}
    files |= {"movie_titles.txt": NETFLIX["movie_titles.csv"], "probe.txt": "1:\n7\n"}
    folder = write(files | {"genres.csv": NETFLIX["netflix_genres.csv"]}, encoding="latin-1")
    for source in (folder, folder / "training_set"):
        assert recbandit.build(source, reward="cosine").contexts.tolist() == [[1, 1.5], [-1, -1]]


@pytest.mark.parametrize(("encoding", "stars", "low"), [("utf-8", 3.5, 0.5), ("latin-1", 3, 1)])
def test_movielens_10m_is_told_from_1m(encoding, stars, low):
    files = {"movies.dat": "1::Café (1991)::Drama\n2::Tea (1992)::War\n"}
    files["ratings.dat"] = f"1::1::{stars}::900000000\n1::2::5::900000000\n"
    env = recbandit.build(write(files, encoding=encoding), reward="cosine")
    assert (env.arm_titles[0], env.feedback.low) == ("Café (1991)", low)


def test_a_netflix_film_continues_across_blocks(monkeypatch):
    monkeypatch.setattr(lines, "PART_BYTES", 1)
    rows = "".join(
        f"{film}:\n" + "7,5,2004-01-02\n8,1,2004-01-02\n" * n for film, n in ((1, 60_000), (3, 5))
    )
    files = NETFLIX | {"combined_data_1.txt": rows}
    env = recbandit.build(write(files, encoding="latin-1"), reward="cosine")
    assert env.facts["arm_ratings"] == [120_000, 10]


def test_netflix_without_genres_says_what_is_missing():
    files = {name: text for name, text in NETFLIX.items() if "genres" not in name}
    with pytest.raises(InputError, match=r"has no netflix_genres\.csv"):
        recbandit.build(write(files), contexts="tags")
    assert recbandit.build(write(files)).facts["dropped"] == {}


def test_lastfm_counts_a_point_for_each_doubling():
    files = {
        "artists.dat": 'id\tname\turl\tpictureURL\n1\tBjörk\tu\tp\n2\t"Odd\tu\tp\n3\tBare\tu\t\n',
        "tags.dat": "tagID\ttagValue\n1\tpop\n2\télectro\n".encode("latin-1"),
        "user_taggedartists.dat": "userID\tartistID\ttagID\tday\n9\t1\t1\t1\n9\t2\t2\t1\n",
        "user_artists.dat": "userID\tartistID\tweight\n5\t1\t8\n5\t2\t3\n6\t1\t1\n6\t3\t50\n",
    }
    env = recbandit.build(write(files), reward="cosine")
    assert (env.arm_titles, env.feature_names) == (["Björk", '"Odd'], ["pop", "électro"])
    assert env.contexts.tolist() == [[4 / 4, 2 / 4], [1 / 4, 0]]
    assert "Bare" in recbandit.build(write(files)).arm_titles


def test_million_song_joins_songs_to_the_genres_of_their_tracks():
    files = {
        "unique_tracks.txt": "T1<SEP>S1<SEP>A<SEP>One\nT2<SEP>S1<SEP>A<SEP>One\n"
        "T3<SEP>S2<SEP>B<SEP>Two\n",
        "msd_tagtraum_cd1.cls": "# A comment\nT1\tRap\nT2\tJazz\tBlues\nT3\tRap\n",
        "train_triplets.txt": "u\tS1\t2\nu\tS2\t1\nv\tS1\t1\nv\tS9\t1\n",
    }
    env = recbandit.build(write(files), contexts="tags", split="none")
    assert (env.arm_ids, env.arm_titles) == (["S1", "S2"], ["A - One", "B - Two"])
    assert env.arm_features.tolist() == [[1, 1, 1], [0, 0, 1]]
    assert env.facts["dropped"] == {"unknown_item": 1}
