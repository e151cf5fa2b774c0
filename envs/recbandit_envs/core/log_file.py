"""A log as a Parquet or CSV file, with ids in place of positions. `format: log` reads it back."""

import io
import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from recbandit_envs.core.arrays import Mask
from recbandit_envs.core.domain import Domain
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.location import Location
from recbandit_envs.core.locks import file_lock
from recbandit_envs.core.log import Log
from recbandit_envs.core.request import UNKNOWN_USER

CONTEXT = "context."
"""Starts the name of each feature's column."""
FORMULA_STARTS = r"=+\-@\t\r"
"""As a character class. In CSV, an id that starts with one gets a leading quote."""


class LogTable:
    """Turns one domain's logs into columns."""

    def __init__(self, domain: Domain) -> None:
        self.domain, self.items = domain, pa.array(domain.arm_ids, pa.string())

    def columns(self, log: Log) -> dict[str, Any]:
        """Those that every log has, after the ones that say who asked, and when."""
        columns = {
            "position": log.position.astype(np.int64),
            "item": self.items.take(log.arm),
            "reward": pa.array(log.reward, pa.float64(), from_pandas=True),  # NaN becomes null.
            "propensity": pa.array(log.propensity, pa.float64(), from_pandas=True),
        }
        features = (CONTEXT + name for name in self.domain.feature_names)
        return columns | dict(zip(features, log.context.T, strict=True))

    def offers(self, open_arms: Mask) -> dict[str, pa.Array]:
        """For steps x arms, the shorter of two JSON lists: what is open, or what is closed."""
        is_few = 2 * np.count_nonzero(open_arms, axis=1) < open_arms.shape[1]
        steps, arms = np.nonzero(open_arms == is_few[:, None])
        offsets = steps.searchsorted(np.arange(len(open_arms) + 1))
        lists = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), self._quoted.take(arms))
        texts = pc.binary_join_element_wise("[", pc.binary_join(lists, ","), "]", "")
        return {
            "available": pc.if_else(is_few, texts, None),
            "unavailable": pc.if_else(~is_few & (np.diff(offsets) > 0), texts, None),
        }

    @cached_property
    def _quoted(self) -> pa.Array:
        return pa.array([json.dumps(item, ensure_ascii=False) for item in self.domain.arm_ids])


@contextmanager
def log_writer(
    file: Location, domain: Domain, run: str, arms_close: bool
) -> Iterator[Callable[[Log], None]]:
    """Gives a function that adds to a run's log. The new file appears, whole, when the block ends.

    `run` starts the name of each request, and tells it from those of other runs.
    """
    is_csv = _is_csv(file)
    if file.exists():
        raise InputError(f"{file} already exists, and a log is never written over; name a new file")
    periods, users = (pa.array(ids, pa.string()) for ids in (domain.periods, domain.user_ids))
    tabled = LogTable(domain)

    def table(log: Log) -> pa.Table:
        found = {
            "request": pc.binary_join_element_wise(run, pa.array(log.step).cast(pa.string()), "-"),
            "step": log.step,
            "period": periods.take(log.period),
            "user": users.take(pa.array(log.user, mask=log.user == UNKNOWN_USER)),
        } | tabled.columns(log)
        if arms_close:
            is_first = log.position == 0
            masks = np.ones((len(log), 1), bool) if log.open_arms is None else log.open_arms
            offers = tabled.offers(masks[is_first])
            found |= {name: texts.take(is_first.cumsum() - 1) for name, texts in offers.items()}
        return _for_spreadsheets(pa.table(found)) if is_csv else pa.table(found)

    schema = table(Log.of(domain.population[0][:0], [], domain.population[1][:0])).schema
    with tempfile.TemporaryFile() as draft:
        with (csv.CSVWriter if is_csv else parquet.ParquetWriter)(draft, schema) as writer:
            yield lambda log: writer.write_table(table(log))
        draft.seek(0)
        file.write(draft)


def append_rows(file: Location, rows: pa.Table) -> None:
    """Add to a log, or begin it. Writers wait for each other, and a failure adds nothing."""
    is_csv = _is_csv(file)
    with file_lock(file):
        if is_csv:
            _append_csv(file, _for_spreadsheets(rows))
            return
        if file.exists():
            try:
                earlier = parquet.read_table(file.open())
                _check_columns(file, earlier.column_names, rows.column_names)
                rows = pa.concat_tables([earlier, rows], promote_options="permissive")
            except pa.ArrowException as error:
                raise InputError(f"cannot add to {file} ({error}); name a new file") from None
        parquet.write_table(rows, content := io.BytesIO())
        file.write(content.getvalue())


def _append_csv(file: Location, rows: pa.Table) -> None:
    if not file.is_local:
        raise InputError(f"{file} cannot be added to, as it is not on a disk; use .parquet")
    import csv as text_csv

    with Path(file.uri).open("a+b", buffering=0) as stream:
        size, content = stream.seek(0, io.SEEK_END), io.BytesIO()
        if size:
            with Path(file.uri).open(encoding="utf-8-sig", errors="replace", newline="") as text:
                _check_columns(file, next(text_csv.reader(text)), rows.column_names)
            stream.seek(size - 1)
            content.write(b"" if stream.read() == b"\n" else b"\n")
        csv.write_csv(rows, content, csv.WriteOptions(include_header=not size))
        try:
            left = content.getbuffer()
            while left:
                left = left[stream.write(left) :]
        except BaseException:
            stream.truncate(size)
            raise


def _check_columns(file: Location, found: Sequence[str], expected: Sequence[str]) -> None:
    if list(found) != list(expected):
        raise InputError(f"{file} has other columns than this policy logs; name a new file")


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    for name in ("user", "item"):
        safe = pc.replace_substring_regex(table[name], f"^([{FORMULA_STARTS}])", r"'\1")
        table = table.set_column(table.column_names.index(name), name, safe)
    return table


def _is_csv(file: Location) -> bool:
    if not file.name.lower().endswith((".parquet", ".csv")):
        raise InputError(f"a log's name must end in .parquet or .csv, and {file.name} does not")
    return file.name.lower().endswith(".csv")
