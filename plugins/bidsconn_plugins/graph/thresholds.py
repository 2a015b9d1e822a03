"""From weights to graphs of equal density, whatever the weights' scale and the regions' order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import isqrt

import numpy as np

from bidsconn import edge_indices, to_edges, to_matrix
from bidsconn.stats.graph import Graph

# Someone with less than this share of the median density is not allowed to set everyone's.
SPARSEST = 0.25
_TIE = 1e-12  # weights that only rounding tells apart are equal


def own_densities(people: np.ndarray) -> np.ndarray:
    """The share of each person's edges that are positive."""
    return np.array([np.count_nonzero(edges > 0) / len(edges) for edges in people])


def dense_enough(own: np.ndarray, densities: Sequence[float]) -> np.ndarray:
    """The mask of those who have edges, and not so few that they would spoil the others' graphs."""
    highest = max((density for density in densities if density < 1), default=0)
    return (own > 0) & (own >= min(highest, SPARSEST * np.median(own)))


def reachable(own: np.ndarray, densities: Sequence[float]) -> tuple[float, ...]:
    """The densities, lowered to what all who are `dense_enough` have. That of 1 stays."""
    reach = float(own[dense_enough(own, densities)].min(initial=1))
    return tuple(
        sorted({density if density == 1 else min(density, reach) for density in densities})
    )


class Canonical:
    """One matrix on regions in an order that follows from its weights, and a key for its draws.

    Random draws then give the same result however regions and people are listed, and whatever the
    weights' scale. A regional result goes back to the given order with ``values[places]``.
    """

    def __init__(self, edges: np.ndarray) -> None:
        # Regions go by the summed ranks of their edges; if those tie, by their neighbours' sums.
        # Sums of integers are exact. They may wrap around, as they need only differ.
        ranks = to_matrix(_ranks(edges))
        sums = [ranks.sum(axis=1)]
        for _ in range(3):
            sums.append(np.einsum("ij,j", ranks, sums[-1] ** np.uint64(2)))  # faster than @
        self.order = np.lexsort(sums[::-1])
        self.places = np.argsort(self.order)
        self.edges = to_edges(to_matrix(edges)[self.order].take(self.order, axis=1))
        self.key = int(sums[1].max())


def thresholded(
    edges: np.ndarray, densities: Sequence[float], rng: np.random.Generator
) -> Iterator[Graph]:
    """The graphs of the strongest shares of all pairs, each with a mean weight of 1.

    They hold no weight that is not positive. Edges that tie for the last places are drawn by lot.
    """
    size = isqrt(2 * len(edges)) + 1
    positive = np.flatnonzero(edges > 0)
    weights = edges[positive]
    rising, lots = np.sort(weights), rng.permutation(len(positive))
    for density in densities:
        kept, count = positive, max(1, round(density * len(edges)))
        if count < len(positive):
            last = rising[-count]
            chosen = np.flatnonzero(weights >= last * (1 - _TIE))
            if excess := len(chosen) - count:
                tied = np.flatnonzero(weights[chosen] <= last * (1 + _TIE))
                chosen = np.delete(chosen, tied[lots[chosen[tied]].argsort()[:excess]])
            kept = positive[chosen]
        ends = np.column_stack([side[kept].astype(np.uint32) for side in edge_indices(size)])
        yield Graph(size, ends, edges[kept] * len(kept) / edges[kept].sum())


def _ranks(edges: np.ndarray) -> np.ndarray:
    """Dense ranks from 1, and 0 for no edge."""
    positive = np.flatnonzero(edges > 0)
    places = positive[np.argsort(edges[positive])]
    rising, ranks = edges[places], np.zeros(len(edges), np.uint64)
    ranks[places] = np.cumsum(np.diff(rising, prepend=0) > _TIE * rising)
    return ranks
