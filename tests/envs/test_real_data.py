"""Figures that were calculated independently from the real datasets."""

import numpy as np
import pytest

import recbandit


@pytest.mark.parametrize(
    ("name", "options", "levels", "tolerance"),
    [
        ("paper-movielens", {}, [3.2812, 4.4040, 4.7699], 0.00005),
        ("paper-imdb", {}, [6.25, 6.32, 7.68], 0.01),
        ("paper-imdb", {"formula": "imdb-text"}, [7.45, 7.53, 9.09], 0.01),
    ],
)
def test_the_papers_reference_levels(real, name, options, levels, tolerance):
    facts = recbandit.build(real / name, **options).facts
    assert [facts["random"], facts["best_arm"], facts["oracle"]] == pytest.approx(
        levels, abs=tolerance
    )


def test_the_papers_contexts(real):
    ours, theirs = (
        recbandit.build(real / name, reward="cosine") for name in ("ml-25m-head", "paper-movielens")
    )
    shared = sorted(set(ours.user_ids) & set(theirs.user_ids))
    assert len(shared) == 33
    assert ours.feature_names == theirs.feature_names
    rows = [env.contexts[[env.user_rows[user] for user in shared]] for env in (ours, theirs)]
    np.testing.assert_allclose(*rows, atol=1e-6, rtol=0)


def test_fidelity_on_movielens_1m(real):
    cosine = recbandit.build(real / "ml-1m", reward="cosine").facts["fidelity"]
    assert [cosine["rmse"], cosine["mean_rmse"], cosine["correlation"]] == pytest.approx(
        [1.56, 1.12, 0.29], abs=0.01
    )
    assert recbandit.build(real / "ml-1m").facts["fidelity"]["rmse"] <= 0.84


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("imdb-head", "jester", "lastfm", "ml-100k", "ml-1m-dated")),
        ("msd", {}),
        ("netflix", {}),
        ("deskdrop", {"event_weights": {"view": 1, "like": 3}, "arms": 100}),
        ("kuairec", {"values": "clicks", "items": "item_categories.csv", "tags_column": "feat"}),
    ],
)
def test_every_dataset_builds(real, name, options):
    facts = recbandit.build(real / name, **options).facts
    assert facts["random"] - 1e-9 <= facts["best_arm"] <= facts["oracle"] + 1e-9
