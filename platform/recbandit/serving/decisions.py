"""The decision log: a row for each item served, with an empty reward for its owner to fill in."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np
import pyarrow as pa

from recbandit.serving.recommending import Slate
from recbandit_envs.core.domain import Domain
from recbandit_envs.core.location import Location
from recbandit_envs.core.log import Log
from recbandit_envs.core.log_file import LogTable, append_rows

_table_of = lru_cache(maxsize=2)(LogTable)


def log_decisions(
    file: Location,
    domain: Domain,
    slates: Sequence[Slate],
    requests: Sequence[str],
    users: Sequence[str | None],
) -> None:
    """`requests` and `users` have an id for each slate."""
    sizes = [len(slate.arms) for slate in slates]
    if not any(sizes):
        return
    table, owners = _table_of(domain), np.arange(len(slates)).repeat(sizes)
    log = Log.of(
        np.concatenate([slate.arms for slate in slates]),
        np.nan,
        np.array([slate.request.context for slate in slates])[owners],
        position=np.concatenate([np.arange(size) for size in sizes]),
        propensity=np.concatenate([slate.propensities for slate in slates]),
    )
    by_slate = {
        "request": pa.array(requests, pa.string()),
        "time": pa.repeat(pa.scalar(datetime.now(UTC)), len(slates)),
        "user": pa.array(users, pa.string()),
    }
    offers = table.offers(np.array([slate.request.open_arms for slate in slates]))
    before, after = ({k: v.take(owners) for k, v in each.items()} for each in (by_slate, offers))
    append_rows(file, pa.table(before | table.columns(log) | after))
