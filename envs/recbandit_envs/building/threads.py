"""Working on a stream of blocks in threads, without reading far ahead."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Block = TypeVar("Block")
Result = TypeVar("Result")
MAX_THREADS = 4
"""Each thread holds data of its own, so more would cost memory for little gain."""


def thread_count() -> int:
    return min(os.cpu_count() or 1, MAX_THREADS)


def in_threads(work: Callable[[Block], Result], blocks: Iterable[Block]) -> Iterator[Result]:
    """The results, in order. An executor's own `map` would first take in every block."""
    threads, running = thread_count(), deque[Future[Result]]()
    with ThreadPoolExecutor(threads) as pool:
        for block in blocks:
            running.append(pool.submit(work, block))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
