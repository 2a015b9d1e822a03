"""People's edges in few coordinates, in which the regression is solved.

A cohort has no more dimensions than people, so those coordinates lose nothing. In a large one they
would cost the cube of the people, and are the training people's leading principal components.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from bidsconn.stats.blocks import blocks
from bidsconn.stats.learning import eigh_single, linear_kernel

MOST_EXACT, PRINCIPAL_COMPONENTS = 1000, 256
# Eigenvalues under this share of the largest are the rounding of single precision.
NEGLIGIBLE = 1e-6


def is_large(n_people: int) -> bool:
    """Whether a cohort gets the form whose time is linear in the people."""
    return n_people > MOST_EXACT


@dataclass(frozen=True)
class Reduced:
    """Everyone's (n_people, n_coordinates) values, and the mean square that these leave out."""

    coordinates: np.ndarray
    rest: float = 0.0


class Data:
    """(n_people, n_columns) values, which may be memory-mapped, and their reductions."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self._reductions: dict[bytes, Reduced] = {}

    def reduced(self, train: np.ndarray) -> Reduced:
        """Coordinates in which nothing is learnt from anyone but the people in `train`."""
        is_cut = is_large(len(self.values))
        key = train.tobytes() if is_cut else b""
        if key not in self._reductions:
            self._reductions[key] = self._leading(train) if is_cut else self._complete()
        return self._reductions[key]

    def _complete(self) -> Reduced:
        variances, axes = _spectrum(linear_kernel(self.values))
        return Reduced(np.ascontiguousarray(axes * np.sqrt(variances)))

    def _leading(self, train: np.ndarray) -> Reduced:
        """One step of subspace iteration, from the span of some training people.

        scikit-learn's randomized_svd would need the centred training rows whole, in memory.
        """
        values, (n_people, width) = self.values, self.values.shape
        is_training = np.isin(np.arange(n_people), train)
        parts = blocks(n_people, width, least=512)
        sums = (values[rows][is_training[rows]].sum(axis=0, dtype=float) for rows in parts)
        mean = np.asarray(sum(sums) / len(train), np.float32)
        starts = train[np.linspace(0, len(train) - 1, PRINCIPAL_COMPONENTS).astype(int)]
        axes = principal((values[starts] - mean).T)[1]
        stepped, total = np.zeros_like(axes), 0.0
        for rows in parts:
            centred = values[rows][is_training[rows]] - mean
            stepped += centred.T @ (centred @ axes)
            total += np.vecdot(centred, centred).sum(dtype=float)
        axes = qr(stepped, mode="economic", overwrite_a=True, check_finite=False)[0]
        coordinates = np.vstack([(values[rows] - mean) @ axes for rows in parts]).astype(np.float32)
        kept = (coordinates[train] ** 2).sum(dtype=float)
        return Reduced(coordinates, float(max(total - kept, 0)) / len(train))


def principal(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rising eigenvalues of ``rows @ rows.T`` that are not 0, and their eigenvectors."""
    if len(rows) <= rows.shape[1]:
        return _spectrum(rows @ rows.T)
    variances, axes = _spectrum(rows.T @ rows)
    return variances, rows @ (axes / np.sqrt(variances))


def _spectrum(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = eigh_single(gram)
    is_kept = values > NEGLIGIBLE * values.max(initial=0)
    return values[is_kept], vectors[:, is_kept]
