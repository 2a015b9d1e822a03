"""Working files for what does not fit in memory. They have no name, so none outlives its run."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from bidsconn.base.errors import BidsconnError, ExitCode

_chosen: list[Path] = []


@contextmanager
def working_in(folder: Path) -> Iterator[None]:
    """Keep working files in this folder. On a cluster, the system's own is often small."""
    _chosen.append(folder)
    try:
        yield
    finally:
        _chosen.pop()


def scratch_folder() -> Path:
    """The folder of `working_in`, or else the system's temporary one."""
    return _chosen[-1] if _chosen else Path(tempfile.gettempdir())


@contextmanager
def scratch_file(size: int) -> Iterator[IO[bytes]]:
    """A file with room for so many bytes: a full disk is then an error now, not a crash later."""
    folder = scratch_folder()
    with tempfile.TemporaryFile(dir=folder) as file:
        try:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
        except OSError as error:
            cause = f"it cannot take a working file of {size / 1e9:.1f} GB ({error.strerror})"
            remedy = "Make room there." if _chosen else "Set TMPDIR to a folder with more room."
            raise BidsconnError(cause, remedy, path=folder, code=ExitCode.IO) from None
        yield file
