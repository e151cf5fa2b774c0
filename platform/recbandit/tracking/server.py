"""Where runs are tracked, and the UI on that store."""

import os
import re
import sys
from typing import Any, NoReturn

from filelock import FileLock

from recbandit_envs.core.errors import InputError
from recbandit_envs.core.home import home, output_location


def tracking_uri() -> str:
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{home()}/mlflow.db"
    if uri.startswith("sqlite:///"):
        return f"sqlite:///{output_location(uri.removeprefix('sqlite:///'))}"
    return uri


def without_password(text: str) -> str:
    return re.sub(r"(://[^/:@\s]*):[^/\s]*@", r"\1:***@", text)


def artifact_root() -> str | None:
    """A server decides for itself. A database would put artifacts in the working folder."""
    is_server = tracking_uri().startswith(("http://", "https://", "databricks"))
    return None if is_server else str(home() / "artifacts")


def connect() -> Any:
    """An MlflowClient."""
    from mlflow import MlflowClient

    uri = tracking_uri()
    if not uri.startswith("sqlite:///"):
        return MlflowClient(uri)
    # Two processes that create the tables at once would leave neither with a usable store.
    with FileLock(f"{uri.removeprefix('sqlite:///')}.lock"):
        client = MlflowClient(uri)
        client.search_experiments(max_results=1)
    return client


def serve_ui(port: int) -> NoReturn:
    """Become an MLflow server on loopback."""
    if (artifacts := artifact_root()) is None:
        raise InputError(f"sweeps are tracked at {without_password(tracking_uri())}; open that")
    connect()
    # One worker and no job runner take 400 MB, where the defaults take 2.5 GB.
    settings = {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_BACKEND_STORE_URI": tracking_uri(),
    }
    options = ["--default-artifact-root", artifacts, "--no-serve-artifacts", "--workers", "1"]
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)]
    os.execve(sys.executable, command + options, os.environ | settings)
