"""Makes a measured matrix symmetric, and says what that took."""

from __future__ import annotations

import numpy as np


def symmetrize(matrix: np.ndarray) -> tuple[np.ndarray, str | None]:
    """Mirror a triangular matrix, or average an asymmetric one with its transpose.

    Returns the matrix and a sentence for the report, or None if it was symmetric already.
    """
    filled = np.nan_to_num(matrix) != 0
    above, below = np.triu(filled, 1).any(), np.tril(filled, -1).any()
    if above != below:
        half = matrix if above else matrix.T
        mirrored = np.where(np.tri(len(half), dtype=bool), half.T, half)
        return mirrored, "The matrix was triangular, and was mirrored."
    mean = (matrix + matrix.T) / 2
    if np.allclose(matrix, matrix.T, rtol=1e-6, atol=1e-12, equal_nan=True):
        return mean, None
    return mean, "The matrix was asymmetric, and was averaged with its transpose."
