"""MLflow after people have deleted things or moved the project, and the winner as a model."""

import io
import json
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from mlflow.pyfunc import scoring_server
from mlflow.utils import mlflow_tags

import recbandit
from recbandit.tracking import mlflow_internals, server
from recbandit.tracking.winners import SERVING_NEEDS
from support import tracked, with_tastes, write

OWN = """
import numpy as np, recbandit, yaml
from shop_helper import first

class Own(recbandit.Policy):
    def select(self, context, open_arms):
        return first(open_arms)

    def update(self, context, arm, reward):
        pass
"""


@pytest.fixture(scope="module")
def swept(ray_cluster, tmp_path_factory):
    """A sweep in which `007` and `7` are different users, with columns of its own names."""
    log = with_tastes()[0].astype({"user": str}).replace({"user": {"8": "007"}})
    source = {"source": log.rename(columns={"item": "book"}), "item_column": "book"}
    spec = {"name": "shop", "environments": {"e": source}, "policies": ["lints"], "steps": 900}
    folder = tmp_path_factory.mktemp("tracking") / "out"
    return recbandit.sweep(spec | {"seeds": 2, "fresh_seeds": 2}, folder).folder


@pytest.fixture
def project(swept, monkeypatch):
    """A store of its own, under a name that means something in a URI."""
    monkeypatch.setenv("RECBANDIT_HOME", str(Path("my%20shop #1/.recbandit").absolute()))
    assert recbandit.report(swept).tracking_error is None
    return Path("my%20shop #1")


@pytest.fixture(autouse=True)
def _restored(monkeypatch):
    """Loading a model puts its code on the path, and setting a store leaves it in a variable."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    mlflow.set_tracking_uri(None)


def winner(name="shop"):
    client, (parent,), _ = tracked(name)
    mlflow.set_tracking_uri(client.tracking_uri)
    (uri,) = (value for tag, value in parent.data.tags.items() if tag.startswith("winner"))
    return uri


def assert_whole():
    _, (parent,), children = tracked("shop")
    assert [run.data.tags["mlflow.parentRunId"] for run in children] == [parent.info.run_id] * 2
    with tempfile.TemporaryDirectory() as copy:  # MLflow cannot load one in place from this path.
        model = mlflow.pyfunc.load_model(winner(), dst_path=copy)
    assert len(model.predict(pd.DataFrame({"user": ["7"]}))) == 10


def test_report_restores_whatever_was_deleted(swept, project):
    client, (parent,), children = tracked("shop")
    deletions = (
        lambda: client.delete_logged_model(winner().removeprefix("models:/")),
        lambda: [client.delete_run(run.info.run_id) for run in (parent, children[0])],
        lambda: client.delete_experiment(parent.info.experiment_id),
    )
    for delete in deletions:
        delete()
        assert recbandit.report(swept).tracking_error is None
        assert_whole()


def test_a_copied_project_keeps_its_artifacts_to_itself(swept, project, monkeypatch):
    assert [path.name for path in Path().iterdir()] == [project.name]
    uri, has_question_mark = winner(), metadata.version("sqlalchemy") >= "2.1"
    copy = project.rename("moved?" if has_question_mark else "moved")
    mlflow.set_tracking_uri(None)
    monkeypatch.setenv("RECBANDIT_HOME", str(copy.absolute() / ".recbandit"))
    assert recbandit.report(swept).tracking_error is None
    assert_whole()
    assert winner() == uri
    assert [path.name for path in Path().iterdir()] == [copy.name]


def test_what_we_know_of_mlflows_internals_still_holds(project):
    from mlflow.environment_variables import MLFLOW_SERVER_ENABLE_JOB_EXECUTION
    from mlflow.store.tracking.dbmodels.models import Base

    assert mlflow_internals.PARENT_TAG == mlflow_tags.MLFLOW_PARENT_RUN_ID
    assert mlflow_internals.DESCRIPTION_TAG == mlflow_tags.MLFLOW_RUN_NOTE
    assert MLFLOW_SERVER_ENABLE_JOB_EXECUTION.name in mlflow_internals.SERVER_SETTINGS
    columns = Base.metadata.tables.values()
    located = {t.name: c.name for t in columns for c in t.columns if c.name.startswith("artifact_")}
    assert mlflow_internals.ARTIFACT_COLUMNS.items() <= located.items()
    scripts = Path(mlflow.__file__).parent.glob("server/js/build/static/js/*.js")
    ((tag, kind),) = mlflow_internals.EXPERIMENT_TAGS.items()
    assert any(tag in (text := file.read_text()) and kind in text for file in scripts)
    assert server.connect().get_experiment_by_name("shop").tags[tag] == kind


def test_the_served_model_takes_text_ids_and_obeys_its_params(swept):
    model, trained = mlflow.pyfunc.load_model(winner()), recbandit.load_policy(swept)

    def served(content, kind="application/json"):
        content = content if isinstance(content, str) else json.dumps(content)
        reply = scoring_server.invocations(content, kind, model, model.metadata.get_input_schema())
        return pd.DataFrame(json.loads(reply.response)["predictions"])

    def assert_same(found, *people, **options):
        pd.testing.assert_frame_equal(found, trained.recommend(*people, **options))

    assert_same(served("user\n007\n7\n", "text/csv"), ["007", "7"])
    best = trained.recommend("007").arm[0]
    params = {"top": 3, "exclude": [best]}
    assert_same(served({"dataframe_records": [{"user": "007"}], "params": params}), "007", **params)
    assert_same(served({"dataframe_records": [{"userId": 7}]}), 7)
    assert_same(served({"inputs": {"user": ["007", "7"]}}), ["007", "7"])
    assert_same(model.predict({"user": ["007", "7"]}), ["007", "7"])
    history = "user_id,book,stars\n01,3,5\n1,7,1\n"
    table = pd.read_csv(io.StringIO(history), dtype=str)
    assert_same(served(history, "text/csv"), history=table)
    assert_same(model.predict(table), history=table)
    contexts = pd.DataFrame(1, [0], trained.environment.feature_names)
    assert_same(model.predict(contexts), contexts=contexts)
    for request, message in (
        (("who\n7\n", "text/csv"), "a column named user"),
        (("book,stars\n3,4500\n", "text/csv"), "off the scale"),
        (("UserID,item,rating\nann,3,5\nbob,7,1\n", "text/csv"), "'UserID'; call it 'user_id'"),
        (({"inputs": [{"user": "7", "Item": "3", "Rating": 5}]},), "'Item'; call it 'item'"),
        (({"dataframe_records": [{"user": "7"}], "params": {"k": 3}},), "unknown key 'k'"),
    ):
        with pytest.raises(mlflow.MlflowException, match=message):
            served(*request)


def test_a_model_needs_only_what_it_lists_and_nothing_by_our_name(ray_cluster, ratings):
    write({"shop_policy.py": OWN, "shop_helper.py": "def first(mask): return mask.argmax()"})
    spec = {"name": "carried", "environments": {"e": {"source": str(ratings), "reward": "cosine"}}}
    recbandit.sweep(spec | {"policies": ["shop_policy:Own"], "steps": 9, "fresh_seeds": 2}, "out")
    folder = Path(mlflow.artifacts.download_artifacts(winner("carried"), dst_path="elsewhere/m"))
    listed = {line.partition("==")[0] for line in (folder / "requirements.txt").read_text().split()}
    assert {name.lower() for name in listed} == {*SERVING_NEEDS, "pyyaml"}

    shutil.rmtree("out")
    unlisted = ["ray", "torch", "optuna", "typer", "rich", "pooch", "psutil"]
    script = f"""
import sys; sys.modules.update(dict.fromkeys({unlisted}))
import mlflow.pyfunc, pandas as pd
model = mlflow.pyfunc.load_model({str(folder.absolute())!r})
assert len(model.predict(pd.DataFrame({{"item": ["1"], "rating": [5]}}))) == 10
print(*(sys.modules[name].__file__ for name in ("recbandit", "recbandit_envs", "shop_helper")))
"""
    files = subprocess.check_output([sys.executable, "-c", script], cwd="/", text=True).split()
    assert [Path(file).is_relative_to(folder.absolute()) for file in files] == [True] * 3
