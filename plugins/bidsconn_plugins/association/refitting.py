"""The robust t of many columns under many draws, as matrix products, and what is kept of them.

The model is moved instead of the residuals. The variance of a refit is then a weighted sum of the
residuals' squares, less one product of two sums over rows for each of the model's directions.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from bidsconn import jit
from bidsconn_plugins.association import linear

# The values of a batch of draws, and the fewest sums that keep a matrix product at full speed.
BATCH_VALUES, LEAST_SUMS = 2**18, 256
# Draws are computed in single precision. One that is this near to the statistic ties with it.
TIE = 1e-4


@dataclass(frozen=True)
class Tally:
    """What is kept of the draws of one null.

    Attributes
    ----------
    sums : array of shape (4, n_columns)
        The number of draws that reach the observed |t|, and the sums of |t|, t² and |t|³.
    maxima : array of shape (n_draws,)
        The largest |t|.
    above : array of shape (n_draws, n_bytes)
        A bit for each column, set where |t| is above the threshold.
    """

    sums: np.ndarray
    maxima: np.ndarray
    above: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Tally]) -> Tally:
        """That of blocks of columns together."""
        sums, maxima, above = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(np.hstack(sums), np.max(maxima, axis=0), np.hstack(above))


class Refits:
    """A hypothesis, ready to be refitted to residuals that are flipped, or permuted within `sites`.

    A site's direction is 0 outside it, so all sites together cost what one covariate does. They
    cost a permutation nothing, as the residuals of each site still sum to 0.
    """

    def __init__(self, contrast: linear.Hypothesis, sites: np.ndarray) -> None:
        self.contrast = contrast
        by_site = contrast.site_directions(sites)
        others = linear.orthonormal(linear.project_out(by_site, contrast.nuisance_basis))
        basis = np.c_[contrast.directions, others]
        weighted, by_site_weighted = contrast.weighted(basis), contrast.weighted(by_site)
        partners = 2 * linear.project_out(by_site, weighted) - basis @ (basis.T @ weighted)
        self._pairs = _interleaved(basis, partners)
        partners = 2 * by_site_weighted - by_site * np.vecdot(by_site.T, by_site_weighted.T)
        self._site_pairs = _interleaved(by_site.sum(axis=1), partners.sum(axis=1))
        self._members = [np.flatnonzero(column) for column in by_site.T]
        self._bands = contrast.bands.astype(np.float32)

    def tally(
        self,
        residuals: np.ndarray,
        observed: np.ndarray,
        draws: np.ndarray,
        threshold: float | None,
    ) -> Tally:
        """Refit (rows, columns) residuals of single precision, under signs or integer orders."""
        (people, width), count, n_sums = residuals.shape, len(draws), len(self._pairs)
        are_signs = draws.dtype.kind == "f"
        squares = linear.lagged_products(residuals, len(self._bands))
        spread = self._bands.reshape(1, -1) @ squares
        sites = [(rows, residuals[rows]) for rows in self._members if are_signs]
        bound = (observed * (1 - TIE)).astype(np.float32)
        n_bytes = 0 if threshold is None else ceil(width / 8)
        found = Tally(np.zeros((4, width)), np.empty(count), np.empty((count, n_bytes), np.uint8))
        step = max(LEAST_SUMS // n_sums + 1, BATCH_VALUES // (n_sums * max(width, people)))
        for start in range(0, count, step):
            some = slice(start, start + step)
            batch = draws[some]
            sums = np.empty((n_sums + 2 * len(sites), len(batch), width), np.float32)
            if are_signs:
                _multiply(self._pairs[:, None] * batch, residuals, sums[:n_sums])
                for at, (rows, own) in enumerate(sites):
                    moved = self._site_pairs[:, None, rows] * batch.take(rows, axis=1)
                    _multiply(moved, own, sums[n_sums + 2 * at :][:2])
            else:
                _multiply(self._pairs.take(batch, axis=1), residuals, sums)
                spread = np.hstack([band.take(batch) for band in self._bands]) @ squares
            t, totals = np.zeros_like(sums[0]), np.zeros((4, width), np.float32)
            _absolute_t(sums, spread, self.contrast.rank, bound, t, totals)
            found.sums[:] += totals
            found.maxima[some] = t.max(axis=1)
            if threshold is not None:
                found.above[some] = np.packbits(t > threshold, axis=1)
        return found


def _interleaved(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each column of `first` and then that of `second`, as rows of single precision."""
    rows = np.stack([first, second], axis=-1).reshape(len(first), -1).T
    return np.ascontiguousarray(rows, np.float32)


def _multiply(moved: np.ndarray, residuals: np.ndarray, out: np.ndarray) -> None:
    """Fill (sums, draws, columns) by one product. NumPy would make a smaller one for each sum."""
    np.matmul(moved.reshape(-1, len(residuals)), residuals, out=out.reshape(-1, out.shape[2]))


@jit
def _absolute_t(
    sums: np.ndarray,
    spread: np.ndarray,
    rank: int,
    bound: np.ndarray,
    t: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Put each draw's |t| in the zeros of `t`, and add to the `totals` of a `Tally`.

    It uses up the second of `sums`, for what the refit takes from the `spread`.
    """
    width, share, tiny = len(bound), np.float32(linear.LEAST_VARIANCE), np.float32(1e-30)
    for draw in range(len(t)):
        size, fitted, squares = t[draw], sums[1, draw], spread[draw % len(spread)]
        for pair in range(len(sums) // 2):
            first, second = sums[2 * pair, draw], sums[2 * pair + 1, draw]
            if pair == 0:
                for at in range(width):
                    fitted[at] *= first[at]
            else:
                for at in range(width):
                    fitted[at] += first[at] * second[at]
            if pair < rank:
                for at in range(width):
                    size[at] += first[at] * first[at]
        for at in range(width):
            variance, least = squares[at] - fitted[at], share * squares[at] + tiny
            size[at] = np.sqrt(size[at] / (variance if variance > least else least))
        for at in range(width):
            value = size[at]
            totals[0, at] += np.float32(value >= bound[at])
            totals[1, at] += value
            totals[2, at] += value * value
            totals[3, at] += value * value * value
