"""The linear policies, against direct solves."""

import copy
import functools
from dataclasses import replace

import numpy as np
import pytest

import recbandit
from recbandit import InputError, Log, Problem, Request
from recbandit_envs.core.compiled import kernel
from recbandit_tuning.policies import linear_shared, regression
from recbandit_tuning.policies.policy import begin
from recbandit_tuning.registry import make_policy

ARMS, FEATURES, RIDGE = 3, 5, 2.0


def trained(name, model, count, collinear=False):
    """A policy after `count` updates, and the same posterior from one solve over all terms."""
    rng = np.random.default_rng(0)
    vectors = rng.random((ARMS, FEATURES))
    centre, spread = np.full(FEATURES, 0.1), np.full(FEATURES, 0.5)
    problem = Problem(ARMS, FEATURES, 1, count, 1, 5, vectors, not collinear, centre, spread)
    contexts = rng.normal(size=(count, FEATURES))
    if collinear:
        contexts = (contexts[:, :1] + 1e-4 * contexts) * [1e3, 1e3, 1, 1e-3, 1e-6]
    arms, rewards = rng.integers(ARMS, size=count), rng.uniform(1, 5, count)
    policy = begin(make_policy(name, {"model": model, "ridge": RIDGE}), problem, 0)
    policy.learn(Log.of(arms, rewards, contexts))

    def design(contexts, arms):
        units = contexts / np.linalg.norm(contexts, axis=1, keepdims=True)
        ones, chosen = np.ones((len(arms), 1)), np.eye(ARMS)[arms]
        if model == "shared":
            directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
            return np.hstack([ones, units * directions[arms] * FEATURES**0.5, chosen])
        own = np.hstack([ones, ((contexts if collinear else units) - centre) / spread])
        return (chosen[:, :, None] * own[:, None, :]).reshape(len(arms), -1)

    prior = [regression.INTERCEPT_RIDGE] + [RIDGE] * FEATURES
    prior = prior + [linear_shared.ARM_RIDGE] * ARMS if model == "shared" else prior * ARMS
    # Least squares by QR, since the normal equations themselves would lose digits here.
    stacked = np.vstack([design(contexts, arms), np.diag(np.sqrt(prior))])
    q, r = np.linalg.qr(stacked)
    weights = np.linalg.solve(r, q[:count].T @ (rewards - 3))
    errors = np.sum((stacked @ weights - np.append(rewards - 3, np.zeros(len(prior)))) ** 2)
    probe = design(np.tile(contexts[0], (ARMS, 1)), np.arange(ARMS))
    root = np.linalg.solve(r.T, probe.T)
    return policy, contexts[0], 3 + probe @ weights, (4 + errors) / (4 + count) * root.T @ root


compiled = functools.cache(kernel)


def scored(policy, context, draws):
    """Whole scores. An arm that is the only one open gets its own, and never a bound on it."""
    score, scores = compiled(policy.algorithm.score), np.empty((draws, policy.problem.arms))
    for arm, alone in enumerate(np.eye(policy.problem.arms, dtype=bool)):
        rng, found = copy.deepcopy(policy.rng), np.empty(len(alone))
        for row in scores:
            score(policy._state, Request(-1, context, alone), 1, rng, found)
            row[arm] = found[arm]
    return scores


@pytest.mark.parametrize("model", ["per-arm", "shared"])
@pytest.mark.parametrize(("count", "collinear"), [(50, False), (1_000_000, True)])
def test_the_posterior_equals_a_direct_solve(model, count, collinear):
    policy, context, mean, covariance = trained("linucb", model, count, collinear)
    np.testing.assert_allclose(policy.scores(context[None])[0], mean, rtol=1e-9)
    bonus = scored(policy, context, 1)[0] - mean
    np.testing.assert_allclose(bonus, policy.exploration * np.sqrt(np.diag(covariance)), rtol=1e-6)


@pytest.mark.parametrize("model", ["per-arm", "shared"])
def test_thompson_draws_have_the_posteriors_mean_and_covariance(model):
    policy, context, mean, covariance = trained("lints", model, 30)
    draws, covariance = scored(policy, context, 10_000), covariance * policy.exploration**2
    size = covariance.max()
    np.testing.assert_allclose(draws.mean(axis=0), mean, atol=0.04 * size**0.5)
    np.testing.assert_allclose(np.cov(draws.T), covariance, atol=0.05 * size)
    assert (abs(covariance[0, 1]) < 1e-12) == (model == "per-arm")


@pytest.mark.parametrize("name", ["linucb", "lints"])
@pytest.mark.parametrize("steps", [30, 3000])
def test_skipping_arms_that_cannot_win_changes_no_choice(films, name, steps):
    learnt = recbandit.run(films, name, steps=steps, seeds=1).trained.policy
    restored = begin(make_policy(name, {}), learnt.problem, 0)
    restored.restore(learnt.snapshot())
    masks = np.random.default_rng(0).random((20, learnt.problem.arms)) < 0.7
    for policy in (learnt, restored):
        for context, open_arms in zip(films.contexts, masks, strict=False):
            (whole,) = scored(policy, context, 1)
            assert whole[policy.select(context, open_arms)] == whole[open_arms].max()
            (whole,) = scored(policy, context, 1)
            slate = policy.choose(Request(-1, context, open_arms), 5)
            np.testing.assert_array_equal(whole[slate], np.sort(whole[open_arms])[::-1][:5])


@pytest.mark.parametrize("name", ["linucb", "lints"])
@pytest.mark.parametrize("model", ["per-arm", "shared"])
def test_they_learn_to_personalise(films, name, model):
    result = recbandit.run(films, name, steps=10_000, seeds=2, model=model)
    assert result.final_reward > (films.facts["best_arm"] + films.facts["oracle"]) / 2


def test_settings_that_cannot_work_are_refused(films):
    with pytest.raises(InputError, match="ridge: 0 should be greater than 0"):
        recbandit.run(films, "linucb", ridge=0)
    vast = replace(Problem.of(films, 10), arms=50_000, features=2000)
    with pytest.raises(InputError, match="over the limit of 4 GiB"):
        make_policy("lints", {}).check(vast)
    with pytest.raises(InputError, match="a context has 18 values"):
        begin(make_policy("lints", {}), Problem.of(films, 10)).select(np.zeros(3))
    with pytest.raises(InputError, match="not finite"):
        begin(make_policy("lints", {}), Problem.of(films, 10)).update(np.full(18, np.nan), 0, 3)
