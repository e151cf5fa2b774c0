"""Sweeps that have real feedback: the check on it, the verdict, and the winner that is saved."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import recbandit
from pages import assert_fits_a_phone, assert_one_name_is_one_number, text_of
from recbandit import InputError, Problem
from recbandit.cli import show_sweep
from recbandit.reporting.conclusions import answer_of
from recbandit_envs.core.log import Log
from recbandit_tuning.policies.policy import begin
from recbandit_tuning.registry import make_policy
from recbandit_tuning.sweep.results import Results
from recbandit_tuning.sweep.trial import FIRST_FRESH_SEED
from support import cli, logged, shuffled, tracked, with_tastes, write

LOG, _ = with_tastes()
LINTS = {"name": "lints", "exploration": [0.2, 0.5]}


@pytest.fixture(scope="module")
def result(ray_cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("verdict")
    # Here the simulator still believes in tastes that its users have since turned against.
    fitted = recbandit.build(LOG)
    turned = fitted.held_out._replace(values=6 - fitted.held_out.values)
    replace(fitted, held_out=turned).save(folder / "turned")
    environments = {
        "fitted": {"source": LOG},
        "observed": {"source": LOG, "reward": "observed"},
        "turned": {"source": str(folder / "turned")},
        "noise": {"source": shuffled(LOG, 0)},
    }
    spec = {"name": "verdict", "environments": environments, "seeds": 4, "fresh_seeds": 30}
    return recbandit.sweep(spec | {"policies": ["thompson", LINTS]}, folder / "out")


def of(result, environment):
    (at,) = [i for i, r in enumerate(result.results.rankings) if r.setting[0] == environment]
    return result.summary.query(f"environment == '{environment}'"), result.conclusions[at]


def by_user(policy, **parameters):
    """Each user's total real reward and steps, over the fresh seeds."""
    env, seeds = recbandit.build(LOG, reward="observed"), FIRST_FRESH_SEED + np.arange(30)
    log = Log.join([logged(env, make_policy(policy, parameters), 10**5, s)[0] for s in seeds])
    return np.bincount(log.user, log.reward), np.bincount(log.user)


def test_a_winner_is_confirmed_on_real_feedback_with_an_interval_over_users(result):
    summary, conclusion = of(result, "fitted")
    assert summary.policy.tolist().count("popular") == 1
    (row,) = summary.query("verdict == 'best'").itertuples()
    assert (row.policy, summary.verdict.count(), summary.real_reward.count()) == ("lints", 1, 3)
    rewards, steps = by_user("lints", exploration=row.exploration)
    assert row.real_reward == pytest.approx(rewards.sum() / steps.sum())
    resampled = np.random.default_rng(0).integers(300, size=(4000, 300))
    spread = (rewards[resampled].sum(axis=1) / steps[resampled].sum(axis=1)).std()
    assert row.real_reward_high - row.real_reward == pytest.approx(1.97 * spread, rel=0.05)

    gain = row.real_reward - summary.query("policy == 'popular'").real_reward.item()
    assert "(cut to one pass)" in conclusion
    assert f"Real feedback agrees: there it earns {gain:.3f} more than popular" in conclusion
    runs = tracked("verdict")[2]
    (run,) = [run for run in runs if run.data.tags["recbandit.key"] == row.key]
    assert run.data.metrics["real_reward"] == pytest.approx(row.real_reward)
    assert len(runs) == len(result.summary)
    tags = tracked("verdict")[1][0].data.tags
    assert tags["winner-fitted-100000"] == tags["winner-fitted-6000"]


def test_on_observed_those_who_choose_a_configuration_do_not_judge_it(result):
    summary, conclusion = of(result, "observed")
    assert "is best. On users' held-out feedback" in conclusion
    (ranking,) = [r for r in result.results.rankings if r.setting.environment == "observed"]
    assert len(ranking.leader.real) == 150
    assert summary.query("verdict == 'best'").real_reward.item() == ranking.leader.real.mean()


def test_there_is_no_winner_where_real_feedback_is_against_the_leader(result):
    summary, conclusion = of(result, "turned")
    assert "there is no winner" in conclusion
    assert "Real feedback disagrees" in conclusion
    assert not summary.verdict.count()
    assert [name for name, saved in result.results.record.winners.items() if not saved] == [
        "turned, 6,000 steps"
    ]


def test_noise_has_no_best_and_its_fidelity_is_said_wherever_the_conclusion_is(result):
    summary, conclusion = of(result, "noise")
    assert "best" not in summary.verdict.tolist()
    assert "fails its fidelity test" in conclusion
    assert conclusion in cli("report", result.folder).stdout
    assert conclusion[conclusion.index("The reward fails") :] in text_of(result.folder)
    assert conclusion in tracked("verdict")[1][0].data.tags["mlflow.note.content"]


def test_the_page_leads_with_the_answer_and_its_figures_are_the_summarys(result, capsys):
    text, (summary, _) = text_of(result.folder), of(result, "fitted")
    assert "Use lints (exploration=" in text and "turned, 6,000 steps (cut to one pass) No" in text
    assert text.index("Real feedback agrees") < text.index("Load lints") < text.index("Regret is")
    lints, baseline = (summary.query(f"policy == '{p}'").iloc[0] for p in ("lints", "thompson"))
    assert lints.real_gain == pytest.approx(lints.real_reward - baseline.real_reward)
    assert lints.fresh_gain == pytest.approx((baseline.fresh_regret - lints.fresh_regret) / 6000)
    show_sweep.sweep(result)
    assert "real_gain" in assert_one_name_is_one_number(result, capsys.readouterr().out)
    assert_fits_a_phone(result.folder)


def test_a_rival_that_real_feedback_prefers_is_named_beside_the_winner(result):
    results = Results(result.results.store, result.results.record)
    ranking = results.rankings[0]
    assert "prefers" not in str(answer_of(results, ranking.setting))
    (rival,) = (f for f in ranking.finalists if f.trial.label == "thompson")
    rival.real[:] = ranking.leader.real + np.random.default_rng(0).normal(0.1, 0.1, len(rival.real))
    results.rankings[0] = replace(ranking)
    answer = answer_of(results, ranking.setting)
    assert answer.headline == f"Try both {ranking.leader.trial.title} and thompson"
    assert "Real feedback prefers thompson, which earns 0.09" in str(answer)


def test_the_saved_winner_has_learnt_all_real_ratings_and_nothing_else(result):
    folder = Path(result.folder, "policies", result.results.record.winners["fitted, 6,000 steps"])
    trained = recbandit.load_policy(folder)
    env, settings = trained.environment, {"exploration": trained.policy.exploration}
    users = np.array([env.user_rows[str(user)] for user in LOG.user])
    arms = np.array([env.arm_ids.index(str(item)) for item in LOG.item])
    by_hand = begin(make_policy("lints", settings), Problem.of(env, 1))
    by_hand.learn(Log.of(arms, LOG.rating, env.contexts[users]))
    np.testing.assert_allclose(trained.policy.scores(env.contexts), by_hand.scores(env.contexts))

    known = trained.recommend(range(300), top=60)
    assert len(known) == 300 * 60 - len(LOG)
    assert known.merge(LOG.astype(str), left_on=["user", "arm"], right_on=["user", "item"]).empty
    pd.testing.assert_frame_equal(trained.recommend(history=LOG, top=60), known, atol=1e-5)


def test_a_file_of_scores_is_found_beside_the_spec_and_tracked_by_content(ray_cluster):
    spec = {"environments": {"e": "log.csv"}, "seeds": 2, "fresh_seeds": 2}
    spec["policies"] = [{"name": "fixed", "scores": "now.csv"}]
    files = {"log.csv": LOG.to_csv(), "now.csv": "item,score\n1,1\n", "own.yaml": yaml.dump(spec)}
    write(files, "project")

    def fixed():
        result = recbandit.sweep("project/own.yaml", "out")
        (folder,) = [folder for folder in result.policies if "fixed" in Path(folder).name]
        return result.summary.query("policy == 'fixed'").key.item(), folder

    first, folder = fixed()
    write({"now.csv": "item,score\n2,1\n"}, "project")
    assert fixed()[0] != first
    assert recbandit.load_policy(folder).recommend(history={}, top=1).arm.item() == "1"
    assert yaml.safe_load(Path("out/spec.yaml").read_text())["policies"][0]["scores"] == str(
        Path("project/now.csv").absolute()
    )


def test_popular_does_not_win_because_the_candidate_failed(ray_cluster):
    broken = (
        "import recbandit\nclass Broken(recbandit.Policy):\n    select = update = lambda *_: -1\n"
    )
    write({"broken_candidate.py": broken})
    spec = {"name": "failed", "environments": {"e": {"source": LOG}}, "seeds": 2, "fresh_seeds": 2}
    result = recbandit.sweep(spec | {"policies": ["broken_candidate:Broken"]}, "out")
    assert "there is no winner" in result.conclusions[0]
    with pytest.raises(InputError, match="has no winner"):
        recbandit.load_policy("out")


def test_without_a_history_a_winner_below_the_best_arm_is_said_to_be(ray_cluster, ratings):
    environments = {"e": {"source": str(ratings), "reward": "cosine", "arms": 20}}
    spec = {"name": "paper", "environments": environments, "steps": 500}
    (conclusion,) = recbandit.sweep(spec | {"policies": ["random", "thompson"]}, "out").conclusions
    assert "thompson is best" in conclusion
    assert "about the simulation alone" in conclusion
    assert "It earns less than the best single arm: always showing Synthetic film" in conclusion


def test_one_seed_has_no_interval_and_no_best(ray_cluster):
    spec = {
        "name": "one",
        "environments": {"e": {"source": LOG[LOG.item < 50]}},
        "seeds": 1,
        "fresh_seeds": 1,
        "slate": [1, 15],
    }
    checked, unchecked = recbandit.sweep(spec | {"policies": ["lints"]}, "out").conclusions
    assert "one seed cannot separate policies" in checked
    assert "more than popular. Real feedback agrees" in checked
    assert "more than popular. Users have too little held-out feedback" in unchecked
