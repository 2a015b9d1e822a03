"""The eigenvalues and eigenspaces of covariances, which filtering often leaves singular."""

import numpy as np

# Eigenvalues this small, or this close, relative to the largest, are equal but for rounding.
NULL, TIED = 1e-8, 1e-10


def ridge(values: np.ndarray, dof: float) -> float:
    """What lifts the least of ascending eigenvalues to a small share of the well estimated ones."""
    size = len(values)
    typical = values[-1 - int(min(size - 1, dof)) // 2]
    return max(0.1 * typical * min(1, size / dof) ** 0.5, 1e-6, values[0]) - values[0]


def eigenspaces(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Ascending eigenvalues with a mean of 1, eigenvectors, and an orthonormal basis of spectra.

    The basis has a column per distinct eigenvalue. The eigenvectors of a repeated one, such as 0,
    are arbitrary, so only spectra that are constant over them give a well defined matrix.
    """
    values, vectors = np.linalg.eigh(covariance / covariance.diagonal().mean())
    values[values < NULL * values[-1]] = 0
    space = np.r_[0, np.cumsum(np.diff(values) > TIED * values[-1])]
    members = np.eye(space[-1] + 1)[space]
    return values, vectors, members / np.sqrt(members.sum(axis=0))


def spectrum_of(network: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The diagonal of Vᵀ A V: the eigenvalues that bring V Λ Vᵀ closest to the network."""
    return np.einsum("ij,ij->j", network @ vectors, vectors)
