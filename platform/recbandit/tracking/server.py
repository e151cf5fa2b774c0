"""Where runs are tracked, and the UI on that store."""

import os
import re
import sys
from pathlib import Path
from typing import Any, NoReturn

from filelock import FileLock

from recbandit.tracking import mlflow_internals
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.home import home, output_location

SWEEP_TAG = "recbandit.sweep"


def tracking_uri() -> str:
    if (database := _database()) is None:
        return os.environ["MLFLOW_TRACKING_URI"]
    from sqlalchemy.engine import make_url

    given = make_url(os.environ.get("MLFLOW_TRACKING_URI") or "sqlite://")
    uri = given.set(database=database).render_as_string()
    if make_url(uri).database != database:
        raise InputError(f"SQLAlchemy cannot open {database}; upgrade it, or rename the folder")
    return uri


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


def artifact_root() -> str | None:
    """A server decides for itself. A database would put artifacts in the working folder."""
    is_server = tracking_uri().startswith(("http://", "https://", "databricks"))
    return None if is_server else Path(str(home() / "artifacts")).as_uri()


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
    """Become an MLflow server on loopback."""
    if (artifacts := artifact_root()) is None:
        raise InputError(f"sweeps are tracked at {without_password(tracking_uri())}; open that")
    connect()
    settings = mlflow_internals.SERVER_SETTINGS | {"MLFLOW_BACKEND_STORE_URI": tracking_uri()}
    options = ["--default-artifact-root", artifacts, "--no-serve-artifacts", "--workers", "1"]
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)]
    os.execve(sys.executable, command + options, os.environ | settings)
