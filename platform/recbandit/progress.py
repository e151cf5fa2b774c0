"""Progress on stderr: a bar on a terminal, and now and then a line in a log."""

import logging
import sys
import time
from collections.abc import Hashable, Iterable
from typing import Self

from rich import progress
from rich.console import Console

log = logging.getLogger("recbandit")
LOG_SECONDS = 10.0


class ProgressBar:
    """Counts things off a list that may grow. It is silent unless recbandit's log shows INFO."""

    def __init__(self, unit: str) -> None:
        self.unit, self.done = unit, 0
        self._expected: set[Hashable] = set()
        self._logged = time.monotonic()
        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.TextColumn(f"{{task.completed:,}} of {{task.total:,}} {unit}"),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            disable=not (sys.stderr.isatty() and log.isEnabledFor(logging.INFO)),
        )
        self._task = self._bar.add_task("", total=0)

    @property
    def total(self) -> int:
        return self.done + len(self._expected)

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def expect(self, things: Iterable[Hashable]) -> None:
        """One that is expected again, as after a worker's death, counts once."""
        self._expected.update(things)
        self._bar.update(self._task, total=self.total)

    def finish(self, things: Iterable[Hashable]) -> None:
        total = self.total
        self._expected.difference_update(things)
        self.done = total - len(self._expected)
        if not self._bar.disable:
            self._bar.update(self._task, completed=self.done)
        elif time.monotonic() - self._logged > LOG_SECONDS:
            log.info("%s of %s %s done", f"{self.done:,}", f"{total:,}", self.unit)
            self._logged = time.monotonic()
