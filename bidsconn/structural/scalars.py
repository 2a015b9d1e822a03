"""The mean of an image along each streamline, as ``tcksample -stat_tck mean`` gives it."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

from bidsconn.atlases.images import load_image
from bidsconn.base.compiled import jit
from bidsconn.structural.streamlines import Block


class ScalarMap:
    """A 3-D image, and how much of the streamlines' length has met its values so far."""

    def __init__(self, path: Path) -> None:
        self.path = path
        values, affine = load_image(path)
        # Repeating the faces lets the outer half of an outermost voxel be interpolated too.
        self._values = np.ascontiguousarray(np.pad(values, 1, "edge"), np.float32)
        to_voxels = np.linalg.inv(affine)[:3]
        to_voxels[:, 3] += 1
        self._to_voxels = tuple(to_voxels.ravel().tolist())
        self.sampled_length = 0.0

    def means(self, block: Block) -> np.ndarray:
        """Each streamline's mean; NaN for one that meets no value."""
        sums, lengths = np.empty((2, len(block.starts)))
        lines = block.points, block.steps, block.starts, block.stops
        _integrate(self._values, self._to_voxels, *lines, sums, lengths)
        self.sampled_length += lengths.sum()
        return np.divide(sums, lengths, out=np.full_like(sums, np.nan), where=lengths > 0)


@jit
def _integrate(
    values: np.ndarray,
    to_voxels: tuple[float, ...],
    points: np.ndarray,
    steps: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    sums: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """The trapezoid rule over trilinear samples, less those that are outside or not finite."""
    xx, xy, xz, x0, yx, yy, yz, y0, zx, zy, zz, z0 = to_voxels
    wide, deep, high = values.shape[0] - 1.5, values.shape[1] - 1.5, values.shape[2] - 1.5
    one = np.uintp(1)  # unsigned indices spare the test for negative ones
    for line in range(len(starts)):
        total = length = after = 0.0
        for row in range(starts[line], stops[line]):
            before, after = after, steps[row] if row + 1 < stops[line] else 0.0
            a, b, c = points[row, 0], points[row, 1], points[row, 2]
            x = xx * a + xy * b + xz * c + x0
            y = yx * a + yy * b + yz * c + y0
            z = zx * a + zy * b + zz * c + z0
            if not (0.5 < x < wide and 0.5 < y < deep and 0.5 < z < high):
                continue
            i, j, k = np.uintp(int(x)), np.uintp(int(y)), np.uintp(int(z))
            x, y, z = x - int(x), y - int(y), z - int(z)
            value = 0.0
            for plane, share in ((i, 1 - x), (i + one, x)):
                near = values[plane, j, k] * (1 - z) + values[plane, j, k + one] * z
                far = values[plane, j + one, k] * (1 - z) + values[plane, j + one, k + one] * z
                value += share * (near * (1 - y) + far * y)
            if math.isfinite(value):
                total += value * (before + after)
                length += before + after
        sums[line], lengths[line] = total / 2, length / 2
