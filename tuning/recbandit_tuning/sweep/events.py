"""What the driver hears of a sweep's work."""

from typing import Any, Literal, NamedTuple

from recbandit_tuning.sweep.bundles import Chunk


class Event(NamedTuple):
    """Each kind has its own `detail`."""

    kind: Literal["queued", "started", "live", "printed", "done", "failed", "fatal"]
    """
    queued:  the chunk will run.
    started: a user's code is about to run in the worker whose handle this is.
    live:    the first seed has reached this (step, recent reward, regret).
    printed: the policy's output is in this file.
    failed:  the trial has ended, for this cause.
    fatal:   the sweep must end, for this cause.
    """
    chunk: Chunk
    detail: Any = None
