"""Diffusion embedding of a connectivity matrix, and Procrustes alignment to a template."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.linalg.blas import dsymv, dsyrk
from scipy.sparse.linalg import LinearOperator, eigsh

from bidsconn import Context, Matrices, Regions, Skip
from bidsconn_plugins.gradients.orientation import orient

LEAST_REGIONS = 10
ONE_IN, LEAST_KEPT = 10, 3  # of each row
LANCZOS_FROM = 150  # regions; below, a dense solver is faster
TIED = 1e-7


@dataclass(frozen=True)
class Gradients:
    """A template's gradients, and everyone's own in its frame.

    Attributes
    ----------
    template : array of shape (n_regions, n_components)
    variance_explained : array of shape (n_components,)
        Each of the template's scaled eigenvalues, as a share of their sum.
    directions : list of str
        What fixes each gradient's sign, in words.
    people : array of shape (n_people, n_regions, n_components)
        NaN for someone whose matrix has no positive edge, or has no gradient.
    """

    template: np.ndarray
    variance_explained: np.ndarray
    directions: list[str]
    people: np.ndarray


def aligned_gradients(
    matrices: Matrices | Sequence[np.ndarray],
    regions: Regions,
    *,
    components: int = 10,
    reference: np.ndarray | None = None,
    context: Context | None = None,
) -> Gradients:
    """Embed each person's connectivity, and rotate it onto a template.

    Parameters
    ----------
    matrices : sequence of arrays of shape (n_regions, n_regions)
        Symmetric. Diagonals are ignored.
    regions : Regions
        Their networks, or else their centres, fix the signs.
    components : int
        The number of gradients; at most half of the regions.
    reference : array of shape (n_regions, n_regions), optional
        The matrix whose gradients are the template. By default, the mean of `matrices`.
    context : Context, optional
        Lends the workers.

    Returns
    -------
    Gradients

    References
    ----------
    Vos de Wael et al. (2020). BrainSpace: a toolbox for the analysis of macroscale gradients in
    neuroimaging and connectomics datasets. Communications Biology 3, 103.

    Examples
    --------
    >>> import bidsconn
    >>> cohort = bidsconn.Simulation(subjects=4, regions=30).cohort()
    >>> aligned_gradients(cohort.fc, cohort.regions, components=3).people.shape
    (4, 30, 3)
    """
    if len(regions) < LEAST_REGIONS:
        raise Skip(f"it needs {LEAST_REGIONS} regions, and there are {len(regions)}")
    components = min(components, len(regions) // 2)
    if reference is None:
        reference = np.asarray(sum(matrices)) / len(matrices)
    template = diffusion_embedding(reference, components)
    template = template[:, template.any(axis=0)]
    if not template.size:
        raise Skip("the mean connectivity has no gradient", "Check that its edges vary.")
    template, directions = orient(template, regions)

    people = (context or Context()).map(
        lambda row: aligned_to(template, matrices[row]),
        range(len(matrices)),
        "gradients",
        threads=True,
    )
    scales = np.linalg.norm(template, axis=0)
    return Gradients(template, scales / scales.sum(), directions, np.array(people))


def aligned_to(template: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """One matrix's gradients in the frame of a template, and in its shape. NaN if it has none."""
    own = diffusion_embedding(matrix, template.shape[1])
    return procrustes(own, template) if own.any() else np.full(own.shape, np.nan)


def diffusion_embedding(matrix: np.ndarray, components: int) -> np.ndarray:
    """The (n_regions, components) diffusion map over all times, with α = 0.5.

    A gradient's root mean square is λ / (1 − λ). One that ties with the first to be left out has no
    direction of its own, and is 0.
    """
    affinity = _affinity(_profiles(matrix))
    ones = np.ones(len(matrix))
    density = dsymv(1, affinity, ones) ** -0.5
    root_degree = np.sqrt(density * dsymv(1, affinity, density))
    # The walk's operator is not symmetric, but has the eigenvalues of this one, which is.
    values, vectors = _leading_modes(affinity, density / root_degree, components + 2)
    values, vectors, next_value = values[1:-1], vectors[:, 1:-1] / root_degree[:, None], values[-1]
    scales = np.where(values > max(next_value, 0) + TIED, values / (1 - values), 0)
    return vectors * scales / np.sqrt(np.mean(vectors**2, axis=0))


def procrustes(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Rotate and reflect the columns of `source` as near to `target` as they go."""
    # scipy.linalg.orthogonal_procrustes does this, after checks that take as long.
    left, _, right = np.linalg.svd(source.T @ target)
    return source @ (left @ right)


def _profiles(matrix: np.ndarray) -> np.ndarray:
    """Each region's strongest positive edges, as a row of unit length. Ties are all kept."""
    profiles = np.array(matrix, float)
    np.fill_diagonal(profiles, 0)
    kept = max(len(matrix) // ONE_IN, LEAST_KEPT)
    weakest = np.partition(profiles, -kept, axis=1)[:, -kept, None]
    profiles *= profiles >= np.maximum(weakest, 0) * (1 - TIED)
    lengths = np.sqrt(np.vecdot(profiles, profiles))
    profiles /= np.where(lengths > 0, lengths, 1)[:, None]
    return profiles


def _affinity(profiles: np.ndarray) -> np.ndarray:
    """In the upper triangle, π − θ between profiles: the normalised angle, up to its scale."""
    affinity = dsyrk(1, profiles.T, trans=True)
    np.fill_diagonal(affinity, 1)
    np.minimum(affinity, 1, out=affinity)
    np.arcsin(affinity, out=affinity)
    affinity += np.pi / 2
    return affinity


def _leading_modes(
    upper: np.ndarray, scale: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues, from the top, of a symmetric matrix scaled on both sides."""
    size = len(upper)
    if size < LANCZOS_FROM:
        scaled, wanted = upper * np.outer(scale, scale), (size - count, size - 1)
        values = np.empty(0)
        with suppress(np.linalg.LinAlgError):
            values, vectors = eigh(scaled, lower=False, subset_by_index=wanted, check_finite=False)
        if len(values) < count:  # among many equal eigenvalues, LAPACK can fail to pick some
            values, vectors = (part[..., -count:] for part in np.linalg.eigh(scaled, "U"))
    else:
        operator = LinearOperator(
            upper.shape, lambda vector: scale * dsymv(1, upper, scale * vector), dtype=float
        )
        start = np.random.default_rng(0).random(size)
        values, vectors = eigsh(operator, count, which="LA", v0=start, tol=1e-10)
    return values[::-1], vectors[:, ::-1]
