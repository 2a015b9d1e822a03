"""Ridge regression in kernel form, tuned and stacked for many label vectors at once.

Ridge is the Gaussian model y ~ N(0, σ² (K + λ I)). One eigendecomposition of K, which no label
enters, gives the evidence for every penalty λ and every column of labels as a matrix product.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bidsconn_plugins.classifier.features import spectrum

# For kernels with a mean diagonal of 1: the features explain from 97% down to 1% of the labels.
PENALTIES = np.logspace(-1.5, 2, 12)
BLOCK = 8192


def linear_kernel(features: np.ndarray) -> np.ndarray:
    """Inner products of people's centred features, taken in blocks so that none is copied whole."""
    kernel = np.zeros((len(features),) * 2)
    for start in range(0, features.shape[1], BLOCK):
        block = features[:, start : start + BLOCK]
        centred = (block - block[0]).astype(np.float32)
        centred -= centred.mean(axis=0)
        kernel += centred @ centred.T
    return kernel


class Ridge:
    """The fits of one training kernel to (people, columns) residuals with `dof` degrees of freedom.

    A `factor` F of the kernel, K = F Fᵀ, spares its eigendecomposition if it has few columns.

    Attributes
    ----------
    evidence
        The log restricted likelihood, up to a constant; shape (penalties, columns).
    """

    def __init__(
        self, kernel: np.ndarray, residuals: np.ndarray, dof: int, factor: np.ndarray | None = None
    ) -> None:
        if factor is None:
            values, self._vectors = spectrum(kernel)
        else:
            self._vectors, roots, _ = np.linalg.svd(factor.astype(np.float32), full_matrices=False)
            values = roots**2
        self._inverse = 1 / (np.maximum(values, 0) + PENALTIES[:, None])
        self._rotated = self._vectors.T @ residuals.astype(np.float32)
        # The directions that were adjusted away have the eigenvalue 0, and carry no evidence.
        determinant = -np.log(self._inverse).sum(axis=1) - (len(values) - dof) * np.log(PENALTIES)
        misfit = self._inverse @ self._rotated**2
        if factor is not None:
            # What lies outside the features' span is noise, and takes no part in a prediction.
            outside = (residuals**2).sum(axis=0) - (self._rotated**2).sum(axis=0)
            misfit += outside / PENALTIES[:, None]
        self.evidence = -(determinant[:, None] + dof * np.log(np.maximum(misfit, 1e-30))) / 2

    def duals(self, weights: np.ndarray) -> np.ndarray:
        """Σ weight(λ) (K + λ I)⁻¹ y for each column y: a kernel times these is the prediction."""
        return self._vectors @ (self._rotated * (self._inverse.T @ weights)).astype(np.float32)


def posterior(fits: Sequence[Ridge], prior: Sequence[float] = (1,)) -> np.ndarray:
    """Weights of shape (fits, penalties, columns) that sum to 1 in each column."""
    logs = np.array([fit.evidence + np.log(share) for fit, share in zip(fits, prior, strict=True)])
    weights = np.exp(logs - logs.max(axis=(0, 1)))
    return weights / weights.sum(axis=(0, 1))
