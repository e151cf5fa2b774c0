"""What a step costs with a slate of five, beside a step with a single arm, on one thread.

Each time is that of the quickest seed, and covers the whole simulation.
"""

import numpy as np

import recbandit
from benchmarks import data
from benchmarks.harness import heading, row
from recbandit_tuning.conditions import Conditions
from recbandit_tuning.evaluation.evaluator import evaluate
from recbandit_tuning.evaluation.simulation import Simulation
from recbandit_tuning.registry import BUILT_IN, make_policy

STEPS, SEEDS = 20_000, 5


class Greedy(recbandit.Policy):
    """A policy in Python, whose slate takes a call of `select` and of `update` for each arm."""

    def start(self):
        self.means, self.pulls = np.full(self.problem.arms, 9.0), np.zeros(self.problem.arms)

    def select(self, context, open_arms):
        return int(np.where(open_arms, self.means, -1).argmax())

    def update(self, context, arm, reward):
        self.pulls[arm] += 1
        self.means[arm] += (reward - self.means[arm]) / self.pulls[arm]


def microseconds(environment, policy, slate):
    simulation = Simulation(environment, Conditions(STEPS, slate=slate))
    return 1e6 * float(evaluate(simulation, policy, range(SEEDS)).seconds.min()) / STEPS


def main():
    environments = {name: data.environment(name) for name in ("genres", "movielens")}
    names = [name for name in BUILT_IN if name not in ("popular", "fixed", "rllib")]
    policies = {name: make_policy(name, {}) for name in names}
    heading("environment", "policy", "one arm, us", "five arms, us", "ratio")
    for place, environment in environments.items():
        for name, policy in (policies | {"in Python": Greedy()}).items():
            one, five = (microseconds(environment, policy, slate) for slate in (1, 5))
            row(place, name, one, five, five / one)
