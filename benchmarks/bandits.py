"""Decisions a second beside other bandit libraries, on one thread, learning after every step.

Every library meets the same users. A peer's time covers only its own calls, on inputs that are
already in its format; ours, in the simulator, covers the whole simulation, with its warm
start.
"""

import time

import gittins
import numpy as np
import vowpalwabbit
from mabwiser.mab import MAB, LearningPolicy
from river import bandit, proba
from threadpoolctl import threadpool_limits

import recbandit
from benchmarks import data
from benchmarks.harness import heading, row
from recbandit_envs.core.arrays import unit
from recbandit_envs.world.traffic import Traffic
from recbandit_envs.world.visits import pay, regrets
from recbandit_tuning.policies.policy import begin
from recbandit_tuning.policies.warm_start import WarmStarter
from recbandit_tuning.registry import make_policy


class Library:
    def prepare(self, context, open_arms):
        return context, open_arms

    def next_period(self):
        pass


class FromPython(Library):
    def __init__(self, environment, steps, name):
        self.policy = begin(make_policy(name, {}), recbandit.Problem.of(environment, steps), 0)
        WarmStarter()(self.policy)
        self.next_period = self.policy.next_period

    def select(self, visit):
        return self.policy.select(*visit)

    def update(self, visit, arm, reward):
        self.policy.update(visit[0], arm, reward)


class River(Library):
    def __init__(self, environment):
        self.next_period()

    def next_period(self):
        self.policy = bandit.ThompsonSampling(proba.Gaussian(), burn_in=2, seed=0)

    def prepare(self, context, open_arms):
        return np.flatnonzero(open_arms).tolist()

    def select(self, arms):
        return self.policy.pull(arms)

    def update(self, arms, arm, reward):
        self.policy.update(arm, reward)


class VowpalWabbit(Library):
    def __init__(self, environment):
        self.model = vowpalwabbit.Workspace("--cb_explore_adf --squarecb -q UA --quiet")
        self.arms = [f"|A arm{arm}" for arm in range(len(environment.arm_ids))]
        self.rng, self.high = np.random.default_rng(0), environment.reward.levels[-1]

    def prepare(self, context, open_arms):
        features = " ".join(f"f{at}:{value:.6f}" for at, value in enumerate(unit(context)))
        return [f"shared |U {features}", *self.arms]

    def select(self, lines):
        self.chances = np.array(self.model.predict(lines))
        totals = self.chances.cumsum()
        return int(totals.searchsorted(self.rng.random() * totals[-1]))

    def update(self, lines, arm, reward):
        lines[arm + 1] = f"0:{-reward / self.high}:{self.chances[arm]} {lines[arm + 1]}"
        self.model.learn(lines)


class MabWiser(Library):
    def __init__(self, environment):
        self.model = MAB(list(range(len(environment.arm_ids))), LearningPolicy.LinUCB(), seed=0)
        self.model.fit([0], [0.0], np.zeros((1, len(environment.feature_names) + 1)))
        self.middle = environment.reward.levels.mean()

    def prepare(self, context, open_arms):
        return np.append(unit(context), 1)[None]

    def select(self, context):
        return self.model.predict(context)

    def update(self, context, arm, reward):
        self.model.partial_fit([arm], [reward - self.middle], context)


class Gittins(Library):
    def __init__(self, environment):
        self.state, self.time = gittins.create(bits=12, horizon=10.0), 0.0
        features = enumerate(unit(environment.arm_features).tolist())
        self.arms = [(str(arm), self.describe(vector)) for arm, vector in features]
        self.centre, self.high = environment.facts["random"], float(environment.reward.levels[-1])

    def describe(self, vector):
        return {f"g{at}": value for at, value in enumerate(vector) if value}

    def prepare(self, context, open_arms):
        arms = np.flatnonzero(open_arms).tolist()
        features = {f"f{at}": value for at, value in enumerate(unit(context).tolist())}
        return features, [self.arms[arm] for arm in arms], arms

    def select(self, visit):
        (features, candidates, arms), self.time = visit, self.time + 1
        self.record = gittins.decide(self.state, features, candidates, self.time, "bench")
        return arms[self.record.chosen]

    def update(self, visit, arm, reward):
        centred = (reward - self.centre) / self.high  # Uncentred, it does worse than random.
        gittins.learn(self.state, self.record.decision_id, centred, self.time)


class GittinsWithoutArmFeatures(Gittins):
    def describe(self, vector):
        return {}


def drive(library, environment, steps):
    """Decisions a second, and regret a step."""
    spent = regret = period = 0
    for visits in Traffic(environment, np.random.default_rng(0)).blocks(steps):
        if visits.period != period:
            period = visits.period
            library.next_period()
        arms = np.zeros(len(visits.users), np.int64)
        for t, context in enumerate(visits.contexts):
            visit = library.prepare(context, visits.masks[visits.mask_index[t]].copy())
            began = time.perf_counter()
            arms[t] = arm = library.select(visit)
            spent += time.perf_counter() - began
            reward = pay(visits, t, t, arm)
            began = time.perf_counter()
            library.update(visit, arm, reward)
            spent += time.perf_counter() - began
        regret += regrets(visits, arms, 0, len(arms)).sum()
    return steps / spent, regret / steps


def compare(environment, steps, peers, ours, peer_steps=None):
    """With `peer_steps`, the peers stop after so many of the same visits."""
    heading("policy", "decisions/s", "times the fastest peer", "regret a step")
    measured = {
        peer.__name__: drive(peer(environment), environment, peer_steps or steps) for peer in peers
    }
    fastest = max(rate for rate, _ in measured.values())
    for name in ours:
        recbandit.run(environment, name, steps=100, seeds=1)  # It may have to be compiled.
        result = recbandit.run(environment, name, steps=steps, seeds=10)
        measured[name] = (10 * steps / result.seconds, result.regret / steps)
        drive(FromPython(environment, steps, name), environment, 100)
        measured[f"{name}, from Python"] = drive(
            FromPython(environment, steps, name), environment, steps
        )
    for name, (rate, regret) in measured.items():
        row(name, rate, rate / fastest, float(regret))
    print()


def main():
    with threadpool_limits(1):
        compare(data.environment("genres"), 100_000, [River], ["thompson", "its"])
        peers = [VowpalWabbit, MabWiser, Gittins, GittinsWithoutArmFeatures]
        compare(data.environment("movielens"), 10_000, peers, ["linucb", "lints"])
        compare(data.environment("returning"), 100_000, peers[2:], ["collaborative", "lints"], 2000)
