"""P-values from null distributions, and corrections for many tests.

Larger statistics are more extreme: pass absolute values for a two-sided test. A null has its
draws on the first axis. A statistic that is NaN has a p-value of NaN.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

ALPHA = 0.05
# Below this many exceedances, a count says little about how small the p-value is.
FEW_EXCEEDANCES = 10


def significant(p: ArrayLike | None) -> Any:
    """Whether p-values, or q-values, are at most 0.05. What was not tested is not significant."""
    return np.asarray(p, float) <= ALPHA


def permutation_p(observed: ArrayLike, null: ArrayLike) -> Any:
    """(1 + draws at least as large) / (1 + draws). Draws that are NaN or tie count as larger."""
    values, draws = np.asarray(observed, float), np.asarray(null)
    below = (draws < _less_rounding(values)).sum(axis=0)
    return np.where(np.isnan(values), np.nan, (1 + len(draws) - below) / (1 + len(draws)))[()]


def tail_p(observed: ArrayLike, null: ArrayLike, *, two_sided: bool = False) -> Any:
    """`permutation_p`, continued below 1 / draws as FDR over many tests needs.

    Where few draws exceed the statistic, the p-value is that of a Pearson type III distribution
    with the null's mean, variance and skewness. No smooth curve foresees a null that takes few
    values, or jumps now and then. So the p-value is at least the share of all the tests'
    standardised draws that are as extreme. If `two_sided`, extreme means far from 0.
    """
    values = np.asarray(observed, float).ravel()
    draws = np.asarray(null).reshape(np.shape(null)[0], len(values))
    p = permutation_p(np.abs(values), np.abs(draws)) if two_sided else permutation_p(values, draws)
    rare = exceedances(p, len(draws)) < FEW_EXCEEDANCES
    if rare.any():
        sides, sign = (2, np.sign(values[rare])) if two_sided else (1, 1)
        some = sign * draws[:, rare].astype(float)
        centred = some - some.mean(axis=0)
        squares = centred * centred
        moments = some.mean(axis=0), squares.mean(axis=0), (squares * centred).mean(axis=0)
        fitted = sides * refine_tail(sign * values[rare], p[rare], len(draws), *moments)
        floor = np.minimum(_pooled_p(np.vstack([values, draws]), rare, two_sided), p[rare])
        p[rare] = np.clip(fitted, floor, 1)
    return p.reshape(np.shape(observed))[()]


def exceedances(p: ArrayLike, draws: int) -> Any:
    """The number of draws that reached a statistic, from its `permutation_p`."""
    return np.rint(np.multiply(p, draws + 1)) - 1


def refine_tail(
    observed: np.ndarray,
    p: np.ndarray,
    draws: int,
    mean: np.ndarray,
    variance: np.ndarray,
    third_moment: np.ndarray,
) -> Any:
    """`tail_p` for a null that was too large to keep, from its counted `p` and central moments."""
    from scipy.special import gammaincc

    with np.errstate(divide="ignore", invalid="ignore"):
        # The floor keeps the tail unbounded, and a little heavier than a normal one.
        skewness = np.maximum(third_moment / variance**1.5, 0) + np.sqrt(6 / draws)
        shape = 4 / skewness**2
        fitted = gammaincc(shape, shape + (observed - mean) * np.sqrt(shape / variance))
    reached = exceedances(p, draws)
    # The fit may not undercut what the count shows to be likely.
    fitted = np.clip(fitted, np.maximum(reached / (2 * draws), np.finfo(float).tiny), 1)
    return np.where((reached < FEW_EXCEEDANCES) & np.isfinite(fitted), fitted, p)[()]


def max_statistic_p(observed: ArrayLike, null_maxima: ArrayLike) -> np.ndarray:
    """P-values that control the family-wise error, from each draw's largest statistic."""
    values, maxima = np.asarray(observed, float), np.sort(np.asarray(null_maxima, float))
    below = np.searchsorted(maxima, _less_rounding(values))
    return np.where(np.isnan(values), np.nan, (1 + len(maxima) - below) / (1 + len(maxima)))


def fdr(p: ArrayLike) -> np.ndarray:
    """Benjamini-Hochberg q-values, in the shape of `p`. NaN stays NaN and is not counted."""
    values = np.asarray(p, float)
    tested = np.flatnonzero(~np.isnan(values))
    order = tested[np.argsort(values.ravel()[tested])[::-1]]
    scaled = values.ravel()[order] * len(order) / np.arange(len(order), 0, -1)
    q = np.full(values.size, np.nan)
    q[order] = np.minimum.accumulate(scaled)
    return q.reshape(values.shape)


def holm(p: ArrayLike) -> np.ndarray:
    """Holm's p-values, which control the family-wise error. NaN stays NaN and is not counted."""
    values = np.asarray(p, float)
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    corrected = np.full(len(values), np.nan)
    corrected[order] = np.maximum.accumulate(values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)


def _pooled_p(values: np.ndarray, tests: np.ndarray, two_sided: bool) -> np.ndarray:
    """For some tests, the share of all standardised draws that reach the first row's score."""
    scores = values - values.mean(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        scores /= np.sqrt(np.einsum("ij,ij->j", scores, scores) / len(scores))
    if two_sided:
        scores = np.abs(scores)
    observed, null = _less_rounding(scores[0, tests]), scores[1:]
    extreme = np.sort(null[null >= np.fmin.reduce(observed)])
    return (len(extreme) - np.searchsorted(extreme, observed)) / max(np.isfinite(null).sum(), 1)


def _less_rounding(values: np.ndarray) -> np.ndarray:
    """Lower a statistic slightly, so that a draw that equals it but for rounding ties."""
    return values * (1 - 1e-9 * np.sign(values))
