"""How many threads the numerical libraries use."""

import sys
from contextlib import AbstractContextManager
from functools import lru_cache

from threadpoolctl import ThreadpoolController


def at_most_threads(count: int) -> AbstractContextManager[object]:
    """For a block. Threads slow small matrix products down tenfold on a busy machine."""
    return _thread_pools(len(sys.modules)).limit(limits=count)


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> ThreadpoolController:
    """Finding the thread pools takes longer than a short run, and only an import can add one."""
    return ThreadpoolController()
