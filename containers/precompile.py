"""Runs every compiled routine on small data, so that numba's cache in an image is complete.

With ``--check``, it fails if anything had to be compiled, or if a routine was never reached. Words
after ``--check`` are a bidsconn command to run in place of the small data.
"""

import gc
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bidsconn import Simulation, Skip
from bidsconn.cli import main
from bidsconn.plugin.registry import installed
from bidsconn.testing.calibration import quick

# Options that lead to other compiled code than the defaults do.
VARIANTS = {
    "coupling": [{"edge_test": "hsic"}, {"edge_test": "mi"}],
    "lasso": [{"per_person": True}],
}


def run_everything(folder):
    study, output = str(folder / "study"), str(folder / "out")
    assert main(["simulate", study, "--images", "--subjects", "1", "--regions", "12"]) == 0
    assert main([study, output, "participant", "--nprocs", "1", "--no-reports"]) == 0
    small = Simulation(subjects=32, regions=16, volumes=80, sites=2)
    adjusted = {"covariates": ["age"], "site_column": "site"}
    for simulation, roles in ((small, adjusted), (replace(small, subjects=80, regions=10), {})):
        cohort = simulation.cohort(group_column="group", nprocs=1, **roles)
        for name in installed().measures:
            cohort[0].matrix(name)
        for name, analysis in installed().analyses.items():
            for options in [{}, *VARIANTS.get(name, [])]:
                with suppress(Skip):
                    cohort.run(name, **quick(analysis, options))


def faults():
    from numba.core.dispatcher import Dispatcher

    routines = [thing for thing in gc.get_objects() if isinstance(thing, Dispatcher)]
    ours = [routine for routine in routines if routine.__module__.startswith("bidsconn")]
    assert ours
    for routine in ours:
        name = f"{routine.__module__}.{routine.__name__}"
        if routine.stats.cache_misses:
            yield f"{name} had to be compiled"
        elif not routine._cache._cache_file._load_index():
            yield f"{name} is never reached"


if __name__ == "__main__":
    checking, command = sys.argv[1:2] == ["--check"], sys.argv[2:]
    if command:
        assert main(command) == 0
    else:
        with tempfile.TemporaryDirectory() as scratch:
            run_everything(Path(scratch))
    sys.exit(("\n".join(faults()) or 0) if checking else 0)
