"""Following a module's import statements to the source files that it runs."""

import ast
import importlib.util
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from pathlib import Path

from recbandit_envs.core.digests import OUR_PACKAGES, digest
from recbandit_envs.core.errors import InputError


def module_files(root: Path, module: str) -> Iterator[Path]:
    """The files below `root` that importing `module` runs, not counting what those import."""
    parts = module.split(".")
    for depth in range(1, len(parts) + 1):
        stem = root.joinpath(*parts[:depth])
        yield from (
            f for f in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")) if f.is_file()
        )


def imported_sources(module: str, root_of: Callable[[str], Path | None]) -> dict[str, bytes]:
    """The text of `module` and of all that it imports, by path below their roots.

    `root_of` gives the folder that holds a top-level package, or None to leave that package out.
    """
    sources: dict[str, bytes] = {}
    waiting, seen = [module], set()
    while waiting:
        name = waiting.pop()
        top = name.partition(".")[0]
        if name in seen or not top or (root := root_of(top)) is None:
            continue
        seen.add(name)
        for file in module_files(root, name):
            if (path := file.relative_to(root).as_posix()) not in sources:
                sources[path] = file.read_bytes()
                waiting += _imports_of(file, path, sources[path])
    return sources


def imported_packages(sources: dict[str, bytes]) -> set[str]:
    """The top-level packages that these files import, other than their own."""
    modules = (
        name for path, text in sources.items() for name in _imports_of(Path(path), path, text)
    )
    own = {path.partition("/")[0].removesuffix(".py") for path in sources}
    return {name.partition(".")[0] for name in modules} - own


@cache
def own_code_digest(module: str) -> str:
    """Changes with what one of recbandit's modules does, through all of ours that it imports.

    Comments, docstrings and layout do not change it, and neither do modules that it does not use.
    """
    sources = imported_sources(module, _our_root)
    return digest([_bare_code(sources[path]) for path in sorted(sources)])


@cache
def _our_root(package: str) -> Path | None:
    spec = importlib.util.find_spec(package) if package in OUR_PACKAGES else None
    return Path(spec.origin).parents[1] if spec and spec.origin else None


class _DropDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


@cache
def _bare_code(text: bytes) -> str:
    return ast.unparse(_DropDocstrings().visit(ast.parse(text)))


@lru_cache(maxsize=256)
def _parse(file: Path, text: bytes) -> list[ast.Import | ast.ImportFrom]:
    """A file's import statements, wherever they are in it."""
    try:
        tree = ast.parse(text)
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}") from None
    return [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]


def _imports_of(file: Path, path: str, text: bytes) -> Iterator[str]:
    """`path` is the file's below its root, from which relative imports start."""
    package = path.split("/")[:-1]
    for node in _parse(file, text):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        else:
            base = package[: len(package) - node.level + 1] if node.level else []
            base += [node.module] if node.module else []
            yield from (".".join([*base, alias.name]) for alias in node.names)
