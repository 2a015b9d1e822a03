"""`coupling` at the paper's size, against loops over scipy.stats with as many permutations."""

import resource

import numpy as np
from scipy import stats

from benchmarks.timing import Row, show, timed
from bidsconn import Simulation, to_edges

PERMUTATIONS = 1000
PEER = "loops over scipy.stats"


def within_loop(sc, fc, labels):
    """Mean edge_r and roi_r under one relabelling."""
    values = []
    for weights, matrix in zip(sc, fc, strict=True):
        moved, linked = matrix[np.ix_(labels, labels)], weights > 0
        upper = np.triu(linked)
        functional = (np.abs(moved) * linked).sum(axis=1)
        values.append(
            (
                stats.pearsonr(weights[upper], moved[upper])[0],
                stats.pearsonr(weights.sum(axis=1), functional)[0],
            )
        )
    return np.mean(values, axis=0)


def across_loop(sc, fc, order):
    """across_roi_r under one permutation."""
    functional = [
        (np.abs(fc[other]) * (sc[own] > 0)).sum(axis=1) for own, other in enumerate(order)
    ]
    columns = zip(sc.sum(axis=1).T, np.transpose(functional), strict=True)
    return np.mean([stats.pearsonr(x, y)[0] for x, y in columns])


def rows():
    Simulation(8, 12).cohort(nprocs=1).run("coupling", permutations=19)
    cohort = Simulation(55, 625, 210).cohort(nprocs=1, covariates="none")
    sc, fc = np.array(list(cohort.sc)), np.array(list(cohort.fc))
    result, seconds = timed(lambda: cohort.run("coupling", permutations=PERMUTATIONS))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    within, within_seconds = timed(lambda: within_loop(sc, fc, np.arange(625)), 2)
    across, across_seconds = timed(lambda: across_loop(sc, fc, np.arange(55)), 2)
    rho = to_edges(result.matrices["rho"])
    tested = np.flatnonzero(~np.isnan(rho))
    x, y = cohort.sc.edges[:, tested], cohort.fc.edges[:, tested]
    some, edge_seconds = timed(lambda: [stats.spearmanr(x[:, k], y[:, k])[0] for k in range(500)])
    x, y = stats.rankdata(x, axis=0), stats.rankdata(y, axis=0)
    _, array_seconds = timed(lambda: stats.pearsonr(x, y[::-1], axis=0), 2)

    ours = [result.summary[key] for key in ("edge_r", "roi_r", "across_roi_r")]
    error = np.abs(np.r_[ours, rho[tested[:500]]] - np.r_[within, across, some]).max()
    assert error < 1e-5
    work, regions = "`coupling`, 55 people, 625 regions", within_seconds + across_seconds
    looped = PERMUTATIONS * (regions + edge_seconds / 500 * len(tested))
    note = f"one permutation and 500 edges timed, and scaled; agrees to {error:.0e}"
    note += ". Within people the peer relabels regions, where ours flips one mean matrix"
    yield Row(work, seconds, PEER, looped, 50, megabytes, note)
    arrays = PERMUTATIONS * (regions + array_seconds)
    note = "the same, with all edges ranked once and given to one pearsonr call; scaled"
    yield Row(work, seconds, "vectorised scipy.stats", arrays, note=note)


if __name__ == "__main__":
    show(rows())
