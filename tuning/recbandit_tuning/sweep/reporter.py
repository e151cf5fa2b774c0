"""A worker's reports to the driver: events, progress and signs of life."""

import io
import pickle
import time
from typing import Any

import numpy as np
from ray import tune

from recbandit_envs.core.log import Log
from recbandit_envs.world.environment import Environment
from recbandit_tuning.evaluation.evaluator import Watch
from recbandit_tuning.evaluation.outcomes import Totals
from recbandit_tuning.sweep.bundles import Chunk
from recbandit_tuning.sweep.events import Event
from recbandit_tuning.sweep.trial import FIRST_FRESH_SEED

REPORT_SECONDS = 1.0
LIVE_SECONDS = 2.0
OUTPUT_BYTES = 100_000


class Recalled(BaseException):
    """Tune has stopped this bundle. It says so by SystemExit, as a user's policy might."""


class EventBuffer:
    """Gathers events, since each report to the driver makes the worker wait."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self._sent = time.monotonic()

    @property
    def silence(self) -> float:
        return time.monotonic() - self._sent

    def post(self, event: Event, urgent: bool = False) -> None:
        self.events.append(event)
        if urgent or self.silence > REPORT_SECONDS:
            self.send()

    def send(self) -> None:
        """With no events, this is still a sign of life."""
        try:
            tune.report({"events": pickle.dumps(self.events)})
        except SystemExit:
            raise Recalled from None
        self.events, self._sent = [], time.monotonic()


class Watcher:
    """Follows a chunk's runs: the first seed's curves, and the first fresh seed's choices."""

    def __init__(self, chunk: Chunk, environment: Environment, events: EventBuffer) -> None:
        self.chunk, self.events = chunk, events
        self.pulls = np.zeros(environment.open_arms.shape, np.int64)
        self._shown = Totals(0, 0.0, 0.0)

    @property
    def by_seed(self) -> dict[int, Watch]:
        """Watching slows a compiled policy, and only a user's can hang."""
        trial = self.chunk.trial
        watches: dict[int, Watch] = dict.fromkeys(
            self.chunk.seeds if trial.is_users else (), self._show_life
        )
        if not trial.is_real_check:
            watches |= {0: self._show_progress, FIRST_FRESH_SEED: self._count_pulls}
        return watches

    def _show_life(self, log: Log, totals: Totals) -> None:
        if self.events.silence > LIVE_SECONDS:
            self.events.send()

    def _show_progress(self, log: Log, totals: Totals) -> None:
        if self.events.silence > LIVE_SECONDS:
            reward = (totals.reward - self._shown.reward) / (totals.steps - self._shown.steps)
            point, self._shown = (totals.steps, reward, totals.regret), totals
            self.events.post(Event("live", self.chunk, point), urgent=True)

    def _count_pulls(self, log: Log, totals: Totals) -> None:
        np.add.at(self.pulls, (log.period, log.arm), 1)
        self._show_life(log, totals)


class OutputTail(io.BytesIO):
    """Takes what a policy prints, and keeps the end of it."""

    def __init__(self) -> None:
        self.stream = io.TextIOWrapper(self, "utf-8", "replace", write_through=True)

    def write(self, content: Any) -> int:
        if self.tell() > 2 * OUTPUT_BYTES:
            super().write(self.take()[-OUTPUT_BYTES:])
        return super().write(content)

    def take(self) -> bytes:
        held = self.getvalue()
        self.seek(self.truncate(0))
        return held

    def fileno(self) -> int:
        """For a program that the policy starts, which then prints to Ray's own log."""
        return 2
