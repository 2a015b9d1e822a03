"""Ridge regression in kernel form, tuned and stacked for many targets at once.

Ridge is the Gaussian model y ~ N(0, σ² (K + λ I)). One eigendecomposition of K, which no target
enters, gives the evidence for every penalty λ and every column of targets as a matrix product.
scikit-learn's RidgeCV chooses one penalty by leave-one-out, and gives no evidence by which to
average penalties and feature sets.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import eigh

# For kernels with a mean diagonal of 1: the features explain from 97% down to 1% of the targets.
PENALTIES = np.logspace(-1.5, 2, 12)

Tuning = Literal["likelihood", "gcv"]


def eigh_single(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and eigenvectors in single precision, which regularised matrices can afford.

    Parameters
    ----------
    matrix : array of shape (n, n)
        Symmetric.

    Returns
    -------
    values, vectors : arrays of shape (n,) and (n, n)
        In rising order, with a vector in each column.
    """
    return eigh(matrix.astype(np.float32), driver="evd", overwrite_a=True, check_finite=False)


class Fit(NamedTuple):
    """Ridge fits averaged over the penalties.

    A kernel times the (people, columns) `duals` is the prediction. `evidence` is each column's.
    """

    duals: np.ndarray
    evidence: np.ndarray


class Spectrum:
    """What some eigenvalues of a kernel add to the evidence, with the penalties on a first axis.

    The evidence is the log restricted likelihood, up to a constant. With the `tuning` "gcv", it is
    that of errors as large as generalised cross-validation expects. The former also rewards a
    kernel for foreseeing whose target varies most, which predicts nothing.

    Attributes
    ----------
    inverse
        The eigenvalues of (K + λ I)⁻¹.
    costs
        The misfit of a unit target along each eigenvector.
    """

    def __init__(self, values: np.ndarray, tuning: Tuning) -> None:
        self.values, self._is_gcv = values, tuning == "gcv"
        self.inverse = 1 / np.add.outer(PENALTIES, np.maximum(values, 0))
        self.costs = self.inverse**2 if self._is_gcv else self.inverse

    def complexity(self, counts: np.ndarray | float) -> np.ndarray:
        """The inverse's trace, or the log determinant, with each eigenvalue `counts` times."""
        return (counts * (self.inverse if self._is_gcv else -np.log(self.inverse))).sum(axis=1)

    def evidence(self, complexity: np.ndarray, misfit: np.ndarray, dof: int) -> np.ndarray:
        """From the whole kernel's complexity, and the misfits of shape (penalties, columns)."""
        if self._is_gcv:
            complexity = -2 * dof * np.log(np.maximum(complexity, 1e-30))
        return -(complexity[:, None] + dof * np.log(np.maximum(misfit, 1e-30))) / 2


class Ridge:
    """The fits of one training kernel to (people, columns) residuals with `dof` degrees of freedom.

    Attributes
    ----------
    evidence
        As `Spectrum` defines it, in the shape (penalties, columns).
    """

    def __init__(
        self, kernel: np.ndarray, residuals: np.ndarray, dof: int, tuning: Tuning = "likelihood"
    ) -> None:
        values, self._vectors = eigh_single(kernel)
        spectrum = Spectrum(values, tuning)
        self._inverse = spectrum.inverse.astype(np.float32)
        self._rotated = self._vectors.T @ residuals.astype(np.float32)
        # The directions that were adjusted away have the eigenvalue 0, and carry no evidence.
        surplus = Spectrum(np.zeros(1), tuning).complexity(len(values) - dof)
        misfit = spectrum.costs @ self._rotated**2
        self.evidence = spectrum.evidence(spectrum.complexity(1) - surplus, misfit, dof)

    def duals(self, weights: np.ndarray) -> np.ndarray:
        """Σ weight(λ) (K + λ I)⁻¹ y for each column y: a kernel times these is the prediction."""
        return self._vectors @ (self._rotated * (self._inverse.T @ weights.astype(np.float32)))

    def averaged(self) -> Fit:
        """The penalties' fits, weighted by their evidence."""
        weights, evidence = average(self.evidence)
        return Fit(self.duals(weights), evidence)


def average(evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bayesian model averaging over the rows: their weights, and the log evidence of them all."""
    most = evidence.max(axis=0)
    # The floor keeps weights out of the subnormal numbers, with which products are slow.
    weights = np.exp(np.maximum(evidence - most, -40))
    total = weights.sum(axis=0)
    return weights / total, most + np.log(total)
