import numpy as np
import pandas as pd
import pytest

import recbandit
from recbandit_tuning.registry import BUILT_IN

VARIANTS = [
    ("its", {"inherit": "evidence"}),
    ("linucb", {"model": "shared"}),
    ("lints", {"model": "shared"}),
    ("beta-thompson", {"forget": False}),
]


# The stock algorithms need Ray and take seconds a run; test_slates covers them.
@pytest.mark.parametrize(
    ("name", "parameters"), [(n, {}) for n in BUILT_IN if n not in ("rllib", "fixed")] + VARIANTS
)
def test_built_in_policies_keep_the_contract(name, parameters):
    assert recbandit.check_policy(name, **parameters) is None


def test_so_does_a_table_of_scores():
    scores = pd.DataFrame({"item": ["a", "3"], "score": [1, 2]})
    assert recbandit.check_policy("fixed", scores=scores) is None


class FirstOpen(recbandit.Policy):
    def select(self, context, open_arms):
        return int(open_arms.argmax())

    def update(self, context, arm, reward):
        pass


class IgnoresClosures(FirstOpen):
    def select(self, context, open_arms):
        return 0


class OwnRandomness(FirstOpen):
    def select(self, context, open_arms):
        return np.random.default_rng().choice(np.flatnonzero(open_arms))


class RemembersSeeds(FirstOpen):
    steps = 0

    def select(self, context, open_arms):
        self.steps += 1
        return np.flatnonzero(open_arms)[-(self.steps > 1500)]


class Scribbles(FirstOpen):
    def update(self, context, arm, reward):
        context += 1


class RepeatsAnArm(FirstOpen):
    def choose(self, request, k):
        return [request.open_arms.argmax()] * k


class ForgetsToSave(FirstOpen):
    def start(self):
        self.totals = np.zeros(self.problem.arms)

    def update(self, context, arm, reward):
        self.totals[arm] += reward

    def scores(self, contexts):
        return np.tile(self.totals, (len(contexts), 1))

    def snapshot(self):
        return {}


class CannotRestore(ForgetsToSave):
    def restore(self, snapshot):
        self.totals = snapshot["totals"]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (IgnoresClosures, "not the position of an open arm"),
        (OwnRandomness, "does not repeat"),
        (RemembersSeeds, "does not repeat"),
        (Scribbles, "changed the context"),
        (RepeatsAnArm, r"not \d different arms"),
        (ForgetsToSave, "scores differently"),
        (CannotRestore, "loading it raises KeyError"),
    ],
)
def test_a_breach_is_named(policy, message):
    recbandit.check_policy(FirstOpen)
    with pytest.raises(AssertionError, match=message):
        recbandit.check_policy(policy)
