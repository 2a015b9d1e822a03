"""The measures of communication beside netneurotools, and the analysis at the paper's size."""

import numpy as np
from netneurotools import metrics

from benchmarks.timing import Row, show, timed
from bidsconn import Simulation
from bidsconn.stats.graph import shortest_paths
from bidsconn_plugins.communication import FLOW_TIME, routes, walks

# Above this size, the peer's navigation is run from a few regions alone.
WHOLE_NAVIGATION = 100
SOURCES = 8


class FirstSources(np.ndarray):
    """Distances whose length is short when first asked for, which ends the peer's outer loop."""

    asked = False

    def __len__(self):
        first, self.asked = not self.asked, True
        return SOURCES if first else self.shape[0]

    def __getitem__(self, key):
        return self.plain[key]


def peer_navigation(weights, distances):
    """Its route lengths, NaN from the sources that were left out."""
    if len(weights) <= WHOLE_NAVIGATION:
        return metrics.navigation_wu(distances, weights)[2]
    shortened = distances.view(FirstSources)
    shortened.plain = distances
    lengths = np.asarray(metrics.navigation_wu(shortened, weights)[2])
    lengths[SOURCES:] = np.nan
    return lengths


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
            lambda: peer_navigation(weights, distances),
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


def measure_rows(size):
    simulation = Simulation(regions=size)
    repeats = {100: 7, 400: 2}.get(size, 1)
    for name, (ours, peer) in comparisons(simulation.sc(0), simulation.atlas.distances).items():
        found, seconds = timed(ours, repeats + 1)
        expected, peer_seconds = timed(peer, repeats)
        compared = ~np.isnan(expected)
        np.testing.assert_allclose(found[compared], expected[compared], rtol=1e-6, atol=1e-12)
        note = "equal to 1e-6"
        if name == "Navigation" and size > WHOLE_NAVIGATION:
            peer_seconds *= size / SOURCES
            note += f"; peer scaled from {SOURCES} sources"
        yield Row(f"{name}, {size:,} regions", seconds, "netneurotools", peer_seconds, 2, note=note)


def rows():
    for size in (100, 400, 1000):
        yield from measure_rows(size)
    cohort = Simulation(subjects=55, regions=625, volumes=210).cohort(nprocs=1)
    yield Row(
        "communication, 55 people, 625 regions", timed(lambda: cohort.run("communication"))[1]
    )


if __name__ == "__main__":
    show(rows())
