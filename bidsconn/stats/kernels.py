"""Pieces of the tests for any kind of dependence: Gaussian kernels and mutual information."""

from __future__ import annotations

import numpy as np


def median_distance(distances: np.ndarray) -> float:
    """The median heuristic for a kernel's width: over positive distances, and 1 without any."""
    positive = distances[distances > 0]
    return float(np.median(positive)) if positive.size else 1.0


def gaussian_features(points: np.ndarray, width: float) -> np.ndarray:
    """Rows whose inner products are exp(-(x - y)² / width²), with the weightiest column first."""
    values, vectors = np.linalg.eigh(np.exp(-((np.subtract.outer(points, points) / width) ** 2)))
    kept = values > 1e-10 * values[-1]
    return (vectors[:, kept] * np.sqrt(values[kept]))[:, ::-1]


def mutual_information(tables: np.ndarray) -> np.ndarray:
    """The mutual information, in nats, of (..., rows, columns) tables of shares that sum to 1.

    Twice the number of observations times this is the likelihood ratio statistic G.
    """
    margins = _entropy(tables.sum(axis=-1)) + _entropy(tables.sum(axis=-2))
    return margins - _entropy(tables).sum(axis=-1)


def _entropy(shares: np.ndarray) -> np.ndarray:
    return -(shares * np.log(np.where(shares > 0, shares, 1))).sum(axis=-1)
