"""Where runs are tracked, and the UI on that store."""

import os
import re
import sys
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urlsplit

from filelock import FileLock

from recbandit.tracking import mlflow_internals
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.home import home, output_location

SWEEP_TAG = "recbandit.sweep"
DEFAULT_PORT = 5000
MOST_LINKS = 10


def tracking_uri() -> str:
    if (database := _database()) is None:
        return os.environ["MLFLOW_TRACKING_URI"]
    from sqlalchemy.engine import make_url

    given = make_url(os.environ.get("MLFLOW_TRACKING_URI") or "sqlite://")
    uri = given.set(database=database).render_as_string()
    if make_url(uri).database != database:
        raise InputError(f"SQLAlchemy cannot open {database}; upgrade it, or rename the folder")
    return uri


def own_tracking_uri() -> str | None:
    """None if the user chose the store, whose address may hold a secret."""
    return None if os.environ.get("MLFLOW_TRACKING_URI") else tracking_uri()


def runs_link(experiment: str, port: int = DEFAULT_PORT) -> str:
    """Where a browser shows an experiment's runs: on the server, or else on `recbandit ui`."""
    site, parts = f"http://127.0.0.1:{port}", urlsplit(tracking_uri())
    if parts.scheme in ("http", "https"):
        site = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    return f"{site}/{mlflow_internals.RUNS_PAGE.format(experiment)}"


def _database() -> str | None:
    """The store's file, if it is SQLite's."""
    from sqlalchemy.engine import make_url

    if not (uri := os.environ.get("MLFLOW_TRACKING_URI")):
        return _own_database()
    return (
        str(output_location(make_url(uri).database or "")) if uri.startswith("sqlite:///") else None
    )


def _own_database() -> str:
    return str(home() / "mlflow.db")


def without_password(text: str) -> str:
    return re.sub(r"(://[^/:@\s]*):[^/\s]*@", r"\1:***@", text)


def is_remote() -> bool:
    return tracking_uri().startswith(("http://", "https://", "databricks"))


def artifact_root() -> str | None:
    """A server decides for itself. A database would put artifacts in the working folder."""
    return None if is_remote() else Path(str(home() / "artifacts")).as_uri()


def connect() -> Any:
    """An MlflowClient."""
    from mlflow import MlflowClient

    if (database := _database()) is None:
        return MlflowClient(tracking_uri())
    # Two processes that create the tables at once would leave neither with a usable store.
    with FileLock(f"{database}.lock"):
        client = MlflowClient(tracking_uri())
        client.search_experiments(max_results=1)
        if database == _own_database() and home().holds("artifacts") and (root := artifact_root()):
            mlflow_internals.move_artifacts(database, root, SWEEP_TAG)
    return client


def serve_ui(port: int) -> NoReturn:
    """Print links to the latest sweeps' runs, and become an MLflow server on loopback."""
    if (artifacts := artifact_root()) is None:
        raise InputError(f"sweeps are tracked at {without_password(tracking_uri())}; open that")
    ((tag, kind),) = mlflow_internals.EXPERIMENT_TAGS.items()
    found = connect().search_experiments(filter_string=f"tags.`{tag}` = '{kind}'")
    print("When the server has started, open:" if found else "No sweep has been tracked here.")
    for experiment in found[:MOST_LINKS]:
        print(f"  {runs_link(experiment.experiment_id, port)}  {experiment.name!r}")
    sys.stdout.flush()
    settings = mlflow_internals.SERVER_SETTINGS | {"MLFLOW_BACKEND_STORE_URI": tracking_uri()}
    options = ["--default-artifact-root", artifacts, "--no-serve-artifacts", "--workers", "1"]
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)]
    os.execve(sys.executable, command + options, os.environ | settings)
