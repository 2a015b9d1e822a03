"""The spectral templates program, by its own solver and by CVXPY."""

from unittest.mock import patch

import numpy as np

from benchmarks.adhd200 import adhd200_cohort
from benchmarks.timing import Row, show, timed
from bidsconn_plugins.deconvolution import convex
from bidsconn_plugins.deconvolution.templates import spectral_templates


def rows():
    person = adhd200_cohort(nprocs=1).take([0])[0]
    covariance, dof, regions = person.covariance, person.dof, person.regions

    def solve(solver):
        fit = spectral_templates(covariance, dof, regions=regions, solver=solver, threshold=False)
        return fit.largest * fit.network

    ours, seconds = timed(lambda: solve("auto"), 5)
    # SCS gets CVXPY's default tolerance, so that it is no more precise than it needs to be.
    with patch.object(convex, "ACCURACY", 1e-5):
        theirs, peer_seconds = timed(lambda: solve("cvxpy"))
    gap = np.abs(ours - theirs).max() / ours.max()
    assert gap < 1e-4
    note = f"Both find the least ε, then the network; weights agree to {gap:.0e} of the largest"
    work = "`templates`, one participant of ADHD-200, 116 regions"
    yield Row(work, seconds, "CVXPY with SCS", peer_seconds, note=note)


if __name__ == "__main__":
    show(rows())
