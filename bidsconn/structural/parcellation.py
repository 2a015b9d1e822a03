"""A label image in the space of a person's streamlines."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from nibabel import orientations

from bidsconn.atlases.labels import rows_of
from bidsconn.model.regions import Regions


@dataclass(frozen=True)
class Parcellation:
    """The voxels of some regions.

    Attributes
    ----------
    nodes
        Each voxel's row in `regions`, counted from 1; 0 outside all. The axes are the nearest to
        RAS, as in MRtrix, which decides where a point midway between two voxels goes.
    sizes
        Voxels per region. A region of none is missing.
    """

    path: Path
    regions: Regions
    nodes: np.ndarray
    affine: np.ndarray
    sizes: np.ndarray


def parcellate(
    path: Path, labels: np.ndarray, affine: np.ndarray, regions: Regions
) -> Parcellation:
    """Match the values of the label image at `path` with regions."""
    flat = labels.reshape(-1, order="F")
    places = np.flatnonzero(flat != 0)
    rows = rows_of(flat[places], regions, path)
    nodes = np.zeros(len(flat), np.uint8 if len(regions) < 256 else np.uint16)
    nodes[places] = rows + 1
    turn = orientations.io_orientation(affine)
    return Parcellation(
        path,
        regions,
        orientations.apply_orientation(nodes.reshape(labels.shape, order="F"), turn),
        affine @ orientations.inv_ornt_aff(turn, labels.shape),
        np.bincount(rows, minlength=len(regions)),
    )
