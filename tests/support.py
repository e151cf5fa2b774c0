"""Files, processes and servers for tests. All of the data is synthetic."""

import itertools
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

from recbandit_envs.building.genres import from_rating_counts
from recbandit_envs.core.location import Location
from recbandit_envs.core.log import Log
from recbandit_tuning.conditions import Conditions
from recbandit_tuning.evaluation.evaluator import evaluate
from recbandit_tuning.evaluation.simulation import Simulation
from recbandit_tuning.registry import make_policy

ROOT = Path(__file__).parents[1]
CLI = [sys.executable, "-m", "recbandit"]


def write(files, folder=".", encoding="utf-8"):
    """Write {name: text or bytes}, and return the folder."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return Path(folder).absolute()


def with_tastes():
    """Synthetic ratings of 60 items in four kinds by 300 users, and their true means."""
    import pandas as pd

    rng = np.random.default_rng(0)
    truth = np.where(np.arange(300)[:, None] % 4 == np.arange(60) % 4, 4.3, 2.4)
    truth += rng.normal(0, 0.25, 60)
    users, items = np.nonzero(rng.random(truth.shape) < 0.4)
    ratings = np.rint(rng.normal(truth[users, items], 0.6)).clip(1, 5).astype(int)
    times = 10**9 + 60 * rng.permutation(len(users))
    return pd.DataFrame({"user": users, "item": items, "rating": ratings, "time": times}), truth


def small_shop():
    """Synthetic ratings from 1 to 5 by 40 users, and their 12 items, which have four tags."""
    import pandas as pd

    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((40, 12)) < 0.6)
    ratings = {"user": users + 1, "item": items + 1, "rating": rng.integers(1, 6, len(users))}
    tags = ["crime", "poetry|crime", "science", "travel"] * 3
    listed = {"item": range(1, 13), "title": [f"Thing {n}" for n in range(1, 13)], "tags": tags}
    return pd.DataFrame(ratings), pd.DataFrame(listed)


def shuffled(table, seed):
    """With its ratings dealt out anew, or its items if it has no ratings."""
    column = "rating" if "rating" in table else "item"
    return table.assign(**{column: np.random.default_rng(seed).permutation(table[column])})


def by_period(means, low=0.0, high=1.0):
    """An environment that pays `low` or `high`, with these means. NaN closes an arm."""
    chance = (np.array(means, float) - low) / (high - low)
    counts = np.nan_to_num(1000 * np.stack([1 - chance, chance], axis=-1))
    periods, arms = ([str(n) for n in range(size)] for size in chance.shape)
    return from_rating_counts(counts, np.array([low, high], float), arms, periods, {})


def simulate(env, policy, steps, seeds, watches=None, **conditions):
    """The outcomes of a policy, which may be given by name."""
    policy = make_policy(policy, {}) if isinstance(policy, str) else policy
    return evaluate(Simulation(env, Conditions(steps, **conditions)), policy, seeds, watches or {})


def logged(env, policy, steps, seed=0, **conditions):
    """One seed's log, and its outcomes."""
    parts = []
    watches = {seed: lambda log, _: parts.append(log)}
    outcomes = simulate(env, policy, steps, [seed], watches, **conditions)
    return Log.join(parts), outcomes


def cli(*arguments, status=0, **options):
    done = subprocess.run([*CLI, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert status == 1 or "Traceback" not in done.stderr, done.stderr
    return done


def modules_loaded_by(*arguments):
    """The top-level packages that a command imports."""
    command = [sys.executable, "-X", "importtime", "-m", "recbandit", *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return value


_PORTS = itertools.count(21_000 + 500 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]))


def free_port():
    """Each is given once, and is below those that a connection could take before it is bound."""
    for port in _PORTS:
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port


def answers(url, **headers):
    with (
        suppress(OSError),
        urllib.request.urlopen(urllib.request.Request(url, None, headers), timeout=5),
    ):
        return True
    return False


@contextmanager
def serving(command, ready, settings=None, **options):
    """Run a server until the block ends, and then end it and its children."""
    with tempfile.NamedTemporaryFile("w+") as log:
        variables = os.environ | (settings or {})
        process = psutil.Popen(
            list(map(str, command)), stdout=log, stderr=log, env=variables, **options
        )
        try:
            wait_for(lambda: process.poll() is not None or ready())
            assert process.poll() is None, Path(log.name).read_text()[-3000:]
            yield process
        finally:
            end(process)


def end(process):
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextmanager
def mlflow_server(folder, port):
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", port]
    command += ["--backend-store-uri", f"sqlite:///{folder}/server.db", "--workers", 1]
    command += ["--artifacts-destination", f"{folder}/artifacts"]
    settings = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with serving(command, lambda: answers(f"{url}/health"), settings) as process:
        yield url, process


def tracked(name, uri=None):
    """An MLflow client, and an experiment's runs as (parents, children)."""
    from mlflow import MlflowClient

    from recbandit.tracking.server import tracking_uri

    client = MlflowClient(uri or tracking_uri())
    experiment = client.get_experiment_by_name(name)
    runs = client.search_runs([experiment.experiment_id]) if experiment else []
    children = [run for run in runs if "mlflow.parentRunId" in run.data.tags]
    return client, [run for run in runs if run not in children], children


def numbers(folder):
    """A sweep's summary, without what differs between equal sweeps."""
    import pandas as pd

    return pd.read_csv(Path(folder, "summary.csv")).drop(columns="seconds")


def cut_short(action, count, how):
    """Run `action`, and stop it after `count` changes to files. Returns whether it got that far.

    It is stopped by a full disk, or by the death of a copy of this process.
    """
    changes = itertools.count()

    def guarded(change):
        def attempt(*arguments):
            if next(changes) < count:
                return change(*arguments)
            if how == "kill":
                os._exit(1)
            raise OSError(28, "No space left on device")

        return attempt

    def run():
        with pytest.MonkeyPatch.context() as patch:
            for owner, name in ((Location, "write"), (Location, "delete"), (Path, "replace")):
                patch.setattr(owner, name, guarded(getattr(owner, name)))
            with suppress(OSError):
                action()
        return next(changes) > count

    if how == "fail":
        return run()
    if not (child := os.fork()):
        try:
            os._exit(run())
        finally:
            os._exit(2)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status < 2
    return bool(status)


def click_log(rows, seed=0, arms=5, rate=0.1, lift=3.0, skew=0.0):
    """A synthetic log. Phones click item 0 `lift` times as often, and laptops item 1."""
    import pandas as pd

    rng = np.random.default_rng(seed)
    chances = np.exp(skew * np.linspace(-1, 1, arms))
    chances /= chances.sum()
    kind, item = rng.integers(2, size=rows), rng.choice(arms, rows, p=chances)
    columns = {
        "item": item,
        "reward": 1 * (rng.random(rows) < rate * np.where(item == kind, lift, 1)),
    }
    columns |= {"propensity": chances[item], "context.age": rng.integers(18, 80, rows)}
    return pd.DataFrame(columns | {"context.device": np.array(["phone", "laptop"])[kind]})


def eval_last_line(code):
    lines, last = code.rsplit("\n", 1)
    exec(lines, names := {})
    return eval(last, names)
