"""Logging a sweep's winners as MLflow models that can be served by themselves."""

import shutil
import sys
import tempfile
import warnings
from dataclasses import replace
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any

import mlflow.pyfunc
from mlflow.entities import LoggedModelOutput, LoggedModelStatus

from recbandit.reporting.columns import parameter_columns
from recbandit.tracking import model
from recbandit.tracking.descriptions import SUPERSEDED
from recbandit.tracking.mirror import Mirror, paged
from recbandit.tracking.mlflow_internals import DESCRIPTION_TAG
from recbandit.tracking.server import SWEEP_TAG
from recbandit_envs.core.digests import OUR_PACKAGES
from recbandit_envs.core.folders import Stored
from recbandit_envs.core.location import Location
from recbandit_tuning.artifacts.imports import imported_packages
from recbandit_tuning.artifacts.policy_folder import POLICY_FOLDER, code_in, environment_in
from recbandit_tuning.sweep.results import Results
from recbandit_tuning.sweep.saved_policies import is_lost, winner_folder
from recbandit_tuning.sweep.trial import Setting, Trial

WINNER = "winner-"
LOGGED_FROM = "recbandit.logged"
"""The tag that says from what a model was logged. It is set once the model is whole."""
MODEL_FORMAT = 2
"""A winner that was logged in an earlier one is logged again."""
SERVING_NEEDS = (
    *("cloudpickle", "filelock", "gymnasium", "mlflow", "numba", "numpy", "pandas"),
    *("platformdirs", "pyarrow", "pydantic", "scipy", "threadpoolctl", "xxhash"),
)
"""recbandit is not on a package index, so a model carries its code and asks only for these."""


def log_winners(mirror: Mirror, results: Results) -> dict[Setting, str]:
    """Leave a finished sweep with its winners' models Ready and tagged, and no others.

    Returns their URIs.
    """
    client, parent = mirror.client, mirror.parent
    models = {
        logged.model_uri: logged
        for logged in paged(partial(client.search_logged_models, [mirror.experiment]))
        if logged.tags.get(SWEEP_TAG) == results.record.id
        or (logged.source_run_id == parent.id and logged.name.startswith(WINNER))
    }
    whole = {logged.tags.get(LOGGED_FROM): uri for uri, logged in models.items()}
    uris, tags = {}, {}
    for ranking in results.rankings:
        setting, name = ranking.setting, WINNER + ranking.setting.slug
        if folder := winner_folder(results, ranking):
            uris[setting] = whole.get(_origin(folder)) or _log(mirror, ranking.leader.trial, folder)
        elif is_lost(results, ranking) and name in parent.tags:  # It may be the only copy.
            uris[setting] = parent.tags[name]
        else:
            continue
        # A script knows the steps that it asked for, and not what they were cut to.
        for steps in (setting.conditions.steps, *results.overview(setting).get("cut_from", [])):
            asked = setting._replace(conditions=replace(setting.conditions, steps=steps))
            tags[WINNER + asked.slug] = uris[setting]
    # An earlier winner is not deleted, since a server may load it by its URI.
    for uri, logged in models.items():
        if (uri in uris.values()) != (logged.status == LoggedModelStatus.READY):
            _set_superseded(client, logged, uri not in uris.values())
    stale = (tag for tag in parent.tags if tag.startswith((WINNER, LOGGED_FROM)))
    parent.log(tags=dict.fromkeys(stale) | tags)
    return uris


def _origin(folder: Location) -> str:
    return f"{folder.name} {MODEL_FORMAT}"


def _set_superseded(client: Any, logged: Any, is_superseded: bool) -> None:
    status = LoggedModelStatus.FAILED if is_superseded else LoggedModelStatus.READY
    client.finalize_logged_model(logged.model_id, status)
    notes = logged.tags.get(DESCRIPTION_TAG, "").replace(SUPERSEDED, "")
    description = f"{SUPERSEDED * is_superseded}\n\n{notes.strip()}".strip()
    tags = {"superseded": str(is_superseded).lower(), DESCRIPTION_TAG: description}
    client.set_logged_model_tags(logged.model_id, tags)


def _log(mirror: Mirror, trial: Trial, folder: Location) -> str:
    """Returns the model's URI."""
    client, run, name = mirror.client, mirror.parent.id, WINNER + trial.setting.slug
    with tempfile.TemporaryDirectory() as scratch:
        data, saved = Location.of(scratch) / "policy", Path(scratch, "model")
        folder.copy_to(data)
        with warnings.catch_warnings():  # MLflow would run an example, and so a user's code.
            warnings.filterwarnings("ignore", ".*An input example was not provided")
            POLICY_FOLDER.open(data, lambda stored: _save_model(stored, saved))
        parameters = {key: str(value) for key, value in parameter_columns(trial.parameters).items()}
        parameters |= {"policy": trial.policy}
        tags = {SWEEP_TAG: mirror.record.id}
        logged = client.create_logged_model(mirror.experiment, name, run, tags, parameters)
        client.log_model_artifacts(logged.model_id, str(saved))
    client.set_logged_model_tags(logged.model_id, {LOGGED_FROM: _origin(folder)})
    client.finalize_logged_model(logged.model_id, LoggedModelStatus.READY)
    client.log_outputs(run, [LoggedModelOutput(logged.model_id, trial.setting.conditions.steps)])
    return logged.model_uri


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
