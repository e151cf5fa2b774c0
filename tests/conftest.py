"""The suite contacts nothing beyond loopback, and leaves the user's home folder alone."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Its name is short because Ray keeps sockets there, whose paths are limited to 107 bytes.
_home = Path(tempfile.mkdtemp(prefix="rb-", dir="/tmp"))
atexit.register(shutil.rmtree, _home, ignore_errors=True)
# Without this file, a Ray head asks the cloud providers' metadata addresses where it is.
(_home / "ray_bootstrap_config.yaml").write_text("{}")
os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
os.environ.update(
    HOME=str(_home),
    RECBANDIT_HOME=str(_home / "recbandit"),
    RECBANDIT_MIRROR="http://127.0.0.1:9",
    RAY_TMPDIR=str(_home),  # Jobs find their cluster there, so it must be ours alone.
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    DO_NOT_TRACK="1",
    AWS_EC2_METADATA_DISABLED="true",
)
for name in list(os.environ):
    if name.lower().endswith("_proxy") or name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI"):
        del os.environ[name]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def ratings(tmp_path_factory):
    """A small synthetic dataset in MovieLens's format."""
    from recbandit_envs.datasets.synthetic import generate

    folder = tmp_path_factory.mktemp("data") / "small"
    generate(folder, users=300, films=400, ratings=30_000)
    return folder


@pytest.fixture(scope="session")
def films(ratings):
    import recbandit

    return recbandit.build(ratings, reward="cosine", arms=20)


@pytest.fixture(scope="session")
def genres(ratings):
    import recbandit

    return recbandit.build(ratings, task="genres", reward="observed")


@pytest.fixture(scope="session")
def returning(ratings):
    """The default environment: a history, learnt contexts, and users who come back."""
    import recbandit

    return recbandit.build(ratings, arms=60)


@pytest.fixture(scope="session")
def dated(tmp_path_factory):
    """Synthetic ratings of films that come out month by month, in MovieLens's format."""
    from recbandit_envs.datasets.synthetic import releases

    folder = tmp_path_factory.mktemp("data") / "dated"
    releases(folder, users=300, films=144, ratings=15_000)
    return folder


@pytest.fixture(scope="session")
def timeline(dated):
    import recbandit

    return recbandit.build(dated, periods="rating-month", first_period="2002-01", lifetime=12)


@pytest.fixture(scope="session")
def real():
    """The folder of real datasets, which cannot be redistributed."""
    if "RECBANDIT_TEST_DATA" not in os.environ:
        pytest.skip("RECBANDIT_TEST_DATA is not set")
    return Path(os.environ["RECBANDIT_TEST_DATA"])


@pytest.fixture(scope="module")
def ray_cluster():
    from recbandit.cluster import connection

    with connection():
        yield
