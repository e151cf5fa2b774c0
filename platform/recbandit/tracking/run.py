"""One MLflow run. Only what has changed is written, and what people have added is kept."""

import math
import re
import time
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

from mlflow.entities import Metric, Param, RunTag

from recbandit.tracking.mlflow_internals import DESCRIPTION_TAG, MOST_LETTERS, WRITTEN_TAG

MARKS = {"best": "Best: ", "leads": "Leads: ", "earlier": "Earlier: "}
"""They start a run's name, which is all that the list of runs shows by default."""
_MARK = re.compile(f"^({'|'.join(MARKS.values())})")
_OUR_TAG = re.compile(
    r"(mlflow|recbandit|version)\..*|seeds|policy|dataset|dataset_digest|error|verdict|model"
)
_UNRECORDED_CONCLUSION = re.compile(r"^On .*, [\d,]+ steps.*: .*", re.MULTILINE)


class Run:
    def __init__(self, client: Any, found: Any) -> None:
        self.client, info, data = client, found.info, found.data
        self.id, self.name, self.status = info.run_id, info.run_name, info.status
        self.start_time = info.start_time
        self.tags: dict[str, str] = dict(data.tags)
        self.params: dict[str, str] = dict(data.params)
        self.metrics: dict[str, float] = dict(data.metrics)

    def log(
        self,
        metrics: Sequence[Metric] = (),
        params: Mapping[str, str] = {},
        tags: Mapping[str, str | None] = {},
    ) -> None:
        """A tag of None is deleted."""
        params = {name: value for name, value in params.items() if name not in self.params}
        new = {k: v for k, v in tags.items() if v is not None and self.tags.get(k) != v}
        self.client.log_batch(
            self.id, metrics, [Param(*p) for p in params.items()], [RunTag(*t) for t in new.items()]
        )
        self.params |= params
        self.tags |= new
        for name in [name for name in self.tags if tags.get(name, "") is None]:
            self.client.delete_tag(self.id, name)
            del self.tags[name]

    def log_figures(self, figures: Mapping[str, float]) -> None:
        """Metrics that can change. NaN withdraws one."""
        changed = {
            name: value
            for name, value in figures.items()
            if str(float(value)) != str(self.metrics.get(name, math.nan))
        }
        self.log([Metric(*figure, int(time.time() * 1000), 0) for figure in changed.items()])
        self.metrics |= changed

    def set_status(self, status: str) -> None:
        if self.status != status:
            change = self.client.update_run if status == "RUNNING" else self.client.set_terminated
            change(self.id, status)
            self.status = status

    def mark(self, kind: str | None) -> None:
        if (name := MARKS.get(kind or "", "") + _MARK.sub("", self.name)) != self.name:
            self.client.update_run(self.id, name=name)
            self.name = name

    def describe(self, paragraphs: Sequence[str]) -> None:
        """Replace our part of the description with as many as fit above people's notes."""
        if "\n\n".join(paragraphs) == self.tags.get(WRITTEN_TAG, ""):
            return
        notes, kept = self.notes(), list(paragraphs)
        while kept and len("\n\n".join([*kept, notes])) > MOST_LETTERS:
            kept.pop()
        whole = "\n\n".join(filter(None, [*kept, notes]))
        self.log(tags={DESCRIPTION_TAG: whole or None, WRITTEN_TAG: "\n\n".join(kept)})

    def notes(self) -> str:
        """The lines of the description that somebody else has written or changed, as of now."""
        self.tags = dict(self.client.get_run(self.id).data.tags)
        text = self.tags.get(DESCRIPTION_TAG, "")
        # A sweep that was tracked without that tag had only its conclusions there.
        ours = self.tags.get(WRITTEN_TAG, "\n\n".join(_UNRECORDED_CONCLUSION.findall(text)))
        lines = text.splitlines()
        changes = SequenceMatcher(None, ours.splitlines(), lines, autojunk=False).get_opcodes()
        added = (lines[start:stop] for kind, _, _, start, stop in changes if kind != "equal")
        return "\n\n".join(filter(None, ("\n".join(part).strip("\n") for part in added)))

    def additions(self) -> dict[str, str]:
        """The tags that people have given a trial's run, with their notes as one of them."""
        notes = self.notes()
        theirs = {name: value for name, value in self.tags.items() if not _OUR_TAG.fullmatch(name)}
        return theirs | ({DESCRIPTION_TAG: notes} if notes else {})

    def give_way_to(self, successor: "Run") -> None:
        """Pass on what people have added, and join the deleted runs."""
        added, own = self.additions(), successor.tags.get(DESCRIPTION_TAG, "")
        notes, tags = added.pop(DESCRIPTION_TAG, ""), added | successor.tags
        if notes not in own:
            tags[DESCRIPTION_TAG] = f"{own}\n\n{notes}".strip()
        successor.log(tags=tags)
        self.client.delete_run(self.id)
