import pytest
import yaml

from support import cli, free_port, mlflow_server, write

# A policy that the tests steer through files. Its choices do not depend on them.
GATED = """
import os, pathlib, time
import numpy as np
import recbandit

class Gated(recbandit.Policy):
    epsilon: float = 0.1
    signals: str = ""

    def start(self):
        self.totals = np.zeros(self.problem.arms)
        self.pulls = np.ones(self.problem.arms)
        if self.signals:
            import ray
            assert ray.is_initialized(), "only a worker runs a policy"
            signals = pathlib.Path(self.signals)
            (signals / f"node-{ray.get_runtime_context().get_node_id()}").touch()
            while self.epsilon > 0.25 and (signals / "hold").exists():
                (signals / "holding").touch()
                time.sleep(0.1)
            if self.epsilon == 0.1 and (signals / "crash").exists():
                if (signals / "crash").read_text() == "once":
                    (signals / "crash").unlink()
                os._exit(1)

    def select(self, context, open_arms):
        explore = self.rng.random() < self.epsilon
        scores = self.rng.random(len(open_arms)) if explore else self.totals / self.pulls
        return int(np.where(open_arms, scores, -1).argmax())

    def update(self, context, arm, reward):
        self.totals[arm] += reward
        self.pulls[arm] += 1
"""


@pytest.fixture(scope="session")
def project(tmp_path_factory, ratings):
    """A folder with a spec and a user's policy, and the results of an unbroken sweep."""
    folder = tmp_path_factory.mktemp("project")
    gated = {"name": "gated:Gated", "epsilon": [0.1, 0.2, 0.3, 0.4], "signals": f"{folder}/signals"}
    document = {
        "environments": {"genres": {"source": str(ratings), "task": "genres"}},
        "steps": 15_000,
        "seeds": 3,
        "fresh_seeds": 3,
        "policies": [
            "thompson",
            gated,
            {"name": "its", "inheritance": {"low": 0, "high": 1}, "trials": 10},
        ],
    }
    write(
        {"spec.yaml": yaml.dump(document, sort_keys=False), "gated.py": GATED, "signals/.keep": ""},
        folder,
    )
    cli("sweep", "spec.yaml", "--out", "unbroken", cwd=folder)
    return folder


@pytest.fixture
def signals(project):
    for file in (project / "signals").iterdir():
        file.unlink()
    return project / "signals"


@pytest.fixture(scope="session")
def mlflow_url(tmp_path_factory):
    with mlflow_server(tmp_path_factory.mktemp("mlflow"), free_port()) as (url, _):
        yield url
