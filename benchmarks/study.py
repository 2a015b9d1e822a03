"""Whole studies through the command line and the Python API, from the usual size to ten times it.

python -m benchmarks.study [PEOPLExREGIONS[xVOLUMES[xRUNS]] ...]
"""

import re
import sys
import tempfile
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from benchmarks.timing import Row, show, timed_bidsconn, timed_command
from bidsconn import Simulation
from bidsconn.simulate.tables import write_tables

SIZES = ("30x84", "55x625")
API = """
import sys
import bidsconn
from bidsconn.plugin.registry import installed
cohort = bidsconn.open_cohort(sys.argv[1], group_column="group", covariates=["age"], nprocs=1)
for name in set(installed().analyses) - {"quality"}:
    cohort.run(name)
"""


def seconds_per_analysis(log):
    """From the log's clock, so these include any wait for a core."""
    lines = re.findall(r"^(\S+ \S+) INFO +(\S+?):", log.read_text(), re.MULTILINE)
    marks = [(datetime.fromisoformat(time), name) for time, name in lines]
    spans = {name: (end - start).total_seconds() for (start, _), (end, name) in pairwise(marks)}
    return ", ".join(f"{name} {span:.0f}" for name, span in spans.items() if span >= 0.5)


def one_study(folder, people, regions, volumes=210, runs=1):
    source, output = folder / "in", folder / "out"
    write_tables(source, Simulation(people, regions, volumes, group_effect=0.3), runs)
    size = f"{people:,} people, {regions:,} regions, {runs} x {volumes:,} volumes"
    seconds, megabytes = timed_bidsconn(
        source, output, "participant", "--nprocs", 1, "--no-reports"
    )
    yield Row(f"{size}: participant level", seconds, megabytes=megabytes, note="`--no-reports`")
    roles = ("--group-column", "group", "--covariates", "age")
    seconds, megabytes = timed_bidsconn(source, output, "group", "--nprocs", 1, *roles)
    page = (output / "group.html").stat().st_size / 1e6
    note = f"{seconds_per_analysis(output / 'logs' / 'group.log')} s; the page is {page:.1f} MB"
    yield Row(f"{size}: group level, every analysis", seconds, megabytes=megabytes, note=note)
    if people * regions < 10_000:
        seconds, megabytes = timed_command(sys.executable, "-c", API, output)
        yield Row(f"{size}: the same from Python", seconds, megabytes=megabytes, note="no files")


def rows(sizes=SIZES):
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            yield from one_study(Path(folder), *map(int, size.split("x")))


if __name__ == "__main__":
    show(rows(sys.argv[1:] or SIZES))
