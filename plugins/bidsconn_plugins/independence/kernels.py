"""How alike two people are: kernels on their edges, on their graphs and on their series."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from bidsconn import Context, to_edges, to_matrix
from bidsconn.stats import zscore
from bidsconn.stats.dependence import median_distance
from bidsconn.stats.graph import shortest_paths

# Edges are multiplied in blocks of about this many values, and a few blocks at a time.
BLOCK_VALUES, BLOCKS_AT_ONCE = 2**22, 4
# Path lengths are binned on a log scale, in units of the length of an edge of mean weight.
BINS_PER_OCTAVE, OCTAVES = 4, 16
# The width of MMD's kernel is the median distance in a sample of this size.
WIDTH_PEOPLE, WIDTH_VOLUMES = 16, 16
VOLUMES_AT_ONCE = 512


def squared_distances(gram: np.ndarray) -> np.ndarray:
    """The squared distances between points with these inner products."""
    return np.add.outer(gram.diagonal(), gram.diagonal()) - 2 * gram


def gaussian_kernel(gram: np.ndarray) -> np.ndarray:
    """The Gaussian kernel of points with these inner products, its width their median distance."""
    squares = np.maximum(squared_distances(gram), 0)
    return np.exp(-squares / median_distance(np.sqrt(to_edges(squares))) ** 2)


def edge_products(edges: np.ndarray, people: np.ndarray, context: Context) -> np.ndarray:
    """The inner products of some people's edges, measured from the first of them."""
    step = max(256, BLOCK_VALUES // len(people))

    def multiply(start: int) -> np.ndarray:
        block = edges[people, start : start + step]
        block -= block[0].copy()
        return block @ block.T

    starts, total = range(0, edges.shape[1], step), np.zeros((len(people), len(people)))
    for first in range(0, len(starts), BLOCKS_AT_ONCE):
        for part in context.map(multiply, starts[first : first + BLOCKS_AT_ONCE], threads=True):
            total += part
    return total


# Graph kernels. A graph is a symmetric matrix of non-negative weights with a zero diagonal.


def graph_features(
    edges: np.ndarray, decay: float, context: Context
) -> tuple[np.ndarray, np.ndarray]:
    """Everyone's random-walk and shortest-path features, from absolute weights."""

    def describe(row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        graph = to_matrix(np.abs(row))
        return walk_growth(graph, decay), path_histogram(graph)

    growth, paths = zip(*context.map(describe, edges, "graph kernels", threads=True), strict=True)
    return walk_features(np.array(growth), decay), np.array(paths)


def walk_growth(graph: np.ndarray, decay: float) -> np.ndarray:
    """The factor by which 1ᵀAᵏ1, the weighted number of walks, grows at each step from k = 0.

    There are as many steps as the random-walk kernel needs at this `decay` for double precision.
    """
    steps = max(16, int(np.log(1e-15) / np.log(decay) / 2) + 1)
    growth, reach = np.zeros((steps, 2)), np.full(len(graph), len(graph) ** -0.5)
    if not graph.any():
        return growth.ravel()
    for step in range(steps):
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
    size, mean_weight = 2 * OCTAVES * BINS_PER_OCTAVE, graph.sum() / max((graph > 0).sum(), 1)
    with np.errstate(divide="ignore"):
        bins = np.log2(to_edges(shortest_paths((mean_weight or 1) / graph)))
    bins *= BINS_PER_OCTAVE
    bins += size // 2 + 0.5
    return np.bincount(bins.clip(0, size, out=bins).astype(int), minlength=size + 1) / len(bins)


# Maximum mean discrepancy (MMD). A person is a sample of (volumes, regions), and the kernel is
# exp(-‖x − y‖² / width²). G holds the inner products of people's kernel mean embeddings. A volume
# is never paired with itself, so that G[i, i] + G[j, j] − 2 G[i, j] is the unbiased squared MMD.


def series_products(
    series: Sequence[np.ndarray], exact: bool, frequencies: int, context: Context
) -> Callable[[np.ndarray], np.ndarray]:
    """A function that gives G for some people's series: `exact`, or by random Fourier features."""

    def standardised(person: int) -> np.ndarray:
        return zscore(np.asarray(series[person], float))

    rng = context.rng("mmd")
    parallel_map = partial(context.map, description="MMD", threads=True)
    some = [standardised(person) for person in rng.permutation(len(series))[:WIDTH_PEOPLE]]
    sample = np.vstack([rng.permutation(values)[:WIDTH_VOLUMES] for values in some])
    width = median_distance(to_edges(squared_distances(sample @ sample.T))) ** 0.5
    if exact:
        return lambda people: exact_products([*map(standardised, people)], width, parallel_map)
    waves = fourier_frequencies(sample.shape[1], frequencies, width, rng)

    def embed(person: int) -> tuple[np.ndarray, int]:
        values = standardised(person)
        return mean_embedding(values, waves), len(values)

    def products(people: np.ndarray) -> np.ndarray:
        embeddings, volumes = zip(*parallel_map(embed, people), strict=True)
        return approximate_products(np.array(embeddings), np.array(volumes))

    return products


def exact_products(series: Sequence[np.ndarray], width: float, map_: Callable = map) -> np.ndarray:
    """The matrix G, from every pair of volumes. `map_` may spread the people over workers."""
    volumes = np.array([len(values) for values in series])
    starts = np.r_[0, volumes.cumsum()]
    # With two more columns, one matrix product gives minus the squared distances.
    lifted = np.ones((starts[-1], series[0].shape[1] + 2), np.float32)
    for values, rows in zip(series, np.split(lifted, starts[1:-1]), strict=True):
        points = values / width
        rows[:, :-2], rows[:, -2] = points, np.vecdot(points, points)

    def row(person: int) -> np.ndarray:
        earlier = lifted[: starts[person + 1]]
        own = earlier[starts[person] :]
        mirrored = np.c_[2 * own[:, :-2], -own[:, -1], -own[:, -2]]
        sums = np.zeros(len(earlier))
        for start in range(0, len(own), VOLUMES_AT_ONCE):
            kernel = mirrored[start : start + VOLUMES_AT_ONCE] @ earlier.T
            sums += np.exp(kernel, out=kernel).sum(axis=0)
        return np.add.reduceat(sums, starts[: person + 1])

    totals = np.zeros((len(series), len(series)))
    for person, sums in enumerate(map_(row, range(len(series)))):
        totals[person, : person + 1] = sums
        totals[: person + 1, person] = sums
    return _without_self_pairs(totals / np.outer(volumes, volumes), volumes)


def fourier_frequencies(
    regions: int, count: int, width: float, rng: np.random.Generator
) -> np.ndarray:
    """Draw the (regions, count) frequencies of the kernel's random Fourier features."""
    return rng.normal(0, np.sqrt(2) / width, (regions, count)).astype(np.float32)


def mean_embedding(values: np.ndarray, waves: np.ndarray) -> np.ndarray:
    """A person's mean random features."""
    phases = values.astype(np.float32) @ waves
    means = np.r_[np.cos(phases).mean(axis=0), np.sin(phases).mean(axis=0)]
    return means.astype(float) / np.sqrt(waves.shape[1])


def approximate_products(embeddings: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    """The matrix G, from everyone's `mean_embedding`."""
    return _without_self_pairs(embeddings @ embeddings.T, volumes)


def _without_self_pairs(means: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    np.fill_diagonal(means, (volumes * means.diagonal() - 1) / (volumes - 1))
    return means
