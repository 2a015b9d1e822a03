"""HSIC's permutation test, against hyppo."""

import numpy as np

from benchmarks.timing import Row, show, timed
from bidsconn import Context, Simulation
from bidsconn.stats import Design, PermutationTest
from bidsconn.stats.dependence import hsic
from bidsconn_plugins.independence.kernels import gaussian_kernel

PEOPLE, DRAWS = 55, 10_000


def rows():
    from hyppo.independence import Dcorr

    cohort = Simulation(PEOPLE, 40).cohort(nprocs=1)
    # With FC out of order, the p-values to compare are not the smallest possible.
    x, y = (gaussian_kernel(e @ e.T) for e in (cohort.sc.edges, cohort.fc.edges[::-1]))
    # hyppo's Hsic is its Dcorr on 1 - kernel. Called so, it spares building the kernels.
    peer = Dcorr(compute_distance=None)
    peer.test(1 - x, 1 - y, reps=1000, auto=False)  # so that its compiling does not count
    theirs, peer_seconds = timed(
        lambda: peer.test(1 - x, 1 - y, reps=DRAWS, auto=False, random_state=0)
    )

    def every_draw():
        orders = Design(PEOPLE).permutations(DRAWS, Context().rng("people"))
        return PermutationTest.of(hsic(x, y)(np.r_[[np.arange(PEOPLE)], orders])[:, 0])

    ours, seconds = timed(every_draw, 3)
    error = abs(ours.value - theirs.stat)
    assert error < 1e-5 and abs(ours.p - theirs.pvalue) < 0.03
    note = f"both given the kernels, and neither stops early; HSIC agrees to {error:.0e}"
    work = f"HSIC test, {PEOPLE} people, {DRAWS:,} permutations"
    yield Row(work, seconds, "hyppo", peer_seconds, note=note)


if __name__ == "__main__":
    show(rows())
