"""The speed of ``prediction``; with the argument ``accuracy``, its and the classifier's on ABIDE.

The data are ten sites of ABIDE I (Di Martino et al. 2014; C-PAC, Craddock et al. 2013), on CC200.
Three sites were drawn and set aside: the method was developed on the other seven alone.
"""

import sys
import tempfile
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.adhd200 import work_folder
from benchmarks.cohorts import data_folder
from benchmarks.timing import Row, show, timed, timed_bidsconn
from bidsconn import open_cohort
from bidsconn.stats import Design
from bidsconn.stats.learning.ridge import PENALTIES

SITES = ["CALTECH", "KKI", "MAX_MUN", "NYU", "OHSU", "PITT", "TRINITY", "UCLA_1", "UCLA_2", "YALE"]
SET_ASIDE = sorted(np.random.default_rng(0).choice(SITES, 3, replace=False).tolist())
ADJUSTMENTS = {"site": {"covariates": "none"}, "default": {}}
OPTIONS = {
    "prediction": {"phenotype": "AGE_AT_SCAN"},
    "classifier": {"folds": 10, "comparisons": False},
}
SHOWN = ("n_", "r", "mae", "auc", "p", "bias", "confounding_p", "scale", "feature_weights")


def output_folder():
    """The participant level's output. Delete the work folder to have it made again."""
    root, data = work_folder().with_name("abide"), data_folder() / "abide"
    if not (root / "done").exists():
        timed_bidsconn(
            *("import", root / "bids", "--atlas", "CC200", "--regions", data / "CC200.nii.gz"),
            *("--timeseries", data / "series" / "{subject}.npy"),
            *("--participants", data / "phenotypes.csv"),
        )
        timed_bidsconn(root / "bids", root / "out", "participant", "--no-reports")
        (root / "done").touch()
    return root / "out"


def abide(sites=SITES, **settings):
    """The people of some sites."""
    where = " or ".join(f"SITE_ID == '{site}'" for site in sites)
    groups = {"group_column": "DX_GROUP", "groups": [2, 1]}
    return open_cohort(output_folder(), where=where, nprocs=1, **groups, **settings)


def accuracy(analysis):
    """Summaries: of the set-aside sites by a model of the others, and of everyone's folds."""
    options = OPTIONS[analysis]
    for adjustment, settings in ADJUSTMENTS.items():
        seven = abide(sorted({*SITES} - {*SET_ASIDE}), **settings)
        with tempfile.TemporaryDirectory() as folder:
            # Only the model on everyone is wanted, which no fold changes.
            quick = {"folds": 2, "repeats": 1, "permutations": 19, "comparisons": False}
            seven.run(analysis, **options | quick).save(folder, figures=False)
            applied = abide(SET_ASIDE, **settings).run(analysis, trained=folder)
        yield f"set aside, adjusted for {adjustment}", applied.summary
        everyone = abide(**settings).run(analysis, **options)
        yield f"everyone, adjusted for {adjustment}", everyone.summary


def rows():
    """Age from the FC edges of ABIDE."""
    from sklearn.linear_model import RidgeCV

    from bidsconn_plugins.prediction.estimator import ConnectomeRegressor

    cohort = abide().having("fc")
    edges = cohort.fc.edges.astype(np.float32)
    age = cohort.variable("AGE_AT_SCAN").to_numpy(np.float32)
    penalties = float(edges.var(axis=0).sum()) * PENALTIES
    train, test = Design(len(age)).folds(10, np.random.default_rng(0))[0]
    known, models = edges[train], (ConnectomeRegressor(scale="linear"), RidgeCV(penalties))
    seconds, peer_seconds = (timed(partial(one.fit, known, age[train]), 5)[1] for one in models)
    agreement = np.corrcoef([model.predict(edges[test]) for model in models])[0, 1]
    work = f"One tuned ridge fit on ABIDE, {len(train)} people, {edges.shape[1]:,} edges"
    note = (
        f"RidgeCV; both try 12 penalties in single precision; predictions correlate {agreement:.3f}"
    )
    yield Row(work, seconds, "scikit-learn", peer_seconds, note=note)


if __name__ == "__main__":
    if sys.argv[1:2] == ["accuracy"]:
        for analysis in sys.argv[2:] or OPTIONS:
            for title, summary in accuracy(analysis):
                shown = {key: own for key, own in summary.items() if key.startswith(SHOWN) and own}
                print(f"\n{analysis}: {title}\n{pd.Series(shown).to_string()}", flush=True)
    else:
        show(rows())
