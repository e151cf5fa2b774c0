"""A sweep's folder, after a save is cut short or its files are damaged."""

import itertools
import shutil
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pytest

import recbandit
from recbandit import InputError, sweeps
from recbandit.cli import show_sweep
from support import cut_short, numbers, tracked, write


@pytest.fixture(scope="module")
def spec(ratings):
    policies = ["random", {"name": "lints", "ridge": {"low": 1, "high": 9}, "trials": 2}]
    environments = {"e": {"source": str(ratings), "reward": "cosine", "arms": 5}}
    sizes = {"steps": 300, "seeds": 2, "fresh_seeds": 2}
    return {"name": "recovered", "environments": environments, "policies": policies, **sizes}


@pytest.fixture(scope="module")
def whole(ray_cluster, spec, tmp_path_factory):
    return Path(recbandit.sweep(spec, tmp_path_factory.mktemp("recovery") / "out").folder)


def answer(folder):
    return recbandit.load_policy(folder).recommend(1).to_csv()


def damage(*patterns, how):
    files = [file for pattern in patterns for file in Path("out").glob(pattern)]
    assert files
    for file in files:
        file.unlink() if how == "lost" else file.write_bytes(file.read_bytes()[:40])


@pytest.mark.parametrize(
    ("patterns", "how"),
    [
        (["sweep.json", "policies/*/arrays-*", "trials/*/state.npz"], "lost"),
        (["**/*.json", "trials/*/*.npz"], "cut"),
        (["sweep.json", "policies/*/environment-*/arrays-*"], "cut"),
    ],
)
def test_the_same_command_rebuilds_what_is_damaged(whole, spec, patterns, how):
    shutil.copytree(whole, "out")
    damage(*patterns, how=how)
    result = recbandit.sweep(spec | {"name": f"{how} {len(patterns[1])}"}, "out")
    pd.testing.assert_frame_equal(numbers("out"), numbers(whole))
    assert (answer("out"), len(result.policies), result.tracking_error) == (answer(whole), 2, None)


def test_report_and_recommend_do_without_the_record_and_name_no_broken_policy(whole, capsys):
    shutil.copytree(whole, "out")
    damage("sweep.json", "trials/*/pulls.npz", how="cut")
    assert answer("out") == answer(whole)
    damage("policies/*lints*/arrays-*", how="cut")
    show_sweep.sweep(result := recbandit.report("out"))
    assert ["random" in Path(name).name for name in result.policies] == [True]
    assert "Run the sweep again to rebuild it" in capsys.readouterr().out
    (parent,) = tracked("recovered")[1]
    assert "winner-e-300" in parent.data.tags


def test_what_an_owner_taught_a_winner_is_kept(whole, spec):
    (folder,) = shutil.copytree(whole, Path("out")).glob("policies/*lints*")
    with pytest.raises(InputError, match="is a sweep's"):
        recbandit.load_policy(folder).afresh().save(folder)
    trained = recbandit.load_policy("out")
    trained.policy.update(trained.environment.contexts[0], 0, 5)
    trained.save(folder)
    (learnt,) = folder.glob("arrays-*")
    recbandit.sweep(spec, "out")
    assert learnt.exists()
    damage("policies/*lints*/environment-*/*.npz", how="lost")
    recbandit.sweep(spec, "out")
    assert answer("out") == answer(whole)
    assert list(Path("out/policies").glob(f"*-damaged-*/{learnt.name}"))


def test_another_tools_sweep_json_is_left_alone(spec):
    write({"out/sweep.json": '{"method": "grid"}'})
    with pytest.raises(InputError, match="not written by recbandit"):
        recbandit.sweep(spec, "out")
    assert Path("out/sweep.json").read_text() == '{"method": "grid"}'


@pytest.mark.parametrize("how", ["fail", "kill"])
def test_a_sweep_serves_the_old_winner_or_the_new(whole, spec, how, monkeypatch):
    """The trials are there already, so each of the driver's writes can be cut short in turn."""
    monkeypatch.setattr(sweeps, "Tracker", lambda _: nullcontext())
    monkeypatch.setattr(sweeps, "_publish", lambda *_: None)
    shutil.copytree(whole, "old", ignore=shutil.ignore_patterns("*lints*"))
    recbandit.sweep(spec | {"policies": ["random"]}, "old")
    found = []
    for count in itertools.count():
        shutil.rmtree("out", ignore_errors=True)
        shutil.copytree("old", "out")
        was_cut = cut_short(lambda: recbandit.sweep(spec, "out"), count, how)
        found.append(answer("out"))
        if not was_cut:
            break
        recbandit.sweep(spec, "out")
        assert answer("out") == answer(whole)
    assert len(found) > 15
    assert list(dict.fromkeys(found)) == [answer("old"), answer(whole)]
