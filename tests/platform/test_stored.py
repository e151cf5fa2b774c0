"""What each released format version stored must still open. These fixtures are synthetic."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbandit

VERSIONS = sorted(Path(__file__).with_name("stored").iterdir())
each_version = pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)


def expected(folder, name):
    return json.loads((folder / "expected.json").read_text())[name]


@each_version
def test_an_environment(folder):
    env = recbandit.load(folder / "fitted")
    assert env.expected_rewards([0])[0] == pytest.approx(expected(folder, "rewards"))
    assert recbandit.run(env, "oracle", steps=10, seeds=1).regret == 0


@each_version
def test_policies(folder):
    for name, scores in expected(folder, "recommendations").items():
        trained = recbandit.load_policy(folder / "sweep/policies" / name)
        best = trained.recommend(trained.environment.user_ids[:1] or None, top=3)
        assert dict(zip(best.arm, best.score, strict=True)) == pytest.approx(scores, abs=1e-5)


@each_version
def test_policies_go_on_learning_as_they_did_in_their_own_release(folder):
    for name, scores in expected(folder, "scores_after_learning").items():
        trained = recbandit.load_policy(next(folder.glob(f"**/policies/{name}")))
        policy, env = trained.policy, trained.environment
        contexts = env.contexts if env.is_contextual else np.zeros((7, 0))
        for step, context in enumerate(contexts[:7]):
            policy.update(context, step % 3, 1.5 + step / 2)
            if step == 3:
                policy.next_period()
        tried = np.not_equal(scores, env.scale[0])  # The others used to get the lowest score.
        found = policy.scores(contexts[:1])[0]
        assert found[tried] == pytest.approx(np.array(scores)[tried], abs=1e-5)
        assert env.open_arms[-1, policy.select(contexts[0], env.open_arms[-1])]


@each_version
def test_a_sweep(folder):
    shutil.copytree(folder / "sweep", "copy")
    result = recbandit.report("copy")
    then = pd.read_csv(folder / "sweep/summary.csv", index_col="key").drop(columns="rank")
    now = pd.read_csv("copy/summary.csv", index_col="key")  # Finalists are now ranked first.
    pd.testing.assert_frame_equal(now[then.columns], then, check_like=True)
    assert (result.tracking_error, len(result.policies)) == (None, 5)


@pytest.mark.parametrize("folder", VERSIONS[1:], ids=lambda folder: folder.name)
def test_a_sweep_with_a_history_and_real_feedback(folder):
    shutil.copytree(folder / "history", "copy")
    result, then = recbandit.report("copy"), pd.read_csv(folder / "history/summary.csv")
    then["verdict"] = then.verdict.replace("best", "leads")  # It has two fresh seeds.
    pd.testing.assert_frame_equal(pd.read_csv("copy/summary.csv")[then.columns], then)
    (saved,) = (name for name in result.policies if "lints" in Path(name).name)
    trained, found = recbandit.load_policy(saved), expected(folder, "with_history")
    for asking, scores in (({"user": 3}, found["user"]), ({"history": {"0": 5}}, found["new"])):
        best = trained.recommend(**asking, top=3)
        assert dict(zip(best.arm, best.score, strict=True)) == pytest.approx(scores, abs=1e-5)
    env = recbandit.load(folder / "observed")
    assert recbandit.run(env, "popular", seeds=1).mean_reward == pytest.approx(found["popular"])


@pytest.mark.parametrize("folder", VERSIONS[1:], ids=lambda folder: folder.name)
def test_policies_on_a_timeline(folder):
    for name, scores in expected(folder, "on_a_timeline").items():
        trained = recbandit.load_policy(folder / "timeline" / name)
        trained.policy.next_period()
        best = trained.recommend(trained.environment.user_ids[0], top=3)
        assert dict(zip(best.arm, best.score, strict=True)) == pytest.approx(scores, rel=1e-3)
        assert recbandit.run(trained.environment, "oracle", seeds=1).regret == 0


@pytest.mark.parametrize("folder", VERSIONS[1:], ids=lambda folder: folder.name)
def test_a_log_its_sweep_and_a_policy_that_has_had_feedback(folder):
    shutil.copytree(folder / "logged/sweep", "copy")
    recbandit.report("copy")
    then = pd.read_csv(folder / "logged/sweep/summary.csv")
    pd.testing.assert_frame_equal(pd.read_csv("copy/summary.csv")[then.columns], then)
    again = recbandit.run(folder / "logged/log", "linucb")
    assert again.mean_reward == pytest.approx(then.mean_reward[0])

    trained = recbandit.load_policy(folder / "logged/served")
    best = trained.recommend(1, top=9)
    assert dict(zip(best.arm, best.score, strict=True)) == pytest.approx(expected(folder, "served"))
    given = (
        [{"request": "a", "user": 1, "item": "new", "reward": 1}],
        [{"user": 2, "item": 1, "reward": 0}],
    )
    for rows in (*given, folder / "logged/first-rows.csv"):
        assert trained.learn(rows).rows == 0
