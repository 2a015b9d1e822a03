"""Region centres that lie as a brain's do, and random patterns that are smooth over them."""

from __future__ import annotations

from functools import cache
from typing import Literal

import numpy as np
from scipy.spatial.distance import cdist

from bidsconn.model.regions import Regions

Kernel = Literal["exponential", "gaussian"]

MIRRORED = 0.8  # the share of a pattern's variance that the hemispheres have in common


@cache
def brain_regions(size: int) -> Regions:
    """Two hemispheres, each a lateral dome, a flat medial wall and a few deep regions.

    The spacing is uneven, and the right hemisphere mirrors the left to within a few millimetres.
    """
    rng, half = np.random.default_rng(size), (size + 1) // 2
    deep = round(half / 12)
    cortex = _cortex(half - deep, rng)
    _, y, z = cortex.T
    lobes = (
        np.select(
            [y < -65, z < 0, y > -10], ["occipital", "temporal", "frontal"], "parietal"
        ).tolist()
        + ["subcortical"] * deep
    )
    right = np.r_[cortex, rng.uniform([10, -30, -10], [28, 12, 14], (deep, 3))]
    left = right * [-1, 1, 1] + rng.normal(0, [1, 3, 3], right.shape)
    names = [f"{side}_{lobe}_{row + 1}" for side in "LR" for row, lobe in enumerate(lobes)]
    centres = np.r_[left, right].round(2)
    return Regions(names[:size], lobes=(2 * lobes)[:size], coordinates=centres[:size])


def _cortex(size: int, rng: np.random.Generator) -> np.ndarray:
    """Points on a right hemisphere: a jittered spiral on a sphere whose inner side is flattened."""
    step = np.arange(size) + 0.5
    outward, angle = 2 * step / size - 1, np.pi * (3 - np.sqrt(5)) * step
    ring = np.sqrt(1 - outward**2)
    points = np.c_[outward, ring * np.cos(angle), ring * np.sin(angle)]
    points += rng.normal(0, 0.6 / np.sqrt(size), points.shape)
    points += [0.15, -0.1, 0]  # crowds the lateral and posterior cortex
    x, y, z = (points / np.linalg.norm(points, axis=1, keepdims=True)).T
    lateral = np.where(x > 0, 48 * x * (1 - 0.2 * y), 6 * x) + 11
    folds = rng.uniform(0.85, 1, size)  # a region's centre lies below the surface
    return np.c_[lateral * folds, 80 * y * folds - 18, 50 * z * folds + 22 - 12 * x.clip(0)]


def smooth_covariance(centres: np.ndarray, width: float, kernel: Kernel) -> np.ndarray:
    """The covariance of a mostly mirrored pattern of variance 1, whose `width` is in mm."""

    def decay(points: np.ndarray) -> np.ndarray:
        distances = cdist(points, points) / width
        return np.exp(-distances if kernel == "exponential" else -(distances**2) / 2)

    folded = np.c_[np.abs(centres[:, 0] - centres[:, 0].mean()), centres[:, 1:]]
    return MIRRORED * decay(folded) + (1 - MIRRORED) * decay(centres)


def patchy_covariance(
    centres: np.ndarray, width: float, kernel: Kernel, smoothness: np.ndarray
) -> np.ndarray:
    """The same, but half as wide where `smoothness` is 0, and twice as wide where it is 1."""
    rough, smooth = np.sqrt(1 - smoothness), np.sqrt(smoothness)
    narrow, wide = (smooth_covariance(centres, width * factor, kernel) for factor in (0.5, 2))
    return np.outer(rough, rough) * narrow + np.outer(smooth, smooth) * wide


class Patterns:
    """Draws Gaussian patterns whose covariance over regions is given, and has a unit diagonal."""

    def __init__(self, covariance: np.ndarray, rng: np.random.Generator) -> None:
        self._covariance, self._rng = covariance, rng
        self._factor = np.linalg.cholesky(covariance + 1e-8 * np.eye(len(covariance)))

    def regional(self, count: int) -> np.ndarray:
        """Maps, as (regions, count)."""
        return self._factor @ self._rng.normal(size=(len(self._factor), count))

    def edgewise(self) -> np.ndarray:
        """A symmetric matrix, half from a map at an edge's ends and half smooth from edge to edge.

        Every edge has variance 1, so that near and mirrored pairs are no likelier to stand out.
        """
        ends = self.regional(1)
        between = self.regional(len(ends)) @ self._factor.T
        per_region = (ends + ends.T) / np.sqrt(2 + 2 * self._covariance)
        per_edge = (between + between.T) / np.sqrt(2 + 2 * self._covariance**2)
        return (per_region + per_edge) / np.sqrt(2)
