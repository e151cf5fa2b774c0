"""One bad trial does not hold up the others, and the user is told which it is."""

import json
from pathlib import Path

import pytest

import recbandit
from recbandit_tuning.sweep import dispatcher, fresh_seeds
from support import cli, write

UNRULY = """
import os, pathlib, sys, time, numpy as np, recbandit

class Unruly(recbandit.Policy):
    fault: str = ""
    until: str = ""

    def start(self):
        while self.fault == "hangs" and not list(pathlib.Path(self.until).glob("*/pulls.npz"))[1:]:
            time.sleep(0.05)
        if self.fault == "never returns":
            time.sleep(9999)
        if self.fault == "dawdles":
            time.sleep(2.5)
        if self.fault == "exits":
            sys.exit(0)
        if self.fault == "prints":
            sys.stdout.buffer.write(b"chatter " * 10**5)
            os.write(1, b"noise")
            print("chatter and a last word")

    def select(self, context, open_arms):
        return open_arms.argmax()

    def update(self, context, arm, reward):
        pass

    def scores(self, contexts):
        value = float(self.fault) if self.fault in ("nan", "inf") else 0.0
        return np.full((len(contexts), self.problem.arms), value)
"""


@pytest.fixture
def sweep(ray_cluster, genres, request, monkeypatch):
    monkeypatch.setattr(dispatcher, "PATIENCE", 2.0)
    monkeypatch.setattr(dispatcher, "GRACE", 0.5)
    genres.save("env")
    write({"unruly.py": UNRULY})
    recbandit.run(genres, "unruly:Unruly", steps=99, seeds=1)  # Compiling would look like a stall.

    def run(*faults, **more):
        until = {"name": "unruly:Unruly", "until": str(Path("out/trials").absolute())}
        policies = ["thompson", *(until | {"label": f or "fine", "fault": f} for f in faults)]
        spec = {"name": request.node.name, "environments": {"e": "env"}, "policies": policies}
        result = recbandit.sweep(spec | {"steps": 99, "seeds": 2, "fresh_seeds": 2} | more, "out")
        return result.summary.set_index("label")

    return run


def test_the_others_finish_while_a_trial_hangs_on_every_cpu(sweep, caplog):
    """It hangs until two others have run even their fresh seeds. Each of its seeds takes a CPU."""
    summary = sweep("hangs", "", steps=50_000)
    assert summary.fresh_regret.count() == 3
    slow = [record.getMessage() for record in caplog.records if "slow or hung" in record.msg]
    assert any(message.startswith("hangs on e, 50,000 steps") for message in slow)


def test_each_fault_has_its_cause_and_spares_the_rest_of_its_bundle(sweep, caplog, capfd):
    caplog.set_level("INFO", "recbandit")
    sizes = {"seeds": 1, "fresh_seeds": 1, "timeout": 8}
    summary = sweep("dawdles", "never returns", "exits", "prints", "", **sizes)
    assert summary.error["never returns"] == "it made no progress for the timeout of 8 s"
    assert summary.error["exits"].startswith("it called sys.exit(0) (")
    assert set(summary.dropna(subset="fresh_regret").index) == {
        "thompson",
        "dawdles",
        "prints",
        "fine",
    }
    assert "chatter" not in "".join(capfd.readouterr())
    kept = Path(f"out/trials/{summary.key['prints']}/output-0-0.txt").read_text()
    assert (kept.endswith("last word\n"), len(kept) < 250_000) == (True, True)
    assert caplog.text.count("What prints prints is kept in") == 1


def test_a_policy_that_proves_slow_gets_no_more_fresh_seeds_than_seeds(sweep, monkeypatch):
    monkeypatch.setattr(fresh_seeds, "BUDGETS", {30: 1.0})
    sweep("dawdles", seeds=1, fresh_seeds=None)
    assert "one seed cannot separate" in recbandit.report("out").conclusions[0]


def test_a_trial_that_no_node_can_hold_says_what_it_waits_for(sweep, monkeypatch, caplog):
    def give_up(record):
        if "No trial can start" in record.msg:
            raise TimeoutError(record.getMessage())
        return True

    monkeypatch.setattr(dispatcher.log, "filters", [give_up])
    with pytest.raises(TimeoutError, match=r"thompson is waiting for 999 CPUs on one node\. The"):
        sweep(cpus=999)
    assert "A trial needs 999 CPUs and the cluster has" in caplog.text


def test_a_policy_cannot_spoil_a_commands_output(films):
    films.save("env")
    write({"unruly.py": UNRULY})

    def run(fault, *options, **expected):
        policy = ("--policy", "unruly:Unruly", "--set", f"fault={fault}")
        return cli("run", "env", *policy, "--steps", 9, "--seeds", 1, *options, **expected)

    assert "called sys.exit(0)" in run("exits", status=2).stderr
    assert json.loads(run("prints", "--json", "--save", "noisy").stdout)["steps"] == 9
    assert len(json.loads(cli("recommend", "noisy", "--user", 1, "--json").stdout)) == 10
    for fault in ("nan", "inf"):
        recbandit.run(films, "unruly:Unruly", steps=9, seeds=1, fault=fault).trained.save(fault)
    assert "scores gave NaN for item" in cli("recommend", "nan", "--user", 1, status=2).stderr
    assert json.loads(cli("recommend", "inf", "--user", 1, "--json").stdout)[0]["score"] is None
