"""Permutation tests of differences between two groups' networks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bidsconn import ALPHA, Regions, Skip, edge_indices
from bidsconn.stats import Design, fdr, permutation_p, tail_p
from bidsconn.stats.pvalues import FEW_EXCEEDANCES

# The fewest draws between two looks at the results.
LEAST_ROUND = 20


def contrast_weights(
    labels: np.ndarray, design: Design, permutations: int, rng: np.random.Generator
) -> np.ndarray:
    """Rows of weights over people: the adjusted difference between groups, then its null draws.

    The labels' residuals are permuted, adjusted again and brought to their first length (Smith's
    method), so every row is as blind to sites and covariates, and as noisy, as the first.
    """
    residual = design.residualize(labels.astype(float))
    length = np.linalg.norm(residual)
    if length < 1e-6:
        raise Skip(
            "the sites and covariates determine the groups",
            "Leave out the column that does, or add people from both groups to a site.",
        )
    drawn = design.residualize(residual[design.permutations(permutations, rng).T]).T
    lengths = np.linalg.norm(drawn, axis=1, keepdims=True)
    # A draw that the covariates explain in full is no contrast, and counts as a tie.
    drawn = np.where(lengths > 1e-6, drawn / np.maximum(lengths, 1e-6), residual / length)
    return np.vstack([residual / length, drawn]) / length


def permute_until_futile(
    differences_of: Callable[[np.ndarray], np.ndarray],
    observed: np.ndarray,
    weights: np.ndarray,
    families: list[slice],
) -> np.ndarray:
    """The observed differences, then those of the rows of `weights`, for as long as is of use.

    It stops early only where no family of columns has a discovery or looks like getting one. So
    whatever is significant comes from every draw, and stopping can only lower the error rate.
    """
    differences = observed[None]
    enough = max(FEW_EXCEEDANCES, len(weights) / 50)
    while (done := len(differences) - 1) < len(weights):
        if done and all(Tests.of(differences[:, family]).is_futile(enough) for family in families):
            break
        more = differences_of(weights[done : done + max(LEAST_ROUND, done // 2)])
        differences = np.vstack([differences, more])
    return differences


class Lobes:
    """Sums a network's weight within each lobe, and from each lobe to the others."""

    def __init__(self, regions: Regions) -> None:
        lobes = np.full(len(regions), "") if regions.lobes is None else regions.lobes
        self.names = [str(name) for name in np.unique(lobes) if name]
        codes = np.where(lobes == "", len(self.names), np.searchsorted(self.names, lobes))
        first, second = edge_indices(len(regions))
        self._blocks = codes[first] * (len(self.names) + 1) + codes[second]

    def shares(self, edges: np.ndarray) -> np.ndarray:
        """Shares of all weight: local per lobe, long-range per lobe, and local in any lobe."""
        side = len(self.names) + 1
        blocks = np.bincount(self._blocks, edges, side**2).reshape(side, side) / (edges.sum() or 1)
        local = blocks.diagonal()[:-1]
        long_range = (blocks + blocks.T).sum(axis=0)[:-1] - 2 * local
        return np.concatenate([local, long_range, [local.sum()]])


@dataclass(frozen=True)
class Tests:
    """Two-sided tests of many differences.

    Attributes
    ----------
    chance
        The mean under permutation, which is not 0 where the groups differ in size.
    z, p, q
        Each difference around that mean, in SDs; its p-value; its q-value. NaN if it never varies.
    overall, peak
        The mean and the largest z², observed and then under each permutation.
    """

    chance: np.ndarray
    z: np.ndarray
    p: np.ndarray
    q: np.ndarray
    overall: np.ndarray
    peak: np.ndarray

    @classmethod
    def of(cls, differences: np.ndarray) -> Tests:
        """Test the first row against the others."""
        chance, spread = differences.mean(axis=0), differences.std(axis=0)
        varies = spread > 1e-9 * np.abs(differences).max(axis=0)
        z, p = np.full((2, len(chance)), np.nan)
        scores = (differences[:, varies] - chance[varies]) / spread[varies]
        z[varies], p[varies] = scores[0], _p_values(scores)
        squares = scores**2 if varies.any() else np.full((len(scores), 1), np.nan)
        return cls(chance, z, p, fdr(p), squares.mean(axis=1), squares.max(axis=1))

    @property
    def overall_p(self) -> float:
        """The p-value of the mean z²; NaN if nothing varies."""
        return float(permutation_p(self.overall[0], self.overall[1:]))

    def is_futile(self, enough: float) -> bool:
        """Whether nothing is significant, and `enough` draws reach its mean and largest z²."""
        p = np.minimum(self.overall_p, permutation_p(self.peak[0], self.peak[1:]))
        reached = np.rint(p * len(self.peak)) - 1
        return not (reached < enough or p <= ALPHA or (self.q <= ALPHA).any())


def _p_values(scores: np.ndarray) -> np.ndarray:
    """Counted p-values, continued into the tail where few draws are as extreme.

    A metric that takes few values, or jumps now and then, has a tail that no smooth curve
    foresees. So a continued p-value is at least the share of all tests' draws that are as extreme.
    """
    observed, null = np.abs(scores[0]), scores[1:]
    counted = permutation_p(observed, np.abs(null))
    rare = counted * len(scores) <= FEW_EXCEEDANCES
    fitted = 2 * tail_p(observed[rare], null[:, rare] * np.sign(scores[0, rare]))
    pooled = np.sort(np.abs(scores), axis=None)
    as_extreme = 1 - np.searchsorted(pooled, observed[rare] * (1 - 1e-9)) / pooled.size
    counted[rare] = np.clip(fitted, as_extreme, 1)
    return counted
