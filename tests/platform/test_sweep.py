"""One sweep on a real Ray and a real MLflow store, looked at from every side."""

import html
import json
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import recbandit
from pages import assert_fits_a_phone, assert_one_name_is_one_number, text_of
from recbandit.cli import show_sweep
from recbandit_envs.core.location import Location
from recbandit_envs.core.records import write_record
from recbandit_tuning.sweep.store import Store
from recbandit_tuning.sweep.trial import FIRST_FRESH_SEED
from support import cli, eval_last_line, modules_loaded_by, simulate, tracked, write

POLICIES = """
import numpy as np
import recbandit

class Fixed(recbandit.Policy):
    arm: int = 0
    fault: str = ""

    def select(self, context, open_arms):
        if self.fault:
            raise RuntimeError(self.fault)
        return self.arm if open_arms[self.arm] else int(open_arms.argmax())

    def update(self, context, arm, reward):
        pass
"""
HOSTILE = "=1+1 <script>$x^{$ ../x"


@pytest.fixture(scope="module")
def spec(tmp_path_factory, ratings):
    document = {
        "name": "whole",
        "environments": {
            "genres": {"source": str(ratings), "task": "genres", "reward": "observed"},
            HOSTILE: {"source": str(ratings), "reward": "cosine", "arms": 20},
        },
        "steps": 2100,
        "seeds": 4,
        "fresh_seeds": 30,
        "policies": [
            "thompson",
            "oracle",
            {"name": "its", "environments": "genres", "inheritance": [0, 0.5]},
            {"name": "adaptive-its", "environments": "genres"},
            {"name": "lints", "environments": HOSTILE, "trials": 11}
            | {"ridge": {"low": 0.1, "high": 1000, "log": True}},
            {"name": "sweep_policies:Fixed", "label": HOSTILE, "arm": [0, 1], "fault": ["", "oops"]}
            | {"environments": HOSTILE},
        ],
    }
    files = {"spec.yaml": yaml.dump(document, sort_keys=False), "sweep_policies.py": POLICIES}
    return write(files, tmp_path_factory.mktemp("project")) / "spec.yaml"


@pytest.fixture(scope="module")
def result(ray_cluster, spec):
    return recbandit.sweep(spec, spec.parent / "out")


def chunks(folder):
    return {file: file.stat().st_mtime_ns for file in Path(folder).glob("trials/*/seeds-*")}


def test_the_summary_has_the_numbers_of_a_run_in_process(result, genres):
    summary = pd.read_csv(Path(result.folder, "summary.csv"))
    assert len(summary) == 22
    (row,) = summary.query("policy == 'its' and inheritance == 0.5").to_dict("records")
    its = recbandit.run(genres, "its", steps=2100, seeds=4, inheritance=0.5)
    assert [row[name] for name in its.metrics][:-1] == pytest.approx(
        list(its.metrics.values())[:-1]
    )
    baseline = recbandit.run(genres, "thompson", steps=2100, seeds=4)
    assert row["vs_baseline"] == pytest.approx(its.regret - baseline.regret)
    curve = pd.read_csv(Path(result.folder, "curves.csv")).query(f"key == '{row['key']}'")
    np.testing.assert_allclose(curve[its.curves.columns], its.curves)
    for _, setting in result.summary.dropna(subset="rank").groupby("environment"):
        finalists = setting.fresh_regret.count()
        assert setting["rank"].is_monotonic_increasing
        assert setting.fresh_regret[:finalists].is_monotonic_increasing
        assert setting.regret[finalists:].is_monotonic_increasing


def test_the_conclusion_rests_on_fresh_seeds(result, genres):
    fresh = range(FIRST_FRESH_SEED, FIRST_FRESH_SEED + 30)
    outcomes = simulate(genres, "adaptive-its", 2100, fresh)
    (row,) = result.summary.query("policy == 'adaptive-its'").itertuples()
    assert row.fresh_regret == pytest.approx(outcomes.regret.mean())
    assert row.fresh_regret != row.regret
    assert "adaptive-its is best" in result.conclusions[0]
    assert result.summary.fresh_regret.count() == 8


def test_a_failing_trial_fails_alone(result):
    failed = result.summary.query("status == 'FAILED'")
    assert failed.fault.tolist() == ["oops", "oops"]
    assert all(re.match(r"RuntimeError: oops \(.*sweep_policies.py, line", e) for e in failed.error)
    assert set(result.summary.status) == {"FINISHED", "FAILED"}


def test_users_text_stays_text(result):
    folder = Path(result.folder)
    page = (folder / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page + tracked("whole")[1][0].data.tags["mlflow.note.content"]
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    for name in ("summary.csv", "curves.csv"):
        assert set(pd.read_csv(folder / name).environment) == {"genres", f"'{HOSTILE}"}
    assert all(re.fullmatch(r"[\w.-]+", file.name) for file in folder.rglob("*"))
    assert {file.suffix for file in folder.glob("figures/*-curves.*")} == {".png", ".pdf"}


def test_the_page_fits_a_phone(result):
    assert_fits_a_phone(result.folder)


def test_one_name_is_one_number(result, capsys):
    show_sweep.sweep(result)
    printed = capsys.readouterr().out
    assert assert_one_name_is_one_number(result, printed) >= {"regret", "fresh_regret"}
    experiment = tracked("whole")[1][0].info.experiment_id
    assert f"MLflow: http://127.0.0.1:5000/#/experiments/{experiment}/runs" in printed


def test_the_lines_that_load_the_winner_run(result):
    page = Path(result.folder, "report.html").read_text()
    shell, python = map(html.unescape, re.findall("<pre.*?>(.*?)</pre>", page, re.DOTALL)[-2:])
    best = recbandit.load_policy(shlex.split(shell)[2]).recommend("1").title[0]
    assert best in cli(*shlex.split(shell.replace("USER_ID", "1"))[1:]).stdout
    assert best in eval_last_line(python.replace("USER_ID", "1")).title.tolist()


def test_an_interrupted_sweep_claims_only_what_ran(result):
    folder = Path(shutil.copytree(result.folder, "copy"))
    store = Store(Location.of(folder))
    store.write_record(replace(store.read_record(), finished=False, id="cut", name="cut"))
    (lost,) = result.summary.query("policy == 'its' and fresh_regret.isna()").key
    shutil.rmtree(folder / "trials" / lost)
    for key in result.summary.query("environment != 'genres'").key:
        for file in folder.glob(f"trials/{key}/seeds-{FIRST_FRESH_SEED}*"):
            file.unlink()
    assert "best" not in recbandit.report(folder).summary.verdict.tolist()
    text = text_of(folder)
    assert "19 of 22 trials ran their first seeds" in text
    assert "adaptive-its leads, but not every trial has run" in text and "Yet to run: its (" in text
    assert "No policy has finished its fresh seeds" in text
    assert text.count("On 30 fresh seeds") == 1


def test_mlflow_mirrors_it(result):
    client, (parent,), children = tracked("whole")
    runs = {run.data.tags["recbandit.key"]: run for run in children}
    assert len(children) == len(result.summary)
    for row in result.summary.itertuples():
        run = runs[row.key]
        assert (run.info.status, run.data.params["policy"]) == (row.status, row.policy)
        assert run.data.tags.keys() >= {"dataset_digest", "version.ray"}
        if row.status == "FINISHED":
            assert run.data.metrics["regret"] == pytest.approx(row.regret)
            assert len(client.get_metric_history(run.info.run_id, "reward")) == 100
    artifacts = {artifact.path for artifact in client.list_artifacts(parent.info.run_id)}
    assert artifacts >= {"report.html", "summary.csv", "spec.yaml", "figures"}


def test_the_winner_is_an_mlflow_model(result):
    import mlflow

    client, (parent,), _ = tracked("whole")
    mlflow.set_tracking_uri(client.tracking_uri)
    (uri,) = (value for tag, value in parent.data.tags.items() if tag.startswith("winner-1-1"))
    (folder,) = (folder for folder in result.policies if "lints" in folder)
    predicted = mlflow.pyfunc.load_model(uri).predict(pd.DataFrame({"user": ["1", "2"]}))
    pd.testing.assert_frame_equal(predicted, recbandit.load_policy(folder).recommend([1, 2]))
    mlflow.set_tracking_uri(None)


def test_a_users_policy_is_saved_too(result, films):
    (folder,) = (folder for folder in result.policies if "fixed" in folder)
    (arm,) = result.summary.query("fresh_regret > 0").arm.dropna()
    (best,) = json.loads(cli("recommend", folder, "--user", 1, "--top", 1, "--json").stdout)
    assert best["arm"] == films.arm_ids[arm]


def test_new_names_reach_the_winner_and_mlflow_without_a_new_trial(ray_cluster, ratings):
    movies = Path(shutil.copytree(ratings, "data"), "movies.csv")
    policy = {"name": "epsilon-greedy", "epsilon": np.linspace(0.1, 0.2, 2)}
    spec = {
        "name": "renamed",
        "environments": {"e": Path("data")},
        "steps": 99,
        "fresh_seeds": 2,
        "policies": [policy],
    }
    recbandit.sweep(spec, "out")
    before = chunks("out")
    movies.write_text(movies.read_text().replace("Synthetic film", "Renamed"))
    policy["label"] = "relabelled"
    recbandit.sweep(spec, "out")
    assert chunks("out") == before
    labels = sorted(run.data.params["label"] for run in tracked("renamed")[2])
    assert labels == ["popular", "relabelled", "relabelled"]
    assert recbandit.load_policy("out").recommend(1).title.str.startswith("Renamed").all()


def test_only_what_is_new_runs(result, spec):
    folder = shutil.copytree(result.folder, "copy")
    write_record(Location.of(folder) / "sweep.json", {"id": "copy", "trials": []})
    before = chunks(folder)
    changes = {"name": "extended", "policies.its.inheritance": [0.5, 0.9], "policies.5.fault": ""}
    extended = recbandit.sweep(spec, folder, changes)
    assert sorted(extended.summary.query("policy == 'its'").inheritance) == [0.5, 0.9]
    (added,) = extended.summary.query("inheritance == 0.9").key
    new = chunks(folder).items() - before.items()
    assert {file.parent.name for file, _ in new if "-0-" in file.name} == {added}

    before = chunks(folder)
    more = recbandit.sweep(spec, folder, changes | {"seeds": 6})
    new = [file.name for file, _ in chunks(folder).items() - before.items()]
    assert [name for name in new if "1000000" not in name] == ["seeds-4-5.npz"] * len(more.summary)
    live = [run for run in tracked("extended")[2] if run.data.params["seeds"] == "6"]
    assert len(live) == len(tracked("extended")[2]) == len(more.summary)


def test_a_finished_sweep_does_not_start_ray(result, spec):
    folder = shutil.copytree(result.folder, "copy")
    settings = ("--set", "policies.5.fault=''", "--set", "name=again")
    assert "ray" not in modules_loaded_by("sweep", spec, "--out", folder, *settings)
    assert len(pd.read_csv("copy/summary.csv")) == 20


def test_report_rebuilds_the_same_files_and_leaves_others(result):
    folder = Path(result.folder)
    before = (folder / "summary.csv").read_text(), len(tracked("whole")[2])
    (folder / "summary.csv").unlink()
    write({"figures/mine.png": "keep"}, folder)
    assert recbandit.report(folder).tracking_error is None
    assert ((folder / "summary.csv").read_text(), len(tracked("whole")[2])) == before
    assert (folder / "figures/mine.png").exists()
