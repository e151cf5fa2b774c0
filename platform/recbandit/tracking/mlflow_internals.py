"""All that we use of MLflow beyond its public interface, each with its reason.

`tests/platform/test_tracking.py` fails if MLflow changes any of it.
"""

import inspect
import sqlite3
from contextlib import closing
from typing import Any

PARENT_TAG = "mlflow.parentRunId"
"""Nests a run. The client has no other way to, and the fluent API keeps global state."""
DESCRIPTION_TAG = "mlflow.note.content"
"""What the UI shows as a run's description."""
WRITTEN_TAG = "mlflow.recbandit.description"
"""Our part of that, by which people's notes are told from it. The UI hides tags that start so."""
MOST_LETTERS = 6000
"""What both a tag and a parameter can hold."""
RUNS_PAGE = "#/experiments/{}/runs?workflowType=machine_learning"
"""An experiment's list of runs. The UI's front page is about language models."""
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}
"""Without this, the UI opens an experiment on its pages for language models."""
SERVER_SETTINGS = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
"""With one worker and no job runner, the UI takes 400 MB where the defaults take 2.5 GB."""
ARTIFACT_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
}


def original_request() -> tuple[Any, Any]:
    """From within a model's `predict`: the input and the params that its caller gave, or Nones.

    MLflow drops the columns and params that a signature lacks, and tells only its own log. A model
    has no other way to learn that it would be answering a different question.
    """
    frame = inspect.currentframe()
    while frame and frame.f_code.co_qualname != "PyFuncModel.predict":
        frame = frame.f_back
    given = frame.f_locals if frame else {}
    return given.get("data"), given.get("params")


def move_artifacts(database: str, root: str, our_tag: str) -> None:
    """Point the experiments whose runs have `our_tag` at `root`, with all that they have logged.

    MLflow stores absolute locations and cannot change them. So a project that was copied would
    write its artifacts into the original, and one that was moved would lose them.
    """
    from mlflow.tracking._tracking_service import utils

    utils._artifact_repos_cache.clear()  # A process remembers each run's location by its id.
    ours = "SELECT experiment_id FROM runs JOIN tags USING (run_uuid) WHERE key = :tag"
    moved = f"""SELECT experiment_id, artifact_location FROM experiments
        WHERE artifact_location != :root AND artifact_location LIKE '%/artifacts'
        AND (artifact_location LIKE '/%' OR artifact_location LIKE 'file:%')
        AND experiment_id IN ({ours})"""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        for experiment, old in connection.execute(moved, {"root": root, "tag": our_tag}).fetchall():
            for table, column in ARTIFACT_COLUMNS.items():
                connection.execute(
                    f"""UPDATE {table} SET {column} = :root || substr({column}, length(:old) + 1)
                    WHERE experiment_id = :experiment AND instr({column}, :old) = 1""",
                    {"root": root, "old": old, "experiment": experiment},
                )
