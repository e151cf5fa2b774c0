import numpy as np

import recbandit


class Greedy(recbandit.Policy):
    """Its helper methods have names that later releases gave to methods of their own."""

    optimism: float = 1.0

    def start(self):
        self.pulls = [1] * self.problem.arms
        self.means = np.full(self.problem.arms, self.optimism * self.problem.high)

    def select(self, context, open_arms):
        return self.choose(self.means, open_arms)

    def update(self, context, arm, reward):
        self.pulls[arm] += 1
        self.learn((arm, reward))

    def choose(self, values, allowed):
        return int(np.where(allowed, values, -np.inf).argmax())

    def learn(self, pair):
        arm, reward = pair
        self.means[arm] += (reward - self.means[arm]) / self.pulls[arm]

    def scores(self, contexts):
        return np.tile(self.means, (len(contexts), 1))
