"""What the places of the regions say about their connections, before any data."""

from functools import lru_cache

import numpy as np

from bidsconn import Regions, to_edges

NEIGHBOURS = 6
ACROSS_HEMISPHERES = 0.25


def crossing(regions: Regions) -> np.ndarray:
    """Which pairs lie in opposite hemispheres. A region of neither is at home in both."""
    sides = np.full(len(regions), "") if regions.hemispheres is None else regions.hemispheres
    across = np.outer(sides == "L", sides == "R")
    return across | across.T


@lru_cache(maxsize=4)
def spatial_prior(regions: Regions) -> np.ndarray:
    """A weight per edge: high if it is short, within a hemisphere, and between large regions.

    A region's extent is its mean distance to its nearest neighbours, and lengths are in units of
    the median extent, so the prior scales with the atlas. What the atlas does not say is left out.
    """
    weights = np.where(crossing(regions), ACROSS_HEMISPHERES, 1.0)
    if regions.distances is not None:
        extents = np.sort(regions.distances, axis=1)[:, 1 : NEIGHBOURS + 1].mean(axis=1)
        if (spacing := np.median(extents)) > 0:
            areas = np.clip(extents / spacing, 0.5, 1.5) ** 2
            weights *= np.exp(-regions.distances / spacing) * np.outer(areas, areas)
    edges = to_edges(weights)
    edges.flags.writeable = False
    return edges
