"""The network-based statistic: connected sets of edges above a threshold (Zalesky et al. 2010)."""

from __future__ import annotations

from math import isqrt

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bidsconn import Context, edge_indices

BATCH_EDGES = 2**23


def networks(marked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per (contrasts, edges) mark, its network's number (1 is the largest) and size; else NaN.

    A network is a connected component, and its size is its count of edges.
    """
    numbers, sizes = np.full((2, *marked.shape), np.nan)
    for row, own in enumerate(marked):
        labels = _components(own[None])[1]
        counts = np.bincount(labels)
        sizes[row, own] = counts[labels]
        numbers[row, own] = 1 + np.argsort(-counts, kind="stable").argsort()[labels]
    return numbers, sizes


def null_sizes(above: np.ndarray, n_edges: int, context: Context) -> np.ndarray:
    """`largest_networks` of (draws, edges) marks that are packed into bits."""

    def largest(bits: np.ndarray) -> np.ndarray:
        return largest_networks(np.unpackbits(bits, axis=1, count=n_edges).view(bool))

    batches = np.array_split(above, min(len(above), 1 + len(above) * n_edges // BATCH_EDGES))
    return np.concatenate(context.map(largest, batches, threads=True))


def largest_networks(marked: np.ndarray) -> np.ndarray:
    """The number of edges in the largest network of each row of (graphs, edges) marks."""
    graphs, labels = _components(marked)
    largest = np.zeros(len(marked), int)
    np.maximum.at(largest, graphs, np.bincount(labels)[labels])
    return largest


def _components(marked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each marked edge's row and connected component. All rows are searched as one graph."""
    size = (1 + isqrt(1 + 8 * marked.shape[1])) // 2
    graphs, edges = np.divmod(np.flatnonzero(marked), marked.shape[1])
    ends = tuple(graphs * size + regions[edges] for regions in edge_indices(size))
    joined = coo_array((np.ones(len(edges)), ends), shape=(len(marked) * size,) * 2)
    return graphs, connected_components(joined, directed=False)[1][ends[0]]
