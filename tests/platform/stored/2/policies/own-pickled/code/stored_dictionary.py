import numpy as np

import recbandit


class Mean:
    def __init__(self, total):
        self.total, self.count = total, 1


class Tally(recbandit.Policy):
    """It learns in a private dictionary of its own objects, so it is saved by pickle."""

    def start(self):
        self._means = {arm: Mean(self.problem.high) for arm in range(self.problem.arms)}

    def choose(self, request, k):
        values = self.scores(request.context[None])[0]
        return np.where(request.open_arms, -values, np.inf).argsort(kind="stable")[:k]

    def learn(self, log):
        for arm, reward in zip(log.arm.tolist(), log.reward.tolist(), strict=True):
            self._means[arm].total += reward
            self._means[arm].count += 1

    def scores(self, contexts):
        return np.tile([m.total / m.count for m in self._means.values()], (len(contexts), 1))
