"""Following the bundles that are out with Tune, so that a slow trial holds up no other.

A user's policy may hang. If its worker is silent for too long, the trial is named, the rest of its
bundle is sent elsewhere, and it gives up its CPUs whenever a quicker trial is kept waiting. It then
runs again later, with four times the patience.
"""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from recbandit_tuning.sweep.bundles import Bundle, Chunk
from recbandit_tuning.sweep.events import Event
from recbandit_tuning.sweep.schedule import ATTEMPTS, Schedule

log = logging.getLogger("recbandit")
PATIENCE = 20.0
"""Seconds of silence after which a trial is first called slow."""
GRACE = 5.0
"""Seconds that a bundle may wait for a free worker, before it is said to be kept waiting."""


class Workers(Protocol):
    def kill(self, worker: Any) -> None: ...

    def shortage(self, bundle: Bundle) -> str:
        """What the bundle needs, beside what there is."""


@dataclass
class _Flight:
    """A bundle that Tune has been given."""

    chunks: Bundle
    """Those that it is still expected to run."""
    since: float = field(default_factory=time.monotonic)
    """When it was handed over, started, or last heard from."""
    is_started: bool = False
    worker: Any = None
    """Known only where a user's code runs."""
    is_advancing: bool = False
    is_set_aside: bool = False
    has_ended: list[Chunk] = field(default_factory=list)
    """The chunks whose end has been reported."""
    is_cut: bool = False
    """Whether the rest of its bundle has gone elsewhere, so that it must stop after this chunk."""

    @property
    def silence(self) -> float:
        return time.monotonic() - self.since


class Dispatcher:
    """Tune's trials are known here by their ids."""

    def __init__(
        self,
        schedule: Schedule,
        first: list[Bundle],
        workers: Workers,
        listen: Callable[[Event], None],
    ) -> None:
        self.schedule, self.workers, self.listen = schedule, workers, listen
        self._queue: deque[Bundle] = deque()
        self._flights: dict[str, _Flight] = {}
        self._may_have_more = False
        self._stalls: Counter[str] = Counter()
        """By key, how many times a trial has outlasted its patience."""
        self._idle_since, self._idle_patience = time.monotonic(), PATIENCE
        self._enqueue(first)

    @property
    def is_over(self) -> bool:
        return not (self._queue or self._flights or self._may_have_more)

    def take(self, name: str) -> Bundle | None:
        """The next bundle, if any is ready."""
        if self._may_have_more and not self._queue:
            self._may_have_more = False
            busy = {chunk.trial.key for flight in self._flights.values() for chunk in flight.chunks}
            self._enqueue(self.schedule.ready(busy))
        if not self._queue:
            return None
        self._flights[name] = _Flight(list(bundle := self._queue.popleft()))
        return bundle

    def started(self, name: str) -> None:
        self._flights[name].is_started, self._flights[name].since = True, time.monotonic()

    def heard(self, name: str, events: list[Event]) -> None:
        flight = self._flights[name]
        flight.since, flight.is_advancing = time.monotonic(), True
        for event in events:
            if event.kind == "started":
                flight.worker, flight.is_advancing = event.detail, False
                flight.is_set_aside = self._must_yield(flight)
                continue
            if event.kind in ("done", "failed"):
                flight.has_ended.append(event.chunk)
                flight.is_set_aside |= flight.is_cut and event.chunk in flight.chunks
            self.listen(event)

    def is_set_aside(self, name: str) -> bool:
        return name in self._flights and self._flights[name].is_set_aside

    def ended(self, name: str, death: str | None) -> None:
        """`death` is why its worker was lost, if it was. A policy's own errors come as events."""
        flight, self._may_have_more = self._flights.pop(name), True
        if flight.is_set_aside or (death and len(flight.chunks) > 1):
            return
        lost = f"its worker died {ATTEMPTS} times: {death}"
        for chunk in flight.chunks:
            self.schedule.attempted(
                chunk, lost if death else "its results did not reach the folder"
            )

    def watch(self) -> None:
        """Look for stalls and shortages. This is called several times a second."""
        for flight in self._flights.values():
            if flight.worker and not flight.is_set_aside and flight.chunks:
                self._watch_silence(flight)
        flights = list(self._flights.values())
        if not flights or any(flight.is_started for flight in flights):
            self._idle_since, self._idle_patience = time.monotonic(), PATIENCE
        elif time.monotonic() - self._idle_since > self._idle_patience:
            self._idle_patience *= 4
            log.warning("No trial can start: %s", self.workers.shortage(flights[0].chunks))

    def _watch_silence(self, flight: _Flight) -> None:
        timeout = self.schedule.plan.spec.timeout or float("inf")
        if flight.silence > min(PATIENCE, timeout) and len(flight.chunks) > 1:
            self._release_others(flight)
        if not flight.chunks:
            return
        chunk, trial = flight.chunks[0], flight.chunks[0].trial
        if flight.silence > timeout:
            self.schedule.failed(chunk, f"it made no progress for the timeout of {timeout:g} s")
        elif flight.silence > PATIENCE * 4 ** self._stalls[trial.key]:
            self._stalls[trial.key] += 1
            flight.is_advancing = False
            message = "%s on %s is slow or hung: no progress for %.0f s. Other trials go first, "
            message += "and it fails only at the spec's timeout, if there is one"
            log.warning(message, trial.title, trial.setting, flight.silence)
        if (
            not flight.is_advancing and self._must_yield(flight, GRACE)
        ) or flight.silence > timeout:
            flight.is_set_aside = True
            self.workers.kill(flight.worker)

    def _release_others(self, flight: _Flight) -> None:
        """Keep only the chunk that the worker is stuck in, which is the first without a result."""
        store = self.schedule.results.store
        unfinished = (
            chunk
            for chunk in flight.chunks
            if chunk not in flight.has_ended and store.missing(chunk.trial.key, chunk.seeds)
        )
        stuck = next(unfinished, None)
        flight.chunks, flight.is_cut, self._may_have_more = [stuck] if stuck else [], True, True

    def _must_yield(self, flight: _Flight, waited: float = 0.0) -> bool:
        """Whether its work has all failed, or one that has stalled less is waiting for a worker."""
        if all(chunk.trial.key in self.schedule.results.record.errors for chunk in flight.chunks):
            return True
        stalls = self._stalls[flight.chunks[0].trial.key]
        if not stalls:
            return False
        waiting = (
            f.chunks for f in self._flights.values() if not f.is_started and f.silence >= waited
        )
        # One that needs helpers might not fit, even with these CPUs.
        firsts = (chunks[0] for chunks in (*waiting, *self._queue) if not chunks[0].helper_cpus)
        return any(self._stalls[chunk.trial.key] < stalls for chunk in firsts)

    def _enqueue(self, bundles: list[Bundle]) -> None:
        self._queue.extend(bundles)
        for chunk in (chunk for bundle in bundles for chunk in bundle):
            self.listen(Event("queued", chunk))
