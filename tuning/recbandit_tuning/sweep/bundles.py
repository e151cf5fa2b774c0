"""Cutting work into pieces of a size that is worth sending to a worker."""

import math
from typing import NamedTuple

from recbandit_tuning.sweep.trial import Trial

PIECES = 64
"""The work that is ready is cut into about this many bundles, of 1 to 30 seconds if seeds allow."""


class Chunk(NamedTuple):
    """Some seeds of one trial, with an estimate of their cost."""

    trial: Trial
    seeds: range
    seconds: float
    helper_cpus: int
    is_divisible: bool = True
    """It is not if all of its seeds come from one run."""


Bundle = list[Chunk]
"""What one Tune trial runs. Starting one costs more than a cheap chunk does."""


def bundled(gaps: list[Chunk], alone: set[str]) -> list[Bundle]:
    """The costliest seeds come first. Trials whose keys are in `alone` share no bundle."""
    target = min(max(sum(gap.seconds for gap in gaps) / PIECES, 1.0), 30.0)
    bundles: list[Bundle] = []
    room = 0.0
    for gap in sorted(gaps, key=lambda gap: -gap.seconds / len(gap.seeds)):
        size = math.ceil(
            len(gap.seeds) / (math.ceil(gap.seconds / target) if gap.is_divisible else 1)
        )
        is_alone = gap.trial.key in alone
        for start in range(0, len(gap.seeds), size):
            seeds = gap.seeds[start : start + size]
            chunk = gap._replace(seeds=seeds, seconds=gap.seconds * len(seeds) / len(gap.seeds))
            if is_alone or chunk.seconds > room or _kind(bundles[-1][0]) != _kind(chunk):
                bundles.append([])
                room = 0.0 if is_alone else target
            bundles[-1].append(chunk)
            room -= chunk.seconds
    return bundles


def _kind(chunk: Chunk) -> tuple[int, bool]:
    """A bundle has one set of CPUs, and is watched for stalls only if it runs a user's code."""
    return chunk.helper_cpus, chunk.trial.is_users
