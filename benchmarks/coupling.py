"""`coupling` across people at the paper's size, beside vectorised SciPy with the same draws."""

from unittest.mock import patch

import numpy as np
from scipy import stats

from benchmarks.timing import Row, show, timed
from bidsconn import Context, Simulation, to_edges
from bidsconn.stats import Design, dependence
from bidsconn.stats.wiring import OwnWiring
from bidsconn_plugins.coupling.across import coupling_across_people

PEOPLE, REGIONS, PERMUTATIONS = 55, 625, 1000


def ours(fc, sc):
    """The result, and the (draws, edges) of each round that the edge tests really made."""
    rounds, products = [], dependence.permuted_products

    def counted(x, y, orders):
        rounds.append((len(orders), x.shape[1]))
        return products(x, y, orders)

    with patch.object(dependence, "permuted_products", counted):
        return coupling_across_people(fc, sc, wiring=OwnWiring()), rounds


def peer_regions(fc, sc, orders):
    """Each region's correlation under each order, with FC permuted before it is masked."""
    masks, sizes = (sc != 0).astype(np.float32), np.abs(fc).astype(np.float32)
    sums = [[*map(np.vecdot, masks, (sizes[other] for other in order))] for order in orders]
    return stats.pearsonr(sc.sum(axis=2)[None], np.array(sums), axis=1).statistic


def peer_edges(fc, sc, orders, rounds):
    """Spearman's correlations, and as many draws for as many edges as in `rounds`."""
    x, y = (stats.zscore(stats.rankdata(side, axis=0)).astype(np.float32) for side in (sc, fc))
    for draws, edges in rounds:
        some_x, some_y = x[:, :edges].copy(), y[:, :edges].copy()
        np.einsum("pe,dpe->de", some_x, some_y[orders[:draws]])
    return (x * y).mean(axis=0)


def rows():
    truth = Simulation(PEOPLE, REGIONS, 210)
    sc = np.array([truth.sc(person) for person in range(PEOPLE)])
    fc = np.array([np.corrcoef(truth.series(person).T) for person in range(PEOPLE)])
    edges = [np.ascontiguousarray(to_edges(side)) for side in (fc, sc)]
    (found, rounds), seconds = timed(lambda: ours(*edges), 2)

    drawn = Design(PEOPLE).permutations(PERMUTATIONS, Context().rng("people"))
    r, region_seconds = timed(lambda: peer_regions(fc, sc, np.r_[[np.arange(PEOPLE)], drawn]))
    tested = ~np.isnan(found.edge_rho)
    sides = [side.compress(tested, axis=1) for side in edges]
    rho, edge_seconds = timed(lambda: peer_edges(*sides, drawn, rounds))
    np.testing.assert_allclose(found.edge_rho[tested], rho, atol=1e-5)
    np.testing.assert_allclose(
        [found.region_r, found.region_null], [r[0], r[1:].mean(0)], atol=1e-5
    )
    yield Row(
        f"`coupling` across people, {PEOPLE} × {REGIONS}",
        seconds,
        "vectorised SciPy",
        region_seconds + edge_seconds,
        note="Regions and edges. The peer makes only our draws, and no p-values. Equal to 1e-5.",
    )


if __name__ == "__main__":
    show(rows())
