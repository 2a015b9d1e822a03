"""Metrics of undirected graphs, quick enough to run under every permutation.

A graph is a symmetric matrix whose positive entries off the diagonal are its edges.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bidsconn.base.compiled import jit

METRICS = ("degree", "clustering", "closeness", "local_efficiency")
_LANES = 8  # the doubles in a cache line, and in the widest vector


@dataclass(frozen=True, eq=False)
class Graph:
    """A graph as a list of its edges. Each metric is computed when it is first asked for.

    Weighted metrics are those of `node_metrics`, and an edge's length is 1 / weight.

    Attributes
    ----------
    size : int
        The number of regions.
    ends : array of uint32, of shape (n_edges, 2)
        The two regions of each edge, which is listed once.
    weights : array of shape (n_edges,), optional
        Positive. Without them, the graph is binary.

    Examples
    --------
    >>> chain = Graph.of(np.array([[0.0, 1, 0], [1, 0, 1], [0, 1, 0]]))
    >>> chain.degree, round(chain.path_length, 2), chain.assortativity
    (array([1, 2, 1]), 1.33, -1.0)
    """

    size: int
    ends: np.ndarray
    weights: np.ndarray | None = None

    @classmethod
    def of(cls, matrix: np.ndarray, *, weighted: bool = False) -> Graph:
        """Take the positive entries of a matrix, off its diagonal, as edges.

        Parameters
        ----------
        matrix : array of shape (n_regions, n_regions)
            Symmetric.
        weighted : bool
            Whether the weights count, and not only which edges exist.

        Returns
        -------
        Graph
        """
        first, second = np.nonzero(np.triu(matrix > 0, 1))
        ends = np.column_stack([first, second]).astype(np.uint32)
        return cls(len(matrix), ends, matrix[first, second].astype(float) if weighted else None)

    @cached_property
    def edge_weights(self) -> np.ndarray:
        """The weight of each edge, which is 1 in a binary graph."""
        return np.ones(len(self.ends)) if self.weights is None else self.weights

    @cached_property
    def adjacency(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Compressed rows: where each region's row starts, its neighbours, and their weights."""
        return _compress(self.ends, self.edge_weights, self.degree)

    @cached_property
    def degree(self) -> np.ndarray:
        """Each region's number of edges."""
        return _count_ends(self.ends, self.size)

    @cached_property
    def strength(self) -> np.ndarray:
        """Each region's summed weight."""
        if self.weights is None:
            return self.degree.astype(float)
        return _sum_at_ends(self.ends, self.weights, self.size)

    @cached_property
    def clustering(self) -> np.ndarray:
        """The share of each region's pairs of neighbours that are linked; 0 without a pair."""
        if self.weights is None:
            closed = _common_neighbours(self.ends, self._bits)
        else:
            closed = _triangle_weights(self.ends, self._roots)
        return _sum_at_ends(self.ends, closed, self.size) / self._neighbour_pairs

    @cached_property
    def local_efficiency(self) -> np.ndarray:
        """The mean inverse distance among each region's neighbours, through neighbours alone."""
        if self.weights is None:
            return _binary_metrics(self._matrix(self.edge_weights) > 0)[3]
        starts, neighbours, weights = self.adjacency
        with np.errstate(divide="ignore"):
            lengths = 1 / self._roots
        room, sums = _room(self.degree.max()), np.empty(self.size)
        _neighbour_efficiency(starts, neighbours, np.cbrt(weights), lengths, *room, sums)
        return sums / self._neighbour_pairs

    @cached_property
    def distances(self) -> np.ndarray:
        """The lengths of the shortest paths, of shape (n_regions, n_regions); infinite if none."""
        return shortest_paths(self._matrix(1 / self.edge_weights))

    @property
    def closeness(self) -> np.ndarray:
        """The inverse mean distance to the regions that can be reached, times their share."""
        reached, total, _ = self._paths
        return reached**2 / ((self.size - 1) * np.where(reached, total, 1))

    @property
    def connected_share(self) -> float:
        """The share of pairs of regions that a path joins."""
        return float(self._paths[0].mean() / (self.size - 1))

    @property
    def path_length(self) -> float:
        """The mean distance over the pairs that a path joins; NaN if there are none."""
        reached, total, _ = self._paths.sum(axis=1)
        return float(total / reached) if reached else np.nan

    @property
    def global_efficiency(self) -> float:
        """The mean inverse distance over all pairs, which is 0 for a pair that no path joins."""
        return float(self._paths[2].mean() / (self.size - 1))

    @property
    def assortativity(self) -> float:
        """The correlation of the strengths at the two ends of edges; NaN if they do not vary."""
        values = self.degree if self.weights is None else self.strength
        return _correlation_at_ends(self.ends, values, self.degree)

    def weight_among(self, members: np.ndarray) -> float:
        """Sum the weights of the edges within a set of regions.

        Parameters
        ----------
        members : array of bool, of shape (n_regions,)

        Returns
        -------
        float
            In a binary graph, the number of those edges.
        """
        return _sum_within(self.ends, self.edge_weights, members)

    @cached_property
    def _paths(self) -> np.ndarray:
        """Per region: how many it reaches, and the sums of their distances and of the inverses."""
        if self.weights is None:
            sums = np.empty((self.size, 4))
            bits = np.ascontiguousarray(self._bits.T)
            _search(bits, self.size, np.empty((3, self.size), np.uint64), sums)
            return sums.T[1:]
        return _sum_distances(self.distances)

    @property
    def _neighbour_pairs(self) -> np.ndarray:
        return np.maximum(self.degree * (self.degree - 1), 1)

    @cached_property
    def _bits(self) -> np.ndarray:
        return _pack_edges(self.ends, self.size)

    @cached_property
    def _roots(self) -> np.ndarray:
        return self._matrix(np.cbrt(self.edge_weights))

    def _matrix(self, values: np.ndarray) -> np.ndarray:
        matrix = np.zeros((self.size, self.size))
        first, second = self.ends.T
        matrix[first, second] = matrix[second, first] = values
        return matrix


def node_metrics(graph: np.ndarray, *, weighted: bool = False) -> np.ndarray:
    """Degree, clustering, closeness and local efficiency of every region.

    Parameters
    ----------
    graph : array of shape (n_regions, n_regions)
    weighted : bool
        Whether the weights count, and not only which edges exist.

    Returns
    -------
    array of shape (4, n_regions)
        In the order of `METRICS`.

    Notes
    -----
    Binary: the number of neighbours; the share of their pairs that are linked; the inverse of the
    mean number of steps to other regions; the mean inverse distance among the neighbours, through
    neighbours alone. Where the graph falls apart, closeness is taken over the regions that can be
    reached and multiplied by their share.

    Weighted: the summed weight; clustering and local efficiency on cube roots of the weights, as
    the Brain Connectivity Toolbox has them; closeness with lengths of 1 / weight. All four are
    proportional to the weights, so bring graphs to one scale before comparing them.

    References
    ----------
    Rubinov and Sporns (2010). Complex network measures of brain connectivity. NeuroImage 52,
    1059-1069.

    Examples
    --------
    >>> chain = np.array([[0.0, 1, 0], [1, 0, 1], [0, 1, 0]])
    >>> degree, clustering, closeness, efficiency = node_metrics(chain)
    >>> degree
    array([1., 2., 1.])
    """
    if weighted:
        edges = Graph.of(graph, weighted=True)
        return np.array([edges.strength, edges.clustering, edges.closeness, edges.local_efficiency])
    linked = np.ascontiguousarray(graph > 0)
    np.fill_diagonal(linked, False)
    return _binary_metrics(linked)


def shortest_paths(lengths: np.ndarray) -> np.ndarray:
    """The weighted length of the shortest path between all pairs of regions.

    Parameters
    ----------
    lengths : array of shape (n_regions, n_regions)
        Symmetric. An entry that is infinite or not positive is no edge.

    Returns
    -------
    array of shape (n_regions, n_regions)
        Infinite where there is no path.
    """
    size = len(lengths)
    distances, pivots = _room(size)
    distances[:, :size] = np.where(lengths > 0, lengths, np.inf)
    _shorten(distances, pivots, size)
    lower = np.tril(distances[:, :size], -1)
    return lower + lower.T


# Passes over the edges. NumPy's bincount and fancy indexing take several times as long.


@jit
def _count_ends(ends: np.ndarray, size: int) -> np.ndarray:
    counts = np.zeros((2, size), np.int64)
    for edge in range(len(ends)):
        counts[0, ends[edge, 0]] += 1
        counts[1, ends[edge, 1]] += 1
    return counts[0] + counts[1]


@jit
def _sum_at_ends(ends: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    sums = np.zeros(size)
    for edge in range(len(ends)):
        sums[ends[edge, 0]] += values[edge]
        sums[ends[edge, 1]] += values[edge]
    return sums


@jit
def _sum_within(ends: np.ndarray, values: np.ndarray, members: np.ndarray) -> float:
    total = 0.0
    for edge in range(len(ends)):
        total += values[edge] * (members[ends[edge, 0]] & members[ends[edge, 1]])
    return total


@jit
def _correlation_at_ends(ends: np.ndarray, values: np.ndarray, degree: np.ndarray) -> float:
    mean = (degree * values).sum() / ends.size
    centred, stubs, products = values - mean, ends.ravel(), 0.0
    for edge in range(len(ends)):  # a stride that the compiler knows halves the time
        products += centred[stubs[2 * edge]] * centred[stubs[2 * edge + 1]]
    squares = (degree * centred**2).sum()
    return 2 * products / squares if squares > 1e-20 * ends.size * mean**2 else np.nan


@jit
def _compress(
    ends: np.ndarray, values: np.ndarray, degree: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts = np.zeros(len(degree) + 1, np.uint32)
    for node in range(len(degree)):
        starts[node + 1] = starts[node] + degree[node]
    neighbours, weights = np.empty(ends.size, np.uint32), np.empty(ends.size)
    free = starts.copy()
    for edge in range(len(ends)):
        for side in range(2):
            node = ends[edge, side]
            neighbours[free[node]], weights[free[node]] = ends[edge, 1 - side], values[edge]
            free[node] += 1
    return starts, neighbours, weights


@jit
def _pack_edges(ends: np.ndarray, size: int) -> np.ndarray:
    """Each region's neighbours, as a row of bits."""
    bits = np.zeros((size, size // 64 + 1), np.uint64)
    for edge in range(len(ends)):
        for side in range(2):
            other = np.uint64(ends[edge, 1 - side])
            bits[ends[edge, side], other >> np.uint64(6)] |= np.uint64(1) << (other & np.uint64(63))
    return bits


@jit
def _common_neighbours(ends: np.ndarray, bits: np.ndarray) -> np.ndarray:
    counts = np.empty(len(ends))
    for edge in range(len(ends)):
        first, second, count = ends[edge, 0], ends[edge, 1], 0
        for word in range(bits.shape[1]):
            count += _count_bits(bits[first, word] & bits[second, word])
        counts[edge] = count
    return counts


@jit
def _triangle_weights(ends: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Per edge, the summed geometric mean weight of the triangles that it is in."""
    sums = np.empty(len(ends))
    for edge in range(len(ends)):
        first, second, total = ends[edge, 0], ends[edge, 1], 0.0
        for third in range(len(roots)):
            total += roots[first, third] * roots[second, third]
        sums[edge] = total * roots[first, second]
    return sums


# Paths


@jit
def _sum_distances(distances: np.ndarray) -> np.ndarray:
    sums = np.zeros((3, len(distances)))
    for row in distances:
        for node, distance in enumerate(row):
            if 0 < distance < np.inf:
                sums[0, node] += 1
                sums[1, node] += distance
                sums[2, node] += 1 / distance
    return sums


def _room(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Room for `_shorten`'s distances and pivots. Rows that start on cache lines save a third."""
    width = _LANES * (size // _LANES + 1 | 1)  # an odd number of lines spreads over the cache
    count = (size + _LANES) * width
    room = np.zeros(count + _LANES)
    rows = room[-room.ctypes.data // 8 % _LANES :][:count].reshape(-1, width)
    return rows[:size], rows[size:]


@jit
def _shorten(distances: np.ndarray, pivots: np.ndarray, size: int) -> None:
    """Turn lengths into distances by Floyd and Warshall's method, below the diagonal and in place.

    Each pass goes through eight pivots at once. Rows are padded to whole vectors, so what lies on
    and above the diagonal is overwritten, and never read back into the result.
    """
    for first in range(0, size, _LANES):
        for lane in range(_LANES):
            pivot = min(first + lane, size - 1)
            for j in range(size):
                pivots[lane, j] = distances[pivot, j] if j < pivot else distances[j, pivot]
            pivots[lane, pivot] = 0
            for earlier in range(lane):
                length = pivots[earlier, pivot]
                for j in range((size + _LANES - 1) // _LANES * _LANES):
                    through, known = length + pivots[earlier, j], pivots[lane, j]
                    pivots[lane, j] = through if through < known else known
        for i in range(size):
            for j in range((i + _LANES - 1) // _LANES * _LANES):
                known = distances[i, j]
                for lane in range(_LANES):
                    through = pivots[lane, i] + pivots[lane, j]
                    known = through if through < known else known
                distances[i, j] = known


@jit
def _neighbour_efficiency(
    starts: np.ndarray,
    neighbours: np.ndarray,
    roots: np.ndarray,
    lengths: np.ndarray,
    distances: np.ndarray,
    pivots: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Per region, the sum over pairs of neighbours of their links to it over their distance."""
    for node in range(len(sums)):
        near, links = neighbours[starts[node] : starts[node + 1]], roots[starts[node] :]
        for a in range(len(near)):
            for b in range(a):
                distances[a, b] = lengths[near[a], near[b]]
        _shorten(distances, pivots, len(near))
        total = 0.0
        for a in range(len(near)):
            for b in range(a):
                total += links[a] * links[b] / distances[a, b]
        sums[node] = 2 * total


@jit
def _binary_metrics(linked: np.ndarray) -> np.ndarray:
    size = len(linked)
    metrics, sums = np.zeros((4, size)), np.empty((size, 4))
    bits, sets = np.empty((size // 64 + 1, size), np.uint64), np.empty((3, size), np.uint64)
    members = np.arange(size).astype(np.uint64)
    _pack(linked, members, size, bits)
    _search(bits, size, sets, sums)
    for node in range(size):
        degree, reached, steps = sums[node, 0], sums[node, 1], sums[node, 2]
        if degree:
            metrics[0, node], metrics[2, node] = degree, reached**2 / ((size - 1) * steps)
    # Clustering and local efficiency come from the same search, among each region's neighbours.
    for node in range(size):
        count = 0
        for other in range(size):
            members[count] = other
            count += linked[node, other]
        _pack(linked, members, count, bits)
        _search(bits, count, sets, sums)
        for member in range(count if count > 1 else 0):
            metrics[1, node] += sums[member, 0]
            metrics[3, node] += sums[member, 3]
        metrics[1, node] /= max(count * (count - 1), 1)
        metrics[3, node] /= max(count * (count - 1), 1)
    return metrics


@jit
def _pack(linked: np.ndarray, members: np.ndarray, size: int, bits: np.ndarray) -> None:
    """Write the subgraph on the first `size` members: ``bits[w, m]`` is 64 of the links of m."""
    for word in range(np.uint64((size + 63) // 64)):
        first = word << np.uint64(6)
        for member in range(np.uint64(size)):
            row, packed = members[member], np.uint64(0)
            for bit in range(min(np.uint64(64), np.uint64(size) - first)):
                packed |= np.uint64(linked[row, members[first + bit]]) << bit
            bits[word, member] = packed


@jit
def _search(bits: np.ndarray, size: int, sets: np.ndarray, sums: np.ndarray) -> None:
    """Search breadth first from every node, with sets of nodes held as bits.

    Writes to `sums` each node's degree, how many it reaches, and the sums of their distances and of
    the inverses. `sets` is room for the front, the unseen nodes and the next front. Each step goes
    out from the front or in from the unseen, whichever are fewer.
    """
    one, six, words = np.uint64(1), np.uint64(6), np.uint64((size + 63) // 64)
    for source in range(np.uint64(size)):
        found = 0
        for word in range(words):
            sets[0, word], sets[1, word] = bits[word, source], ~bits[word, source]
            found += _count_bits(bits[word, source])
        sets[1, source >> six] ^= one << (source & np.uint64(63))
        sets[1, words - one] &= ~np.uint64(0) >> np.uint64(-size % 64)
        degree, reached, steps, inverse, level = found, found, found, float(found), 1
        while found and reached < size - 1:
            outward, found, level = found < size - 1 - reached, 0, level + 1
            for word in range(words):
                unseen, new = sets[1, word], np.uint64(0)
                if outward:
                    for other in range(words):
                        front = sets[0, other]
                        while front and unseen & ~new:
                            new |= bits[word, (other << six) + _lowest_bit(front)]
                            front &= front - one
                else:
                    rest = unseen
                    while rest:
                        bit, touching = _lowest_bit(rest), np.uint64(0)
                        for other in range(words):
                            touching |= bits[other, (word << six) + bit] & sets[0, other]
                        new |= np.uint64(touching != 0) << bit
                        rest &= rest - one
                sets[1, word], sets[2, word] = unseen & ~new, unseen & new
                found += _count_bits(unseen & new)
            for word in range(words):
                sets[0, word] = sets[2, word]
            reached += found
            steps += found * level
            inverse += found / level
        sums[source, 0], sums[source, 1] = degree, reached
        sums[source, 2], sums[source, 3] = steps, inverse


@jit
def _count_bits(word: np.uint64) -> int:
    """LLVM compiles this loop to one instruction."""
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count


@jit
def _lowest_bit(word: np.uint64) -> np.uint64:
    return np.uint64(_count_bits(~word & (word - np.uint64(1))))


def eigenmodes(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Decompose a symmetric matrix in the same way on every machine.

    LAPACK leaves to rounding error each mode's sign, and the modes of a repeated eigenvalue, as a
    graph in several parts has. Here the order of the regions settles both.

    Parameters
    ----------
    matrix : array of shape (n_regions, n_regions)

    Returns
    -------
    eigenvalues : array of shape (n_regions,)
        In rising order.
    modes : array of shape (n_regions, n_regions)
        The eigenvectors, as columns.
    """
    values, modes = np.linalg.eigh(matrix)
    places = np.sqrt(np.arange(1, len(matrix) + 1))
    spaces = np.r_[0, np.cumsum(np.diff(values) > 1e-10 * np.abs(values).max())]
    for space in np.flatnonzero(np.bincount(spaces) > 1):
        tied = modes[:, spaces == space]
        modes[:, spaces == space] = tied @ np.linalg.eigh(tied.T * places @ tied)[1]
    return values, modes * np.copysign(1, places @ modes)
