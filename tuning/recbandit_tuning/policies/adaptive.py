"""An ITS that learns how much to inherit, which its paper proposes as future work.

An arm's mean in a period is the period's own offset, plus the arm's level, plus a deviation that
lasts for that period only. Levels differ among arms, and wander. A Kalman filter runs for each
guess at those three sizes, and the guesses are weighted by how well they predicted the rewards.
The mixture is each arm's prior in the next period: the more that lasts, the more pulls it is worth.

Where the catalogue changes, rewards are first standardised by what items pay at the arm's age. So a
new or ageing item starts from what earlier items did at that age.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from pydantic import Field

from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.compiled import inlined
from recbandit_envs.core.history import History
from recbandit_envs.core.lifespans import Lifespans, age_groups
from recbandit_envs.core.request import Request
from recbandit_tuning.policies import ages, thompson
from recbandit_tuning.policies.best_arms import Rng
from recbandit_tuning.policies.compiled import Algorithm
from recbandit_tuning.policies.noise import Noise, add_error, noise_variance, prior_noise
from recbandit_tuning.policies.thompson import Beliefs, GaussianPolicy, no_beliefs

# Standard deviations, in units of the noise in one reward.
LEVELS = (0.03, 0.1, 0.2, 0.4, 1.0)
DEVIATIONS = (0.0, 0.02, 0.06, 0.12, 0.25, 0.5, 1.0)
WANDERS = (0.0, 0.05)
# The variances under every combination of those, each as guesses x 1.
LEVEL, DEVIATION, WANDER = np.array(list(product(LEVELS, DEVIATIONS, WANDERS))).T[..., None] ** 2


class Adaptive(NamedTuple):
    beliefs: Beliefs
    noise: Noise
    widths: Floats
    """By arm: the deviation of its rewards, as a share of the noise's over all arms."""
    exploration: float


@inlined
def draw(state: Adaptive, request: Request, k: int, rng: Rng, scores: Floats) -> None:
    deviation = state.exploration * np.sqrt(noise_variance(state.noise))
    thompson.draw_from(state.beliefs, deviation, request.open_arms, rng, scores, state.widths)


@inlined
def observe(state: Adaptive, user: int, context: Floats, arm: int, reward: float, rng: Rng) -> None:
    pulls, total = state.beliefs.pulls[arm], state.beliefs.totals[arm]
    if pulls:  # Welford's update of the variance within an arm and period.
        add_error(state.noise, (reward - total / pulls) ** 2 * pulls / (pulls + 1))
    thompson.observe(state, user, context, arm, reward, rng)


class AdaptiveIts(GaussianPolicy):
    """ITS that learns from its own rewards how much to inherit."""

    exploration: float = Field(0.35, ge=0, description="Draws span this share of the posterior")
    algorithm = Algorithm(draw, observe)
    _state: Adaptive

    def initial_state(self) -> Adaptive:
        arms, noise = self.problem.arms, prior_noise(self.problem)
        return Adaptive(no_beliefs(arms), noise, np.ones(arms), self.exploration)

    def start(self) -> None:
        super().start()
        self.level = np.zeros((len(LEVEL), self.problem.arms))
        """Guesses x arms."""
        self.level_variance = LEVEL + self.level
        """Guesses x arms, in units of the noise's variance."""
        self.log_likelihood = np.zeros(len(LEVEL))
        """For each guess, of the rewards so far."""
        self.offset = np.zeros((len(LEVEL), 1))
        """Guesses x 1: the recent periods' mean offset."""
        self.periods_seen = 0
        self.inherited = 0.0
        self.period = 0
        self.by_age = ages.no_evidence()
        self.pooled = np.zeros(2)
        """All pulls, and the sum over them of the variance that the arm's age allows."""

    def learn_history(self, history: History) -> None:
        self.period = history.first_period
        super().learn_history(history)

    def next_period(self) -> None:
        pulls, totals = self._state.beliefs.pulls, self._state.beliefs.totals
        means, variance = totals / np.maximum(pulls, 1), noise_variance(self._state.noise)
        self.period += 1
        if lifespans := self.problem.lifespans:
            self._inherit_by_age(lifespans, means, pulls, variance)
        elif pulls.any():
            self._filter(slice(None), means, pulls, variance)
            mean, spread = self._forecast(variance)
            self.carry_over(mean, 1 / spread)

    def _inherit_by_age(
        self, lifespans: Lifespans, means: Floats, pulls: Floats, variance: float
    ) -> None:
        groups = age_groups(self.period - 1 - lifespans.arrivals)
        if pulls.any():
            ages.add_period(self.by_age, groups, pulls, means)
        elif not self.periods_seen:
            return
        low, high = self.problem.low, self.problem.high
        usual, usual_pulls = ages.profile(self.by_age, (low + high) / 2)
        # The most variance that a reward with that mean could have. For a click, it is exact.
        allowed = np.maximum((usual - low) * (high - usual), 1e-4 * (high - low) ** 2)
        self.pooled += pulls.sum(), pulls @ allowed[groups]
        widths = np.sqrt(allowed * self.pooled[0] / self.pooled[1])
        if pulls.any():
            arms = np.flatnonzero(lifespans.open_in(self.period - 1) | (pulls > 0))
            standardised = (means - usual[groups]) / widths[groups]
            self._filter(arms, standardised[arms], pulls[arms], variance)

        groups = age_groups(self.period - lifespans.arrivals)
        mean, spread = self._forecast(variance)
        self._state.widths[:] = widths[groups]
        weights = 1 / (spread + 1 / usual_pulls[groups])
        self.carry_over(usual[groups] + widths[groups] * mean, weights)

    def _forecast(self, variance: float) -> tuple[Floats, Floats]:
        """By arm: the next period's mean, and its variance in units of the noise's."""
        chances = np.exp(self.log_likelihood - self.log_likelihood.max())
        chances /= chances.sum()
        forecasts = self.offset + self.level
        mean = chances @ forecasts
        disagreement = (forecasts - mean) ** 2 / variance
        self.inherited = float(chances @ (LEVEL / (LEVEL + WANDER + DEVIATION))[:, 0])
        return mean, chances @ (self.level_variance + DEVIATION + disagreement)

    def _filter(self, arms: Ints | slice, means: Floats, pulls: Floats, variance: float) -> None:
        """Take in these arms' mean rewards in a period, under each guess."""
        level, level_variance = self.level[:, arms], self.level_variance[:, arms]
        # This is 0 for an arm that was not pulled.
        precision = pulls / (1 + pulls * (level_variance + DEVIATION))
        total = precision.sum(axis=1, keepdims=True)
        offset = (precision * (means - level)).sum(axis=1, keepdims=True) / total
        surprise = means - level - offset
        # The restricted log-likelihood, which allows for having estimated the offset.
        log_precision = np.log(precision[:, pulls > 0]).sum(axis=1) - np.log(total[:, 0])
        self.log_likelihood += log_precision / 2
        self.log_likelihood -= (precision * surprise**2).sum(axis=1) / (2 * variance)

        gain = level_variance * precision
        self.level[:, arms] = level + gain * surprise
        # The variance of an arm that is never pulled grows back to the widest prior, no further.
        self.level_variance[:, arms] = np.minimum(level_variance * (1 - gain) + WANDER, LEVEL.max())
        self.periods_seen += 1
        self.offset += (offset - self.offset) / min(self.periods_seen, 3)

    def log(self) -> dict[str, float]:
        """The share of a well-known arm's lead over the others that it carried into this period."""
        return {"inheritance": self.inherited}
