"""The command line. It parses, hands over, and turns errors into messages and exit codes.

Each command is a module of its own, however short, with ``configure(parser)`` and
``run(arguments)``. Only the one that is called is imported, and what is heavy only when it runs.
"""

from __future__ import annotations

import ctypes
import gc
import io
import logging
import os
import platform
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from importlib import import_module

from bidsconn.base.errors import BidsconnError, ExitCode, explain
from bidsconn.cli.parser import COMMANDS, Parser, hyphenated, joined

log = logging.getLogger("bidsconn")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    if argv is None:
        _allow_any_text()
        _keep_freed_memory()
    words = [hyphenated(word) for word in (sys.argv[1:] if argv is None else argv)]
    if "numpy" not in sys.modules:
        # Work is spread by the parallel map. Threads beneath it would overrun a job's allocation.
        for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
            os.environ[name] = "1"
    _log_to_console()
    words = joined(words, "--sbatch")
    name = words.pop(0) if words and words[0] in COMMANDS else ""
    try:
        command = import_module(f"bidsconn.cli.{name or 'levels'}_command")
        parser = Parser(prog=f"bidsconn {name}".strip(), description=COMMANDS.get(name))
        command.configure(parser)
        return int(command.run(parser.parse_args(words)))
    except SystemExit as finished:  # --help and --version
        return int(finished.code or 0)
    except KeyboardInterrupt:
        log.error("interrupted. What is done is kept: the same command does the rest.")
        return ExitCode.INTERRUPTED
    except BrokenPipeError:  # a listing under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ExitCode.OK
    except (BidsconnError, BrokenExecutor, MemoryError, OSError) as error:
        failure = explain(error)
        log.error("%s", failure)
        return int(failure.code)


def _allow_any_text() -> None:
    """Make accents safe in arguments, file names and messages, whatever the locale.

    Python fixes their encoding as it starts, so under an ASCII locale it is started again.
    """
    if sys.getfilesystemencoding() == "ascii" and "utf8" not in sys._xoptions:
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")


def _keep_freed_memory() -> None:
    """Spare this process the chores that suit one of few small objects, for a tenth of its time.

    glibc gives the memory of each large temporary array back, and pays to get it again.
    """
    gc.set_threshold(20_000)
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 128 * 1024**2)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 * 1024**2)


class _Console(logging.Handler):
    """Prints messages, and leaves tracebacks to the log files."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        with suppress(BrokenPipeError):  # the work goes on, though no one is reading
            print(prefix + record.getMessage(), file=sys.stderr)


def _log_to_console() -> None:
    log.setLevel(logging.DEBUG)
    if not any(isinstance(handler, _Console) for handler in log.handlers):
        log.addHandler(_Console(logging.INFO))
