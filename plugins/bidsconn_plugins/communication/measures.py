"""The models of communication as SC: symmetric, larger where stronger, and 0 where cut off."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from bidsconn import Regions, Skip
from bidsconn.stats.graph import shortest_paths
from bidsconn_plugins.communication import FlowOptions, routes, walks


class Network:
    """One SC matrix, scaled to a mean summed weight of 1 so that its unit does not matter."""

    def __init__(self, sc: np.ndarray) -> None:
        if sc.min() < 0:
            remedy = "Give --sc-measure a weight that is never negative."
            raise Skip("communication is not defined on SC with negative weights", remedy)
        self.weights = np.ascontiguousarray(sc / (sc.sum() / len(sc) or 1), float)

    @cached_property
    def spectrum(self) -> walks.Spectrum:
        """The eigenvalues and eigenmodes of the normalised Laplacian."""
        return walks.laplacian_spectrum(self.weights)

    @cached_property
    def _costs(self) -> np.ndarray:
        return routes.edge_costs(self.weights)

    @cached_property
    def _lengths(self) -> np.ndarray:
        return shortest_paths(self._costs)

    def communicability(self, spectrum: walks.Spectrum | None = None) -> np.ndarray:
        """The weighted sum of all walks."""
        return walks.communicability(self.weights, spectrum)

    def joint_strength(self) -> np.ndarray:
        """The harmonic mean of two regions' summed weights, which knows nothing of routes."""
        with np.errstate(divide="ignore"):
            inverse = 1 / self.weights.sum(axis=1)
        return _reciprocal(np.add.outer(inverse, inverse) / 2)

    def shortest_path(self) -> np.ndarray:
        """1 / the length of the shortest path."""
        return _reciprocal(self._lengths)

    def search_information(self) -> np.ndarray:
        """1 / (1 + the mean bits of the two directions). A lone pair of regions needs no bits."""
        bits = routes.search_information(self.weights, self._costs, self._lengths)
        return _reciprocal(1 + (bits + bits.T) / 2)

    def navigation(self, distances: np.ndarray | routes.Nearness) -> np.ndarray:
        """The mean over the two directions of 1 / the route's length; either may fail alone."""
        efficiency = _reciprocal(routes.navigation_lengths(self._costs, distances))
        return (efficiency + efficiency.T) / 2

    def first_passage(self, spectrum: walks.Spectrum | None = None) -> np.ndarray:
        """1 / the mean time of the two directions."""
        times = walks.first_passage_times(self.weights, spectrum)
        return _reciprocal((times + times.T) / 2)

    def flow_graph(self, time: float, spectrum: walks.Spectrum | None = None) -> np.ndarray:
        """The flow between different regions."""
        flow = walks.flow_graph(self.weights, time, spectrum)
        np.fill_diagonal(flow, 0)
        return flow


def communicability(sc: np.ndarray) -> np.ndarray:
    """See `Network.communicability`."""
    return Network(sc).communicability()


def shortestpath(sc: np.ndarray) -> np.ndarray:
    """See `Network.shortest_path`."""
    return Network(sc).shortest_path()


def searchinformation(sc: np.ndarray) -> np.ndarray:
    """See `Network.search_information`."""
    return Network(sc).search_information()


def navigation(sc: np.ndarray, regions: Regions) -> np.ndarray:
    """See `Network.navigation`."""
    if regions.distances is None:
        remedy = "Add x, y and z to the region table."
        raise Skip("navigation needs the coordinates of every region", remedy)
    return Network(sc).navigation(regions.distances)


def firstpassage(sc: np.ndarray) -> np.ndarray:
    """See `Network.first_passage`."""
    return Network(sc).first_passage()


def flowgraph(sc: np.ndarray, options: FlowOptions) -> np.ndarray:
    """See `Network.flow_graph`."""
    return Network(sc).flow_graph(options.time)


def _reciprocal(costs: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        strengths = 1 / costs  # only the diagonal costs nothing
    np.fill_diagonal(strengths, 0)
    return strengths
