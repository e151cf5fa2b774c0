"""Policies that users write: their names are their own, and what they learn is saved whole."""

import functools
import logging
import random
import sqlite3
import subprocess
import sys
import threading
from collections import defaultdict

import numpy as np
import pytest
import torch

import recbandit
from recbandit import InputError, Policy
from recbandit_tuning.artifacts.snapshots import restored, take_snapshot
from recbandit_tuning.policies.methods import method
from support import cli, write


class Greedy(Policy):
    def start(self):
        self.sums, self.pulls = np.full(self.problem.arms, 9.0), np.ones(self.problem.arms)

    def select(self, context, open_arms):
        return np.where(open_arms, self.sums / self.pulls, -1).argmax()

    def update(self, context, arm, reward):
        self.sums[arm] += reward
        self.pulls[arm] += 1


NAMES = [
    *("start", "select", "update", "choose", "learn", "next_period", "log", "scores", "snapshot"),
    *("restore", "patience", "warm_up", "check", "schema", "begin", "parameters", "defaults"),
    *("seconds_per_step", "helper_cpus", "batch_size", "algorithm", "rank", "regret"),
]


class Attributes(Greedy):
    log: list
    learn: list

    def start(self):
        super().start()
        vars(self).update({name: [] for name in NAMES})


class Helpers(Greedy):
    def select(self, context, open_arms):
        self.log("selecting")
        return self.choose(self.sums / self.pulls, open_arms)

    def update(self, context, arm, reward):
        [self.learn(row) for row in [(context, arm, reward)]]

    def choose(self, values, allowed):
        return np.where(allowed, values, -1).argmax()

    def learn(self, row):
        super().update(*row)

    def log(self, message):
        logging.debug(message)

    def check(self):
        raise AssertionError


def decorated(function):
    return functools.wraps(function)(lambda *arguments: function(*arguments))


class OtherHelpers(Greedy):
    @decorated
    def select(self, context, open_arms):
        return self.choose(self.scores, open_arms)

    @decorated
    def update(self, context, arm, reward):
        self.latest = (context, arm, reward)
        self.learn()

    @staticmethod
    def choose(values, allowed):
        return np.where(allowed, values, -1).argmax()

    def learn(self, epochs=1):
        super().update(*self.latest)

    @property
    def scores(self):
        return self.sums / self.pulls


Parameters = type(
    "Parameters",
    (Greedy,),
    {"__annotations__": dict.fromkeys(NAMES, int)} | dict.fromkeys(NAMES, 3),
)


@pytest.mark.parametrize("policy", [Attributes, Parameters, Helpers, OtherHelpers])
def test_a_policy_can_use_any_name(genres, policy):
    recbandit.check_policy(policy)
    conditions = {"steps": 500, "seeds": 2, "update_every": 5, "slate": 2}
    result, plain = (recbandit.run(genres, kind, **conditions) for kind in (policy, Greedy))
    assert result.to_dict()["regret"] == plain.regret
    assert result.trained.afresh().recommend().arm.is_unique
    assert result.trained.recommend().equals(plain.trained.recommend())


def test_a_method_is_known_by_one_rule_and_a_helper_is_announced(genres, caplog):
    class Restarts(Greedy):
        next_period = functools.partialmethod(Greedy.start)

    class Ignores(Greedy):
        def learn(self, log):
            pass

    class HasAHelper(Greedy):
        def learn(self, rows):
            pass

    kinds = (Greedy, HasAHelper, Restarts, Ignores)
    plain, same, *others = (recbandit.run(genres, kind, 2000, 1).regret for kind in kinds)
    assert plain == same
    assert plain not in others
    (warning,) = caplog.messages
    assert warning.startswith("HasAHelper.learn is taken for a helper")


def test_a_parameter_named_like_a_column_gets_a_prefix(genres):
    row = recbandit.run(genres, Parameters, steps=99, seeds=1, rank=8, patience=2).to_dict()
    assert (row["policy.rank"], row["policy.regret"], row["patience"]) == (8, 3, 2)


def test_a_missing_method_and_a_given_name_are_refused():
    with pytest.raises(InputError, match="no method update or learn"):
        type("Half", (Policy,), {"choose": lambda self, request, k: [0]})()
    with pytest.raises(InputError, match=r"self\.rng is given to it"):
        type("Own", (Greedy,), {"__annotations__": {"rng": int}, "rng": 1})()


class Rotates(Greedy):
    __slots__ = ("turns",)

    def start(self):
        super().start()
        self._database, self.turns = sqlite3.connect(":memory:"), [0, threading.Lock()]
        self.turn = lambda: self.turns.__setitem__(0, self.turns[0] + 1)

    def select(self, context, open_arms):
        self.turn()
        return np.flatnonzero(open_arms)[(self.turns[0] + self.rng.integers(2)) % open_arms.sum()]


def test_recommending_changes_nothing_in_a_policy_without_scores(films):
    trained = recbandit.run(films, Rotates, steps=99, seeds=1).trained
    generator = trained.policy.rng.bit_generator.state
    first = trained.recommend([1, 2], top=5)
    trained.policy.scores(films.contexts[:2])
    assert trained.policy.turns[0] == 99
    np.testing.assert_equal(trained.policy.rng.bit_generator.state, generator)
    assert trained.recommend([1, 2], top=5).equals(first)


class ByUser(Policy):
    def choose(self, request, k):
        return np.roll(np.flatnonzero(request.open_arms), -request.user)[:k]

    def learn(self, log):
        self.latest = log


def test_a_policy_that_writes_choose_and_learn_is_told_the_user(films):
    trained = recbandit.run(films, ByUser, steps=9, seeds=1).trained
    assert trained.recommend(films.user_ids[7], top=2).arm.tolist() == films.arm_ids[7:9]
    policy, context = trained.policy, films.contexts[0]
    policy.update(context, policy.select(context, films.open_arms[0]), 4)
    assert (policy.latest.user, policy.latest.arm, policy.latest.reward) == ([-1], [19], [4])


class RefitsNowAndThen(Greedy):
    def start(self):
        self.means, self._sums, self._count = np.full(self.problem.arms, 5.0), {}, 0

    def select(self, context, open_arms):
        return np.where(open_arms, self.means, -1).argmax()

    def update(self, context, arm, reward):
        self._sums.setdefault(arm, []).append(reward)
        self._count += 1
        for known, rewards in self._sums.items() if self._count % 100 == 0 else ():
            self.means[known] = np.mean(rewards)


class InADictionary(Greedy):
    def start(self):
        self.means, self._dice = defaultdict(lambda: self.problem.high), random.Random(1)
        self.draw, self._lock = self.rng.random, threading.Lock()

    def select(self, context, open_arms):
        with self._lock:
            return max(np.flatnonzero(open_arms), key=lambda a: self.means[a] + self._dice.random())

    def update(self, context, arm, reward):
        self.means[arm] += (reward - self.means[arm]) / 2


class InTorch(Greedy):
    def start(self):
        self.values = torch.nn.Parameter(torch.full([self.problem.arms], 5.0))
        self.optimiser = torch.optim.Adam([self.values], 0.1)

    def select(self, context, open_arms):
        return np.where(open_arms, self.values.detach(), -1).argmax()

    def update(self, context, arm, reward):
        self.optimiser.zero_grad()
        ((self.values[arm] - reward) ** 2).backward()
        self.optimiser.step()


class InViews(Greedy):
    __slots__ = ("table",)

    def start(self):
        self.table = np.ones((self.problem.arms, 2)) * [9, 1]
        self.sums, self.pulls = self.table.T

    def update(self, context, arm, reward):
        self.table[arm] += reward, 1


class SavesItself(Greedy):
    def start(self):
        super().start()
        self._database = sqlite3.connect(":memory:")

    def snapshot(self):
        return super().snapshot()


@pytest.mark.parametrize("kind", [RefitsNowAndThen, InADictionary, InTorch, InViews, SavesItself])
def test_a_loaded_policy_goes_on_as_the_live_one_does(films, kind):
    live = recbandit.run(films, kind, steps=150, seeds=1).trained.policy
    loaded, rewards = (
        restored(live, take_snapshot(live, films)),
        np.random.default_rng(0).uniform(1, 5, 300),
    )
    for context, reward in zip(films.contexts, rewards, strict=True):
        arm = live.select(context, films.open_arms[0])
        assert method(loaded, "select")(context, films.open_arms[0]) == arm
        live.update(context, arm, reward), loaded.update(context, arm, reward)


@pytest.mark.parametrize("generator", [np.random.default_rng, np.random.RandomState, random.Random])
def test_a_snapshot_that_lacks_what_was_learnt_is_refused(films, generator):
    class Halves(Greedy):
        def start(self):
            self.pulls, self._sums = np.ones(self.problem.arms), np.ones(self.problem.arms)
            self._dice = generator(1)

        def select(self, context, open_arms):
            noise = [self._dice.random() for _ in open_arms]
            return np.where(open_arms, self._sums / self.pulls + noise, -1).argmax()

        def update(self, context, arm, reward):
            self.pulls[arm] += 1
            self._sums[arm] += reward

        def snapshot(self):
            return super().snapshot()

    halves = recbandit.run(films, Halves, steps=99, seeds=1).trained.policy
    with pytest.raises(InputError, match="scores differently"):
        take_snapshot(halves, films)
    halves._sums[:] = 1  # Now only the private generator differs from a new policy's.
    assert list(take_snapshot(halves, films)) == ["pulls"]


def test_a_script_gets_its_own_classes_back(genres):
    source = """
import enum, sys, recbandit

Phase = enum.Enum("Phase", "EXPLORE EXPLOIT")

class Phased(recbandit.Policy):
    def select(self, context, open_arms):
        return open_arms.argmax()

    def update(self, context, arm, reward):
        self.phase = Phase.EXPLOIT

if sys.argv[1] == "save":
    recbandit.run("env", Phased, 99, 1).trained.save("policy")
print(recbandit.load_policy("policy").policy.phase is Phase.EXPLOIT)
"""
    genres.save("env")
    write({"script.py": source})
    for action in ("save", "load"):
        assert subprocess.check_output([sys.executable, "script.py", action]) == b"True\n"


def test_state_that_cannot_be_pickled_is_named(films):
    class Unsaved(Greedy):
        def start(self):
            super().start()
            self._database = sqlite3.connect(":memory:")

    trained = recbandit.run(films, Unsaved, steps=9, seeds=1).trained
    with pytest.raises(InputError, match=r"self\._database cannot be pickled.*write snapshot"):
        trained.save("policy")


def test_objects_of_a_users_own_classes_load_in_a_new_process(films):
    source = """
import recbandit

class Tally:
    total, count = 9.0, 1

class Objects(recbandit.Policy):
    def start(self):
        self._arms = {arm: Tally() for arm in range(self.problem.arms)}

    def select(self, context, open_arms):
        return max(open_arms.nonzero()[0], key=lambda a: self._arms[a].total / self._arms[a].count)

    def update(self, context, arm, reward):
        self._arms[arm].total += reward
        self._arms[arm].count += 1
"""
    folder = write({"objects.py": source})
    trained = recbandit.run(films, "objects:Objects", steps=500, seeds=1).trained
    trained.save("policy")
    (folder / "objects.py").unlink()
    printed = cli("recommend", "policy", "--user", 1, "--csv").stdout
    expected = trained.recommend(1).arm.tolist()
    assert [line.split(",")[2] for line in printed.splitlines()[1:]] == expected
    assert expected != films.arm_ids[:10]
