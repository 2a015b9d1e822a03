"""Controls and combined-type patients of ADHD-200 (Athena pipeline; Bellec et al. 2017), on AAL.

Within each site's folder, sorted by id, every third person is held out: methods were developed on
the others alone.
"""

import os
import tarfile
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.cohorts import data_folder
from benchmarks.timing import timed_bidsconn
from bidsconn import open_cohort

SITES = {1: "Peking", 3: "KKI", 4: "NeuroIMAGE", 5: "NYU", 6: "OHSU"}
TR = {"Peking": 2.0, "KKI": 2.5, "NeuroIMAGE": 1.96, "NYU": 2.0, "OHSU": 2.5}
ROLES = {
    "group_column": "group",
    "groups": ["control", "patient"],
    "site_column": "site",
    "covariates": ["age", "sex"],
}


def work_folder():
    """Where the unpacked data and the outputs are kept between runs."""
    default = Path(tempfile.gettempdir()) / "bidsconn-benchmarks"
    return Path(os.environ.get("BIDSCONN_BENCHMARK_WORK", default)) / "adhd200"


def released():
    """The folder of files as released."""
    folder = work_folder() / "released"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(dir=folder.parent))
        with tarfile.open(data_folder() / "adhd200" / "athena-aal116.tar.bz2") as archive:
            archive.extractall(partial, filter="data")
        partial.rename(folder)
    return folder


def phenotypes():
    """Group, site, age, sex, TR and part of everyone who has series."""
    tables = []
    for file in sorted(released().glob("*/*_phenotypic.csv")):
        ids = sorted(folder.name for folder in file.parent.iterdir() if folder.is_dir())
        rows = pd.read_csv(file, index_col=0).loc[[int(name) for name in ids]]
        table = {
            "participant_id": [f"sub-{name}" for name in ids],
            "group": rows["DX"].map({0: "control", 1: "patient"}),
            "site": rows["Site"].map(SITES),
            "age": rows["Age"],
            "sex": rows["Gender"].map({0: "F", 1: "M"}),
            "tr": rows["Site"].map(SITES).map(TR),
            "part": np.where(np.arange(len(ids)) % 3 == 2, "held_out", "development"),
        }
        tables.append(pd.DataFrame(table))
    return pd.concat(tables).set_index("participant_id")


def participant_commands(root):
    """The commands that import the study into `root` and run its participant level."""
    series = released() / "*" / "{subject}" / "*_rest_{run}_aal_TCs.1D"
    phenotypes().to_csv(root / "phenotypes.tsv", sep="\t", na_rep="n/a")
    return {
        "import": [
            *("import", root / "bids", "--atlas", "AAL116", "--timeseries", series, "--tr", "tr"),
            *("--regions", data_folder() / "atlases" / "AAL_regions.tsv"),
            *("--participants", root / "phenotypes.tsv"),
        ],
        "participant level": [
            *(root / "bids", root / "out", "participant", "--no-reports"),
            *("--measures", "deconvolved", "feizi"),
        ],
    }


@cache
def output_folder():
    """The participant level's output. Delete the work folder to have it made again."""
    root, done = work_folder(), work_folder() / "done"
    if not done.exists():
        for command in participant_commands(root).values():
            timed_bidsconn(*command)
        done.touch()
    return root / "out"


def adhd200_cohort(part="development", **settings):
    """The ``development`` or ``held_out`` people, or ``all``. `settings` override `ROLES`."""
    chosen = {} if part == "all" else {"where": f"part == '{part}'"}
    return open_cohort(output_folder(), **(ROLES | chosen | settings))
