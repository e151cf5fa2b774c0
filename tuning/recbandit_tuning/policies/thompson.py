"""Gaussian Thompson sampling, and Inheriting Thompson Sampling (Shi, 2024).

An arm has `n` pulls and a `total` reward in this period, and a history `h` worth `w` pulls. With B
the width of the rating scale, its score is drawn from

    Normal((1 - blend) mu + blend h, variance B^2 / 4(n + w)),  mu = (total + w h) / (n + w).

The policies differ only in how they set `h`, `w` and `blend` when a period ends.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from recbandit_envs.core.arrays import Floats, Mask
from recbandit_envs.core.compiled import inlined, kernel
from recbandit_envs.core.request import Request
from recbandit_tuning.policies.best_arms import Rng
from recbandit_tuning.policies.compiled import Algorithm, CompiledPolicy
from recbandit_tuning.policies.untried import scores_from_means


class Beliefs(NamedTuple):
    """Each array has an entry for every arm. The last two follow from the others."""

    pulls: Floats
    totals: Floats
    history: Floats
    history_weight: Floats
    blend: Floats
    centres: Floats
    """The mean of a draw. It is infinite if nothing is known, so that the arm is pulled first."""
    spreads: Floats
    """The deviation of a draw, as a share of what it is after one pull."""


class Gaussian(NamedTuple):
    beliefs: Beliefs
    deviation: float
    """Of a draw after one pull: B / 2."""


def no_beliefs(arms: int) -> Beliefs:
    beliefs = Beliefs(*np.zeros((len(Beliefs._fields), arms)))
    beliefs.centres[:] = np.inf
    return beliefs


@inlined
def draw(state: Gaussian, request: Request, k: int, rng: Rng, scores: Floats) -> None:
    draw_from(state.beliefs, state.deviation, request.open_arms, rng, scores, None)


@inlined
def observe(state: Any, user: int, context: Floats, arm: int, reward: float, rng: Rng) -> None:
    state.beliefs.pulls[arm] += 1
    state.beliefs.totals[arm] += reward
    _refresh(state.beliefs, arm)


@inlined
def draw_from(
    beliefs: Beliefs, scale: float, open_arms: Mask, rng: Rng, scores: Floats, widths: Floats | None
) -> None:
    centres, spreads = beliefs.centres, beliefs.spreads
    for arm in range(len(scores)):
        if open_arms[arm]:
            spread = spreads[arm] if widths is None else spreads[arm] * widths[arm]
            scores[arm] = centres[arm] + scale * spread * rng.standard_normal()


@inlined
def _refresh(beliefs: Beliefs, arm: int) -> None:
    """Work out an arm's centre and spread."""
    history, weight, blend = beliefs.history[arm], beliefs.history_weight[arm], beliefs.blend[arm]
    evidence = beliefs.pulls[arm] + weight
    mean = (beliefs.totals[arm] + weight * history) / evidence
    beliefs.centres[arm] = (1 - blend) * mean + blend * history if evidence else np.inf
    beliefs.spreads[arm] = 1 / np.sqrt(evidence) if evidence else 0.0


@kernel
def _refresh_all(beliefs: Beliefs) -> None:
    for arm in range(len(beliefs.pulls)):
        _refresh(beliefs, arm)


class GaussianPolicy(CompiledPolicy):
    """Its state has `beliefs`."""

    algorithm = Algorithm(draw, observe)

    def with_range(self, reward_range: float | None) -> Gaussian:
        """The state before any reward, given B."""
        width = self.problem.high - self.problem.low if reward_range is None else reward_range
        return Gaussian(no_beliefs(self.problem.arms), width / 2)

    def carry_over(self, history: Floats, weight: Floats, blend: Floats | float = 0.0) -> None:
        """Begin a period with each arm's `history`, worth `weight` pulls."""
        beliefs: Beliefs = self._state.beliefs
        beliefs.history[:] = np.where(weight > 0, history, 0)
        beliefs.history_weight[:], beliefs.blend[:] = weight, blend
        beliefs.pulls[:] = beliefs.totals[:] = 0
        _refresh_all(beliefs)

    def carry_evidence(self, share: float) -> None:
        """Begin a period with each arm's mean so far, worth a share of all the pulls behind it."""
        beliefs: Beliefs = self._state.beliefs
        self.carry_over(beliefs.centres, share * (beliefs.pulls + beliefs.history_weight))

    def scores(self, contexts: Floats) -> Floats:
        centres = self._state.beliefs.centres
        return scores_from_means(centres, np.isfinite(centres), self.problem, contexts)


class Thompson(GaussianPolicy):
    """Gaussian Thompson sampling: the ITS paper's baseline."""

    reward_range: float | None = Field(None, ge=0, description="B; by default the scale's width")
    forget: bool = Field(True, description="Start again in each period")
    period_parameters = ("forget",)

    def initial_state(self) -> Gaussian:
        return self.with_range(self.reward_range)

    def next_period(self) -> None:
        self.carry_evidence(0.0 if self.forget else 1.0)


class Its(GaussianPolicy):
    """Inheriting Thompson Sampling: each period inherits a share of the last."""

    inheritance: float = Field(0.3, ge=0, le=1, description="The inheritance proportion x")
    inherit: Literal["mean", "evidence"] = Field(
        "mean", description="mean is Algorithm 2; evidence also carries the confidence"
    )
    reward_range: float | None = Field(None, ge=0, description="B; by default the scale's width")
    period_parameters = ("inheritance", "inherit")

    def initial_state(self) -> Gaussian:
        return self.with_range(self.reward_range)

    def next_period(self) -> None:
        if self.inherit == "evidence":
            self.carry_evidence(self.inheritance)
        else:
            centres = self._state.beliefs.centres
            share = self.inheritance * np.isfinite(centres)
            self.carry_over(centres, share, share)
