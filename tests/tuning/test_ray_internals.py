"""These fail if Ray changes something that `ray_internals` relies on."""

import importlib
import inspect
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from recbandit_tuning import ray_internals
from support import ROOT, write

PROBE = """
import json, psutil, ray
from ray._private.runtime_env import uv_runtime_env_hook
from recbandit.cluster import connection

uv_runtime_env_hook._get_uv_run_cmdline = lambda: 1 / 0  # It is asked only on the way to an upload.
for _ in range(2):
    with connection():
        assert ray.get(ray.remote(lambda: 1).remote()) == 1
        family = [" ".join([p.name(), *p.cmdline()]) for p in psutil.Process().children(True)]
        address = ray.util.get_node_ip_address()
print(json.dumps({"address": address, "family": family}))
"""


def test_a_private_ray_starts_twice_without_a_word_or_a_file_in_the_home_folder():
    home = write({"ray_bootstrap_config.yaml": "{}"}, "home")
    variables = os.environ | {"HOME": str(home)}
    done = subprocess.run(
        [sys.executable, "-c", PROBE], env=variables, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    found = json.loads(done.stdout)
    assert found["address"] == "127.0.0.1"
    assert not any("dashboard.py" in line or "monitor.py" in line for line in found["family"])
    assert all(
        any(line.startswith(name) for line in found["family"]) for name in ray_internals.AGENT_NAMES
    )
    assert [file.name for file in home.iterdir()] == ["ray_bootstrap_config.yaml"]


@pytest.mark.parametrize("name", ray_internals.TUNE_SETTINGS)
def test_tune_reads_each_setting(name):
    import ray

    sources = Path(ray.__file__).parent.glob("[ta][ui][nr]*/**/*.py")
    assert any(name in file.read_text() for file in sources)


@pytest.mark.parametrize("name", [*ray_internals.TUNE_LOGGERS, "ray._common.deprecation"])
def test_each_silenced_logger_is_rays(name):
    assert importlib.import_module(name).logger.name == name


def test_an_algorithms_logs_still_go_to_the_default_that_we_replace():
    from ray.tune import Trainable

    assert "dir=DEFAULT_STORAGE_PATH" in inspect.getsource(Trainable)


def test_no_other_module_reaches_into_ray_or_mlflow():
    private = r"\b(ray|mlflow)(\.\w+)*(\._[a-z]| import _)|unittest|[\"']mlflow\.[a-z]{3}"
    command = ["grep", "-rlE", "--include=*.py", private, "platform", "tuning", "envs"]
    found = subprocess.check_output(command, cwd=ROOT, text=True).split()
    assert sorted(Path(file).name for file in found) == ["mlflow_internals.py", "ray_internals.py"]
