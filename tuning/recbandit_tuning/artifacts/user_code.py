"""A user's policy module with its local imports: hashed into trials, and sent to the workers."""

import importlib
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.machinery import PathFinder
from importlib.util import cache_from_source
from pathlib import Path
from typing import Self

from recbandit_envs.core.digests import OUR_PACKAGES, digest
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.location import Location
from recbandit_tuning.artifacts.imports import imported_sources, module_files
from recbandit_tuning.policies.policy import Policy
from recbandit_tuning.registry import policy_name

_importable: dict[str, bytes] = {}
"""By path below a root, the text that an import now gives in this process."""


@dataclass(frozen=True)
class UserCode:
    root: Path
    sources: dict[str, bytes]
    """By path below `root`."""
    installed: bool
    """Whether it is in site-packages, and so is neither sent nor saved."""

    @classmethod
    def find(cls, policy: str, folders: list[Path]) -> Self:
        """The code of `module:Class`, looked for in `folders` and then on Python's path."""
        module = policy.partition(":")[0]
        if module.endswith(".py") or "/" in module:
            raise InputError(f"{policy}: write a module's name, not a file's, as in mine:Greedy")
        top = module.partition(".")[0]
        importlib.invalidate_caches()
        for root in [*folders, *(Path(entry).absolute() for entry in sys.path)]:
            if PathFinder.find_spec(top, [str(root)]) and any(module_files(root, module)):
                return cls._below(root, module)
        raise InputError(f"cannot find the module of {policy} beside the spec or on Python's path")

    @classmethod
    def _below(cls, root: Path, module: str) -> Self:
        """Follow imports to any file below `root`, or if it is installed, within its package."""
        installed = root.name in ("site-packages", "dist-packages")

        def root_of(package: str) -> Path | None:
            is_other = installed and package != module.partition(".")[0]
            return None if is_other or package in OUR_PACKAGES else root

        return cls(root, imported_sources(module, root_of), installed)

    @cached_property
    def digest(self) -> str:
        return digest(sorted(self.sources), *(self.sources[name] for name in sorted(self.sources)))

    def write(self, folder: Location) -> None:
        for name, text in self.sources.items():
            (folder / name).write(text)

    def make_importable(self) -> None:
        """Make sure that an import gets exactly this text, from a copy if need be."""
        known = {name: _importable.get(name) for name in self.sources}
        if self.installed or known == self.sources:
            return
        root, files = self.root, {self.root / name: text for name, text in self.sources.items()}
        if not all(file.is_file() and file.read_bytes() == text for file, text in files.items()):
            root = Path(tempfile.mkdtemp(prefix="recbandit-policy-"))
            self.write(Location.of(root))
        for name in self.sources:
            module = name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
            loaded = getattr(sys.modules.get(module), "__file__", None)
            if loaded and (any(known.values()) or Path(loaded) != root / name):
                del sys.modules[module]
            _drop_bytecode(root / name)
        sys.path.insert(0, str(root))
        importlib.invalidate_caches()
        _importable.update(self.sources)


def _drop_bytecode(file: Path) -> None:
    """Python checks bytecode by size and by time in seconds, so it can miss a quick edit."""
    with suppress(OSError):
        Path(cache_from_source(str(file))).unlink()


def code_of(policy: Policy) -> UserCode | None:
    """Its modules as they are now. None if it is built in, or from a script or a notebook."""
    name = policy_name(policy)
    return UserCode.find(name, []) if ":" in name and not name.startswith("__main__:") else None
