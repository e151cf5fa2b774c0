"""What MLflow loads as a winner's model. Logged models name this module, so it cannot move."""

from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import BAD_REQUEST, MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType

from recbandit.serving import new_users
from recbandit.serving.trained import DEFAULT_TOP, TrainedPolicy, load_policy
from recbandit.tracking.mlflow_internals import original_request
from recbandit_envs.core.errors import InputError, unknown
from recbandit_envs.files.header import normalise_name
from recbandit_envs.world.environment import Environment

PARAMETERS = {"top", "exclude"}
OUTPUTS = {"user": "string", "rank": "long", "arm": "string", "title": "string", "score": "double"}


class _BadRequest(MlflowException, InputError):  # type: ignore[misc]
    """MLflow's server passes on the message of its own errors only."""


class Recommender:
    """What `mlflow.pyfunc.load_model` wraps."""

    def __init__(self, trained: TrainedPolicy) -> None:
        self.trained = trained

    def get_raw_model(self) -> TrainedPolicy:
        return self.trained

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """The best arms for each user, from contexts, a column of ids, or histories."""
        given, asked = original_request()
        try:
            self._check_nothing_dropped(given, model_input)
            options = {**(asked or {}), **(params or {})}
            for name in sorted(
                options.keys() - PARAMETERS
            ):  # Others would open the server's files.
                raise InputError(unknown("key", name, PARAMETERS))
            ranked = self.trained.recommend(**self._people(model_input), **options)
        except InputError as error:
            raise _BadRequest(str(error), BAD_REQUEST) from None
        return ranked.replace({"score": [np.inf, -np.inf]}, np.nan)  # JSON has no infinity.

    def _check_nothing_dropped(self, given: Any, kept: Any) -> None:
        """Without a column that is only spelt another way, several users could become one."""
        if isinstance(given, list) and given and isinstance(given[0], dict):
            given = given[0]
        if not isinstance(given, dict | pd.DataFrame):
            return
        env = self.trained.environment
        ids, ratings = new_users.column_names(env)
        known = {
            normalise_name(name): name for name in reversed([*env.feature_names, *ids, *ratings])
        }
        for name in map(str, given):
            if name not in kept and (spelling := known.get(normalise_name(name))):
                raise InputError(
                    f"the model's signature has no column {name!r}; call it {spelling!r}"
                )

    def _people(self, model_input: Any) -> dict[str, Any]:
        env, kind, asking = self.trained.environment, "contexts", model_input
        if isinstance(asking, dict | pd.DataFrame):
            asking = _as_rows(pd.DataFrame(asking))
            if asking.columns.empty:  # MLflow drops the columns that the signature lacks.
                raise InputError("give a column named user, or item and rating, or the features")
            kind = new_users.kind_of(env, list(map(str, asking)))
        return {kind: asking.iloc[:, 0] if kind == "user" else asking}


def _as_rows(table: pd.DataFrame) -> pd.DataFrame:
    """MLflow turns a dictionary of lists of text into a single row of lists."""
    is_packed = len(table) == 1 and not table.empty
    packed = [name for name in table if is_packed and np.ndim(table[name].iloc[0])]
    return table.explode(packed) if packed else table


def _load_pyfunc(path: str) -> Recommender:
    """MLflow calls this by name, so the model holds no pickle."""
    return Recommender(load_policy(path))


def signature_of(environment: Environment) -> ModelSignature:
    """Ids are text, so that a server reads `007` as it is. Every column is optional.

    Numbers have no fixed type, since MLflow would refuse whole numbers for a `double`.
    """
    ids, numbers = new_users.column_names(environment)
    features = {normalise_name(name) for name in environment.feature_names}
    types = {name: "string" for name in ids if normalise_name(name) not in features}
    types |= dict.fromkeys([*numbers, *environment.feature_names], AnyType())
    if environment.is_log:  # Its categories come as text.
        types |= {name.partition("=")[0]: AnyType() for name in environment.feature_names}
    params = [ParamSpec("top", "long", DEFAULT_TOP), ParamSpec("exclude", "string", [], (-1,))]
    return ModelSignature(
        inputs=Schema([ColSpec(kind, name, required=False) for name, kind in types.items()]),
        outputs=Schema([ColSpec(kind, name) for name, kind in OUTPUTS.items()]),
        params=ParamSchema(params),
    )
