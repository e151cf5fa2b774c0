"""A sweep's winner as an MLflow model."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import pandas as pd
from mlflow.entities import LoggedModelOutput, LoggedModelStatus

from recbandit.reporting.columns import parameter_columns
from recbandit.serving import new_users
from recbandit.serving.trained import TrainedPolicy, load_policy
from recbandit.tracking.mirror import PARENT, Mirror
from recbandit_envs.core.location import Location
from recbandit_tuning.sweep.results import Results
from recbandit_tuning.sweep.saved_policies import winner_folder
from recbandit_tuning.sweep.trial import Trial

WINNER = "winner-"
LOGGED_FROM = "recbandit.logged."
"""Starts the tag that names the folder from which a winner was logged."""


class Recommender:
    """What `mlflow.pyfunc.load_model` wraps."""

    def __init__(self, trained: TrainedPolicy) -> None:
        self.trained = trained

    def get_raw_model(self) -> TrainedPolicy:
        return self.trained

    def predict(self, model_input: Any) -> pd.DataFrame:
        """The top ten arms for each user, from contexts, a column of ids, or histories."""
        if isinstance(model_input, dict):
            model_input = pd.DataFrame(model_input)
        env, is_table = self.trained.environment, isinstance(model_input, pd.DataFrame)
        kind = new_users.kind_of(env, list(map(str, model_input))) if is_table else "contexts"
        return self.trained.recommend(
            **{kind: model_input.iloc[:, 0] if kind == "user" else model_input}
        )


def _load_pyfunc(path: str) -> Recommender:
    """MLflow calls this by name, so the model holds no pickle."""
    return Recommender(load_policy(path))


def log_winners(mirror: Mirror, results: Results) -> None:
    """Tag a finished sweep's run with its winners, and with no earlier ones."""
    stale = {tag for tag in mirror.tags[PARENT] if tag.startswith((WINNER, LOGGED_FROM))}
    for ranking in results.rankings:
        if folder := winner_folder(results, ranking):
            setting, uri = ranking.setting, _log(mirror, ranking.leader.trial, folder)
            # A script knows the steps that it asked for, and not what they were cut to.
            cut_from = results.overview(setting).get("cut_from", [])
            asked = (replace(setting.conditions, steps=steps) for steps in cut_from)
            aliases = {WINNER + setting._replace(conditions=each).slug: uri for each in asked}
            mirror.tag(aliases)
            stale -= {WINNER + setting.slug, LOGGED_FROM + setting.slug, *aliases}
    for tag in stale:
        mirror.client.delete_tag(mirror.parent, tag)


def _log(mirror: Mirror, trial: Trial, folder: Location) -> str:
    """Log the model, unless it is there already, and return its URI."""
    client, name, origin = (
        mirror.client,
        WINNER + trial.setting.slug,
        LOGGED_FROM + trial.setting.slug,
    )
    if mirror.tags[PARENT].get(origin) == folder.name:
        return mirror.tags[PARENT][name]
    with tempfile.TemporaryDirectory() as scratch:
        data, model = Path(scratch, "policy"), Path(scratch, "model")
        folder.copy_to(Location.of(data))
        mlflow.pyfunc.save_model(
            str(model),
            loader_module=__name__,
            data_path=str(data),
            pip_requirements=[f"recbandit=={mirror.record.versions['recbandit']}"],
        )
        parameters = {key: str(value) for key, value in parameter_columns(trial.parameters).items()}
        logged = client.create_logged_model(
            mirror.experiment, name, mirror.parent, params={"policy": trial.policy} | parameters
        )
        client.log_model_artifacts(logged.model_id, str(model))
    client.finalize_logged_model(logged.model_id, LoggedModelStatus.READY)
    client.log_outputs(
        mirror.parent, [LoggedModelOutput(logged.model_id, trial.setting.conditions.steps)]
    )
    mirror.tag({name: (uri := f"models:/{logged.model_id}"), origin: folder.name})
    return uri
