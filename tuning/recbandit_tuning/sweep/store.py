"""A sweep's folder. These files are the record; everything else is made from them."""

import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from recbandit_envs.core import records
from recbandit_envs.core.arrays import Array
from recbandit_envs.core.errors import DamagedError
from recbandit_envs.core.facts import Description
from recbandit_envs.core.folders import FolderFormat
from recbandit_envs.core.location import Location
from recbandit_envs.core.records import read_arrays, write_arrays
from recbandit_tuning.evaluation.measures import REGRET, Objective
from recbandit_tuning.evaluation.outcomes import Outcomes
from recbandit_tuning.sweep.trial import FIRST_FRESH_SEED, Trial

SWEEP_FOLDER = FolderFormat("sweep.json", "a sweep's folder")
RECORD_COPIES = ("trials/sweep.json", SWEEP_FOLDER.manifest)
"""The first stands in for the second, if that is lost or damaged."""
_TRIAL_LISTS = ("trials", "controls")


class Overview(Description, total=False):
    """All that a report needs of an environment."""

    arm_titles: list[str]
    period_names: list[str]
    names_digest: str
    """Changes with any id or title."""
    best_by_period: list[int]
    """Each period's best arm, where there are no users."""
    levels_by_period: dict[str, list[float]]
    """The reference levels where they change: by period, or over equal stretches of a pass."""
    by_slate: dict[str, "Overview"]
    """For each slate of several arms, the levels that differ from those of a single arm."""
    by_pass: dict[str, "Overview"]
    """Instead, without repeats, the levels under each of the conditions, by their slug."""
    cut_from: list[int]
    """Among those: the longer `steps` in the spec that were cut to this one pass."""


@dataclass
class Record:
    """What the latest spec asked for, as far as it got."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    name: str = ""
    trial_count: int = 0
    """How many the spec asks for. A search's are listed only as they are chosen."""
    seeds: int = 0
    fresh_seeds: int = 0
    """For each setting, unless it is among the next."""
    fresh_seeds_by_setting: dict[str, int] = field(default_factory=dict)
    """By slug. Unless the spec gives a number, it follows the cost of their policies."""
    environments: dict[str, Overview] = field(default_factory=dict)
    objectives: dict[str, Objective] = field(default_factory=dict)
    """By environment."""
    trials: list[Trial] = field(default_factory=list)
    controls: list[Trial] = field(default_factory=list)
    """For each setting that has real feedback, `random` on it."""
    errors: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    winners: dict[str, str | None] = field(default_factory=dict)
    """By setting, the winner's folder in `policies/`, or None if none was saved."""
    finished: bool = False


@dataclass(frozen=True)
class Store:
    folder: Location

    def exists(self) -> bool:
        return any(map(self.folder.holds, RECORD_COPIES))

    def check_free(self) -> None:
        if not self.exists():
            SWEEP_FOLDER.check_free(self.folder)

    def claim(self) -> Record:
        """The record of the sweep that was here, or else a new one. The trials outlive it."""
        if self.exists():
            try:
                return self.read_record()
            except DamagedError:
                if not all(map(self.folder.holds, ("spec.yaml", "trials"))):
                    raise  # It may be another tool's file of the same name.
        records.write_record(self.folder / SWEEP_FOLDER.manifest, vars(record := Record()))
        return record

    def read_record(self) -> Record:
        if not self.exists():
            SWEEP_FOLDER.require(self.folder)
        spare, main = (self.folder / name for name in RECORD_COPIES)
        stored = records.read_if_whole(main) or records.read_if_whole(spare)
        if not stored:
            raise DamagedError(f"{main} is damaged, or was not written by recbandit")
        stored |= {k: list(map(Trial.from_record, stored.get(k, ()))) for k in _TRIAL_LISTS}
        # Format 1 ranked every environment on regret.
        given = dict.fromkeys(stored.get("environments", ()), REGRET) | stored.pop("objectives", {})
        objectives = {name: Objective(*objective) for name, objective in given.items()}
        return Record(**stored, objectives=objectives)

    def write_record(self, record: Record) -> None:
        trials = {k: [trial.to_record() for trial in getattr(record, k)] for k in _TRIAL_LISTS}
        content = records.encode_record(vars(record) | trials)
        for name in RECORD_COPIES:
            (self.folder / name).write(content)

    def missing(self, key: str, seeds: range) -> list[range]:
        """The runs of consecutive `seeds` that have no results yet."""
        gaps, start = [], seeds.start
        for held in sorted(self._chunks(key).values(), key=lambda held: held.start):
            gaps.append(range(start, min(held.start, seeds.stop)))
            start = max(start, held.stop)
        return [gap for gap in (*gaps, range(start, seeds.stop)) if gap]

    def read(self, key: str, seeds: range) -> Outcomes | None:
        """None unless every seed has run. A damaged file is deleted, so that it runs again."""
        if self.missing(key, seeds):
            return None
        chunks, is_whole = [], True
        for file, held in self._chunks(key).items():
            if held.start < seeds.stop and seeds.start < held.stop:
                try:
                    chunks.append(Outcomes.from_arrays(read_arrays(file)))
                except DamagedError:
                    file.delete()
                    is_whole = False
        return Outcomes.join(chunks, seeds) if is_whole else None

    def write(self, key: str, seeds: Sequence[int], outcomes: Outcomes) -> None:
        name = f"seeds-{min(seeds)}-{max(seeds)}.npz"
        write_arrays(self._trial(key) / name, outcomes.to_arrays())

    def write_output(self, key: str, seeds: Sequence[int], printed: bytes) -> Location:
        file = self._trial(key) / f"output-{min(seeds)}-{max(seeds)}.txt"
        file.write(printed)
        return file

    def write_finalist(self, key: str, pulls: Array, snapshot: dict[str, Array] | None) -> None:
        """Keep a finalist's choices and its learnt state, from its first fresh seed."""
        if snapshot is not None:
            write_arrays(self._trial(key) / "state.npz", snapshot)
        write_arrays(
            self._trial(key) / "pulls.npz", {"pulls": pulls, "has_state": snapshot is not None}
        )

    def pulls(self, key: str) -> Array | None:
        return (self._if_whole(key, "pulls.npz") or {}).get("pulls")

    def snapshot(self, key: str) -> dict[str, Array] | None:
        return self._if_whole(key, "state.npz")

    def reopen_if_lost(self, key: str) -> None:
        """Have a finalist's first fresh seed run again, if what it left has been lost."""
        # Listed first, since a worker that is still running writes its chunk last.
        chunks, left = self._chunks(key), self._if_whole(key, "pulls.npz")
        if left is None or (left.get("has_state") and self.snapshot(key) is None):
            for file, held in chunks.items():
                if FIRST_FRESH_SEED in held:
                    file.delete()

    def _if_whole(self, key: str, name: str) -> dict[str, Array] | None:
        with suppress(DamagedError, FileNotFoundError):
            return read_arrays(self._trial(key) / name)
        return None

    def _trial(self, key: str) -> Location:
        return self.folder / "trials" / key

    def _chunks(self, key: str) -> dict[Location, range]:
        files = self._trial(key).children()
        names = {file: re.fullmatch(r"seeds-(\d+)-(\d+)\.npz", file.name) for file in files}
        return {file: range(int(ends[1]), int(ends[2]) + 1) for file, ends in names.items() if ends}
