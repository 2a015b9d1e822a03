"""The anatomy that nilearn ships: the fsaverage5 surfaces and the MNI152 brain."""

from __future__ import annotations

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from bidsconn.atlases.gifti import read_arrays
from bidsconn.atlases.images import load_image

# Centres in MNI space lie in the brain, but for a few on its rim, and span a good part of it.
_LEAST_INSIDE = 0.97
_REACH_MM = 4
_LEAST_SPAN_MM = 30
# If they run its whole length, their middle is near this point: within 6 mm in common atlases.
_WHOLE_LENGTH_MM = 120
_MIDDLE = np.array([0, -16, 14])
_MOST_SHIFT_MM = 11


def nilearn_file(name: str) -> Path:
    """A file in nilearn's package, whose import takes longer than drawing a figure does."""
    package: Any = find_spec("nilearn")
    return Path(package.origin).parent / name


@cache
def fsaverage5(kind: str, side: str) -> tuple[np.ndarray, ...]:
    """The arrays of a hemisphere's file: of a mesh or a measure, for ``L`` or ``R``."""
    name = f"{kind}_{'left' if side == 'L' else 'right'}.gii.gz"
    arrays = read_arrays(nilearn_file(f"datasets/data/fsaverage5/{name}"))
    return tuple(
        array.reshape(-1, 3) if kind in ("infl", "flat", "white") else array.ravel()
        for array in arrays
    )


def is_cortex(side: str) -> np.ndarray:
    """Which vertices of fsaverage5 are cortex: those of the flat map, and the callosal sulcus."""
    vertices, faces = fsaverage5("flat", side)
    is_mapped = np.bincount(faces.ravel(), minlength=len(vertices)) > 0
    is_high = fsaverage5("white", side)[0][:, 2] > 15
    return is_mapped | (is_high & (fsaverage5("thick", side)[0] > 0.6))


@cache
def mni_brain() -> tuple[np.ndarray, np.ndarray]:
    """The T1-weighted template, which is 0 outside the brain, and its affine."""
    name = "mni_icbm152_t1_tal_nlin_sym_09a_converted.nii.gz"
    values, affine = load_image(nilearn_file(f"datasets/data/{name}"))
    scaled = np.empty_like(values, np.uint8)
    return np.multiply(values, 255 / values.max(), out=scaled, casting="unsafe"), affine


def sample(volume: np.ndarray, affine: np.ndarray, points: np.ndarray, outside: int) -> np.ndarray:
    """The value of the voxel nearest to each of (..., 3) points in mm."""
    inverse = np.linalg.inv(affine)
    voxels = np.rint(points @ inverse[:3, :3].T + inverse[:3, 3]).astype(int)
    clipped = voxels.clip(0, np.array(volume.shape) - 1)
    values = volume[clipped[..., 0], clipped[..., 1], clipped[..., 2]]
    return np.where((voxels == clipped).all(axis=-1), values, outside)


def fits_mni(points: np.ndarray) -> bool:
    """Whether (n_points, 3) positions, of no stated space, can be taken for MNI coordinates."""
    if np.ptp(points, axis=0).max() < _LEAST_SPAN_MM:
        return False
    low, high = points.min(axis=0), points.max(axis=0)
    is_whole = high[1] - low[1] > _WHOLE_LENGTH_MM
    if is_whole and np.linalg.norm(((low + high) / 2 - _MIDDLE)[1:]) > _MOST_SHIFT_MM:
        return False
    steps = _REACH_MM * np.r_[np.eye(3), -np.eye(3)]
    near = sample(*mni_brain(), points[:, None].clip(-999, 999) + steps, 0)
    return bool(near.any(axis=1).mean() >= _LEAST_INSIDE)
