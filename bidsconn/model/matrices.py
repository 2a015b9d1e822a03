"""Connectivity matrices: a cohort's, kept as edges, and the repair and checks of a measured one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bidsconn.base.edges import to_matrix
from bidsconn.base.errors import Doubtful
from bidsconn.base.scratch import scratch_file

IN_MEMORY_BYTES = 512 * 1024**2


@dataclass(frozen=True)
class Matrices:
    """A sequence of symmetric matrices, one per person.

    Attributes
    ----------
    edges : array of shape (n_people, n_edges)
        Read-only, in the order of `edge_indices`. It is memory-mapped when large, so take rows or
        blocks of columns rather than copying it whole.
    diagonals : array of shape (n_people, n_regions)
        Each person's diagonal.
    """

    edges: np.ndarray
    diagonals: np.ndarray

    def __len__(self) -> int:
        return len(self.edges)

    def __getitem__(self, person: int) -> np.ndarray:
        return to_matrix(self.edges[person], self.diagonals[person])

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[person] for person in range(len(self)))

    def mean(self, people: ArrayLike | None = None) -> np.ndarray:
        """Average the matrices.

        Parameters
        ----------
        people : array of int, or of bool and shape (n_people,)
            Positions, or a mask. By default, everyone.

        Returns
        -------
        array of shape (n_regions, n_regions)
        """
        weights = np.zeros(len(self))
        weights[slice(None) if people is None else np.asarray(people)] = 1
        weights /= weights.sum()
        return to_matrix(weights @ self.edges, weights @ self.diagonals)


def collect_matrices(
    rows: Iterable[tuple[np.ndarray, np.ndarray]], n_people: int, n_regions: int
) -> Matrices:
    """Gather each person's (edges, diagonal); a large result goes to a nameless file."""
    shape = (n_people, n_regions * (n_regions - 1) // 2)
    diagonals = np.empty((n_people, n_regions))
    if 8 * shape[0] * shape[1] <= IN_MEMORY_BYTES:
        edges = np.empty(shape)
        for person, (values, diagonal) in enumerate(rows):
            edges[person] = values
            diagonals[person] = diagonal
        edges.flags.writeable = False
        return Matrices(edges, diagonals)
    with scratch_file(8 * shape[0] * shape[1]) as file:
        for person, (values, diagonal) in enumerate(rows):
            diagonals[person] = diagonal
            file.write(values.astype(float).tobytes())
        file.flush()
        return Matrices(np.asarray(np.memmap(file, float, "r", shape=shape)), diagonals)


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


ROUNDING = 1e-4
# No real FC has this share of its correlations this near to ±1.
_SATURATED, _MOST_SATURATED = 0.99, 0.05
# A few small negative weights, as a mean of logarithms or a regression leaves, turn no result.
_MOST_NEGATIVE = 0.1


def without_silent_regions(fc: np.ndarray) -> np.ndarray:
    """NaN for the regions that are written as zeros, which no measured row of FC is."""
    linked = (fc != 0) & ~np.isnan(fc)
    np.fill_diagonal(linked, False)
    silent = ~linked.any(axis=0)
    return np.where(silent | silent[:, None], np.nan, fc)


def doubt_correlations(edges: np.ndarray) -> Doubtful | None:
    """The doubt about FC that is Fisher's z, or that was made of z statistics as if they were."""
    sizes = np.abs(edges[~np.isnan(edges)])
    if (sizes > 1 + ROUNDING).any():
        return Doubtful(
            "FC has values beyond ±1, which no correlation has",
            "If it is Fisher's z, give its tanh.",
            "fc-values",
        )
    count = (sizes > _SATURATED).sum()
    is_binary = count == np.count_nonzero(sizes) < len(sizes)
    if count > max(2, _MOST_SATURATED * len(sizes)) and not is_binary:
        return Doubtful(
            f"{count / len(sizes):.0%} of the correlations are beyond ±{_SATURATED}, as when z "
            "statistics are taken for Fisher's z",
            "Divide z statistics by the square root of (volumes - 3), and import them again.",
            "fc-values",
        )
    return None


def doubt_weights(edges: np.ndarray) -> Doubtful | None:
    """The doubt about SC in which absent edges, at 0, outrank many that are present."""
    if -edges[edges < 0].sum() <= _MOST_NEGATIVE * np.abs(edges).sum():
        return None
    return Doubtful(
        "SC has large negative weights, as logarithms and codes for a missing value have",
        "Give the weights themselves, with 0 for no connection; --sc-transform log takes "
        "logarithms that keep the weakest edge above an absent one.",
        "negative-sc",
    )
