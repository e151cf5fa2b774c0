import os
import subprocess
import sys

import numpy as np
import pytest

import recbandit
from recbandit import InputError
from recbandit_envs.world import traffic
from recbandit_tuning.policies.policy import begin
from recbandit_tuning.registry import make_policy
from support import by_period, logged, simulate, write


class Spy(recbandit.Policy):
    """Chooses at random, and notes everything that it is told."""

    draws: int = 0

    def start(self):
        self.events, self.contexts = [], []

    def select(self, context, open_arms):
        self.rng.random(self.draws)
        self.events.append("s")
        self.contexts.append(context)
        return int(self.rng.choice(np.flatnonzero(open_arms)))

    def update(self, context, arm, reward):
        self.events.append("u")

    def next_period(self):
        self.events.append("|")


class FromPython(recbandit.Policy):
    """Calls a built-in policy one step at a time."""

    inner: str = ""

    def start(self):
        self.policy = begin(make_policy(self.inner, {}), self.problem, self.rng)

    def next_period(self):
        self.policy.next_period()


class ByArms(FromPython):
    def select(self, context, open_arms):
        return self.policy.select(context, open_arms)

    def update(self, context, arm, reward):
        self.policy.update(context, arm, reward)


class BySlates(FromPython):
    def choose(self, request, k):
        return self.policy.choose(request, k)

    def learn(self, log):
        self.policy.learn(log)


def regrets(env, policy, steps, seeds, **conditions):
    return simulate(env, policy, steps, seeds, **conditions).total_regret


def test_regret_is_exact_when_the_best_arm_swaps():
    env = by_period([[0.9, 0.2, np.nan], [0.1, 0.6, 0.3]])
    log, outcomes = logged(env, "thompson", 1001)
    pulls = np.bincount(3 * log.period + log.arm).reshape(2, 3)
    assert pulls.sum(axis=1).tolist() == [500, 501]
    assert outcomes.regret[0] == pytest.approx((pulls * [[0, 0.7, 0], [0.5, 0, 0.3]]).sum())
    assert (np.diff(outcomes.total_regret) >= 0).all()
    oracle = recbandit.run(env, "oracle", steps=100_000, seeds=2)
    assert oracle.regret == 0
    assert (oracle.mean_reward, oracle.final_reward) == pytest.approx((0.75, 0.6), abs=0.01)


def test_every_policy_meets_the_same_users(films):
    spies = [Spy(draws=draws) for draws in (0, 7)]
    for spy in spies:
        simulate(films, spy, 500, [4])
    np.testing.assert_array_equal(spies[0].contexts, spies[1].contexts)


def test_a_seed_repeats_alone_and_among_others(genres):
    together = regrets(genres, "its", 2000, [0, 1])
    assert together[0, -1] != together[1, -1]
    np.testing.assert_array_equal(regrets(genres, "its", 2000, [1])[0], together[1])


@pytest.mark.parametrize("update_every", [1, 37, 5000])
@pytest.mark.parametrize(("wrapper", "slate"), [(ByArms, 1), (BySlates, 1), (BySlates, 4)])
@pytest.mark.parametrize(("place", "name"), [("genres", "adaptive-its"), ("films", "lints")])
def test_blocks_and_compilation_change_nothing(
    place, name, wrapper, slate, update_every, request, monkeypatch
):
    env, conditions = request.getfixturevalue(place), {"update_every": update_every, "slate": slate}
    expected = regrets(env, name, 6000, [0], **conditions)
    from_python = regrets(env, wrapper(inner=name), 6000, [0], **conditions)
    np.testing.assert_array_equal(from_python, expected)
    monkeypatch.setattr(traffic, "BLOCK_CELLS", 101 * slate)
    np.testing.assert_array_equal(regrets(env, name, 6000, [0], **conditions), expected)


@pytest.mark.parametrize(
    ("update_every", "events"),
    [(1, "susususu|susususu"), (3, "sssuuusssu|uussuu"), (4, "ssssuuuu|ssssuuuu")],
)
def test_feedback_waits_for_the_next_update(update_every, events):
    spy = Spy()
    simulate(by_period([[0.5, 0.5]] * 2), spy, 8, [0], update_every=update_every)
    assert "".join(spy.events) == events


@pytest.mark.parametrize("choice", [-1, 2, 1, None, 0.0])
@pytest.mark.parametrize("update_every", [1, 5])
def test_only_an_open_arm_can_be_chosen(choice, update_every):
    policy = type("Stubborn", (Spy,), {"select": lambda *_: choice})()
    with pytest.raises(ValueError, match="not the position of an open arm"):
        simulate(by_period([[0.5, np.nan]]), policy, 10, [0], update_every=update_every)


@pytest.mark.parametrize(
    "options",
    [
        *({"steps": 5}, {"seeds": 0}, {"steps": 10**11}, {"update_every": 0}),
        *({"slate": 0}, {"slate": 1.5}, {"slate": 19}),
        {"update_every": 10**7, "steps": 10**7, "slate": 2},
    ],
)
def test_impossible_conditions_are_refused(genres, options):
    with pytest.raises(InputError, match=next(iter(options))):
        recbandit.run(genres, "random", **options)


def test_compiled_code_is_cached_outside_the_installation(genres, tmp_path):
    genres.save("kept")
    script = "import recbandit; print(recbandit.run('kept', 'random', steps=99).regret)"
    settings = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_DEBUG_CACHE": "1"}
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], env=settings, text=True)
        for _ in range(2)
    )
    saved = [line for line in first.splitlines() if "data saved" in line]
    assert saved
    assert all(str(tmp_path / "cache") in line for line in saved)
    assert "data loaded" in second
    assert "data saved" not in second


def test_an_edit_to_a_compiled_policy_outside_the_package_takes_effect():
    source = """
from recbandit_envs.core.compiled import inlined
from recbandit_tuning.policies import baselines, compiled

@inlined
def score(state, request, k, rng, scores):
    for arm in range(len(scores)):
        scores[arm] = {} * arm

class Outside(baselines.Random):
    algorithm = compiled.Algorithm(score, baselines.ignore)
"""
    by_period([[0.0, 1.0]]).save("kept")
    script = "import recbandit; print(recbandit.run('kept', 'outside:Outside', 10, 1).regret)"
    for sign, regret in (("+1", 0), ("-1", 10)):
        write({"outside.py": source.format(sign)})
        assert float(subprocess.check_output([sys.executable, "-c", script])) == regret
