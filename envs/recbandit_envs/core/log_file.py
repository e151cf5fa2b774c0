"""A log as a Parquet file, with ids in place of positions."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pyarrow as pa
from pyarrow import parquet

from recbandit_envs.core.domain import Domain
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.location import Location
from recbandit_envs.core.log import Log
from recbandit_envs.core.request import UNKNOWN_USER


@contextmanager
def log_writer(file: Location, domain: Domain) -> Iterator[Callable[[Log], None]]:
    """Gives a function that appends to the log. The file appears, whole, when the block ends."""
    if not file.name.lower().endswith(".parquet"):
        raise InputError(f"a log is written as Parquet, so {file.name} must end in .parquet")
    if file.exists():
        raise InputError(f"{file} already exists, and a log is never written over; name a new file")
    names = (domain.periods, domain.user_ids, domain.arm_ids)
    periods, users, items = (pa.array(ids, pa.string()) for ids in names)

    def table(log: Log) -> pa.Table:
        columns = {
            "step": log.step,
            "period": periods.take(log.period),
            "user": users.take(pa.array(log.user, mask=log.user == UNKNOWN_USER)),
            "position": log.position,
            "item": items.take(log.arm),
            "reward": log.reward,
            "propensity": pa.array(log.propensity, from_pandas=True),  # NaN becomes null.
        }
        features = (f"context.{name}" for name in domain.feature_names)
        return pa.table(columns | dict(zip(features, log.context.T, strict=True)))

    no_rows = Log.of(domain.population[0][:0], [], domain.population[1][:0])
    with tempfile.TemporaryFile() as draft:
        with parquet.ParquetWriter(draft, table(no_rows).schema) as writer:
            yield lambda log: writer.write_table(table(log))
        draft.seek(0)
        file.write(draft)
