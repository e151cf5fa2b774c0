"""What each released format version stored must still open. These fixtures are synthetic."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbandit

VERSIONS = sorted(Path(__file__).with_name("stored").iterdir())
pytestmark = pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)


def expected(folder, name):
    return json.loads((folder / "expected.json").read_text())[name]


def test_an_environment(folder):
    env = recbandit.load(folder / "fitted")
    assert env.expected_rewards([0])[0] == pytest.approx(expected(folder, "rewards"))
    assert recbandit.run(env, "oracle", steps=10, seeds=1).regret == 0


def test_policies(folder):
    for name, scores in expected(folder, "recommendations").items():
        trained = recbandit.load_policy(folder / "sweep/policies" / name)
        best = trained.recommend(trained.environment.user_ids[:1] or None, top=3)
        assert dict(zip(best.arm, best.score, strict=True)) == pytest.approx(scores, abs=1e-5)


def test_policies_go_on_learning_from_all_that_they_stored(folder):
    for place in (folder / "sweep/policies").iterdir():
        trained = recbandit.load_policy(place)
        policy, env = trained.policy, trained.environment
        with np.load(next(place.glob("arrays-*.npz"))) as stored:
            np.testing.assert_equal(policy.snapshot(), dict(stored))
        context = env.contexts[0] if env.is_contextual else np.zeros(0)
        policy.update(context, policy.select(context, env.open_arms[-1]), policy.problem.high)


def test_a_sweep(folder):
    shutil.copytree(folder / "sweep", "copy")
    result = recbandit.report("copy")
    then = pd.read_csv(folder / "sweep/summary.csv")
    pd.testing.assert_frame_equal(pd.read_csv("copy/summary.csv")[then.columns], then)
    assert (result.tracking_error, len(result.policies)) == (None, 5)
