"""Running one aggregation over a dataset's parts, in this process or on Ray Data."""

import logging
import pickle
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any, Literal, Protocol, Self, TypeVar

from recbandit_envs.building.threads import thread_count
from recbandit_envs.core.errors import InputError


class Summary(Protocol):
    """The result of aggregating some parts, which can be merged with that of other parts."""

    def merge(self, other: Self) -> Self: ...


S = TypeVar("S", bound=Summary)
EngineChoice = Literal["auto", "local", "ray"]


@dataclass(frozen=True)
class Engine:
    choice: EngineChoice = "local"
    ray_above: float = float("inf")
    """With `auto`, the bytes of input from which Ray Data is used."""
    connect: Callable[[], AbstractContextManager[Any]] = nullcontext
    """Returns a context in which Ray is connected."""

    def aggregate(
        self,
        summarise: Callable[[Sequence[Any]], S],
        parts: Sequence[Any],
        task_bytes: float = float("inf"),
    ) -> S:
        """Summarise groups of parts in parallel, and merge the summaries, in any order.

        `task_bytes` bounds what a Ray task reads, for a summary that grows with its input.
        """
        size = sum(part.size for part in parts)
        large = len(parts) > 1 and size >= self.ray_above
        if self.choice == "ray" or (self.choice == "auto" and large):
            try:
                with self.connect():
                    return _merged(_on_ray(summarise, parts, int(size / task_bytes)))
            except FileNotFoundError as error:
                if self.choice == "ray":
                    advice = "put the data on shared storage, or set engine: local"
                    raise InputError(f"a Ray worker cannot read it: {error}; {advice}") from None
        threads = thread_count()
        with ThreadPoolExecutor(threads) as pool:
            return _merged(pool.map(summarise, _groups(parts, threads)))


def _on_ray(
    summarise: Callable[[Sequence[Any]], S], parts: Sequence[Any], least_tasks: int
) -> Iterable[S]:
    import ray
    import ray.data

    # A task reads and aggregates its own parts, so ratings never enter the object store.
    groups = _groups(parts, max(2, least_tasks, int(ray.cluster_resources().get("CPU", 0))))
    stored = [ray.put(group) for group in groups]

    def run(row: dict[str, int]) -> dict[str, bytes]:
        try:
            return {"summary": pickle.dumps(summarise(ray.get(stored[row["group"]])))}
        except (InputError, FileNotFoundError) as error:  # Raised here, it would be buried in logs.
            return {"summary": pickle.dumps(error)}

    tasks = [{"group": index} for index in range(len(groups))]
    dataset = ray.data.from_items(tasks, override_num_blocks=len(tasks))
    dataset.context.enable_progress_bars = False
    # Ray Data's reservation of resources by operator lets only one task run for the first second.
    # There is only one operator here, so nothing needs reserving.
    dataset.context.op_resource_reservation_enabled = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    for row in dataset.map(run).iter_rows():
        if isinstance(summary := pickle.loads(row["summary"]), Exception):
            raise summary
        yield summary


def _groups(parts: Sequence[Any], max_groups: int) -> list[Sequence[Any]]:
    """Split `parts` into consecutive groups of nearly equal length."""
    count = max(1, min(max_groups, len(parts)))
    cuts = [len(parts) * group // count for group in range(count + 1)]
    return [parts[start:stop] for start, stop in pairwise(cuts)]


def _merged(summaries: Iterable[S]) -> S:
    return reduce(lambda total, summary: total.merge(summary), summaries)
