"""Measures work in processor time, which other jobs on the machine disturb least."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from itertools import groupby


@dataclass(frozen=True)
class Row:
    """One timing, with a peer's or with its peak memory. `note` gives the method."""

    work: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    megabytes: float | None = None
    note: str = ""

    @property
    def cells(self):
        if not self.peer:
            memory = f"{self.megabytes / 1024:.1f} GB" if self.megabytes else ""
            return {
                "Work": self.work,
                "Time": _time(self.seconds),
                "Memory": memory,
                "Note": self.note,
            }
        ratio = self.peer_seconds / self.seconds
        return {
            "Work": self.work,
            "bidsconn": _time(self.seconds),
            "Peer": f"{self.peer}: {_time(self.peer_seconds)}",
            "Ratio": f"{ratio:.1f}x" if ratio < 10 else f"{ratio:.0f}x",
            "Method": self.note,
        }


def _time(seconds):
    if seconds < 0.1:
        return f"{1000 * seconds:.2g} ms"
    return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:,.0f} s"


def show(rows):
    """Print rows as Markdown tables, as they come."""
    for header, same in groupby(rows, lambda row: list(row.cells)):
        print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
        for row in same:
            print(f"| {' | '.join(row.cells.values())} |", flush=True)


def timed(function, repeats=1):
    """Return a function's result, and its least processor time over the repeats."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = function()
        seconds.append(time.process_time() - start)
    return result, min(seconds)


# A child's peak memory starts at its parent's, so commands are started by a small go-between.
_METER = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=sys.stderr)
_, status, usage = os.wait4(child.pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def timed_command(*command):
    """Run a program; return its processor time and its peak memory in MB."""
    words = [sys.executable, "-S", "-c", _METER, *map(os.fspath, map(str, command))]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    seconds, megabytes = map(float, done.stdout.split())
    return seconds, megabytes


def timed_bidsconn(*arguments):
    """`timed_command` for this installation's command line."""
    return timed_command(sys.executable, "-m", "bidsconn", *arguments)
