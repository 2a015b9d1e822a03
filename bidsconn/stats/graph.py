"""Metrics of undirected graphs, quick enough to run under every permutation.

A graph is a symmetric matrix whose positive entries off the diagonal are its edges.
"""

from __future__ import annotations

import numpy as np

from bidsconn.compiled import jit
from bidsconn.model.edges import to_edges, to_matrix

METRICS = ("degree", "clustering", "closeness", "local_efficiency")


def strongest(matrix: np.ndarray, density: float) -> np.ndarray:
    """Keep the largest positive weights, as many as `density` of all pairs; the rest become 0.

    Edges that tie with the last are all kept, so that the order of the regions does not matter.
    A graph that is already sparser keeps all its edges.
    """
    edges = to_edges(matrix)
    dropped = len(edges) - max(1, round(density * len(edges)))
    cutoff = np.partition(edges, dropped)[dropped]
    return to_matrix(np.where((edges >= cutoff) & (edges > 0), edges, 0))


def node_metrics(graph: np.ndarray, *, weighted: bool = False) -> np.ndarray:
    """The four `METRICS` of every region, shape (4, regions). They are binary unless `weighted`.

    Binary: the number of neighbours; the share of their pairs that are linked; the inverse of the
    mean number of steps to other regions; the mean inverse distance among the neighbours, through
    neighbours alone. Where the graph falls apart, closeness is taken over the regions that can be
    reached and multiplied by their share.

    Weighted: the summed weight; clustering and local efficiency on cube roots of the weights, as
    the Brain Connectivity Toolbox has them; closeness with lengths of 1 / weight. All four are
    proportional to the weights, so bring graphs to one scale before comparing them.
    """
    linked = np.ascontiguousarray(graph > 0)
    np.fill_diagonal(linked, False)
    if not weighted:
        return _binary_metrics(linked)
    weights = np.ascontiguousarray(np.where(linked, graph, 0), float)
    roots, degree = np.cbrt(weights), linked.sum(axis=1)
    pairs = np.maximum(degree * (degree - 1), 1)
    with np.errstate(divide="ignore"):
        distances = shortest_paths(1 / weights)
    finite = np.isfinite(distances)
    reached, total = finite.sum(axis=1) - 1, distances.sum(axis=1, where=finite)
    return np.array(
        [
            weights.sum(axis=1),
            (roots @ roots * roots).sum(axis=1) / pairs,
            reached**2 / ((len(graph) - 1) * np.where(reached, total, 1)),
            _neighbour_efficiency(roots) / pairs,
        ]
    )


def shortest_paths(lengths: np.ndarray) -> np.ndarray:
    """The weighted length of the shortest path between all pairs; infinite where there is none.

    `lengths` is symmetric. An entry that is infinite or not positive is no edge.
    """
    distances = _relax(np.ascontiguousarray(np.where(lengths > 0, lengths, np.inf), float))
    return np.minimum(distances, distances.T)


@jit
def _relax(lengths: np.ndarray) -> np.ndarray:
    """Bellman-Ford on whole rows: a region is as far as its best neighbour, plus the edge.

    An edge is passed over once a shorter way round it is known, which in a connectome soon holds
    for most, and while its far end has learnt nothing new.
    """
    size = len(lengths)
    distances = lengths.copy()
    for node in range(size):
        distances[node, node] = 0
    changed, visited = np.zeros(size, np.int64), np.zeros(size, np.int64)
    clock, sweep, settled = 0, 0, False
    while not settled:
        settled, sweep = True, sweep + 1
        for step in range(size):
            node = step if sweep % 2 else size - 1 - step
            row, edges, since, shortened = distances[node], lengths[node], visited[node], 0
            for other in range(size):
                length = edges[other]
                if (length <= row[other]) & (length < np.inf) & (changed[other] >= since):
                    onward = distances[other]
                    for target in range(size):
                        through, known = length + onward[target], row[target]
                        shortened += through < known
                        row[target] = through if through < known else known
            clock += 1
            visited[node] = clock
            if shortened:
                changed[node], settled = clock, False
    return distances


@jit
def _neighbour_efficiency(roots: np.ndarray) -> np.ndarray:
    """Per region, the sum over pairs of neighbours of their links to it over their distance."""
    sums = np.zeros(len(roots))
    for node in range(len(roots)):
        near = np.nonzero(roots[node])[0]
        lengths = np.empty((len(near), len(near)))
        for a in range(len(near)):
            for b in range(len(near)):
                lengths[a, b] = 1 / abs(roots[near[a], near[b]])
        distances = _relax(lengths)
        for a in range(len(near)):
            for b in range(a):
                sums[node] += 2 * roots[node, near[a]] * roots[node, near[b]] / distances[a, b]
    return sums


@jit
def _binary_metrics(linked: np.ndarray) -> np.ndarray:
    size = len(linked)
    metrics = np.zeros((4, size))
    everyone = np.arange(size).astype(np.uint32)
    neighbours, degrees = np.empty((size, size + 1), np.uint32), np.empty(size, np.int64)
    _list_neighbours(linked, everyone, neighbours, degrees)
    sums, reach = np.empty((3, size)), np.empty((2, size), np.uint64)
    _search(neighbours, degrees, size, reach, sums)
    for node in range(size):
        metrics[0, node] = degrees[node]
        if degrees[node]:
            metrics[2, node] = sums[0, node] ** 2 / ((size - 1) * sums[1, node])
    local, local_degrees = np.empty_like(neighbours), np.empty_like(degrees)
    for node in range(size):
        count = degrees[node]
        if count > 1:
            _list_neighbours(linked, neighbours[node, :count], local, local_degrees)
            _search(local, local_degrees, count, reach, sums)
            metrics[1, node] = local_degrees[:count].sum() / (count * (count - 1))
            metrics[3, node] = sums[2, :count].sum() / (count * (count - 1))
    return metrics


@jit
def _list_neighbours(
    linked: np.ndarray, nodes: np.ndarray, neighbours: np.ndarray, degrees: np.ndarray
) -> None:
    """Write the adjacency lists of the subgraph on `nodes`, numbered by their places in it."""
    for a in range(len(nodes)):
        row, count = nodes[a], np.uint64(0)
        for b in range(len(nodes)):
            neighbours[a, count] = b
            count += np.uint64(linked[row, nodes[b]])
        degrees[a] = count


@jit
def _search(
    neighbours: np.ndarray, degrees: np.ndarray, size: int, reach: np.ndarray, sums: np.ndarray
) -> None:
    """Search breadth first from 64 sources at a time, each a bit of one word per node.

    Writes to `sums` how many others each node reaches, and the sums of distance and its inverse.
    """
    one = np.uint64(1)
    sums[:, :size] = 0
    for first in range(0, size, 64):
        sources = min(64, size - first)
        complete = ~np.uint64(0) >> np.uint64(64 - sources)
        reach[0, :size] = 0
        for bit in range(sources):
            reach[0, first + bit] = one << np.uint64(bit)
        steps, growing = 0, True
        while growing:
            old, new = steps & 1, ~steps & 1
            steps, growing = steps + 1, False
            inverse = 1 / steps
            for node in range(size):
                before = after = reach[old, node]
                if before != complete:
                    for edge in range(degrees[node]):
                        after |= reach[old, neighbours[node, edge]]
                    found = _count_bits(after ^ before)
                    sums[0, node] += found
                    sums[1, node] += found * steps
                    sums[2, node] += found * inverse
                    growing |= found > 0
                reach[new, node] = after


@jit
def _count_bits(word: np.uint64) -> int:
    """LLVM compiles this loop to one instruction."""
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count
