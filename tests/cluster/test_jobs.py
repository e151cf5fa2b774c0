"""`ray job submit` to a head and two worker nodes, with token authentication."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import recbandit
from recbandit_envs.core.location import Location
from recbandit_envs.datasets.synthetic import generate
from support import ROOT, answers, free_port, numbers, serving, tracked, wait_for, write

pytestmark = pytest.mark.slow
RAY = Path(sys.executable).with_name("ray")

# A process of its own, which removes a worker when it is told to.
CLUSTER = """
import pathlib, sys, time
from ray.cluster_utils import Cluster

small = {"object_store_memory": 2**28}
head = {"num_cpus": 0, "include_dashboard": True, "dashboard_port": int(sys.argv[1]), **small}
head["dashboard_agent_listen_port"] = 0  # Another Ray on this machine may have the usual one.
cluster = Cluster(initialize_head=True, head_node_args=head)
workers = [cluster.add_node(num_cpus=1, **small) for _ in range(2)]
pathlib.Path("ready").touch()
while not pathlib.Path("remove").exists():
    time.sleep(0.1)
cluster.remove_node(workers[0], allow_graceful=False)
pathlib.Path("removed").touch()
time.sleep(3600)
"""


class Cluster:
    def __init__(self, folder, upload, settings):
        self.folder, self.upload, self.settings = folder, upload, settings

    def ray(self, *arguments, status=0):
        command = [RAY, *map(str, arguments)]
        variables = os.environ | self.settings
        done = subprocess.run(
            command, cwd=self.upload, env=variables, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def submit(self, *arguments, options=(), status=0):
        """The documented command."""
        shipping = ("--working-dir", ".", "--runtime-env", "deploy/runtime-env.yaml")
        entry = ("--", "python", "-m", "recbandit", *arguments)
        return self.ray("job", "submit", *options, *shipping, *entry, status=status)


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """Settings for an S3-compatible server that has a bucket named `bucket`."""
    from pyarrow import fs

    folder = tmp_path_factory.mktemp("s3")
    command = ["weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-s3.port.iceberg=0"]
    ports = {part: free_port() for part in ("master", "volume", "filer", "s3")}
    for part, port in ports.items():
        command += [f"-{part}.port={port}", f"-{part}.port.grpc={free_port()}"]
    url, secret = f"http://127.0.0.1:{ports['s3']}", secrets.token_hex()
    settings = {"AWS_ACCESS_KEY_ID": "tests", "AWS_SECRET_ACCESS_KEY": secret}
    settings |= {"AWS_ENDPOINT_URL": url, "AWS_REGION": "us-east-1"}
    with serving(command, lambda: answers(f"{url}/status"), settings, cwd=folder):
        keys = {"access_key": "tests", "secret_key": secret, "region": "us-east-1"}
        fs.S3FileSystem(**keys, endpoint_override=url, allow_bucket_creation=True).create_dir(
            "bucket"
        )
        yield settings


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, project, mlflow_url, s3):
    folder, upload, port = (
        tmp_path_factory.mktemp("ray"),
        tmp_path_factory.mktemp("upload"),
        free_port(),
    )
    for name in ("platform", "tuning", "envs", "deploy"):
        shutil.copytree(ROOT / name, upload / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("spec.yaml", "gated.py"):
        shutil.copy(project / name, upload)
    edited = upload / "platform/recbandit/cluster.py"
    edited.write_text(edited.read_text() + "\nprint('This is the submitted code')\n")
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    settings = (
        token | s3 | {"MLFLOW_TRACKING_URI": mlflow_url, "RECBANDIT_HOME": str(folder / "home")}
    )
    settings["PATH"] = f"{RAY.parent}{os.pathsep}{os.environ['PATH']}"
    with serving(
        [sys.executable, "-c", CLUSTER, port], (folder / "ready").exists, settings, cwd=folder
    ):
        yield Cluster(folder, upload, token | {"RAY_ADDRESS": f"http://127.0.0.1:{port}"})


def test_a_job_uses_both_workers_and_gives_one_machines_numbers(
    cluster, project, signals, mlflow_url
):
    log = cluster.submit("sweep", "spec.yaml", "--out", "relative", "--set", "name=job")
    assert "This is the submitted code" in log
    assert "\x1b" not in log.partition("Sweeping")[2].partition("Report:")[0]
    pd.testing.assert_frame_equal(
        numbers(cluster.folder / "home/relative"), numbers(project / "unbroken")
    )
    assert len(list(signals.glob("node-*"))) == 2
    assert [run.info.status for run in tracked("job", mlflow_url)[2]] == ["FINISHED"] * 15


def test_ray_data_uses_both_workers(cluster):
    generate("large", users=3000, films=500, ratings=1_500_000)
    cluster.submit("build", Path("large").absolute(), "--out", "built", "--set", "engine=ray")
    assert recbandit.load(cluster.folder / "home/built").digest == recbandit.build("large").digest

    def nodes():
        listing = cluster.ray("list", "tasks", "--format", "json", "--limit", 10_000)
        tasks = json.loads(listing[listing.index("[") :])
        return {task["node_id"] for task in tasks if "Map(" in task["name"]}

    assert wait_for(lambda: len(nodes()) == 2, 20)


def test_data_and_results_on_s3(cluster, project, signals, ratings, s3, monkeypatch):
    for name, value in s3.items():
        monkeypatch.setenv(name, value)
    Location.of(ratings).copy_to(Location.of("s3://bucket/data"))
    source = "environments.genres.source=s3://bucket/data"
    settings = ("--set", source, "--set", "environments.genres.engine=ray", "--set", "name=s3")
    cluster.submit("sweep", "spec.yaml", "--out", "s3://bucket/out", *settings)
    Location.of("s3://bucket/out").copy_to(Location.of("fetched"))
    pd.testing.assert_frame_equal(numbers("fetched"), numbers(project / "unbroken"))
    policy = Location.of("s3://bucket/out/policies").children()[-1]
    assert len(recbandit.load_policy(str(policy)).recommend(top=3)) == 3


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs a private mount")
def test_storage_that_workers_cannot_reach_is_reported_first(cluster, signals):
    private = write({".keep": ""}, "private")
    sweep = (
        f"mount -t tmpfs tmpfs {private} && python -m recbandit sweep spec.yaml --out {private}/o"
    )
    entry = ("unshare", "--mount", "sh", "-c", sweep)
    log = cluster.ray("job", "submit", "--working-dir", ".", "--", *entry, status=1)
    assert f"cannot reach {private}/o" in log
    assert not list(signals.glob("node-*"))


def test_a_stopped_job_resumes_and_survives_the_loss_of_a_node(
    cluster, project, signals, mlflow_url
):
    def hold(job):
        (signals / "holding").unlink(missing_ok=True)
        options = ("--no-wait", "--submission-id", job)
        cluster.submit("sweep", "spec.yaml", "--set", "name=resumed", options=options)
        wait_for((signals / "holding").exists)

    (signals / "hold").touch()
    hold("first")
    cluster.ray("job", "stop", "first")
    for file in signals.glob("node-*"):
        file.unlink()
    hold("second")
    wait_for(lambda: len(list(signals.glob("node-*"))) == 2)
    (cluster.folder / "remove").touch()
    wait_for((cluster.folder / "removed").exists)
    (signals / "hold").unlink()
    assert "succeeded" in cluster.ray("job", "logs", "--follow", "second")
    out = cluster.folder / "home/sweeps/resumed"
    pd.testing.assert_frame_equal(numbers(out), numbers(project / "unbroken"))
    assert [run.info.status for run in tracked("resumed", mlflow_url)[2]] == ["FINISHED"] * 15
