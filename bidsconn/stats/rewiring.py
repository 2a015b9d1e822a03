"""Random graphs in which every region keeps its degree."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bidsconn.base.compiled import jit
from bidsconn.stats.graph import Graph

FIRST_SWAPS, FURTHER_SWAPS = 10, 2


def rewired(graph: Graph, count: int, rng: np.random.Generator) -> Iterator[Graph]:
    """Draw graphs with the same degrees, by swapping the ends of pairs of edges.

    Ten swaps per edge are tried before the first graph, and two more before each next one. A swap
    that would make a loop or a double edge counts as tried, so that in the long run all graphs are
    equally likely. They need not be connected.

    Parameters
    ----------
    graph : Graph
        If it is weighted, its weights are dealt to the new edges at random.
    count : int
        The number of graphs.
    rng : numpy.random.Generator

    Returns
    -------
    iterator of Graph

    References
    ----------
    Maslov and Sneppen (2002). Specificity and stability in topology of protein networks. Science
    296, 910-913.

    Examples
    --------
    >>> ring = Graph.of(np.roll(np.eye(6), 1, 0) + np.roll(np.eye(6), -1, 0))
    >>> next(rewired(ring, 1, np.random.default_rng(0))).degree
    array([2, 2, 2, 2, 2, 2])
    """
    stubs = graph.ends.ravel().copy()
    linked = np.eye(graph.size, dtype=bool)
    linked[tuple(graph.ends.T.astype(int))] = True
    linked |= linked.T
    for number in range(count):
        swaps = len(graph.ends) * (FURTHER_SWAPS if number else FIRST_SWAPS)
        _swap(stubs, linked, rng.bit_generator.random_raw(swaps))
        weights = None if graph.weights is None else rng.permutation(graph.weights)
        yield Graph(graph.size, stubs.reshape(-1, 2).copy(), weights)


@jit
def _swap(stubs: np.ndarray, linked: np.ndarray, draws: np.ndarray) -> None:
    """Turn a-b and c-d into a-d and c-b, in place. Each half of a 64-bit draw picks an edge's end.

    About half of the swaps fail, at random, so a branch on that would double the time.
    """
    count, one, half = np.uint64(len(stubs)), np.uint64(1), np.uint64(32)
    for draw in draws:
        first, second = (draw >> half) * count >> half, (draw << half >> half) * count >> half
        a, b, c, d = stubs[first ^ one], stubs[first], stubs[second ^ one], stubs[second]
        fails = linked[a, d] | linked[c, b]
        linked[a, b] = linked[b, a] = linked[c, d] = linked[d, c] = fails
        b, d = (b, d) if fails else (d, b)
        linked[a, b] = linked[b, a] = linked[c, d] = linked[d, c] = True
        stubs[first], stubs[second] = b, d
