"""What the estimates assume where data are few: a spatial prior, and a ridge on covariances."""

from functools import lru_cache

import numpy as np
from scipy.linalg import lapack

from bidsconn import Regions, to_edges

NEIGHBOURS = 6
ACROSS_HEMISPHERES = 0.25


def interhemispheric(regions: Regions) -> np.ndarray:
    """The mask of pairs in opposite hemispheres. A midline region belongs to both."""
    sides = np.full(len(regions), "") if regions.hemispheres is None else regions.hemispheres
    across = np.outer(sides == "L", sides == "R")
    return across | across.T


@lru_cache(maxsize=4)
def spatial_prior(regions: Regions) -> np.ndarray:
    """A weight per edge: high if it is short, within a hemisphere, and between large regions.

    A region's extent is its mean distance to its nearest neighbours, and lengths are in units of
    the median extent, so the prior scales with the atlas. What the atlas does not say is left out.
    """
    weights = np.where(interhemispheric(regions), ACROSS_HEMISPHERES, 1.0)
    if regions.distances is not None:
        extents = np.sort(regions.distances, axis=1)[:, 1 : NEIGHBOURS + 1].mean(axis=1)
        spacing = np.median(extents)
        if spacing > 0:
            areas = np.clip(extents / spacing, 0.5, 1.5) ** 2
            weights *= np.exp(-regions.distances / spacing) * np.outer(areas, areas)
    edges = to_edges(weights)
    edges.flags.writeable = False
    return edges


def ridge(eigenvalues: np.ndarray, dof: float) -> float:
    """What to add to the diagonal of a covariance, which filtering often leaves singular.

    It lifts the least of the ascending `eigenvalues` to a small share of the well estimated ones.
    """
    size = len(eigenvalues)
    typical = eigenvalues[-1 - int(min(size - 1, dof)) // 2]
    return max(_floor(typical, size, dof) - eigenvalues[0], 0)


def needs_ridge(correlation: np.ndarray, dof: float) -> bool:
    """False where the `ridge` is sure to be 0, which is far quicker to see than the eigenvalues."""
    size = len(correlation)
    if dof < size:
        return True
    # Positive eigenvalues with a mean of 1 have a median of at most 2.
    lowered = correlation - _floor(2, size, dof) * np.eye(size)
    return bool(lapack.dpotrf(lowered.T, lower=True, overwrite_a=True, clean=False)[1])


def _floor(typical: float, size: int, dof: float) -> float:
    return max(0.1 * typical * min(1, size / dof) ** 0.5, 1e-6)
