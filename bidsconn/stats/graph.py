"""Metrics of undirected graphs, quick enough to run under every permutation.

A graph is a symmetric matrix whose positive entries off the diagonal are its edges. The compiled
functions are plain loops over arrays that their callers allocate, as those compile fastest.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bidsconn.base.compiled import jit

METRICS = ("degree", "clustering", "closeness", "local_efficiency")
_LANES = 8  # the doubles in a cache line, and in the widest vector
_ONE = np.uint64(1)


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
        first, second = np.divmod(np.flatnonzero(np.triu(matrix > 0, 1)), len(matrix))
        ends = np.empty((len(first), 2), np.uint32)
        ends[:, 0], ends[:, 1] = first, second
        return cls(len(matrix), ends, matrix[first, second].astype(float) if weighted else None)

    @cached_property
    def edge_weights(self) -> np.ndarray:
        """The weight of each edge, which is 1 in a binary graph."""
        return np.ones(len(self.ends)) if self.weights is None else self.weights

    @cached_property
    def adjacency(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Compressed rows: where each region's row starts, its neighbours, and their weights."""
        starts = np.zeros(self.size + 1, np.uint32)
        starts[1:] = self.degree.cumsum()
        neighbours, weights = np.empty(self.ends.size, np.uint32), np.empty(self.ends.size)
        _compress(self.ends, self.edge_weights, starts.copy(), neighbours, weights)
        return starts, neighbours, weights

    @cached_property
    def degree(self) -> np.ndarray:
        """Each region's number of edges."""
        return np.bitwise_count(self._bits).sum(axis=0, dtype=int)

    @cached_property
    def strength(self) -> np.ndarray:
        """Each region's summed weight."""
        if self.weights is None:
            return self.degree.astype(float)
        return np.bincount(self.ends.ravel(), self.weights.repeat(2), self.size)

    @cached_property
    def clustering(self) -> np.ndarray:
        """The share of each region's pairs of neighbours that are linked; 0 without a pair."""
        sums = np.zeros(self.size)
        if self.weights is None:
            _count_triangles(self.ends, self._bits, sums)
        else:
            _weigh_triangles(self.ends, self._roots, sums)
        return sums / self._neighbour_pairs

    @cached_property
    def local_efficiency(self) -> np.ndarray:
        """The mean inverse distance among each region's neighbours, through neighbours alone."""
        starts, neighbours, weights = self.adjacency
        if self.weights is None:
            owners = np.arange(self.size, dtype=np.uint32).repeat(self.degree)
            return self._steps_within(starts, neighbours, owners)[2] / self._neighbour_pairs
        with np.errstate(divide="ignore"):
            lengths = 1 / self._roots
        most, sums = self.degree.max(), np.empty(self.size)
        room = aligned(most, most), aligned(_LANES, most)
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
        reached, total, _ = self._paths.sum(axis=1).tolist()
        return total / reached if reached else np.nan

    @property
    def global_efficiency(self) -> float:
        """The mean inverse distance over all pairs, which is 0 for a pair that no path joins."""
        return float(self._paths[2].mean() / (self.size - 1))

    @property
    def assortativity(self) -> float:
        """The correlation of the strengths at the two ends of edges; NaN if they do not vary."""
        values = self.degree if self.weights is None else self.strength
        return _correlation_at_ends(self.ends.ravel(), values, self.degree)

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
            everyone = np.arange(self.size, dtype=np.uint32)
            return self._steps_within(np.array([0, self.size], np.uint32), everyone, everyone)
        reached = (self.distances > 0) & (self.distances < np.inf)
        lengths = np.where(reached, self.distances, np.inf)
        return np.array([reached.sum(0), lengths.sum(0, where=reached), (1 / lengths).sum(0)])

    def _steps_within(
        self, starts: np.ndarray, members: np.ndarray, owners: np.ndarray
    ) -> np.ndarray:
        """`_paths` in the binary subgraphs on sets of members, summed by each member's owner."""
        sums, counts = np.zeros((3, self.size)), np.empty((2, self.size), int)
        room = aligned(3 * (len(self._bits) + 1), self.size).view(np.uint64)
        links, reach, grown = room.reshape(3, -1, room.shape[1])
        _search(self._bits, starts, members, owners, links, reach, grown, counts, sums)
        return sums

    @property
    def _neighbour_pairs(self) -> np.ndarray:
        return np.maximum(self.degree * (self.degree - 1), 1)

    @cached_property
    def _bits(self) -> np.ndarray:
        """``bits[word, region]`` says which of 64 regions are that one's neighbours."""
        bits = np.zeros((self.size // 64 + 1, self.size), np.uint64)
        _pack(self.ends, bits)
        return bits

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
    edges = Graph.of(graph, weighted=weighted)
    return np.array([edges.strength, edges.clustering, edges.closeness, edges.local_efficiency])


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
    distances, pivots = aligned(size, size), aligned(_LANES, size)
    distances[:, :size] = np.where(lengths > 0, lengths, np.inf)
    _shorten(distances, pivots, size)
    lower = np.tril(distances[:, :size], -1)
    return lower + lower.T


def aligned(rows: int, columns: int) -> np.ndarray:
    """Zeros whose rows start on cache lines, which saves a vectorised loop a third of its time.

    Parameters
    ----------
    rows, columns : int

    Returns
    -------
    array of shape (rows, at least columns)
    """
    width = _LANES * (-(-columns // _LANES) | 1)  # an odd number of lines spreads over the cache
    room = np.zeros(rows * width + _LANES)
    return room[-room.ctypes.data // 8 % _LANES :][: rows * width].reshape(rows, width)


# Passes over the edges. NumPy's bincount and fancy indexing take several times as long.


@jit
def _sum_within(ends: np.ndarray, values: np.ndarray, members: np.ndarray) -> float:
    total = 0.0
    for edge in range(len(ends)):
        total += values[edge] * (members[ends[edge, 0]] & members[ends[edge, 1]])
    return total


@jit
def _correlation_at_ends(stubs: np.ndarray, values: np.ndarray, degree: np.ndarray) -> float:
    mean = squares = products = 0.0
    for node in range(len(values)):
        mean += degree[node] * values[node]
    mean /= len(stubs)
    for node in range(len(values)):
        squares += degree[node] * (values[node] - mean) * (values[node] - mean)
    for edge in range(len(stubs) // 2):  # a stride that the compiler knows halves the time
        products += (values[stubs[2 * edge]] - mean) * (values[stubs[2 * edge + 1]] - mean)
    return 2 * products / squares if squares > 1e-20 * len(stubs) * mean * mean else np.nan


@jit
def _compress(
    ends: np.ndarray,
    values: np.ndarray,
    free: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
) -> None:
    for edge in range(len(ends)):
        for side in range(2):
            node = ends[edge, side]
            neighbours[free[node]], weights[free[node]] = ends[edge, 1 - side], values[edge]
            free[node] += 1


@jit
def _pack(ends: np.ndarray, bits: np.ndarray) -> None:
    for edge in range(len(ends)):
        for side in range(2):
            other = ends[edge, 1 - side]
            bits[other >> 6, ends[edge, side]] |= _ONE << (other & 63)


@jit
def _count_triangles(ends: np.ndarray, bits: np.ndarray, sums: np.ndarray) -> None:
    for edge in range(len(ends)):
        first, second, count = ends[edge, 0], ends[edge, 1], 0
        for word in range(len(bits)):
            count += _count_bits(bits[word, first] & bits[word, second])
        sums[first] += count
        sums[second] += count


@jit
def _weigh_triangles(ends: np.ndarray, roots: np.ndarray, sums: np.ndarray) -> None:
    """A triangle's weight is the geometric mean of its edges'."""
    for edge in range(len(ends)):
        first, second, total = ends[edge, 0], ends[edge, 1], 0.0
        for third in range(len(roots)):
            total += roots[first, third] * roots[second, third]
        sums[first] += total * roots[first, second]
        sums[second] += total * roots[first, second]


# Paths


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
def _search(
    bits: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    owners: np.ndarray,
    links: np.ndarray,
    reach: np.ndarray,
    grown: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Search breadth first within each set of members, from all of them at once.

    A source reaches a target in the next step if it has reached one of the target's neighbours.
    That is asked of eight sources at a time, each with its regions as bits.
    """
    for group in range(len(starts) - 1):
        first = np.int64(starts[group])
        size = starts[group + 1] - first
        words, padded = (size + 63) >> 6, (size + _LANES - 1) & -_LANES
        for word in range(len(bits)):
            for source in range(size):
                reach[word, source], links[word, source] = bits[word, members[first + source]], 0
        for target in range(size):  # the subgraph, with the members numbered from 0
            node, bit = members[first + target], _ONE << (target & 63)
            for source in range(padded):
                links[target >> 6, source] |= bit * (reach[node >> 6, source] >> (node & 63) & 1)
        level, most, is_growing = 0, size - 1, True
        while is_growing:
            level, is_growing = level + 1, False
            for source in range(size):
                count = 0
                for word in range(words):
                    if level == 1:
                        own = _ONE << (source & 63) if word == source >> 6 else np.uint64(0)
                        grown[word, source] = links[word, source] | own
                    reach[word, source] = grown[word, source]
                    count += _count_bits(grown[word, source])
                new = count - 1 - (counts[0, source] if level > 1 else 0)
                counts[0, source], counts[1, source], owner = count - 1, new, owners[first + source]
                most -= (level == 1) & (new == 0)
                sums[0, owner] += new
                sums[1, owner] += new * level
                sums[2, owner] += new / level
            for word in range(0, words, 2):
                for target in range(size):
                    if counts[1, target] and counts[0, target] < most:
                        bit, is_growing = _ONE << (target & 63), True
                        low, high = links[word, target], links[word + 1, target]
                        for source in range(padded):
                            known = grown[target >> 6, source]
                            touches = reach[word, source] & low | reach[word + 1, source] & high
                            grown[target >> 6, source] = known | bit if touches else known


@jit
def _count_bits(word: np.uint64) -> int:
    """LLVM compiles this loop to one instruction."""
    count = 0
    while word:
        word &= word - _ONE
        count += 1
    return count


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
