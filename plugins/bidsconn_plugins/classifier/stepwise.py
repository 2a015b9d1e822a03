"""Least squares on a few features, chosen by forward selection, for many targets at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsconn.stats import rank, zscore
from bidsconn.stats.learning import Fold

Z_SIGNIFICANT = 1.959964
BLOCK_VALUES = 2**14  # columns times features, so that a block stays in the cache


@dataclass(frozen=True)
class Stepwise:
    """A model that chooses its features in each training fold.

    Attributes
    ----------
    values : array of shape (n_people, n_features)
    count : int
        The most features to keep.
    screened : bool
        Whether to choose only among those that pass `mann_whitney_screen`.
    """

    values: np.ndarray
    count: int
    screened: bool = False

    @property
    def bytes_per_target(self) -> int:
        """The memory that each column of targets takes."""
        return 32 * self.values.shape[1]

    def fit(self, fold: Fold) -> tuple[np.ndarray, np.ndarray]:
        """Test scores of forward selection, and the features that the observed target chose."""
        values = fold.harmonised(self.values)
        rounding = 1e-9 * np.abs(values).max(axis=0)
        values = zscore(fold.design.adjust(values, fold.train), fold.train, floor=rounding)
        train = values[fold.train]
        allowed = np.array(True)
        if self.screened:
            allowed = mann_whitney_screen(train.round(9), fold.residuals, fold.dof)
        count = max(1, min(self.count, fold.dof // 2))
        scores, chosen = forward_selection(train, values[fold.test], fold.residuals, count, allowed)
        return scores.astype(np.float32), chosen[chosen[:, 0] >= 0, 0]


def mann_whitney_screen(features: np.ndarray, residuals: np.ndarray, dof: int) -> np.ndarray:
    """Which features differ between the groups at 0.05 by a rank test; shape (columns, features).

    For residuals that are only centred, this is Mann and Whitney's test in its normal form.
    """
    ranks = rank(features, axis=0) - (len(features) + 1) / 2
    bound = np.outer(np.linalg.norm(residuals, axis=0), np.linalg.norm(ranks, axis=0))
    return np.abs(residuals.T @ ranks) * np.sqrt(dof) > Z_SIGNIFICANT * bound


def forward_selection(
    train: np.ndarray, test: np.ndarray, residuals: np.ndarray, count: int, allowed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Add, `count` times, the allowed feature that lowers the training error most.

    `train` holds z-scores. Returns the test people's least-squares scores, of shape (people,
    columns), and the features chosen, of shape (count, columns), -1 once none is left. Each column
    grows its own Cholesky factor of the one Gram matrix.
    """
    # scikit-learn's SequentialFeatureSelector chooses the same features, but refits every candidate
    # for every column.
    # Without the copy, NumPy computes half of the Gram matrix, and is slow to mirror that.
    gram, covariances = train.T.copy() @ train, residuals.T @ train
    least = 1e-6 * len(train)
    norms = np.where(allowed, gram.diagonal(), np.broadcast_to(np.inf, covariances.shape))
    size, features = max(8, BLOCK_VALUES // len(gram)), np.ascontiguousarray(test.T)
    blocks = [
        _select(gram, features, covariances[at : at + size], norms[at : at + size], count, least)
        for at in range(0, len(norms), size)
    ]
    scores, chosen = map(np.hstack, zip(*blocks, strict=True))
    return scores, chosen


def _select(
    gram: np.ndarray,
    test: np.ndarray,
    covariances: np.ndarray,
    norms: np.ndarray,
    count: int,
    least: float,
) -> tuple[np.ndarray, np.ndarray]:
    """`forward_selection` for some columns. It overwrites their (columns, features) arrays.

    A feature's norm is the sum of squares that the chosen ones leave of it; infinite if it is out.
    """
    columns = np.arange(len(norms))
    factor = np.empty((len(columns), count, len(gram)))
    projected = np.empty((len(columns), count, test.shape[1]))
    slopes = np.empty((len(columns), 1, count))
    chosen = np.empty((count, len(columns)), int)
    for step in range(count):
        norms[norms <= least] = np.inf
        gains = np.square(covariances)
        gains /= norms
        # Of gains that differ by rounding, the first wins on every machine.
        best = (gains >= gains.max(axis=1, keepdims=True) * (1 - 1e-7)).argmax(axis=1)
        found = gains[columns, best] > 1e-12
        chosen[step] = np.where(found, best, -1)
        scale = np.where(found, norms[columns, best], np.inf)[:, None] ** -0.5
        slopes[..., step] = covariances[columns, best, None] * scale
        overlap = factor[columns, :step, best][:, None]
        projected[:, step] = (test[best] - (overlap @ projected[:, :step])[:, 0]) * scale
        if step < count - 1:
            added = gram[best]
            added -= (overlap @ factor[:, :step])[:, 0]
            added *= scale
            factor[:, step] = added
            covariances -= slopes[..., step] * added
            norms -= np.square(added, out=added)
    return (slopes @ projected)[:, 0].T, chosen
