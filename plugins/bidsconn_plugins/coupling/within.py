"""Coupling within one person. SC and FC are vectors of edges."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsconn import Regions, to_edges, to_matrix
from bidsconn.stats.ranks import rank
from bidsconn.stats.spatial import DistanceTrend
from bidsconn.stats.surrogates import Surrogates
from bidsconn_plugins.coupling.correlation import FLAT, correlate, unit
from bidsconn_plugins.coupling.sums import surrogate_sums

STATISTICS = ("edge_r", "edge_r_adjusted", "roi_r", "roi_r_adjusted", "roi_r_left", "roi_r_right")


@dataclass(frozen=True)
class Geometry:
    """What is known of where edges and regions lie; `distances` and `trend` are over all edges."""

    distances: np.ndarray | None
    trend: DistanceTrend | None
    sides: tuple[np.ndarray, np.ndarray]

    @classmethod
    def of(cls, regions: Regions) -> Geometry:
        """Prepare it once for everyone."""
        sides = np.full(len(regions), "") if regions.hemispheres is None else regions.hemispheres
        halves = np.flatnonzero(sides == "L"), np.flatnonzero(sides == "R")
        if regions.distances is None:
            return cls(None, None, halves)
        distances = to_edges(regions.distances)
        return cls(distances, DistanceTrend(distances), halves)


def statistics(
    sc: np.ndarray, surrogates: Surrogates, geometry: Geometry, labels: np.ndarray
) -> np.ndarray:
    """The `STATISTICS` as (statistics, relabellings). The identity gives the observed values."""
    linked = np.flatnonzero(sc)
    if len(linked) < 3:
        return np.full((len(STATISTICS), len(labels)), np.nan)
    weights, trend = sc[linked], surrogates.trend[linked]
    direction, adjusted = unit(weights), np.full(len(linked), np.nan)
    if geometry.distances is not None:
        residuals = weights - DistanceTrend(geometry.distances[linked])(weights)
        if residuals @ residuals > FLAT**2 * (weights @ weights):
            adjusted = unit(residuals)
    centred = trend - trend.mean()
    sums, functional = surrogate_sums(
        surrogates, linked, np.array([direction, adjusted, centred]), labels
    )
    total, squares, with_sc, with_adjusted, with_trend = sums.T
    deviation = squares - total**2 / len(linked)
    variation = np.array([deviation + 2 * with_trend + centred @ centred, deviation])
    lengths = np.sqrt(np.where(variation > FLAT**2 * (squares + trend @ trend), variation, np.nan))

    matrix = to_matrix(sc)
    structural, degree = matrix.sum(axis=1), np.count_nonzero(matrix, axis=1).astype(float)
    functional = functional.astype(float)
    return np.array(
        [
            (with_sc + direction @ centred) / lengths[0],
            with_adjusted / lengths[1],
            correlate(structural, functional),
            correlate(structural, functional, degree),
            *(correlate(structural[side], functional[:, side]) for side in geometry.sides),
        ]
    )


def rank_coupling(sc: np.ndarray, fcs: list[np.ndarray], min_edges: int) -> np.ndarray:
    """For each FC and region, Spearman's correlation over the region's structural edges."""
    weights = to_matrix(sc)
    linked = weights != 0
    degree = linked.sum(axis=1)
    # Each region's edges are packed to the left, so that only they are sorted.
    packed = np.arange(degree.max()) < degree[:, None]
    values = np.full((1 + len(fcs), *packed.shape), np.nan)
    for table, matrix in zip(values, [weights, *map(to_matrix, fcs)], strict=True):
        table[packed] = matrix[linked]
    ranks = np.where(packed, rank(values) - (degree[:, None] + 1) / 2, 0)
    squares = np.vecdot(ranks, ranks)
    scale = np.where((squares > 0) & (degree >= min_edges), np.sqrt(squares), np.nan)
    return np.vecdot(ranks[0], ranks[1:]) / (scale[0] * scale[1:])
