"""Reading users' tables, and importing them, beside pandas."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import Row, show, timed
from bidsconn.files.arrays import read_array
from bidsconn.importer.driver import run_import
from bidsconn.importer.settings import ImportSettings

RNG = np.random.default_rng(0)


def series(volumes, regions):
    return pd.DataFrame(RNG.normal(size=(volumes, regions))).add_prefix("area")


def counts(regions):
    upper = np.triu(RNG.poisson(40, (regions, regions)) * (RNG.random((regions, regions)) < 0.3), 1)
    return pd.DataFrame(upper + upper.T)


def reading(folder):
    """How many times as long as pandas it takes to find, check and read one table."""
    counts(625).to_csv(path := folder / "table.csv", index=False, header=False)
    ours, seconds = timed(lambda: read_array(path).values, 5)
    theirs, peer = timed(lambda: pd.read_csv(path, header=None).to_numpy(float), 5)
    np.testing.assert_array_equal(ours, theirs)
    return seconds / peer


def importing(folder, people=8):
    for person in range(people):
        series(210, 625).to_csv(folder / f"{person}_ts.csv", index=False)
        counts(625).to_csv(folder / f"{person}_sc.csv", index=False, header=False)
    patterns = {"timeseries": f"{folder}/{{subject}}_ts.csv", "sc": f"{folder}/{{subject}}_sc.csv"}

    def with_pandas():
        for person in range(people):
            table = pd.read_csv(folder / f"{person}_ts.csv")
            table.to_csv(folder / "ts.tsv", sep="\t", index=False)
            values = pd.read_csv(folder / f"{person}_sc.csv", header=None).to_numpy(float)
            matrix = pd.DataFrame((values + values.T) / 2, table.columns, table.columns)
            matrix.to_csv(folder / "sc.tsv", sep="\t", index_label="Node")

    _, seconds = timed(partial(run_import, ImportSettings(folder / "out", "A", patterns, nprocs=1)))
    _, peer = timed(with_pandas)
    (last,) = folder.glob(f"out/sub-{people - 1}/dwi/*.tsv")
    assert last.read_bytes() == (folder / "sc.tsv").read_bytes()
    work = f"Import series and SC of {people} people, 625 regions"
    note = f"same tables. Reading one CSV alone takes us {reading(folder):.1f} times as long"
    return Row(work, seconds, "pandas", peer, note=note)


def rows():
    with tempfile.TemporaryDirectory() as folder:
        yield importing(Path(folder))


if __name__ == "__main__":
    show(rows())
