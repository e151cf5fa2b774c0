"""Sweeps as real processes that are killed, starved and raced."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import pandas as pd
import psutil
import pytest

from support import (
    CLI,
    answers,
    cli,
    end,
    free_port,
    mlflow_server,
    numbers,
    serving,
    tracked,
    wait_for,
    write,
)

pytestmark = pytest.mark.slow
TRIALS = 15


@contextmanager
def started(project, name, out="out"):
    command = [*CLI, "sweep", str(project / "spec.yaml"), "--out", out, "--set", f"name={name}"]
    with Path(f"{out}.log").open("w") as log:
        # A shell's background jobs ignore SIGINT, and their children would inherit that.
        heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        process = psutil.Popen(command, stdout=log, stderr=log, preexec_fn=heed)
    try:
        yield process
    finally:
        end(process)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def assert_whole(project, name, uri=None, out="out"):
    pd.testing.assert_frame_equal(numbers(out), numbers(project / "unbroken"))
    _, parents, children = tracked(name, uri)
    assert (len(parents), len(children)) == (1, TRIALS)
    assert {run.info.status for run in parents + children} == {"FINISHED"}


def test_each_signal_then_the_same_command(project, signals, mlflow_url, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_url)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        (signals / "hold").touch()
        (signals / "holding").unlink(missing_ok=True)
        with started(project, "killed") as process:
            wait_for(lambda: (signals / "holding").exists() and tracked("killed", mlflow_url)[2])
            family = process.children(recursive=True)
            assert not any("dashboard.py" in " ".join(member.cmdline()) for member in family)
            process.send_signal(number)
            assert process.wait(30) == (-number if number == signal.SIGKILL else 130)
            wait_for(lambda family=family: not any(map(is_alive, family)), 45)
        assert "Traceback" not in Path("out.log").read_text()
        _, (parent,), _ = tracked("killed", mlflow_url)
        assert parent.info.status == ("RUNNING" if number == signal.SIGKILL else "KILLED")
    kept = {file: file.stat().st_mtime_ns for file in Path("out/trials").rglob("*.npz")}
    (signals / "hold").unlink()
    cli("sweep", project / "spec.yaml", "--out", "out", "--set", "name=killed")
    assert_whole(project, "killed", mlflow_url)
    assert kept
    assert all(file.stat().st_mtime_ns == time for file, time in kept.items())


def test_a_worker_that_always_dies_fails_one_trial_and_one_that_dies_once_none(project, signals):
    arguments = ("sweep", project / "spec.yaml", "--out", "out", "--set", "name=crashed")
    (signals / "crash").write_text("always")
    done = cli(*arguments, status=1)
    assert "raylet" not in done.stdout + done.stderr
    (failed,) = numbers("out").query("status != 'FINISHED'").itertuples()
    assert failed.epsilon == 0.1
    assert failed.error.startswith("its worker died 3 times: the process crashed")
    assert [run.info.status for run in tracked("crashed")[2]].count("FAILED") == 1
    (signals / "crash").write_text("once")
    cli(*arguments)
    assert_whole(project, "crashed")


def test_mlflow_goes_down_and_is_filled_in_later(project, signals, tmp_path, monkeypatch):
    port = free_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    (signals / "hold").touch()
    with mlflow_server(tmp_path, port) as (url, server), started(project, "lost") as process:
        wait_for(lambda: tracked("lost", url)[2])
        end(server)
        (signals / "hold").unlink()
        assert process.wait(90) == 0
    assert "recbandit report" in Path("out.log").read_text()
    cli("report", "out", status=1)
    with mlflow_server(tmp_path, port) as (url, _):
        cli("report", "out")
        assert_whole(project, "lost", url)


def test_two_sweeps_on_a_new_store_finish_and_one_folder_takes_one(project, signals, monkeypatch):
    monkeypatch.setenv("RECBANDIT_HOME", str(Path("new").absolute()))
    (signals / "hold").touch()
    with started(project, "twins", "a") as first, started(project, "twins", "b") as second:
        wait_for(lambda: Path("a/sweep.json").exists())
        refused = cli("sweep", project / "spec.yaml", "--out", "a", status=2)
        assert "another sweep is running" in refused.stderr
        (signals / "hold").unlink()
        assert (first.wait(150), second.wait(150)) == (0, 0)
    pd.testing.assert_frame_equal(numbers("a"), numbers("b"))
    assert [len(runs) for runs in tracked("twins")[1:]] == [2, 2 * TRIALS]

    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with serving([*CLI, "ui", "--port", port], lambda: answers(f"{url}/health")):
        assert answers(url)
        assert len(tracked("twins", url)[2]) == 2 * TRIALS


def test_a_full_disk_gives_a_message_and_the_sweep_resumes(project, signals):
    sweep = " ".join([*CLI, "sweep", str(project / "spec.yaml"), "--set name=full --out disk/out"])
    script = (
        f"mount -t tmpfs -o size=100k tmpfs disk && {{ {sweep}; echo $?; cp -r disk/out out; }}"
    )
    isolated = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    write({"disk/.keep": ""})
    if sys.platform != "linux" or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("cannot mount a small disk")
    done = subprocess.run([*isolated, "sh", "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "2"
    assert re.search("^error: .*No space left on device", done.stderr, re.MULTILINE)
    assert "Traceback" not in done.stderr
    assert list(Path("out/trials").rglob("*.npz"))
    cli("sweep", project / "spec.yaml", "--set", "name=full", "--out", "out")
    assert_whole(project, "full")


def test_curves_reach_mlflow_while_a_trial_runs(project, ratings, mlflow_url, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_url)
    text = f"environments: {{e: {ratings}}}\nsteps: 1e8\nseeds: 1\npolicies: [a2c]"
    with started(write({"spec.yaml": text}), "long") as process:
        (run,) = wait_for(lambda: [r for r in tracked("long", mlflow_url)[2] if r.data.metrics])
        assert run.info.status == "RUNNING"
        assert run.data.metrics.keys() == {"live_reward", "live_regret"}
        process.terminate()
        process.wait(30)
    assert tracked("long", mlflow_url)[2][0].info.status == "KILLED"
