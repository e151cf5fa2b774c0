"""Each person's slate: a policy's best arms, or a draw that explores and has exact propensities."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recbandit_envs.core.arrays import Floats, Ints
from recbandit_envs.core.digests import digest
from recbandit_envs.core.request import Request
from recbandit_tuning.policies.built_in import BuiltInPolicy, scores_of, traits
from recbandit_tuning.policies.choices import Ranker, redrawn_slates
from recbandit_tuning.policies.methods import overrides
from recbandit_tuning.policies.policy import Policy
from recbandit_tuning.policies.slate_chances import Drawn, Slates, WithRandom

DRAW_SECONDS = 3e-4
DRAWS = (4, 64)
"""The fewest and the most of a policy's draws that stand in for it, in about DRAW_SECONDS."""
BLOCK_CELLS = 2**20


class Exploration(NamedTuple):
    floor: float
    """The share of slates that are uniformly random."""
    rng: np.random.Generator
    revision: int
    """Changes as the policy learns, and with it the draws that stand in for the policy."""


class Slate(NamedTuple):
    request: Request
    arms: Ints
    scores: Floats
    propensities: Floats


def slates_for(
    policy: Policy, requests: Iterator[Request], top: int, exploration: Exploration | None
) -> Iterator[Slate]:
    """A policy without `scores` gives only an order, so its scores count down."""
    has_scores, arm_count = overrides(policy, "scores"), policy.problem.arms
    ranker = None if has_scores or exploration else Ranker(policy)
    for request, scores in _scored(policy, requests, has_scores):
        open_arms = np.flatnonzero(request.open_arms)
        propensities = np.ones(k := min(top, len(open_arms)))
        if exploration and k:
            distribution = _distribution(policy, request, k, exploration)
            arms = distribution.draw(exploration.rng)
            propensities = distribution.chances(arms)
        elif ranker:
            arms = np.array(ranker.best(request, k), np.int64)
        else:
            arms = open_arms if scores is None else open_arms[_highest(scores[open_arms], k)]
        shown = arm_count - np.arange(k, dtype=np.float64) if scores is None else scores[arms]
        yield Slate(request, arms, shown, propensities)


def _highest(scores: Floats, k: int) -> Ints:
    return np.argsort(-scores, kind="stable")[:k]


def _scored(
    policy: Policy, requests: Iterator[Request], has_scores: bool
) -> Iterator[tuple[Request, Floats | None]]:
    """Many people are scored at once."""
    size = max(1, BLOCK_CELLS // policy.problem.arms)
    while block := [request for _, request in zip(range(size), requests, strict=False)]:
        if has_scores:
            users, contexts, _ = zip(*block, strict=True)
            yield from zip(
                block, scores_of(policy, np.array(users), np.array(contexts)), strict=True
            )
        else:
            yield from ((request, None) for request in block)


def _distribution(policy: Policy, request: Request, k: int, exploration: Exploration) -> Slates:
    """It is the same whenever the same request comes, until the policy learns."""
    seed = int(digest(request.user, request.context, exploration.revision), 16)
    seconds = traits(policy).seconds_per_step(policy.problem)
    own: Slates
    if isinstance(policy, BuiltInPolicy):
        draws = int(np.clip(DRAW_SECONDS / seconds, *DRAWS))
        own = policy.slates(request, k, draws, np.random.default_rng(seed))
    else:
        draws = int(np.clip(DRAW_SECONDS / (k * seconds), *DRAWS))
        own = Drawn(redrawn_slates(policy, request, k, draws, np.random.default_rng(seed)))
    return WithRandom(own, exploration.floor, request.open_arms, k)
