"""The public cohorts, from the folder that ``BIDSCONN_TEST_DATA`` names."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from bidsconn import Cohort, Regions


def data_folder():
    """The folder of public data."""
    if "BIDSCONN_TEST_DATA" not in os.environ:
        raise SystemExit("Set BIDSCONN_TEST_DATA to the folder of public data.")
    return Path(os.environ["BIDSCONN_TEST_DATA"])


def btc_arrays(data=None, session="preop"):
    """The arguments of `Cohort.from_arrays` for one session of Aerts et al. (2018)."""
    root = (data or data_folder()) / "btc"
    table = pd.read_csv(root / "regions.tsv", sep="\t")
    files = sorted(root.glob(f"sub-*/ses-{session}/*_timeseries.tsv"))
    ids = [file.parts[-3] for file in files]
    return {
        "series": [pd.read_csv(file, sep="\t")[table["name"]].to_numpy() for file in files],
        "sc": [np.loadtxt(str(file).replace("_timeseries", "_sc")) for file in files],
        "regions": Regions(table["name"], coordinates=table[["x", "y", "z"]]),
        "ids": ids,
        "phenotypes": pd.read_csv(root / "participants.tsv", sep="\t", index_col=0).loc[ids],
    }


def btc_cohort(data=None, session="preop", **settings):
    """That session as a cohort."""
    return Cohort.from_arrays(**btc_arrays(data, session), **settings)
