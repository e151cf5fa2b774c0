"""What can run now. Each policy goes through its stages by itself, so none waits for another."""

from collections import Counter
from collections.abc import Callable, Collection

from recbandit_tuning.sweep.bundles import Bundle, Chunk, bundled
from recbandit_tuning.sweep.plan import Plan, Stage
from recbandit_tuning.sweep.results import Results

ATTEMPTS = 3


class Schedule:
    """The store says what is done. So work that was lost or set aside simply comes up again."""

    def __init__(self, plan: Plan, results: Results, failed: Callable[[Chunk, str], None]) -> None:
        """`failed` must put the trial among the record's errors."""
        self.plan, self.results, self.failed = plan, results, failed
        self._stages = {track: next(track) for track in plan.tracks(results)}
        """Of each policy in each setting, the stage that it has reached."""
        self._listed = 0
        self._sent: set[tuple[str, range]] = set()
        """Trials by key, with their stage's seeds."""
        self._attempts: Counter[tuple[str, int]] = Counter()
        self._causes: dict[str, str] = {}

    @property
    def is_over(self) -> bool:
        return not self._stages

    def ready(self, busy: Collection[str] = ()) -> list[Bundle]:
        """All the work that can start, given the keys of the trials that are out with workers."""
        gaps: dict[tuple[str, range], list[Chunk]] = {}
        for track in list(self._stages):
            while track in self._stages and self._is_done(self._stages[track], busy, gaps):
                if (following := next(track, None)) is None:
                    del self._stages[track]
                else:
                    self._stages[track] = following
        self._list_trials()
        # A bundle is lost with any of its chunks, so a trial that comes up again goes alone.
        again = {key for key, _ in gaps.keys() & self._sent}
        self._sent |= gaps.keys()
        return bundled([gap for found in gaps.values() for gap in found], again)

    def attempted(self, chunk: Chunk, cause: str) -> None:
        """Note a try at a chunk, and what to blame if it has left no results."""
        self._attempts[chunk.trial.key, chunk.seeds.start] += 1
        self._causes[chunk.trial.key] = cause

    def _is_done(
        self, stage: Stage, busy: Collection[str], gaps: dict[tuple[str, range], list[Chunk]]
    ) -> bool:
        """Add what the stage lacks to `gaps`."""
        is_done, results = True, self.results
        for trial in stage.trials:
            key = trial.key
            if key in results.record.errors:
                continue
            if key in busy:
                is_done = False
            elif not results.measures(trial, stage.seeds):
                found = [self.plan.chunk(trial, s) for s in results.store.missing(key, stage.seeds)]
                if any(self._attempts[key, gap.seeds.start] >= ATTEMPTS for gap in found):
                    self.failed(found[0], self._causes[key])
                elif found:
                    gaps[key, stage.seeds], is_done = found, False
        return is_done

    def _list_trials(self) -> None:
        """Record the trials, if a search has chosen more."""
        trials, record = self.plan.trials, self.results.record
        if len(trials) > self._listed:
            record.trials, self._listed = trials, len(trials)
            self.results.store.write_record(record)
