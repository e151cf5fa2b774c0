"""Commands through `ray job submit`, on a one-node cluster that is already up, beside the CLI."""

import os
import secrets
import sys
import tempfile
from pathlib import Path

import yaml

from benchmarks import data, scale
from benchmarks.harness import CLI, command, heading, row

RAY = Path(sys.executable).with_name("ray")


def large_spec(folder):
    (users, arms), file = scale.SIZES["large"], Path(folder, "large.yaml")
    shop = {"source": str(scale.shop(users, arms)[0]), "users": users, "arms": arms}
    spec = {"environments": {"e": shop}, "policies": ["collaborative"], **scale.SWEEP}
    file.write_text(yaml.dump(spec))
    return file


def commands(folder):
    return {
        "--help": ["--help"],
        "build, 25M ratings": [
            "build",
            data.movielens(25_000_000),
            "--out",
            f"{folder}/built",
            "--set",
            "reward=cosine",
        ],
        "the same, fitted": ["build", data.movielens(25_000_000), "--out", f"{folder}/fitted"],
        "sweep, the large shop": ["sweep", large_spec(folder)],
        "sweep demo": ["sweep", "demo"],
    }


def main():
    with tempfile.TemporaryDirectory() as folder:
        # These keep Ray on loopback, and stop it from asking which cloud it is on.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        settings = {"HOME": folder, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        settings |= {"XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", f"{Path.home()}/.cache")}
        settings |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
        settings |= {"RECBANDIT_HOME": f"{folder}/job"}
        print(command([sys.executable, "-m", __name__, folder], **settings)[2])


def compare(folder):
    from ray.cluster_utils import Cluster

    alone = [
        command([*CLI, *arguments], RECBANDIT_HOME=f"{folder}/alone")[0]
        for arguments in commands(folder).values()
    ]
    cluster = Cluster(True, head_node_args={"num_cpus": os.cpu_count(), "include_dashboard": True})
    try:
        heading("what", "CLI, seconds", "job, seconds")
        submit = [RAY, "job", "submit", "--address", f"http://{cluster.webui_url}", "--"]
        command([*submit, "true"])  # The first job waits for the node's agent to start.
        for (name, arguments), direct in zip(commands(folder).items(), alone, strict=True):
            row(name, direct, command([*submit, *CLI, *arguments])[0])
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    compare(sys.argv[1])
