"""Working files for what does not fit in memory. They have no name, so none outlives its run."""

from __future__ import annotations

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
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
    with ExitStack() as stack:
        try:
            file = stack.enter_context(tempfile.TemporaryFile(dir=folder))
            _reserve(file, size)
        except OSError as error:
            cause = f"it cannot take a working file of {size / 1e9:.1f} GB ({error.strerror})"
            remedy = "Make room there." if _chosen else "Set TMPDIR to a folder with more room."
            raise BidsconnError(cause, remedy, path=folder, code=ExitCode.IO) from None
        yield file


def _reserve(file: IO[bytes], size: int) -> None:
    """Claim the room, where the system and the file system can."""
    file.truncate(size)
    if hasattr(os, "posix_fallocate"):
        try:
            os.posix_fallocate(file.fileno(), 0, size)
        except OSError as error:
            if error.errno not in (errno.EOPNOTSUPP, errno.EINVAL):
                raise
