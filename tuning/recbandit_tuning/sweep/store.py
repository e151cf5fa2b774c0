"""A sweep's folder. These files are the record; everything else is made from them."""

import re
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from recbandit_envs.arrays import Array
from recbandit_envs.errors import InputError
from recbandit_envs.storage import Location
from recbandit_tuning.simulation.outcomes import Outcomes
from recbandit_tuning.sweep.trial import Trial

MANIFEST = "sweep.json"


@dataclass
class Record:
    """What the latest spec asked for, as far as it got."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    name: str = ""
    trial_count: int = 0
    """How many the spec asks for. A search's are listed only as they are chosen."""
    seeds: int = 0
    fresh_seeds: int = 0
    environments: dict[str, dict[str, Any]] = field(default_factory=dict)
    trials: list[Trial] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    winners: dict[str, str | None] = field(default_factory=dict)
    """By setting, the winner's folder in `policies/`, or None if none was saved."""
    finished: bool = False


@dataclass(frozen=True)
class Store:
    folder: Location

    @classmethod
    def create(cls, folder: Location) -> Self:
        folder.check_free(MANIFEST, "a sweep's folder")
        store = cls(folder)
        if not (folder / MANIFEST).exists():
            store.write_record(Record())
        return store

    def read_record(self) -> Record:
        if not (self.folder / MANIFEST).exists():
            raise InputError(f"{self.folder} is not a sweep's folder: it has no {MANIFEST}")
        stored = (self.folder / MANIFEST).read_record()
        trials = [Trial(**trial) for trial in stored.pop("trials")]
        return Record(**stored, trials=trials)

    def write_record(self, record: Record) -> None:
        (self.folder / MANIFEST).write_record(asdict(record))

    def missing(self, key: str, seeds: range) -> list[range]:
        """The runs of consecutive `seeds` that have no results yet."""
        gaps, start = [], seeds.start
        for held in sorted(self._chunks(key).values(), key=lambda held: held.start):
            gaps.append(range(start, min(held.start, seeds.stop)))
            start = max(start, held.stop)
        return [gap for gap in (*gaps, range(start, seeds.stop)) if gap]

    def read(self, key: str, seeds: range) -> Outcomes:
        chunks = [
            Outcomes.from_arrays(file.read_arrays())
            for file, held in self._chunks(key).items()
            if held.start < seeds.stop and seeds.start < held.stop
        ]
        return Outcomes.join(chunks, seeds)

    def write(self, key: str, seeds: Sequence[int], outcomes: Outcomes) -> None:
        name = f"seeds-{min(seeds)}-{max(seeds)}.npz"
        (self._trial(key) / name).write_arrays(outcomes.to_arrays())

    def write_ending(self, key: str, pulls: Array, snapshot: dict[str, Array] | None) -> None:
        """Keep a finalist's choices and its learnt state, from its first fresh seed."""
        (self._trial(key) / "pulls.npz").write_arrays({"pulls": pulls})
        if snapshot is not None:
            (self._trial(key) / "state.npz").write_arrays(snapshot)

    def pulls(self, key: str) -> Array:
        return (self._trial(key) / "pulls.npz").read_arrays()["pulls"]

    def snapshot(self, key: str) -> dict[str, Array] | None:
        file = self._trial(key) / "state.npz"
        return file.read_arrays() if file.exists() else None

    def _trial(self, key: str) -> Location:
        return self.folder / "trials" / key

    def _chunks(self, key: str) -> dict[Location, range]:
        files = self._trial(key).children()
        names = {file: re.fullmatch(r"seeds-(\d+)-(\d+)\.npz", file.name) for file in files}
        return {file: range(int(ends[1]), int(ends[2]) + 1) for file, ends in names.items() if ends}
