"""FC with its regions relabelled and its fall with distance kept: the null within a person."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsconn.model.edges import edge_indices, to_edges, to_matrix
from bidsconn.model.regions import Regions
from bidsconn.stats.spatial import DistanceTrend, relabellings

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

    def edges(self, labels: np.ndarray, which: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The edges of the surrogate for one relabelling, or those at the positions `which`."""
        first, second = (labels[ends[which]] for ends in edge_indices(len(labels)))
        scores = self.scores.take(first * len(labels) + second)
        return self.trend[which] + self.spread[which] * scores


def edge_coupling(
    sc: np.ndarray, fc: np.ndarray, regions: Regions, count: int, rng: np.random.Generator
) -> tuple[float, np.ndarray]:
    """Pearson's r between one person's matrices over non-zero SC edges, and `count` null draws.

    They are NaN if those edges are fewer than three, or all have one weight.
    """
    weights = to_edges(sc)
    linked = np.flatnonzero(weights)
    if len(linked) < 3 or np.ptp(weights[linked]) == 0:
        return np.nan, np.full(count, np.nan)
    fit = None if regions.distances is None else DistanceTrend(to_edges(regions.distances))
    surrogates, x = Surrogates.of(to_edges(fc), fit), weights[linked] - weights[linked].mean()

    def correlate(y: np.ndarray) -> float:
        y = y - y.mean()
        return float(x @ y / (np.sqrt((x @ x) * (y @ y)) or np.nan))

    draws = [correlate(surrogates.edges(row, linked)) for row in relabellings(regions, count, rng)]
    return correlate(to_edges(fc)[linked]), np.array(draws)
