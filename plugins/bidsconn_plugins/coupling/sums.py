"""The sums that the statistics need of surrogate FC, found without forming it."""

from __future__ import annotations

import numpy as np

from bidsconn import edge_indices, jit
from bidsconn.stats.surrogates import Surrogates


def surrogate_sums(
    surrogates: Surrogates, linked: np.ndarray, weights: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sum each relabelling's surrogate over the `linked` edges.

    With v its deviation from the trend and three rows of `weights`, the first array holds Σv, Σv²
    and each Σwv. The second holds each region's Σ|FC|.
    """
    size = labels.shape[1]
    rows, columns = edge_indices(size)
    starts = np.searchsorted(rows[linked], np.arange(size + 1))
    factors = [surrogates.trend[linked], surrogates.spread[linked], *weights]
    return _sums(
        surrogates.scores,
        starts,
        columns[linked].astype(np.uint16),
        np.array(factors, np.float32),
        labels.astype(np.uint16, order="C"),
    )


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
