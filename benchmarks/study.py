"""Whole commands with their default options, from the demo to a large cohort.

python -m benchmarks.study [PEOPLExREGIONS ...]

Simulated studies have two groups that really differ, and no head motion or phenotype to predict.
"""

import os
import re
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from benchmarks import images
from benchmarks.cohorts import data_folder
from benchmarks.footprint import watched
from benchmarks.timing import Row, show, timed_bidsconn, timed_command
from bidsconn import Simulation
from bidsconn.simulate.writing import write_tables

SIZES = ("55x625", "5000x116")
ONE_CORE = ("--nprocs", 1)
FROM_PYTHON = """
import sys
import bidsconn
from bidsconn.plugin.registry import installed

cohort = bidsconn.open_cohort(sys.argv[1], group_column="group", nprocs=1)
for name in installed().analyses:
    try:
        cohort.run(name)
    except bidsconn.Skip:
        pass
"""


def size_on_disk(*folders):
    size = sum(path.stat().st_size for top in folders for path in top.rglob("*") if path.is_file())
    return f"{size / 1e9:.2g} GB" if size > 1e9 else f"{size / 1e6:.0f} MB"


def slowest(output):
    """The three analyses that took longest, with the features that they asked others for."""
    spans = re.findall(r"(\w+) took ([\d.]+) s", (output / "logs" / "group.log").read_text())
    spans.sort(key=lambda span: -float(span[1]))
    return ", ".join(f"`{name}` {float(seconds):.0f} s" for name, seconds in spans[:3])


def demo(folder):
    empty = {"NUMBA_CACHE_DIR": str(folder / "numba"), "MPLCONFIGDIR": str(folder / "fonts")}
    with patch.dict(os.environ, empty):
        first, megabytes = timed_bidsconn("demo", folder / "first", *ONE_CORE)
        again, _ = timed_bidsconn("demo", folder / "again", *ONE_CORE)
    note = f"with compiling, which is done once: afterwards {again:.0f} s"
    yield Row("`bidsconn demo`, straight after installing", first, megabytes=megabytes, note=note)


def one_run(folder):
    yield images.with_defaults(folder)


def abide(folder):
    data, study, output = data_folder() / "abide", folder / "in", folder / "out"
    files = ["--timeseries", data / "series" / "{subject}.npy", "--regions", data / "CC200.nii.gz"]
    files += ["--participants", data / "phenotypes.csv"]
    groups = ["--group-column", "DX_GROUP", "--groups", 2, 1]
    steps = {
        "import": timed_bidsconn("import", study, "--atlas", "CC200", *files, *ONE_CORE),
        "participant level": timed_bidsconn(study, output, "participant", *ONE_CORE),
        "group level": timed_bidsconn(study, output, "group", *groups, *ONE_CORE),
    }
    seconds, megabytes = zip(*steps.values(), strict=True)
    parts = ", ".join(f"{name} {took:.0f} s" for name, took in zip(steps, seconds, strict=True))
    work = "ABIDE, 595 people, 200 regions, FC only: from import to report"
    yield Row(work, sum(seconds), megabytes=max(megabytes), note=f"{parts}; {size_on_disk(output)}")


def simulated(folder, people, regions):
    study, output = folder / "in", folder / "out"
    write_tables(study, Simulation(people, regions, 210, group_effect=0.8))
    size = f"{people:,} people, {regions:,} regions"
    seconds, megabytes = timed_bidsconn(study, output, "participant", *ONE_CORE)
    note = f"writes {size_on_disk(output)}"
    yield Row(f"Participant level, {size}", seconds, megabytes=megabytes, note=note)
    with watched(output) as peak:
        groups = "--group-column=group"
        seconds, megabytes = timed_bidsconn(study, output, "group", groups, *ONE_CORE)
    note = f"{peak.memory / 1024**3:.1f} GB of that is not mapped files; working files "
    note += f"{peak.working_files / 1e9:.1f} GB; {slowest(output)}"
    yield Row(f"Group level, {size}", seconds, megabytes=megabytes, note=note)
    if people < 100:
        seconds, megabytes = timed_command(sys.executable, "-c", FROM_PYTHON, output)
        yield Row("The same from Python", seconds, megabytes=megabytes, note="no files or figures")


def in_scratch(part, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        yield from part(Path(folder), *arguments)


def of_sizes(sizes):
    for size in sizes:
        yield from in_scratch(simulated, *map(int, size.split("x")))


def rows():
    with tempfile.TemporaryDirectory() as folder:  # so that only the first row pays for compiling
        timed_bidsconn("demo", Path(folder, "demo"))
    for part in (demo, one_run, abide):
        yield from in_scratch(part)
    yield from of_sizes(SIZES)


if __name__ == "__main__":
    show(of_sizes(sys.argv[1:]) if sys.argv[1:] else rows())
