"""One sweep's runs in MLflow, as its policy and its spec are edited."""

import re
import sys

import mlflow
import pytest
import yaml

import recbandit
from recbandit.tracking import mirror
from recbandit.tracking.run import Run
from support import eval_last_line, tracked, write

DESCRIPTION = "mlflow.note.content"
FIRST = "open_arms.argmax()"
POLICY = """
import recbandit

class Mine(recbandit.Policy):
    size: int = 1

    def select(self, context, open_arms):
        return {}

    def update(self, context, arm, reward):
        pass
"""


@pytest.fixture
def sweep(ray_cluster, ratings, request, monkeypatch):
    """Runs the spec with a new body for the policy. Gives the client, parent and runs by name."""
    monkeypatch.setattr(sys, "path", list(sys.path))  # Loading a model puts its code there.
    name = request.node.name

    def run(choice, *policies):
        films = {"source": str(ratings), "reward": "cosine", "arms": 5}
        spec = {"name": name, "environments": {"e": films}, "steps": 300, "seeds": 2}
        spec |= {"fresh_seeds": 2, "policies": list(policies)}
        write({"edited.py": POLICY.format(choice), "spec.yaml": yaml.dump(spec)})
        assert recbandit.sweep("spec.yaml", "out").tracking_error is None
        client, (parent,), children = tracked(name)
        runs = {run.info.run_name.partition(" on ")[0]: run for run in children}
        assert len(runs) == len(children)
        return client, parent, runs

    yield run
    mlflow.set_tracking_uri(None)


def test_edits_replace_runs_and_winners_and_keep_what_people_added(sweep):
    mine, other = {"name": "edited:Mine", "label": "mine"}, {"name": "edited:Mine", "size": 2}
    client, parent, runs = sweep("typo", mine, other)
    assert [run.info.status for run in runs.values()] == ["FAILED"] * 2
    notes = "Ask about the margin.\n\n```\nour code\n```"
    client.set_tag(runs["mine"].info.run_id, DESCRIPTION, notes)
    client.set_tag(runs["mine"].info.run_id, "team", "search")
    ours = parent.data.tags[DESCRIPTION]
    client.set_tag(parent.info.run_id, DESCRIPTION, f"Above.\n\n{ours}\n\n{notes}")

    client, parent, runs = sweep(FIRST, mine)
    ((name, winner),) = runs.items()
    first, tags = parent.data.tags["winner-e-300"], winner.data.tags
    assert (name, winner.info.status) == ("Leads: mine", "FINISHED")
    assert (tags["verdict"], tags["model"], tags["team"]) == ("leads", first, "search")
    assert "error" not in tags and tags[DESCRIPTION].endswith(f"```\n\n{notes}")
    said = parent.data.tags[DESCRIPTION]
    assert said.endswith(f"Artifacts.\n\nAbove.\n\n{notes}") and "failed" not in said
    lines = re.search("```python\n(.*?)\n```", said, re.DOTALL)[1]
    assert len(eval_last_line(lines.replace("USER_ID", "1"))) == 5

    client, parent, runs = sweep(FIRST, "thompson")
    assert runs.keys() == {"Leads: thompson", "Earlier: mine"}
    assert runs["Earlier: mine"].data.tags[DESCRIPTION] == notes
    assert "verdict" not in runs["Earlier: mine"].data.tags
    models = client.search_logged_models([parent.info.experiment_id])
    ready = [model.model_uri for model in models if model.status == "READY"]
    assert ready == [parent.data.tags["winner-e-300"]] != [first]
    assert len(mlflow.pyfunc.load_model(first).predict({"user": ["1"]})) == 5

    client, parent, runs = sweep(FIRST, mine)
    assert runs["Leads: mine"].info.run_id == winner.info.run_id
    assert parent.data.tags["winner-e-300"] == first
    assert client.get_logged_model(first.removeprefix("models:/")).status == "READY"


def test_a_running_sweep_shows_its_progress_in_place_of_its_old_conclusion(sweep, monkeypatch):
    client, parent, _ = sweep(FIRST, "random")
    # As an earlier release left it, with no record of which lines are ours.
    client.delete_tag(parent.info.run_id, "mlflow.recbandit.description")
    client.set_tag(parent.info.run_id, DESCRIPTION, "On e, 300 steps: random leads.\n\nMine.")
    seen, describe = [], Run.describe

    def watched(run, paragraphs):
        describe(run, paragraphs)
        if run.tags[mirror.KEY] == mirror.PARENT:
            seen.append((run.status, client.get_run(run.id).data.tags[DESCRIPTION]))

    monkeypatch.setattr(Run, "describe", watched)
    sweep(FIRST, "random", "ucb")
    (status, first), (_, last) = seen[0], seen[-1]
    assert status == "RUNNING" and first.startswith("**Running: 0 of 2 runs done")
    assert "leads" not in first and first.endswith("Mine.")
    assert "Running" not in last and last.endswith("Mine.")
