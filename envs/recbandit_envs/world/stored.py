"""An environment's fields as a JSON record and named arrays, and back."""

from dataclasses import asdict, fields
from functools import partial
from typing import Any

import numpy as np

from recbandit_envs.core.arrays import Array
from recbandit_envs.core.catalogue import Catalogue, Feedback
from recbandit_envs.core.embedding import Embedding
from recbandit_envs.core.folders import Files, LazyFiles, Stored
from recbandit_envs.core.history import Interactions
from recbandit_envs.core.lifespans import Lifespans
from recbandit_envs.core.real_log import LoggedRows, RealLog
from recbandit_envs.core.records import decode_arrays, encode_arrays
from recbandit_envs.world.rewards import KINDS

NAMES = ("name", "feature_names", "user_ids", "arm_ids", "arm_titles", "periods")
RULES = ("visits", "implicit", "liked")
RECORDED = (*NAMES, "simulated_ratings", "facts", *RULES)
ARRAYS: tuple[str, ...] = ("contexts", "arm_features", "open_arms", "visitors", "latest_contexts")
ARRAYS += ("history_periods", "held_out_periods", "context_moments")
TUPLES: dict[str, Any] = {"history": Interactions, "held_out": Interactions, "embedding": Embedding}
TUPLES["lifespans"] = Lifespans
LOG_ARRAYS = ("offers", "spans", "period_starts")
SHARD_BYTES = 2**25


def to_record(environment: Any) -> dict[str, Any]:
    record = {name: getattr(environment, name) for name in RECORDED}
    record["reward"] = environment.reward.kind
    record["feedback"] = environment.feedback and asdict(environment.feedback)
    if environment.catalogue:
        listed = ("ids", "titles", "feature_names")
        record["catalogue"] = {name: getattr(environment.catalogue, name) for name in listed}
    return record


def to_arrays(environment: Any) -> dict[str, Array]:
    arrays = {name: getattr(environment, name) for name in ARRAYS}
    for part in fields(environment.reward):
        arrays[f"reward_{part.name}"] = getattr(environment.reward, part.name)
    if environment.catalogue:
        arrays["catalogue_offsets"] = environment.catalogue.offsets
        arrays["catalogue_features"] = environment.catalogue.features
    for name in TUPLES:
        if group := getattr(environment, name):
            arrays |= {f"{name}_{part}": array for part, array in group._asdict().items()}
    if environment.log:
        arrays |= {f"log_{name}": getattr(environment.log, name) for name in LOG_ARRAYS}
    return {name: array for name, array in arrays.items() if array is not None}


def to_shards(rows: LoggedRows) -> Files:
    """A log's rows, in files that are small enough to encode and to check one at a time."""
    size = max(1, SHARD_BYTES // sum(column[:1].nbytes for column in rows))

    def shard(start: int) -> bytes:
        return encode_arrays(
            {n: column[start : start + size] for n, column in rows._asdict().items()}
        )

    starts = range(0, len(rows.arms), size)
    return LazyFiles({f"{start:012}.npz": partial(shard, start) for start in starts})


def log_in(stored: Stored, arrays: dict[str, Array]) -> RealLog:
    columns: dict[str, Array] = {}
    for file in (file for file in stored.files if file.parent == stored.part("rows")):
        start = int(file.name.removesuffix(".npz"))
        for name, part in decode_arrays(stored.read(file), file).items():
            if name not in columns:
                columns[name] = np.empty(
                    (stored.record["facts"]["rows"], *part.shape[1:]), part.dtype
                )
            columns[name][start : start + len(part)] = part
    return RealLog(LoggedRows(**columns), *(arrays[f"log_{name}"] for name in LOG_ARRAYS))


def from_stored(record: dict[str, Any], arrays: dict[str, Array]) -> dict[str, Any]:
    """The arguments of Environment. What an earlier release did not store takes its default."""
    found = {name: record[name] for name in RECORDED if name in record}
    found |= {name: arrays[name] for name in ARRAYS if name in arrays}
    reward = KINDS[record["reward"]]
    found["reward"] = reward(*(arrays[f"reward_{part.name}"] for part in fields(reward)))
    found["feedback"] = record["feedback"] and Feedback(**record["feedback"])
    if "catalogue" in record:
        found["catalogue"] = Catalogue(
            **{"feature_names": record["feature_names"]} | record["catalogue"],
            offsets=arrays["catalogue_offsets"],
            features=arrays["catalogue_features"],
        )
    for name, kind in TUPLES.items():
        if f"{name}_{kind._fields[0]}" in arrays:
            found[name] = kind._make(arrays[f"{name}_{part}"] for part in kind._fields)
    return found
