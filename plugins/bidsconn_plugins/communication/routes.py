"""Signals that take one route through a graph. `costs` is symmetric, and infinite off its edges."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bidsconn import jit

# Path lengths that agree this closely are a tie.
TIE = 1e-12
# In the place of the one edge that begins a shortest path.
NO_EDGE, SEVERAL_EDGES = -1, -2


class Nearness(NamedTuple):
    """For each target, the regions from the nearest to the farthest; and each region's place there.

    These have the shapes (targets, 1 + regions), ending in -1, and (regions, targets).
    """

    order: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, distances: np.ndarray) -> Nearness:
        """From the (n_regions, n_regions) Euclidean distances."""
        size, order = len(distances), distances.argsort(axis=1, kind="stable")
        places = np.empty((size, size), np.int16)  # small integers are compared many at a time
        places[order, np.arange(size)[:, None]] = np.arange(size)
        return cls(np.c_[order, np.full(size, -1)], places)


def edge_costs(weights: np.ndarray) -> np.ndarray:
    """Turn weights into costs.

    Parameters
    ----------
    weights : array of shape (n_regions, n_regions)
        SC: symmetric, never negative, and with a zero diagonal.

    Returns
    -------
    array of shape (n_regions, n_regions)
        1 / weight, and infinite where there is no edge.
    """
    with np.errstate(divide="ignore"):
        return 1 / np.abs(weights)  # -0.0 is no edge either


def search_information(weights: np.ndarray, costs: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Give the bits that a random walker needs to follow a shortest path.

    Paths that tie all count, so that the order of the regions does not matter.

    Parameters
    ----------
    weights : array of shape (n_regions, n_regions)
        SC: symmetric, never negative, and with a zero diagonal.
    costs : array of shape (n_regions, n_regions)
        The cost of each edge, as from `edge_costs`.
    lengths : array of shape (n_regions, n_regions)
        Those of the shortest paths under `costs`, from `bidsconn.stats.graph.shortest_paths`.

    Returns
    -------
    array of shape (n_regions, n_regions)
        −log₂ of the chance of taking a shortest path from row to column.

    References
    ----------
    Goñi et al. (2014). Resting-brain functional connectivity predicted by analytic measures of
    network communication. PNAS, 111, 833-838.
    """
    # Only an edge that is itself a shortest path can lie on one.
    size = len(weights)
    rows, columns = np.divmod(np.flatnonzero((weights > 0) & (costs <= lengths * (1 + TIE))), size)
    edges = np.searchsorted(rows, np.arange(size + 1)), columns, costs[rows, columns]
    steps = weights[rows, columns] / weights.sum(axis=1)[rows]
    first_edges, chances = np.full((size, size), NO_EDGE, np.int32), np.eye(size)
    _add_chances(*edges, steps, lengths, _nearest_first(lengths), first_edges, chances)
    with np.errstate(divide="ignore"):
        return -np.log2(chances.T)


def _nearest_first(lengths: np.ndarray) -> np.ndarray:
    """``lengths.argsort()`` but for near ties, in a quarter of the time.

    The bits of positive floats sort as integers do, and their lowest can carry the column.
    """
    low = (1 << len(lengths).bit_length()) - 1
    keys = np.ascontiguousarray(lengths, float).view(np.int64) & ~low | np.arange(len(lengths))
    keys.sort()
    return keys & low


def navigation_lengths(costs: np.ndarray, distances: np.ndarray | Nearness) -> np.ndarray:
    """Route greedily: always step to the neighbour that is nearest in space to the target.

    Parameters
    ----------
    costs : array of shape (n_regions, n_regions)
        The cost of each edge, as from `edge_costs`.
    distances : array of shape (n_regions, n_regions), or Nearness
        The Euclidean distances between regions. Many people can share their `Nearness`.

    Returns
    -------
    array of shape (n_regions, n_regions)
        The cost of the route from row to column; infinite where it leads in a circle.

    References
    ----------
    Seguin, van den Heuvel and Zalesky (2018). Navigation of brain networks. PNAS, 115, 6297-6302.
    """
    order, places = distances if isinstance(distances, Nearness) else Nearness.of(distances)
    size = len(costs)
    least = np.full((size, size), size, np.int16)
    _lower_to_neighbours(np.flatnonzero(costs < np.inf), places, least)
    hops = order.take(least.T + (size + 1) * np.arange(size)[:, None])
    totals = np.eye(size) - 1
    _add_routes(hops, np.ascontiguousarray(costs, float), np.empty(size, np.int64), totals)
    return totals.T


@jit
def _add_chances(
    starts: np.ndarray,
    neighbours: np.ndarray,
    costs: np.ndarray,
    steps: np.ndarray,
    lengths: np.ndarray,
    nearest_first: np.ndarray,
    first_edges: np.ndarray,
    chances: np.ndarray,
) -> None:
    """Per target and source, the chance of staying on shortest paths; nearer sources come first.

    Mostly one edge alone begins such a path. Those are found first, for all targets at once.
    """
    size = len(lengths)
    for node in range(size):
        for edge in range(starts[node], starts[node + 1]):
            other, cost = neighbours[edge], costs[edge]
            for target in range(size):
                known = first_edges[node, target]
                found = edge if known == NO_EDGE else SEVERAL_EDGES
                begins = cost + lengths[other, target] <= lengths[node, target] * (1 + TIE)
                first_edges[node, target] = found if begins else known
    for target in range(size):
        for place in range(1, size):
            node = nearest_first[target, place]
            edge = first_edges[node, target]
            if edge >= 0:
                chances[target, node] = steps[edge] * chances[target, neighbours[edge]]
                continue
            for edge in range(starts[node], starts[node + 1]):
                other = neighbours[edge]
                if costs[edge] + lengths[target, other] <= lengths[target, node] * (1 + TIE):
                    chances[target, node] += steps[edge] * chances[target, other]


@jit
def _lower_to_neighbours(links: np.ndarray, places: np.ndarray, least: np.ndarray) -> None:
    """Per region and target, the least place among its neighbours. `links` are flat positions."""
    size = len(places)
    for link in range(len(links)):
        node, other = links[link] // size, links[link] % size
        for target in range(size):
            known, onward = least[node, target], places[other, target]
            least[node, target] = onward if onward < known else known


@jit
def _add_routes(hops: np.ndarray, costs: np.ndarray, trail: np.ndarray, totals: np.ndarray) -> None:
    """Per target and source, the cost of following `hops`. `totals` is negative until visited."""
    for target in range(len(costs)):
        for source in range(len(costs)):
            node, depth = source, 0
            while totals[target, node] < 0:
                totals[target, node] = np.inf  # stands if the walk comes back, or cannot leave
                if hops[target, node] >= 0:
                    trail[depth] = node
                    node = hops[target, node]
                    depth += 1
            while depth:
                depth -= 1
                before = trail[depth]
                totals[target, before] = costs[before, node] + totals[target, node]
                node = before
