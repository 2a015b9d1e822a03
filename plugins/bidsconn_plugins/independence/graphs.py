"""Features of weighted graphs, whose inner products are the graph kernels.

Graphs are symmetric matrices of non-negative weights with a zero diagonal.
"""

from __future__ import annotations

import numpy as np

from bidsconn import to_edges
from bidsconn.stats.graph import shortest_paths

# Path lengths are binned on a log scale, in units of the length of an edge of mean weight.
BINS_PER_OCTAVE, OCTAVES = 4, 16


def walk_growth(graph: np.ndarray, decay: float) -> np.ndarray:
    """The factor by which 1ᵀAᵏ1, the weighted number of walks, grows at each step from k = 0.

    There are as many steps as the random-walk kernel needs at this `decay` for double precision.
    """
    steps = max(16, int(np.log(1e-15) / np.log(decay) / 2) + 1)
    growth, reach = np.zeros((steps, 2)), np.full(len(graph), len(graph) ** -0.5)
    for step in range(steps if graph.any() else 0):
        further = graph @ reach
        once, twice = further @ reach, further @ further
        growth[step] = once, twice / once
        reach = further / twice**0.5
    return growth.ravel()


def walk_features(growth: np.ndarray, decay: float) -> np.ndarray:
    """Features of the random-walk kernel over N², from everyone's `walk_growth`.

    The kernel is 1ᵀ(I − λ A⊗B)⁻¹1 = Σ λᵏ (1ᵀAᵏ1)(1ᵀBᵏ1). λ is `decay` / ρ², where ρ is the largest
    spectral radius: the growth of the longest walks.
    """
    radius = np.sqrt(growth[:, -1] * growth[:, -2]).max() or 1.0
    return np.cumprod(np.c_[np.ones(len(growth)), growth * decay**0.5 / radius], axis=1)


def path_histogram(graph: np.ndarray) -> np.ndarray:
    """Features of the shortest-path kernel: the share of pairs in each bin of path length.

    An edge is as long as the inverse of its weight. The last bin holds pairs without a path.
    """
    size, linked = 2 * OCTAVES * BINS_PER_OCTAVE, graph > 0
    lengths = np.divide(graph.sum() / max(linked.sum(), 1), graph, where=linked, out=0 * graph)
    paths = to_edges(shortest_paths(lengths))
    bins = np.clip(np.floor(BINS_PER_OCTAVE * np.log2(paths) + 0.5) + size // 2, 0, size)
    return np.bincount(bins.astype(int), minlength=size + 1) / len(paths)
