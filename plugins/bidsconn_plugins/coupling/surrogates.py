"""FC with its regions relabelled, and the sums that the statistics need of it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsconn import edge_indices, jit, to_edges, to_matrix
from bidsconn.stats.spatial import DistanceTrend

# Keeps the fitted spread positive, as a share of its mean.
LEAST_SPREAD = 0.2


@dataclass(frozen=True)
class Surrogates:
    """FC as ``trend + spread * scores``, of which only the matrix of scores is relabelled.

    The trend and the spread are the mean and the mean deviation of edges of the same length, so a
    surrogate falls with distance as FC does. Without distances, they are constants.
    """

    trend: np.ndarray
    spread: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, fc: np.ndarray, fit: DistanceTrend | None) -> Surrogates:
        """Decompose a vector of FC edges."""
        trend = np.full(len(fc), fc.mean()) if fit is None else fit(fc)
        deviations, spread = fc - trend, np.ones(len(fc))
        if fit is not None and deviations.any():
            sizes = np.abs(deviations)
            spread = np.maximum(fit(sizes), LEAST_SPREAD * sizes.mean())
        return cls(trend, spread, to_matrix((deviations / spread).astype(np.float32)))

    def edges(self, labels: np.ndarray) -> np.ndarray:
        """The edges of one surrogate."""
        return self.trend + self.spread * to_edges(self.scores[labels][:, labels])

    def sums(
        self, linked: np.ndarray, weights: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sum each surrogate over the `linked` edges, without forming it.

        With v its deviation from the trend and three rows of `weights`, the first array holds
        Σv, Σv² and each Σwv, per relabelling. The second holds each region's Σ|FC|.
        """
        rows, columns = edge_indices(len(self.scores))
        starts = np.searchsorted(rows[linked], np.arange(len(self.scores) + 1))
        factors = np.vstack([self.trend[linked], self.spread[linked], weights], dtype=np.float32)
        ends = columns[linked].astype(np.uint16)
        return _sums(self.scores, starts, ends, factors, labels.astype(np.uint16, order="C"))


@jit
def _sums(
    scores: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    factors: np.ndarray,
    labels: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    totals, strengths = np.zeros((len(labels), 5)), np.zeros(labels.shape, np.float32)
    buffer = np.empty(len(scores), np.float32)
    # Regions come first, so that a region's edges stay in the cache through all relabellings.
    for region in range(len(scores)):
        span = slice(starts[region], starts[region + 1])
        others, trend, spread = ends[span], factors[0, span], factors[1, span]
        first, second, third = factors[2, span], factors[3, span], factors[4, span]
        for draw in range(len(labels) if len(others) else 0):
            row = labels[draw, region]
            for k in range(len(others)):
                buffer[k] = scores[row, labels[draw, others[k]]]
            total = squares = a = b = c = strength = np.float32(0)
            for k in range(len(others)):
                value = spread[k] * buffer[k]
                total += value
                squares += value * value
                a += first[k] * value
                b += second[k] * value
                c += third[k] * value
                buffer[k] = abs(trend[k] + value)
                strength += buffer[k]
            for k in range(len(others)):
                strengths[draw, others[k]] += buffer[k]
            strengths[draw, region] += strength
            for place, part in enumerate((total, squares, a, b, c)):
                totals[draw, place] += part
    return totals, strengths
