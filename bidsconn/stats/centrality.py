"""Betweenness and eigenvector centrality."""

from __future__ import annotations

from math import sqrt

import numpy as np
from scipy.linalg.lapack import dstev

from bidsconn.base.compiled import jit
from bidsconn.stats.graph import Graph, aligned

# Paths whose lengths differ by less than this share are equally short.
_TIE = 1e-10
_LANCZOS_STEPS, _MOST_RESTARTS, _RESIDUAL = 20, 500, 1e-11
_SOURCES = 104  # searched from at once: so many stay in the processor's cache


def betweenness(graph: Graph) -> np.ndarray:
    """The share of the shortest paths between other regions that pass through each region.

    Parameters
    ----------
    graph : Graph

    Returns
    -------
    array of shape (n_regions,)
        The mean over all pairs of other regions, from 0 to 1. Equally short paths share their pair,
        and a pair that no path joins adds 0.

    References
    ----------
    Brandes (2001). A faster algorithm for betweenness centrality. Journal of Mathematical Sociology
    25, 163-177.

    Examples
    --------
    >>> betweenness(Graph.of(np.array([[0.0, 1, 0], [1, 0, 1], [0, 1, 0]])))
    array([0., 1., 0.])
    """
    if graph.weights is None:
        sums = _binary_betweenness(graph)
    else:
        distances = graph.distances
        is_used = 1 / graph.weights <= distances[tuple(graph.ends.T)] * (1 + _TIE)
        used = Graph(graph.size, graph.ends[is_used], graph.weights[is_used])
        starts, neighbours, weights = used.adjacency
        sums = _weighted_betweenness(
            starts, neighbours, 1 / weights, distances, distances.argsort()
        )
    return sums / max((graph.size - 1) * (graph.size - 2), 1)


def eigenvector_centrality(graph: Graph) -> np.ndarray:
    """The leading eigenvector of the weights: high in regions whose neighbours are high.

    Parameters
    ----------
    graph : Graph

    Returns
    -------
    array of shape (n_regions,)
        Not negative, and of length 1. In a disconnected graph it is 0 outside the component with
        the largest eigenvalue. Components that tie share it, as in the power method.

    Examples
    --------
    >>> eigenvector_centrality(Graph.of(np.ones((4, 4))))
    array([0.5, 0.5, 0.5, 0.5])
    """
    vector = _leading_vector(graph)
    # What is left in the other components is rounding, and must not pass for a value.
    return np.where((vector > 100 * _RESIDUAL) & (graph.degree > 0), vector, 0)


def _binary_betweenness(graph: Graph) -> np.ndarray:
    """Brandes's two passes, a step at a time, on arrays of regions by a block of sources."""
    size, (starts, neighbours, _) = graph.size, graph.adjacency
    sums, near = np.zeros(size), np.empty(size + 4, np.uint32)
    paths, per_path, flow = (aligned(size + 1, min(size, _SOURCES)) for _ in range(3))
    steps = np.empty(paths.shape, np.int16)
    for first in range(0, size, _SOURCES):
        sources = np.arange(first, min(first + _SOURCES, size))
        paths[:], per_path[:], steps[:], steps[:, : len(sources)] = 0, 0, 0, -1
        paths[sources, sources - first], steps[sources, sources - first] = 1, 0
        fronts, unseen = [np.zeros(size, bool)], np.ones(size, bool)
        fronts[0][sources] = True
        while fronts[-1].any():  # the regions that are so many steps from any of the sources
            _sum_neighbours(starts, neighbours, unseen, fronts[-1], paths, near, flow)
            fronts.append(np.empty(size, bool))
            _arrive(unseen, flow, len(fronts) - 1, steps, paths, fronts[-1])
        for level in range(len(fronts) - 2, 0, -1):
            front, beyond = fronts[level : level + 2]
            _sum_neighbours(starts, neighbours, front, beyond, per_path, near, flow)
            _depend(front, flow, level, steps, paths, per_path, sums)
    return sums


@jit
def _sum_neighbours(
    starts: np.ndarray,
    neighbours: np.ndarray,
    wanted: np.ndarray,
    counted: np.ndarray,
    rows: np.ndarray,
    near: np.ndarray,
    flow: np.ndarray,
) -> None:
    """Give each wanted region the sum of its counted neighbours' rows, four at a time."""
    for node in range(len(wanted)):
        if wanted[node]:
            count = np.uint32(0)
            for at in range(starts[node], starts[node + 1]):
                near[count] = other = neighbours[at]
                count = np.uint32(count + counted[other])
            near[count] = near[count + 1] = near[count + 2] = len(wanted)  # a row of zeros
            for source in range(flow.shape[1]):
                flow[node, source] = 0
            for at in range(0, count, 4):
                a, b, c, d = near[at], near[at + 1], near[at + 2], near[at + 3]
                for s in range(flow.shape[1]):
                    flow[node, s] += rows[a, s] + rows[b, s] + rows[c, s] + rows[d, s]


@jit
def _arrive(
    unseen: np.ndarray,
    flow: np.ndarray,
    level: int,
    steps: np.ndarray,
    paths: np.ndarray,
    front: np.ndarray,
) -> None:
    """Where paths flow in for the first time, record their length and their number."""
    for node in range(len(unseen)):
        found = left = False
        for source in range(flow.shape[1] * unseen[node]):
            is_new = (steps[node, source] < 0) & (flow[node, source] > 0)
            steps[node, source] += (level + 1) * is_new
            paths[node, source] += flow[node, source] * is_new
            found |= is_new
            left |= steps[node, source] < 0
        front[node], unseen[node] = found, left


@jit
def _depend(
    front: np.ndarray,
    flow: np.ndarray,
    level: int,
    steps: np.ndarray,
    paths: np.ndarray,
    per_path: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Credit the regions at one distance with the shares that flow back from beyond them."""
    for node in range(len(front)):
        total = 0.0
        for source in range(flow.shape[1] * front[node]):
            is_here, arriving = steps[node, source] == level, paths[node, source]
            share = 1 / arriving + flow[node, source]
            per_path[node, source] += share if is_here else 0.0
            total += arriving * flow[node, source] if is_here else 0.0
        sums[node] += total


@jit
def _weighted_betweenness(
    starts: np.ndarray,
    neighbours: np.ndarray,
    lengths: np.ndarray,
    distances: np.ndarray,
    orders: np.ndarray,
) -> np.ndarray:
    size = len(distances)
    sums = np.zeros(size)
    bounds, onward = np.zeros(size + 1, np.uint32), np.empty(len(neighbours) + 1, np.uint32)
    for source in range(size):
        row, count = distances[source], np.uint64(0)
        order = orders[source, : np.isfinite(row).sum()].astype(np.uint32)
        for done, node in enumerate(order):
            here = row[node]
            for at in range(starts[node], starts[node + 1]):
                onward[count] = other = neighbours[at]
                there = row[other]
                count += np.uint64((here < there) & (here + lengths[at] <= there * (1 + _TIE)))
            bounds[done + 1] = count
        # Shortest paths go on from the k-th nearest region to onward[bounds[k] : bounds[k + 1]].
        paths, per_path = np.zeros(size), np.empty(size)
        paths[source] = 1
        for place, node in enumerate(order):
            arriving = paths[node]
            for at in range(bounds[place], bounds[place + 1]):
                paths[onward[at]] += arriving
        for place in range(len(order) - 1, 0, -1):
            node, beyond = order[place], 0.0
            for at in range(bounds[place], bounds[place + 1]):
                beyond += per_path[onward[at]]
            per_path[node] = 1 / max(paths[node], 1) + beyond  # 0 if its edge was lost in rounding
            sums[node] += paths[node] * beyond
    return sums


def _leading_vector(graph: Graph) -> np.ndarray:
    """Restarted Lanczos iteration from a constant vector.

    SciPy's eigsh breaks ties between components at random, and is far slower on small graphs.
    """
    vector = np.ones(graph.size)
    basis = np.empty((_LANCZOS_STEPS + 1, graph.size))
    diagonal, beside = np.empty((2, _LANCZOS_STEPS))
    for _ in range(_MOST_RESTARTS):
        basis[0] = vector / np.sqrt(vector @ vector)
        steps = _lanczos(*graph.adjacency, basis, diagonal, beside)
        values, vectors, _ = dstev(diagonal[:steps], beside[: max(steps - 1, 1)])
        vector = vectors[:, -1] @ basis[:steps]
        if beside[steps - 1] * abs(vectors[-1, -1]) <= _RESIDUAL * values[-1]:
            break
    return np.abs(vector)


@jit
def _lanczos(
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    basis: np.ndarray,
    diagonal: np.ndarray,
    beside: np.ndarray,
) -> int:
    """Extend a basis from its first row, and give the size of the weights' tridiagonal form."""
    size = basis.shape[1]
    for step in range(len(diagonal)):
        for node in range(size):
            total = 0.0
            for at in range(starts[node], starts[node + 1]):
                total += weights[at] * basis[step, neighbours[at]]
            basis[step + 1, node] = total
        for turn in range(2 * step + 2):  # twice is enough to stay orthogonal
            earlier, overlap, rest = (2 * step + 1 - turn) % (step + 1), 0.0, 0.0
            for node in range(size):
                overlap += basis[step + 1, node] * basis[earlier, node]
            for node in range(size):
                basis[step + 1, node] -= overlap * basis[earlier, node]
                rest += basis[step + 1, node] * basis[step + 1, node]
            if turn == 0:
                diagonal[step] = overlap
        beside[step] = rest = sqrt(rest)
        if rest <= _RESIDUAL * diagonal[0]:
            break
        for node in range(size):
            basis[step + 1, node] /= rest
    return step + 1
