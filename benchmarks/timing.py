"""Measures work in processor time, which other jobs on the machine disturb least."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """One comparison. `note` says what was scaled, and how closely the answers agree."""

    work: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    target: float | None = None
    megabytes: float | None = None
    note: str = ""

    def __str__(self):
        ratio = self.peer_seconds and self.peer_seconds / self.seconds
        target = self.target and f"{self.target:g}x" + (", missed" if ratio < self.target else "")
        cells = [
            self.work,
            f"{self.seconds:.3g} s",
            self.megabytes and f"{self.megabytes:.0f} MB",
            self.peer_seconds and f"{self.peer}: {self.peer_seconds:.3g} s",
            ratio and (f"{ratio:.1f}x" if ratio < 20 else f"{ratio:.0f}x"),
            target,
            self.note,
        ]
        return "| " + " | ".join(cell or "" for cell in cells) + " |"


def show(rows):
    """Print rows as a Markdown table, as they come."""
    print("| Work | bidsconn | Peak memory | Peer | Ratio | Target | Note |")
    print("|---|---|---|---|---|---|---|")
    for row in rows:
        print(row, flush=True)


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
