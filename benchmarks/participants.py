"""The participant level from tables, beside a plain script."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import Row, show, timed_bidsconn, timed_command
from bidsconn import Simulation
from bidsconn.simulate.writing import write_tables

PEER = """
import sys
from pathlib import Path
import pandas as pd
from nilearn.connectome import ConnectivityMeasure
from sklearn.covariance import EmpiricalCovariance

source, out = map(Path, sys.argv[1:])
out.mkdir()
measure = ConnectivityMeasure(EmpiricalCovariance(store_precision=False), kind="correlation")
for person in sorted(source.glob("sub-*")):
    series = pd.read_csv(next(person.glob("func/*_timeseries.tsv")), sep="\\t")
    sc = pd.read_csv(next(person.glob("dwi/*_relmat.tsv")), sep="\\t", index_col="Node")
    fc = pd.DataFrame(measure.fit_transform([series.to_numpy()])[0], sc.index, series.columns)
    series.to_csv(out / f"{person.name}_timeseries.tsv", sep="\\t", index=False)
    fc.to_csv(out / f"{person.name}_fc.tsv", sep="\\t")
    sc.to_csv(out / f"{person.name}_sc.tsv", sep="\\t")
"""


def rows(people=20, regions=625):
    with tempfile.TemporaryDirectory() as folder:
        source, ours, theirs = (Path(folder, name) for name in ("in", "ours", "theirs"))
        write_tables(source, Simulation(people, regions, 210))
        seconds, _ = timed_bidsconn(source, ours, "participant", "--nprocs", 1, "--no-reports")
        peer, _ = timed_command(sys.executable, "-c", PEER, source, theirs)
        paths = next(ours.glob("sub-01/func/*_relmat.tsv")), theirs / "sub-01_fc.tsv"
        gap = np.abs(np.subtract(*(pd.read_csv(path, sep="\t", index_col=0) for path in paths)))
    assert gap.max().max() < 1e-9
    work = f"Participant level from tables, {people} people, {regions} regions"
    note = "whole commands, without reports; the same three tables a person; FC equal to 1e-9"
    yield Row(work, seconds, "pandas and nilearn", peer, note=note)


if __name__ == "__main__":
    show(rows())
