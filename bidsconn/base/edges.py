"""Symmetric matrices as vectors of edges: the upper triangle, row by row, without the diagonal."""

from __future__ import annotations

from functools import lru_cache
from math import isqrt

import numpy as np
from numpy.typing import ArrayLike


@lru_cache(maxsize=4)
def edge_indices(n_regions: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the two regions of each edge, in the order of `to_edges`.

    Parameters
    ----------
    n_regions : int
        The number of regions, which have ``n_regions * (n_regions - 1) / 2`` edges.

    Returns
    -------
    rows, columns : array of shape (n_edges,)
        The positions of each edge's regions, with ``rows < columns``. Both are read-only.
    """
    rows, columns = np.triu_indices(n_regions, 1)
    rows.flags.writeable = columns.flags.writeable = False
    return rows, columns


@lru_cache(maxsize=4)
def _upper(n_regions: int) -> np.ndarray:
    return ~np.tri(n_regions, dtype=bool)


@lru_cache(maxsize=4)
def _positions(n_regions: int) -> np.ndarray:
    """Each cell's place among the edges; 0 on the diagonal."""
    number = np.zeros((n_regions, n_regions), int)
    number[_upper(n_regions)] = np.arange(n_regions * (n_regions - 1) // 2)
    return number + number.T


def to_edges(matrix: np.ndarray) -> np.ndarray:
    """Take the upper triangle of a matrix, or of each in a stack, without the diagonal.

    Parameters
    ----------
    matrix : array of shape (..., n_regions, n_regions)
        Symmetric matrices. Their lower triangle is not read.

    Returns
    -------
    array of shape (..., n_edges)
        The edges, row by row.

    Examples
    --------
    >>> to_edges(np.array([[0, 1, 2], [1, 0, 3], [2, 3, 0]]))
    array([1, 2, 3])
    """
    upper = _upper(matrix.shape[-1])
    return matrix[upper] if matrix.ndim == 2 else matrix[..., upper]


def edge_positions(regions: np.ndarray, n_regions: int) -> np.ndarray:
    """Where the edges among some regions, in that order, are among all edges. -1 is missing."""
    number = np.full((n_regions + 1, n_regions + 1), -1)
    number[edge_indices(n_regions)] = np.arange(n_regions * (n_regions - 1) // 2)
    return to_edges(np.maximum(number, number.T)[np.ix_(regions, regions)])


def as_edges(people: ArrayLike, like: np.ndarray | None = None) -> np.ndarray:
    """Give people's connectivity as edges, whether it comes as matrices or as edges already.

    Parameters
    ----------
    people : array of shape (n_people, n_regions, n_regions) or (n_people, n_edges)
        One symmetric matrix per person, or its `to_edges`.
    like : array of shape (n_people, n_edges), optional
        The same people's edges in another modality. Any other shape is an error.

    Returns
    -------
    array of shape (n_people, n_edges)
        Floats. Edges that are floats already are not copied, so they may be memory-mapped.
    """
    values = np.asarray(people, float)
    if values.ndim == 3 and values.shape[1] == values.shape[2]:
        values = to_edges(values)
    elif not _are_edges(values):
        raise ValueError(
            "expected the shape (n_people, n_regions, n_regions) or (n_people, n_edges), and got "
            f"{values.shape}. For one person, pass [matrix]."
        )
    if like is not None and values.shape != like.shape:
        raise ValueError(f"(n_people, n_edges) is both {values.shape} and {like.shape}")
    return values


def _are_edges(values: np.ndarray) -> bool:
    """Whether each row could be an upper triangle, and the whole is not one symmetric matrix."""
    if values.ndim != 2:
        return False
    n_people, n_edges = values.shape
    if n_people == n_edges and np.allclose(values, values.T) and np.ptp(values) > 0:
        return False
    return isqrt(1 + 8 * n_edges) ** 2 == 1 + 8 * n_edges


def to_matrix(edges: np.ndarray, diagonal: ArrayLike = 0) -> np.ndarray:
    """Turn a vector of edges into a symmetric matrix: the inverse of `to_edges`.

    Parameters
    ----------
    edges : array of shape (n_edges,)
        The upper triangle, row by row.
    diagonal : float or array of shape (n_regions,)
        The values on the diagonal.

    Returns
    -------
    array of shape (n_regions, n_regions)
        The matrix, with the dtype of `edges`.

    Examples
    --------
    >>> to_matrix(np.array([1, 2, 3]))
    array([[0, 1, 2],
           [1, 0, 3],
           [2, 3, 0]])
    """
    edges = np.asarray(edges)
    n_regions = (1 + isqrt(1 + 8 * len(edges))) // 2
    if len(edges) != n_regions * (n_regions - 1) // 2:
        raise ValueError(f"no number of regions has {len(edges)} edges")
    matrix = edges.take(_positions(n_regions)) if len(edges) else np.empty((1, 1), edges.dtype)
    np.fill_diagonal(matrix, diagonal)
    return matrix
