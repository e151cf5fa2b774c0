from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbandit
from pages import assert_fits_a_phone, assert_one_name_is_one_number
from recbandit.cli import show_sweep
from support import click_log, tracked

POLICIES = ["random", "popular", {"name": "linucb", "exploration": [0, 1.5]}]


@pytest.fixture(scope="module")
def swept(ray_cluster, tmp_path_factory, genres):
    folder = tmp_path_factory.mktemp("logs")
    genres.save(folder / "genres")
    plenty = click_log(120_000)
    logs = {
        "plenty": plenty,
        "few": click_log(1500, rate=0.02, lift=1),
        "tiny": click_log(15, rate=0.3),
        "wrong": plenty[:20_000].assign(propensity=0.05),
        "better": plenty.query("`context.device` == 'phone'")[:20_000]
        .assign(item=lambda t: np.where(t.reward, 0, t["item"]))
        .assign(propensity=lambda t: t["item"].map(t["item"].value_counts(normalize=True))),
    }
    sources = {name: {"source": table} for name, table in logs.items()}
    chosen = [name for name in logs if name != "better"]
    entries = [
        {"environments": chosen} | ({"name": p} if isinstance(p, str) else p) for p in POLICIES
    ]
    entries[0]["environments"] = [*logs, "genres"]
    spec = {"name": "logs", "environments": sources | {"genres": str(folder / "genres")}}
    return recbandit.sweep(
        spec | {"policies": entries, "seeds": 2, "fresh_seeds": 2}, folder / "out"
    )


def said(swept, name):
    return next(text for text in swept.conclusions if text.startswith(f"On {name},"))


def test_a_long_log_names_the_best_on_rows_that_did_not_choose_it(swept):
    assert "On plenty, 120,000 rows: linucb (exploration=" in said(swept, "plenty")
    assert ") is best. On the later 60,000 rows" in said(swept, "plenty")
    winner = swept.summary.query("environment == 'plenty' and verdict == 'best'").iloc[0]
    assert winner.real_reward_low < 0.3 < winner.real_reward_high
    assert winner.vs_logged_low < 0.3 - 0.14 < winner.vs_logged_high
    assert np.isnan(winner.regret) and winner.effective_rows == pytest.approx(24_000, rel=0.05)
    assert "steps" not in Path(swept.folder, "spec.yaml").read_text()


def test_a_short_log_says_so_and_how_many_rows_would_do(swept):
    assert "the log is too small to tell." in said(swept, "few")
    rows = int(said(swept, "few").split("About ")[1].split()[0].replace(",", ""))
    # A tenth of a 2% click rate, by a policy that agrees with a fifth of the later half's rows.
    assert 0.4 < rows / (2 * 4 * 0.02 * 0.98 * (2.8 / 0.002) ** 2) < 2.5
    assert "too small to tell, so there is no winner" in said(swept, "tiny")


def test_no_policy_is_best_on_wrong_propensities_or_below_the_logging_policy(swept):
    assert "the propensities are too small" in said(swept, "wrong")
    assert "the logging policy is clearly better" in said(swept, "better")
    verdicts = swept.summary.dropna(subset="verdict").set_index("environment").verdict.to_dict()
    assert verdicts == {"plenty": "best", "few": "leads", "wrong": "leads", "genres": "leads"}


def test_the_terminal_the_page_and_mlflow_show_a_log_beside_a_simulation(swept, capsys):
    show_sweep.sweep(swept)
    printed, page = capsys.readouterr().out, Path(swept.folder, "report.html").read_text()
    assert "effective rows" in printed and "regret" in printed
    assert "Cannot tell" in page and ">nan" not in page
    assert "vs_logged" in assert_one_name_is_one_number(swept, printed)
    assert recbandit.report(swept.folder).conclusions == swept.conclusions
    runs = [r.data for r in tracked("logs")[2] if r.data.params["environment"] == "plenty"]
    assert len(runs) == 4 and all("regret" not in run.metrics for run in runs)
    assert all({"doubly_robust", "effective_rows", "reward"} <= run.metrics.keys() for run in runs)


def test_the_page_fits_a_phone(swept):
    assert_fits_a_phone(swept.folder)


def test_the_winner_serves_by_the_logs_own_columns_and_carries_none_of_its_rows(swept):
    import mlflow

    from recbandit.tracking.server import tracking_uri

    asking = pd.DataFrame({"device": ["Phone", "laptop"], "age": [30, None]})
    trained = recbandit.load_policy(swept.policies[0])
    assert trained.recommend(contexts=asking, top=1).arm.tolist() == ["0", "1"]
    assert trained.recommend(contexts={"device": "laptop", "age": 5}, top=1).arm.tolist() == ["1"]
    assert not list(Path(swept.policies[0]).rglob("rows-*"))
    mlflow.set_tracking_uri(tracking_uri())
    model = mlflow.pyfunc.load_model(tracked("logs")[1][0].data.tags["winner-plenty-120000"])
    assert model.predict(asking, params={"top": 1}).arm.tolist() == ["0", "1"]


def test_the_open_bandit_samples_are_too_small_to_tell(ray_cluster, real):
    sources = {name: str(real / "obd" / f"{name}-men.csv.gz") for name in ("random", "bts")}
    spec = {
        "name": "obd",
        "environments": sources,
        "policies": ["random", "beta-thompson", "lints"],
    }
    result = recbandit.sweep(spec | {"seeds": 3, "fresh_seeds": 3}, "out")
    assert [text.count("the log is too small to tell") for text in result.conclusions] == [1, 1]
    assert set(result.summary.logged_reward.round(4)) == {0.0046, 0.0069}
