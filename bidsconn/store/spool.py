"""Keeps parsed tables for the rest of a run, as a dozen analyses read each of them.

Reading one back is over ten times as fast as parsing it. They are kept in a file, and not in
memory, so that forked workers share what any of them has parsed.
"""

from __future__ import annotations

import os
import pickle
import shutil
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, Generic, TypeVar

from bidsconn.base.scratch import scratch_folder

T = TypeVar("T")

MOST_BYTES = 8 * 1024**3
SHARE_OF_FREE_SPACE = 0.25
_HEADER, _BESIDE_NUMBERS = 8, 4096


class Spool:
    """A working file. Tables that find no room are parsed again."""

    def __init__(self) -> None:
        self.file: IO[bytes] | None = None
        self._end = self._room = 0
        if hasattr(os, "pread"):
            with suppress(OSError):
                folder = scratch_folder()
                free = shutil.disk_usage(folder).free
                self.file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
                weakref.finalize(self, self.file.close)
                self._room = int(min(MOST_BYTES, SHARE_OF_FREE_SPACE * free))

    def __getstate__(self) -> dict[str, Any]:
        """Another machine has no such file."""
        return self.__dict__ | {"file": None, "_room": 0}

    def keeping(self, load: Callable[[], T], n_values: int) -> Callable[[], T]:
        """`load`, made to parse its `n_values` numbers only once. Each call gives a fresh copy."""
        size = _HEADER + 8 * n_values + _BESIDE_NUMBERS
        if self._end + size > self._room:
            return load
        self._end += size
        return _Slot(self, self._end - size, size, load)


@dataclass(frozen=True)
class _Slot(Generic[T]):
    """A stretch of the file: the length of a pickle, which is written last, and the pickle."""

    spool: Spool
    start: int
    size: int
    load: Callable[[], T]

    def __call__(self) -> T:
        if not self.spool.file:
            return self.load()
        file, body = self.spool.file.fileno(), self.start + _HEADER
        if length := int.from_bytes(os.pread(file, _HEADER, self.start)):
            return pickle.loads(os.pread(file, length, body))
        value = self.load()
        content = pickle.dumps(value, protocol=5)
        with suppress(OSError):  # a full disk
            if len(content) <= self.size - _HEADER and os.pwrite(file, content, body) == len(
                content
            ):
                os.pwrite(file, len(content).to_bytes(_HEADER), self.start)
        return value
