"""The six measures of communication beside netneurotools."""

import numpy as np
from netneurotools import metrics

from benchmarks.timing import Row, show, timed
from bidsconn import Simulation
from bidsconn.stats.graph import shortest_paths
from bidsconn_plugins.communication import FLOW_TIME, routes, walks

REGIONS = 400


def comparisons(weights, distances):
    """Per measure, our function and the peer's."""
    costs = routes.edge_costs(weights)
    sparse_costs = np.where(weights > 0, costs, 0)
    return {
        "Communicability": (
            lambda: walks.communicability(weights),
            lambda: metrics.communicability_wei(weights),
        ),
        "Shortest paths": (
            lambda: shortest_paths(costs),
            lambda: metrics.distance_wei_floyd(sparse_costs)[0],
        ),
        "Search information": (
            lambda: routes.search_information(weights, costs, shortest_paths(costs)),
            lambda: metrics.search_information(weights, sparse_costs),
        ),
        "Navigation": (
            lambda: routes.navigation_lengths(np.where(weights > 0, distances, np.inf), distances),
            lambda: metrics.navigation_wu(distances, weights)[2],
        ),
        "First-passage time": (
            lambda: walks.first_passage_times(weights),
            lambda: metrics.mean_first_passage_time(weights),
        ),
        "Flow graph": (
            lambda: walks.flow_graph(weights, FLOW_TIME),
            lambda: metrics.flow_graph(weights, t=FLOW_TIME),
        ),
    }


def rows():
    simulation, seconds = Simulation(regions=REGIONS), {}
    for name, (ours, peer) in comparisons(simulation.sc(0), simulation.atlas.distances).items():
        found, our_seconds = timed(ours, 3)
        expected, peer_seconds = timed(peer)
        if peer_seconds < 2:  # so that no first call's set-up counts
            peer_seconds = timed(peer)[1]
        compared = ~np.isnan(expected)
        np.testing.assert_allclose(found[compared], expected[compared], rtol=1e-6, atol=1e-12)
        seconds[name] = our_seconds, peer_seconds
    ratios = {name: peer / ours for name, (ours, peer) in seconds.items()}
    least, most = min(ratios, key=ratios.get), max(ratios, key=ratios.get)
    ours, peer = np.sum(list(seconds.values()), axis=0)
    note = (
        f"Equal to 1e-6. The least single ratio is {ratios[least]:.1f}x ({least.lower()}), and the "
        f"largest {ratios[most]:.0f}x ({most.lower()})."
    )
    yield Row(
        f"Six communication measures, {REGIONS} regions", ours, "netneurotools", peer, note=note
    )


if __name__ == "__main__":
    show(rows())
