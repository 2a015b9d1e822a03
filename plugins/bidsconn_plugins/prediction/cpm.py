"""Connectome-based predictive modelling (Shen et al. 2017), as a model to compare with."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from bidsconn.stats.learning import Fold

THRESHOLD = 0.01
BLOCK_VALUES, LEAST_WIDTH = 2**18, 512


@dataclass(frozen=True)
class Cpm:
    """Least squares on two sums: of the edges that rise with the outcome, and of those that fall.

    Edges count if their partial correlation with the outcome has p < 0.01 in the training fold.

    Attributes
    ----------
    edges : array of shape (n_people, n_edges)
    """

    edges: np.ndarray
    bytes_per_target = 0

    def fit(self, fold: Fold) -> tuple[np.ndarray, np.ndarray]:
        """Test scores for the observed outcome alone. The chosen edges are not kept."""
        edges, outcome = fold.harmonised(self.edges), fold.residuals[:, 0]
        dof = max(fold.dof - 1, 1)
        t = stdtrit(dof, 1 - THRESHOLD / 2)
        least = t / np.sqrt(t**2 + dof) * np.linalg.norm(outcome)
        # Weights over everyone, so that no copy of the training people's edges is made.
        directions = np.zeros((1 + fold.training.basis.shape[1], len(edges)))
        directions[:, fold.train] = np.c_[outcome, fold.training.basis].T
        is_trained = np.bincount(fold.train, minlength=len(edges)).astype(float)
        sums, width = np.zeros((len(edges), 2)), max(BLOCK_VALUES // len(edges), LEAST_WIDTH)
        for start in range(0, edges.shape[1], width):
            block = edges[:, start : start + width]
            products, total = directions @ block, is_trained @ block**2
            # The second term keeps out edges of which the design leaves only rounding.
            bound = least * np.sqrt(
                np.maximum(total - (products[1:] ** 2).sum(axis=0), 1e-9 * total)
            )
            sums += block @ np.c_[products[0] > bound, products[0] < -bound]
        sums = fold.design.adjust(sums, fold.train)
        slopes = np.linalg.lstsq(sums[fold.train], outcome)[0]
        return sums[fold.test] @ slopes[:, None], np.empty(0, int)
