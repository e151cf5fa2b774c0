import json
import os
from pathlib import Path

import pytest

import recbandit
from recbandit_tuning.registry import BUILT_IN
from support import cli, modules_loaded_by, write

HEAVY = {"ray", "torch", "mlflow"}


def test_titles_are_printed_in_an_ascii_locale():
    write({"t.csv": "x,label\n1,Café\n2,Café\n3,tea\n"})
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "Café" in cli("build", "t.csv", "--format=labels", "--out=e", env=ascii_only).stdout


def test_build_inspect_run_and_recommend(ratings):
    assert "synthetic data" in cli("build", ratings, "--out", "env", "--set", "arms=12").stdout
    facts = json.loads(cli("inspect", "env", "--json", "--plot", "ratings.png").stdout)
    assert [facts[name] for name in ("users", "arms", "periods")] == [300, 12, 1]
    assert facts["fidelity"].keys() >= {"rmse", "mean_rmse", "bias_rmse", "correlation"}
    assert Path("ratings.png").read_bytes().startswith(b"\x89PNG")
    assert recbandit.load("env").arm_titles[0] in cli("inspect", "env").stdout

    options = ("--policy", "lints", "--steps", 999, "--seeds", 1, "--set", "ridge=1e1")
    row = json.loads(cli("run", "env", *options, "--json", "--save", "policy").stdout)
    expected = recbandit.run("env", "lints", steps=999, seeds=1, ridge=10)
    assert row | {"seconds": 0} == expected.to_dict() | {"seconds": 0}
    assert row["regret_low"] is None

    rows = json.loads(cli("recommend", "policy", "--user", 7, "--top", 3, "--json").stdout)
    assert rows == expected.trained.recommend(7, top=3).to_dict("records")


def test_light_commands_load_nothing_heavy(returning):
    returning.save("env")
    recbandit.run(returning, "ppo", steps=600, seeds=1).trained.save("agent")
    assert not modules_loaded_by("--help") & {*HEAVY, "numpy"}
    assert not modules_loaded_by("inspect", "env") & {*HEAVY, "numba", "pandas"}
    assert not modules_loaded_by("run", "env", "--policy", "its", "--steps", 99) & HEAVY
    assert not modules_loaded_by("recommend", "agent", "--user", 1) & {*HEAVY, "numba", "pandas"}


def test_policies_lists_parameters_with_defaults():
    listing = cli("policies").stdout
    assert all(f"{name}: " in listing for name in BUILT_IN)
    assert "inheritance = 0.3" in listing
    assert "None" not in listing


def test_init_and_dry_run():
    cli("init", "demo")
    assert "already exists" in cli("init", "demo", status=2).stderr
    listing = cli("sweep", "demo.yaml", "--dry-run", "--out", "out", "--set", "seeds=3").stdout
    assert listing.count(" 3 seeds") == 10
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sweep", "dmeo"], "did you mean 'demo'"),
        (["sweep", "demo", "--set", "policies.0.name=tomson"], "did you mean 'thompson'"),
        (["sweep", "demo", "--out", "mine"], "holds other files"),
        (["build", "nowhere/at/all", "--out", "x"], "does not exist"),
        (["recommend", "mine"], "not a saved policy"),
        (["recommend", "mine", "--json", "--csv"], "one of --json and --csv"),
        (["run", "e", "--policy", "ucb", "--steps", 9, "--set", "steps=5"], "is an argument"),
        (["run", "e", "--policy", "ucb", "--overwrite"], "folder that --save names"),
        (
            ["build", "e", "--out", "x", "--format", "table", "--set", "format=msd"],
            "is an argument",
        ),
        (["report", "mine"], "not a sweep's folder"),
    ],
)
def test_a_mistake_is_one_line_and_ray_does_not_start(arguments, message):
    write({"mine/summary.csv": "keep"})
    done = cli(*arguments, status=2)
    assert (done.stdout, len(done.stderr.splitlines())) == ("", 1)
    assert message in done.stderr
    assert [file.read_text() for file in Path("mine").iterdir()] == ["keep"]
