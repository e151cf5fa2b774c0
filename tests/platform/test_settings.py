"""Conditions and objectives, from the command line and a spec through to the results."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbandit
from recbandit import InputError
from recbandit_envs.world.reference import reference_levels
from recbandit_tuning.evaluation import simulation
from recbandit_tuning.evaluation.measures import Objective
from support import ROOT, cli, logged, tracked, write

OWN = """
import numpy as np, recbandit

class Ranked(recbandit.Policy):
    rank: int = 0

    def start(self):
        self.seen = {}

    def choose(self, request, k):
        return np.roll(np.flatnonzero(request.open_arms), -self.rank)[:k]

    def learn(self, log):
        self.seen |= dict(zip(log.user.tolist(), log.reward.tolist()))
"""


@pytest.fixture
def spec(ratings, request):
    environments = {"films": {"source": str(ratings), "reward": "cosine", "arms": 20}}
    return {"name": request.node.name, "environments": environments, "steps": 900, "seeds": 4}


def test_run_takes_a_slate_and_writes_the_last_seeds_log(films):
    films.save("env")
    options = ("--policy", "lints", "--steps", 500, "--seeds", 2, "--slate", 3)
    row = json.loads(cli("run", "env", *options, "--json", "--log", "log.parquet").stdout)
    assert (row["slate"], row["regret"]) == (
        3,
        recbandit.run(films, "lints", 500, 2, slate=3).regret,
    )
    assert (
        f"oracle {reference_levels(films, 3)['oracle']:.3f}" in cli("run", "env", *options).stdout
    )

    table, (log, _) = pd.read_parquet("log.parquet"), logged(films, "lints", 500, seed=1, slate=3)
    assert table.user.tolist() == np.array(films.user_ids)[log.user].tolist()
    assert table.item.tolist() == np.array(films.arm_ids)[log.arm].tolist()
    for name in ("step", "position", "reward"):
        np.testing.assert_array_equal(table[name], getattr(log, name))
    np.testing.assert_array_equal(table[[f"context.{f}" for f in films.feature_names]], log.context)


def test_a_log_without_users_names_its_periods_and_is_never_written_over(genres):
    recbandit.run(genres, "its", 100, 1, log_file="logs/its.parquet")
    table = pd.read_parquet("logs/its.parquet")
    assert table.period.unique().tolist() == genres.periods
    assert table.user.isna().all()
    for name, message in (("logs/its.parquet", "already exists"), ("a.json", r"end in \.parquet")):
        with pytest.raises(InputError, match=message):
            recbandit.run(genres, "random", 100, 1, log_file=name)
    pd.testing.assert_frame_equal(pd.read_parquet("logs/its.parquet"), table)


def test_a_grid_of_slates_is_ranked_by_slate(ray_cluster, spec, films):
    write({"ranked.py": OWN})
    spec |= {"slate": [1, 5], "policies": ["thompson", {"name": "ranked:Ranked", "rank": [0, 3]}]}
    spec["fresh_seeds"] = 4
    result = recbandit.sweep(spec, "out")
    summary = pd.read_csv("out/summary.csv")
    assert summary.groupby("slate")["rank"].apply(list).to_dict() == {1: [1, 2, 3], 5: [1, 2, 3]}
    assert sorted(summary["policy.rank"].dropna()) == [0, 0, 3, 3]
    for row in summary.query("policy == 'thompson'").itertuples():
        assert row.regret == pytest.approx(
            recbandit.run(films, row.policy, 900, 4, slate=row.slate).regret
        )
    assert set(result.curves.slate) == {1, 5}
    assert result.conclusions[1].startswith("On films, 900 steps, slates of 5: ")
    assert (
        f"the oracle earns {reference_levels(films, 5)['oracle']:.3f}"
        in Path("out/report.html").read_text()
    )

    _, (parent,), children = tracked(spec["name"])
    assert sorted(run.data.params["slate"] for run in children) == list("111555")
    assert parent.data.tags.keys() >= {"winner-films-900", "winner-films-900-slate-5"}
    (folder,) = (name for name in result.policies if "slate-5-ranked" in name)
    policy = recbandit.load_policy(folder).policy
    assert (policy.problem.slate, len(policy.seen) > 250) == (5, True)


def test_a_slate_that_is_too_long_is_refused_before_any_trial(spec):
    with pytest.raises(InputError, match="films: a slate of 21 is more than the 20 arms"):
        recbandit.sweep(spec | {"slate": [1, 21], "policies": ["random"]}, "out")
    assert not Path("out").exists()


def test_a_sweep_ranks_on_its_evaluators_objective(ray_cluster, spec, monkeypatch):
    """An objective that is better when higher. Here it is regret, so the worst policy wins."""
    monkeypatch.setattr(simulation, "REGRET", Objective("regret", minimise=False))
    search = {"name": "epsilon-greedy", "epsilon": {"low": 0, "high": 0.8}, "trials": 9}
    result = recbandit.sweep(spec | {"policies": ["lints", search]}, "out")
    searched = result.summary.query("policy == 'epsilon-greedy'")
    assert searched.regret.is_monotonic_decreasing and searched["rank"].iloc[0] == 1
    assert searched.fresh_regret.notna().tolist() == [True] + [False] * 8
    assert "is best" in result.conclusions[0]
    monkeypatch.undo()
    assert recbandit.report(result.folder).conclusions == result.conclusions


def test_only_an_edit_to_the_code_that_a_trial_runs_changes_its_key(spec):
    copy = Path(shutil.copytree(ROOT / "tuning/recbandit_tuning", "recbandit_tuning"))
    document = spec | {"policies": ["thompson", "dqn", "ppo"]}
    script = f"plan, _ = __import__('recbandit.sweeps').sweeps.prepare({document}, None, {{}})\n"
    script += "print(*(plan.trial(branch, {}).key for branch in plan.branches))"

    def keys():
        return np.array(subprocess.check_output([sys.executable, "-c", script], text=True).split())

    def changed_by(name, old, new):
        text = (copy / name).read_text()
        assert old in text
        (copy / name).write_text(text.replace(old, new, 1))
        return (keys() != before).tolist()

    before = keys()
    assert changed_by("agents/dqn.py", '"""DQN', '# A comment.\n"""Deep') == [False] * 3
    assert changed_by("agents/dqn.py", "SHARE = 0.1", "SHARE = 0.2") == [False, True, False]
    assert changed_by("evaluation/loop.py", "unlearnt = first", "unlearnt = 0") == [True] * 3
