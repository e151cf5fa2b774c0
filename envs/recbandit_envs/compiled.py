"""numba, with an on-disk cache that is never stale and never inside the installation."""

import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numba.extending
import platformdirs

from recbandit_envs.digests import digest, python_sources

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, for use from Python or from other kernels."""
    options = {"nogil": True, "error_model": "numpy"}
    configured = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_cache_folder(function.__module__.partition(".")[0]))
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Nowhere is writable, so each process compiles for itself.
        return numba.njit(**options)(function)
    finally:
        numba.config.CACHE_DIR = configured


def step(function: Function) -> Function:
    """Mark `function` as a piece of a kernel. It is compiled into each kernel that calls it.

    A kernel that closes over such pieces can be cached, unlike one that closes over kernels.
    """
    return numba.extending.register_jitable(error_model="numpy", forceinline=True)(function)


def vectorised_step(function: Function) -> Function:
    """A `step` whose sums may be taken in any order, so that they can be vectorised."""
    return numba.extending.register_jitable(error_model="numpy", fastmath={"reassoc"})(function)


@cache
def _cache_folder(package: str) -> Path:
    # numba notices an edit to a kernel's own file, but not to the pieces that it imports.
    folders = [Path(sys.modules[name].__path__[0]) for name in ("recbandit_envs", package)]
    sources = [text for text in python_sources(*folders) if b"compiled import" in text]
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("recbandit")
    return Path(root, "kernels", digest(*sources))
