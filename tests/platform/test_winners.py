"""What a sweep's folder and MLflow give as the winner, when the leader cannot be had."""

import pytest
import yaml

import recbandit
from pages import text_of
from recbandit import InputError
from recbandit.cli import show_sweep
from recbandit_envs.core.location import Location
from recbandit_tuning.sweep.store import Store
from support import cli, tracked, write

POLICIES = """
import numpy as np, recbandit

class Greedy(recbandit.Policy):
    fault: str = ""

    def start(self):
        self.sums, self.pulls = np.full(self.problem.arms, 5.0), np.ones(self.problem.arms)
        is_fresh = self.rng.bit_generator.seed_seq.entropy > 100
        if self.fault == "always" or (self.fault == "fresh" and is_fresh):
            raise FloatingPointError("diverged")

    def select(self, context, open_arms):
        if self.fault == "typo":
            return self.sum
        if self.fault == "blind":
            return self.rng.choice(np.flatnonzero(open_arms))
        return np.where(open_arms, self.sums / self.pulls, -1).argmax()

    def update(self, context, arm, reward):
        self.sums[arm] += reward
        self.pulls[arm] += 1

    def snapshot(self):
        return super().snapshot() | ({"extra": {}} if self.fault == "saving" else {})
"""


@pytest.fixture
def sweep(ray_cluster, ratings, tmp_path_factory, monkeypatch):
    """Runs a spec in `out`, where an earlier one has left `random` as the winner.

    The tests share that folder, so only the first has to run the trials of `random`.
    """
    (folder := tmp_path_factory.getbasetemp() / (name := "winners")).mkdir(exist_ok=True)
    monkeypatch.chdir(folder)

    def run(*policies):
        films = {"source": str(ratings), "reward": "cosine", "arms": 5}
        spec = {"name": name, "environments": {"e": films}}
        spec |= {"steps": 300, "seeds": 3, "fresh_seeds": 3, "policies": list(policies)}
        write({"leaders.py": POLICIES, "spec.yaml": yaml.dump(spec)})
        result = recbandit.sweep("spec.yaml", "out")
        (parent,) = tracked(name)[1]
        return result, [tag for tag in parent.data.tags if tag.startswith("winner")]

    assert run("random")[1] == ["winner-e-300"]
    return run


def greedy(fault):
    return {"name": "leaders:Greedy", "label": "greedy", "fault": fault}


@pytest.mark.parametrize(
    ("policies", "printed"),
    [
        (["random", greedy("saving")], "The winner could not be saved"),
        (["random", greedy("fresh")], "there is no winner. greedy led"),
        (["random", greedy("always"), "thompson"], "Left out for lack of results: greedy."),
        (["thompson", greedy(["typo", "blind"])], "no winner. thompson leads, but not every trial"),
        ([greedy("always")], "Failed trials: 1"),
    ],
    ids=["unsaved", "unconfirmed", "absent", "half", "failed"],
)
def test_no_other_policy_stands_in_for_the_winner(sweep, policies, printed, capsys):
    result, tags = sweep(*policies)
    assert not tags
    client, (parent,), children = tracked("winners")
    models = client.search_logged_models([parent.info.experiment_id])
    assert models and not [model for model in models if model.status == "READY"]
    assert not [run for run in children if "model" in run.data.tags]
    assert "e, 300 steps" in text_of("out")
    show_sweep.sweep(result)
    assert printed in capsys.readouterr().out
    with pytest.raises(InputError, match="no winner, or it could not be saved"):
        recbandit.load_policy("out")


def test_a_configuration_that_diverges_has_lost(sweep):
    result, tags = sweep("thompson", greedy(["always", "blind"]))
    assert (result.summary.verdict.count(), tags) == (1, ["winner-e-300"])


def test_the_last_winner_serves_while_a_sweep_is_unfinished(sweep):
    store = Store(Location.of("out"))
    record = store.read_record()
    record.finished = False
    store.write_record(record)
    assert "has not finished" in cli("recommend", "out", "--user", 1).stderr
