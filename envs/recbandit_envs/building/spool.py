"""Blocks of a large table, kept on disk between reading them and putting them together."""

import pickle
import tempfile
from collections.abc import Iterator
from typing import IO, Any, Generic, Self, TypeVar

Block = TypeVar("Block")
IN_MEMORY_BYTES = 2**24


class _Scratch(tempfile.SpooledTemporaryFile[bytes]):
    """Merged spools share their files, so each is closed when the last of them lets go of it."""

    def __del__(self) -> None:
        self.close()


class Spool(Generic[Block]):
    """Iterating gives the blocks in the order of their keys. Pickling takes them all along."""

    def __init__(self) -> None:
        self._file: IO[bytes] = _Scratch(IN_MEMORY_BYTES)
        self._places: dict[Any, tuple[IO[bytes], int]] = {}

    def __setitem__(self, key: Any, block: Block) -> None:
        self._places[key] = (self._file, self._file.seek(0, 2))
        pickle.dump(block, self._file, protocol=5)

    def merge(self, other: Self) -> Self:
        self._places |= other._places
        return self

    def close(self) -> None:
        for file in {self._file, *(file for file, _ in self._places.values())}:
            file.close()

    def __iter__(self) -> Iterator[Block]:
        for key in sorted(self._places):
            file, start = self._places[key]
            file.seek(start)
            yield pickle.load(file)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (), None, None, zip(sorted(self._places), self, strict=True)
