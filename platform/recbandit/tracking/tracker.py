"""Keeping MLflow up to date from a thread, so that a slow or dead server never holds a sweep up."""

import logging
import math
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from recbandit.reporting.outputs import OUTPUTS
from recbandit.reporting.tables import Tables
from recbandit.tracking import descriptions, server
from recbandit_envs.core.home import home
from recbandit_tuning.sweep.results import Results
from recbandit_tuning.sweep.trial import Trial

if TYPE_CHECKING:
    from recbandit.tracking.mirror import Mirror

log = logging.getLogger("recbandit")
MLFLOW_SETTINGS = {
    # By default, an unreachable server is retried for four minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}
PROGRESS_SECONDS = 5.0


class Tracker:
    def __init__(self, results: Results) -> None:
        for name, value in MLFLOW_SETTINGS.items():
            os.environ.setdefault(name, value)
        # Imported here and not in the thread, since concurrent imports can deadlock.
        from recbandit.tracking.mirror import Mirror

        self.results = results
        self.link: str | None = None
        """Where a browser shows the sweep's runs, once they are all there."""
        self._open = lambda: Mirror(results)
        self._progress, self._reported = (0, 0), -math.inf
        self._mirror: Mirror | None = None
        self._failure: str | None = None
        self._thread = ThreadPoolExecutor(1, "mlflow")

    def __enter__(self) -> Self:
        self._later(lambda _: None)
        return self

    def __exit__(self, *_: object) -> None:
        """Leave no run RUNNING, however the sweep ended."""
        self._thread.shutdown(cancel_futures=True)
        if self._mirror and self._mirror.parent.status == "RUNNING":
            with suppress(Exception):
                self._mirror.close("KILLED")
                self._mirror.parent.describe(descriptions.of_progress("Stopped", *self._progress))

    def progressed(self, done: int, known: int) -> None:
        """Of the runs that the sweep has to make."""
        self._progress = done, known
        if time.monotonic() - self._reported > PROGRESS_SECONDS:
            self._reported = time.monotonic()
            self._later(self._show_progress)

    def live(self, trial: Trial, step: int, reward: float, regret: float) -> None:
        self._later(lambda mirror: mirror.live(trial, step, reward, regret))

    def advanced(self, trial: Trial) -> None:
        """Log a trial if it has now finished or failed."""
        measures, error = self.results.measures(trial), self.results.record.errors.get(trial.key)
        if (measures or error) and not trial.is_real_check:  # Its figures join its finalist's run.
            self._later(lambda mirror: mirror.ended(trial, measures, error))

    def finish(self, tables: Tables) -> str | None:
        """Write whatever MLflow lacks. Returns why that failed, if it did."""
        self._thread.submit(lambda: None).result()
        self._failure = None  # It may be back.
        self._attempt(lambda mirror: self._complete(mirror, tables))
        return self._failure

    def _show_progress(self, mirror: "Mirror") -> None:
        mirror.parent.describe(descriptions.of_progress("Running", *self._progress))

    def _complete(self, mirror: "Mirror", tables: Tables) -> None:
        from recbandit.tracking.winners import log_winners

        results, record = self.results, self.results.record
        ended = {
            mirror.ended(trial, results.measures(trial), row["error"]): (trial, row)
            for trial, row in tables.rows
            if row["status"] != "UNFINISHED"
        }
        models = {}
        if record.finished:
            models = log_winners(mirror, results)
            mirror.tidy(ended)
        ranked = ("rank", *tables.comparisons)
        for run in mirror.runs.values():
            trial, row = ended.get(run, (None, {}))
            run.log_figures({name: row.get(name, math.nan) for name in ranked})
            verdict, model, description = row.get("verdict"), None, []
            if trial and verdict:
                model = models.get(trial.setting)
                description = [descriptions.of_setting(results, trial.setting, model)]
            run.log(tags={"verdict": verdict, "model": model})
            run.describe(description)
            run.mark(verdict if row or run.status == "RUNNING" else "earlier")
        mirror.parent.log(tags={"folder": str(results.store.folder)})
        mirror.parent.describe(descriptions.of_sweep(results, models))
        mirror.upload(results.store.folder, ["spec.yaml", *OUTPUTS])
        mirror.close("FAILED" if record.errors else "FINISHED" if record.finished else "KILLED")
        self.link = server.runs_link(mirror.experiment)

    def _later(self, action: Callable[["Mirror"], object]) -> None:
        self._thread.submit(self._attempt, action)

    def _attempt(self, action: Callable[["Mirror"], object]) -> None:
        if self._failure:
            return
        try:
            self._mirror = self._mirror or self._open()
            action(self._mirror)
        except Exception as error:  # Whatever is wrong with MLflow, the files are the record.
            place = os.environ.get("MLFLOW_TRACKING_URI") or home()
            cause = f"MLflow at {place} failed: {type(error).__name__}: {error}"
            self._mirror, self._failure = None, server.without_password(cause).splitlines()[0][:300]
            advice = f"`recbandit report {self.results.store.folder}` fills it in later"
            log.warning("%s. Results are safe, and %s.", self._failure, advice)
