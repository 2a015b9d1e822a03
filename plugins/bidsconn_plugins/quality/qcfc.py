"""QC-FC: each edge's correlation with head motion, across people."""

from dataclasses import dataclass

import numpy as np

from bidsconn.stats import Design

BLOCK = 4096


@dataclass(frozen=True)
class QcFc:
    """`r` per edge. The two statistics hold the observed value first, and then one per order."""

    r: np.ndarray
    size: np.ndarray
    distance_r: np.ndarray | None


def qc_fc(
    edges: np.ndarray,
    motion: np.ndarray,
    distances: np.ndarray | None,
    design: Design,
    orders: np.ndarray,
) -> QcFc:
    """Partial correlations, their mean size and their trend with distance, by Freedman-Lane."""
    residual = design.residualize(motion)
    motions = _unit(design.residualize(np.c_[residual, residual[orders].T]))
    count = edges.shape[1]
    lengths = np.zeros(count) if distances is None else _unit(distances - distances.mean())
    r, sums = np.empty(count), np.zeros((4, len(orders) + 1))
    for start in range(0, count, BLOCK):
        block = slice(start, start + BLOCK)
        values = motions.T @ _unit(design.residualize(edges[:, block]))
        r[block] = values[0]
        sums += np.abs(values).sum(1), values.sum(1), (values**2).sum(1), values @ lengths[block]
    size, total, squares, products = sums
    distance_r = None if distances is None else products / np.sqrt(squares - total**2 / count)
    return QcFc(r, size / count, distance_r)


def _unit(columns: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(columns, axis=0)
    return columns / np.where(norms > 1e-12, norms, np.inf)
