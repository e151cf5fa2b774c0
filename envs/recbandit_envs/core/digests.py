"""Content digests, which name caches and trials."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

OUR_PACKAGES = ("recbandit_envs", "recbandit_tuning", "recbandit")


def digest(*things: Any) -> str:
    """Sixteen hex digits that change with any of `things`: arrays, bytes or JSON values."""
    hasher = xxhash.xxh3_64()
    for thing in things:
        if isinstance(thing, np.ndarray):
            hasher.update(f"{thing.dtype}{thing.shape}".encode())
            hasher.update(thing.ravel().view(np.uint8).data)
        elif isinstance(thing, bytes):
            hasher.update(thing)
        else:
            hasher.update(json.dumps(thing, sort_keys=True).encode())
    return hasher.hexdigest()


def python_sources(*paths: Path) -> list[bytes]:
    """The text of these modules, and of every module in these packages, in a fixed order."""
    files = (sorted(path.rglob("*.py")) if path.is_dir() else [path] for path in paths)
    return [file.read_bytes() for group in files for file in group]
