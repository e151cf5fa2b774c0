"""numba, with an on-disk cache that is never stale and never inside the installation."""

import sys
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numba.extending
import platformdirs

from recbandit_envs.core.digests import OUR_PACKAGES, digest, python_sources

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, parts: Iterable[Callable[..., Any]] = ()) -> Function:
    """Compile `function` on its first call, for use from Python or from other kernels.

    `parts` are the inlined functions that it closes over, if it is made anew for each policy.
    """
    # Without `_nrt`, it could not make arrays if an inlined function happened to call it first.
    options = {"nogil": True, "error_model": "numpy", "_nrt": True}
    pieces: list[Callable[..., Any]] = [*parts, function]
    packages = frozenset(piece.__module__.partition(".")[0] for piece in pieces)
    if not packages <= set(OUR_PACKAGES):  # We could not tell when other code has changed.
        return numba.njit(**options)(function)
    # numba names cache files after the function. Two processes that compiled different parts
    # under one name at the same moment could each load the other's code.
    function.__qualname__ = ".".join(
        f"{piece.__module__.rpartition('.')[2]}.{piece.__name__}" for piece in pieces
    )
    configured = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_cache_folder(packages))
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Nowhere is writable, so each process compiles for itself.
        return numba.njit(**options)(function)
    finally:
        numba.config.CACHE_DIR = configured


def inlined(function: Function) -> Function:
    """Let kernels call `function`, which is compiled into each. From Python it stays Python.

    It works on the arrays that it is given, and cannot make or return one. That lets numba leave
    out its reference counting (`_nrt`), which would take longer than a simple policy does.

    A kernel that closes over such functions can be cached, unlike one that closes over kernels.
    """
    return _piece(function, forceinline=True)


def vectorised(function: Function) -> Function:
    """Like `inlined`, but sums may be taken in any order, so that they can be vectorised."""
    return _piece(function, fastmath={"reassoc"})


def _piece(function: Function, **options: Any) -> Function:
    return numba.extending.register_jitable(error_model="numpy", _nrt=False, **options)(function)


@cache
def _cache_folder(packages: frozenset[str]) -> Path:
    """A folder named after all of the compiled code in these packages.

    numba notices an edit to a kernel's own file, but not to the functions that it imports.
    """
    folders = [Path(sys.modules[name].__path__[0]) for name in sorted({*packages, OUR_PACKAGES[0]})]
    sources = [text for text in python_sources(*folders) if b"compiled import" in text]
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("recbandit")
    return Path(root, "kernels", digest(*sources))
