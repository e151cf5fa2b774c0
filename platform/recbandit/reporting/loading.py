"""Where a setting's winner is, and the lines that load it."""

import shlex

from recbandit_envs.core.location import Location
from recbandit_tuning.sweep.ranking import Ranking
from recbandit_tuning.sweep.results import Results
from recbandit_tuning.sweep.saved_policies import is_lost
from recbandit_tuning.sweep.store import Overview


def why_missing(results: Results, ranking: Ranking) -> str:
    """Why a winner has no folder."""
    if not results.record.finished:
        return "The winner is saved when the sweep finishes."
    if is_lost(results, ranking):
        return "The winner's folder is lost or damaged. Run the sweep again to rebuild it."
    return f"The winner could not be saved. Any others are in {results.store.folder}/policies"


def from_folder(folder: Location, facts: Overview) -> dict[str, str]:
    """By language."""
    option, argument = "--user USER_ID", 'user="USER_ID"'
    if _needs_contexts(facts):
        option, argument = "--contexts contexts.csv", 'contexts="contexts.csv"'
    return {
        "Shell": f"recbandit recommend {shlex.quote(str(folder))} {option}",
        "Python": f"import recbandit\npolicy = recbandit.load_policy({str(folder)!r})\n"
        f"policy.recommend({argument})",
    }


def from_mlflow(tracking_uri: str | None, model_uri: str, facts: Overview) -> str:
    store = "\n# Set MLFLOW_TRACKING_URI to this store first."
    if tracking_uri:
        store = f"\nmlflow.set_tracking_uri({tracking_uri!r})"
    asking = 'pd.DataFrame({"user": ["USER_ID"]})'
    if _needs_contexts(facts):
        asking = 'pd.read_csv("contexts.csv")'
    return (
        f"import mlflow, pandas as pd{store}\n"
        f"model = mlflow.pyfunc.load_model({model_uri!r})\nmodel.predict({asking})"
    )


def _needs_contexts(facts: Overview) -> bool:
    """A log that has contexts may have no users."""
    return bool(facts["features"] and not facts["users"])
