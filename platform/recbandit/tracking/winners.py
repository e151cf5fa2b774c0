"""Logging a sweep's winners as MLflow models that can be served by themselves."""

import shutil
import sys
import tempfile
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path

import mlflow.pyfunc
from mlflow.entities import LoggedModelOutput, LoggedModelStatus
from mlflow.exceptions import MlflowException

from recbandit.reporting.columns import parameter_columns
from recbandit.tracking import model
from recbandit.tracking.mirror import Mirror
from recbandit_envs.core.digests import OUR_PACKAGES
from recbandit_envs.core.folders import Stored
from recbandit_envs.core.location import Location
from recbandit_tuning.artifacts.imports import imported_packages
from recbandit_tuning.artifacts.policy_folder import POLICY_FOLDER, code_in, environment_in
from recbandit_tuning.sweep.results import Results
from recbandit_tuning.sweep.saved_policies import is_lost, winner_folder
from recbandit_tuning.sweep.trial import Trial

WINNER = "winner-"
LOGGED_FROM = "recbandit.logged."
"""Starts the tag that says from what a winner was logged."""
MODEL_FORMAT = 2
"""A winner that was logged in an earlier one is logged again."""
SERVING_NEEDS = (
    *("cloudpickle", "filelock", "gymnasium", "mlflow", "numba", "numpy", "pandas"),
    *("platformdirs", "pyarrow", "pydantic", "scipy", "threadpoolctl", "xxhash"),
)
"""recbandit is not on a package index, so a model carries its code and asks only for these."""


def log_winners(mirror: Mirror, results: Results) -> None:
    """Tag a finished sweep's run with its winners, and with no earlier ones."""
    stale = {tag for tag in mirror.parent.tags if tag.startswith((WINNER, LOGGED_FROM))}
    for ranking in results.rankings:
        if folder := winner_folder(results, ranking):
            setting = ranking.setting
            name, origin = (
                WINNER + setting.slug,
                {LOGGED_FROM + setting.slug: f"{folder.name} {MODEL_FORMAT}"},
            )
            uri = mirror.parent.tags.get(name, "")
            if not (origin.items() <= mirror.parent.tags.items() and _is_ready(mirror, uri)):
                uri = _log(mirror, name, ranking.leader.trial, folder)
            # A script knows the steps that it asked for, and not what they were cut to.
            cut_from = results.overview(setting).get("cut_from", [])
            asked = (replace(setting.conditions, steps=steps) for steps in cut_from)
            aliases = (WINNER + setting._replace(conditions=each).slug for each in asked)
            tags = dict.fromkeys([name, *aliases], uri) | origin
            mirror.tag(tags)
            stale -= tags.keys()
        elif is_lost(results, ranking):  # Its model may be the only copy.
            uri = mirror.parent.tags.get(WINNER + ranking.setting.slug, "")
            stale -= {tag for tag, value in mirror.parent.tags.items() if value == uri}
    for tag in stale:
        mirror.client.delete_tag(mirror.parent.id, tag)


def _is_ready(mirror: Mirror, uri: str) -> bool:
    with suppress(MlflowException):  # Somebody has deleted it.
        logged = mirror.client.get_logged_model(uri.removeprefix("models:/"))
        return bool(logged.status == LoggedModelStatus.READY)
    return False


def _log(mirror: Mirror, name: str, trial: Trial, folder: Location) -> str:
    """Returns the model's URI."""
    client, run = mirror.client, mirror.parent.id
    with tempfile.TemporaryDirectory() as scratch:
        data, saved = Location.of(scratch) / "policy", Path(scratch, "model")
        folder.copy_to(data)
        with warnings.catch_warnings():  # MLflow would run an example, and so a user's code.
            warnings.filterwarnings("ignore", ".*An input example was not provided")
            POLICY_FOLDER.open(data, lambda stored: _save_model(stored, saved))
        parameters = {key: str(value) for key, value in parameter_columns(trial.parameters).items()}
        logged = client.create_logged_model(
            mirror.experiment, name, run, params={"policy": trial.policy} | parameters
        )
        client.log_model_artifacts(logged.model_id, str(saved))
    client.finalize_logged_model(logged.model_id, LoggedModelStatus.READY)
    client.log_outputs(run, [LoggedModelOutput(logged.model_id, trial.setting.conditions.steps)])
    return f"models:/{logged.model_id}"


def _save_model(policy: Stored, target: Path) -> None:
    mlflow.pyfunc.save_model(
        str(target),
        loader_module=model.__name__,
        data_path=str(policy.folder),
        code_paths=[sys.modules[package].__path__[0] for package in OUR_PACKAGES],
        signature=model.signature_of(environment_in(policy)),
        pip_requirements=_requirements(policy),
    )
    for compiled in list(target.rglob("__pycache__")):
        shutil.rmtree(compiled)


def _requirements(policy: Stored) -> list[str]:
    """What serving imports, and what a user's policy does, at the versions that are installed."""
    needs, (module, is_users, _) = set(SERVING_NEEDS), policy.record["policy"].partition(":")
    if is_users:
        sources = code_in(policy)
        packages = imported_packages(sources) if sources else {module.partition(".")[0]}
        needs.update(*(_distributions().get(name, ()) for name in packages - set(OUR_PACKAGES)))
    # No index has a local version, such as torch's `+cpu`.
    return [f"{name}=={metadata.version(name).partition('+')[0]}" for name in sorted(needs)]


_distributions = cache(metadata.packages_distributions)
