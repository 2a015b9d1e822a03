"""Signals that take one route through a graph. `costs` is symmetric, and infinite off its edges."""

from __future__ import annotations

import numpy as np

from bidsconn import jit

# Path lengths that agree this closely are a tie.
TIE = 1e-12


def edge_costs(weights: np.ndarray) -> np.ndarray:
    """1 / weight, and infinite where there is no edge."""
    return np.divide(1, weights, out=np.full(weights.shape, np.inf), where=weights > 0)


def search_information(weights: np.ndarray, costs: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """−log₂ of the chance that a random walker follows a shortest path from row to column.

    `lengths` are those of the shortest paths under `costs`. Paths that tie all count, so that
    the order of the regions does not matter.
    """
    # Only an edge that is itself a shortest path can lie on one.
    rows, columns = np.nonzero((weights > 0) & (costs <= lengths * (1 + TIE)))
    starts = np.searchsorted(rows, np.arange(len(weights) + 1))
    steps = weights[rows, columns] / weights.sum(axis=1)[rows]
    chances = _follow(
        starts, columns.copy(), costs[rows, columns], steps, lengths, lengths.argsort()
    )
    with np.errstate(divide="ignore"):
        return -np.log2(chances.T)


def navigation_lengths(costs: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """The cost from row to column of always stepping to the neighbour nearest to the target.

    It is infinite where that leads in a circle (Seguin et al. 2018).
    """
    size = len(costs)
    nearest_first = distances.argsort(axis=1, kind="stable")
    ranks = np.empty((size, size), np.int16)  # small integers are compared many at a time
    ranks[nearest_first, np.arange(size)[:, None]] = np.arange(size)
    places = _least_ranks(costs, ranks).T
    hops = np.take_along_axis(np.c_[nearest_first, np.full(size, -1)], places, axis=1)
    return _add_up(np.ascontiguousarray(hops), costs).T


@jit
def _follow(
    starts: np.ndarray,
    neighbours: np.ndarray,
    costs: np.ndarray,
    steps: np.ndarray,
    lengths: np.ndarray,
    nearest_first: np.ndarray,
) -> np.ndarray:
    """Per target and source, the chance of staying on shortest paths; nearer sources come first."""
    chances = np.zeros(lengths.shape)
    for target in range(len(lengths)):
        chance, left = chances[target], lengths[target]
        chance[target] = 1
        for node in nearest_first[target, 1:]:
            bound, total = left[node] * (1 + TIE), 0.0
            for edge in range(starts[node], starts[node + 1]):
                other = neighbours[edge]
                total += (costs[edge] + left[other] <= bound) * steps[edge] * chance[other]
            chance[node] = total
    return chances


@jit
def _least_ranks(costs: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Per region and target, the least rank among its neighbours; `size` if it has none."""
    size = len(costs)
    least = np.full((size, size), size, np.int16)
    for node in range(size):
        row = least[node]
        for other in range(size):
            if costs[node, other] < np.inf:
                onward = ranks[other]
                for target in range(size):
                    row[target] = min(row[target], onward[target])
    return least


@jit
def _add_up(hops: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Per target and source, the cost of following `hops`. Each region is walked from once."""
    size = len(costs)
    totals, trail = np.full((size, size), -1.0), np.empty(size, np.int64)
    for target in range(size):
        total, hop = totals[target], hops[target]
        total[target] = 0
        for source in range(size):
            node, depth = source, 0
            while total[node] < 0:
                total[node] = np.inf  # stands if the walk comes back here, or cannot leave
                if hop[node] >= 0:
                    trail[depth] = node
                    node, depth = hop[node], depth + 1
            for place in range(depth - 1, -1, -1):
                node = trail[place]
                total[node] = costs[node, hop[node]] + total[hop[node]]
    return totals
