import numpy as np
import pytest

import recbandit
from recbandit_tuning.policies import BUILT_IN

VARIANTS = [
    ("its", {"inherit": "evidence"}),
    ("linucb", {"model": "shared"}),
    ("lints", {"model": "shared"}),
    ("beta-thompson", {"forget": False}),
]


# The stock algorithms need Ray and take seconds a run; test_agents covers them.
@pytest.mark.parametrize(
    ("name", "parameters"), [(n, {}) for n in BUILT_IN if n != "rllib"] + VARIANTS
)
def test_built_in_policies_keep_the_contract(name, parameters):
    assert recbandit.check_policy(name, **parameters) is None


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


class KeepsADictionary(FirstOpen):
    def start(self):
        self.seen = {}


class CannotRestore(FirstOpen):
    def restore(self, snapshot):
        self.weights = snapshot["weights"]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (IgnoresClosures, "not the position of an open arm"),
        (OwnRandomness, "does not repeat"),
        (RemembersSeeds, "does not repeat"),
        (Scribbles, "changed the context"),
        (KeepsADictionary, "seen is not an array"),
        (CannotRestore, "loading it raises KeyError"),
    ],
)
def test_a_breach_is_named(policy, message):
    recbandit.check_policy(FirstOpen)
    with pytest.raises(AssertionError, match=message):
        recbandit.check_policy(policy)
