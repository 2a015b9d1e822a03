"""Skewed features: their logarithm, and the effects on it that unequal spread alone would give.

Of two groups with one arithmetic mean, the one that varies more has the lower mean logarithm: by
half the difference in variance, if values are log-normal. Such an effect is no change in level.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bidsconn import Skip
from bidsconn.stats.blocks import blocks, map_rows
from bidsconn_plugins.association.linear import (
    Hypothesis,
    column_blocks,
    estimable_blocks,
    project_out,
)

# The mean skewness of the columns must pass this, by a margin for its sampling error.
LEAST_SKEWNESS = 0.2
# Amounts with this coefficient of variation are seldom normal, and get the benefit of the doubt.
WIDE_VARIATION = 0.3
# Estimates of what spread explains are multiplied by these, to cover their own error.
VARIANCE_MARGIN, GAP_MARGIN = 2, 4
TINY = 1e-300


def takes_logs(sessions: Sequence[np.ndarray], scale: str, name: str) -> bool:
    """Whether the option `scale` puts a feature's (people, columns) values on the log scale."""
    if scale == "raw":
        return False
    if not any((part < 0).any() for part in _by_rows(sessions)):
        return scale == "log" or _is_skewed(sessions)
    if scale == "log":
        raise Skip(f"'{name}' has negative values, so no logarithm", "Leave association.scale out.")
    return False


def _is_skewed(sessions: Sequence[np.ndarray]) -> bool:
    """Whether the columns have a long right tail, on average. It sees no phenotype."""
    shapes = [_shapes(values[:, block]) for values in sessions for block in column_blocks(values)]
    skewness, variation = np.hstack(shapes)
    if not len(skewness):
        return False
    sampling_error = 1.645 * np.sqrt(6 / (len(sessions[0]) * len(skewness)))
    margin = -sampling_error if variation.mean() > WIDE_VARIATION else sampling_error
    return bool(skewness.mean() > LEAST_SKEWNESS + margin)


def _shapes(values: np.ndarray) -> np.ndarray:
    """Skewness and coefficient of variation; not of two-valued columns, which no log changes."""
    between = (values > np.fmin.reduce(values)) & (values < np.fmax.reduce(values))
    varied = values[:, between.any(axis=0)]
    means = np.nanmean(varied, axis=0)
    deviations = np.nanstd(varied, axis=0)
    scores = (varied - means) / deviations
    return np.array([np.nanmean(scores**2 * scores, axis=0), deviations / means])


def logarithms(sessions: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each session's values on one log scale."""
    offsets = _offsets(sessions)
    return [map_rows(lambda rows: np.log(rows + offsets), values) for values in sessions]


def _offsets(sessions: Sequence[np.ndarray]) -> np.ndarray:
    """What to add to each column before its logarithm: its share of zeros times the others' mean.

    That is nothing where there are no zeros, and leaves a column that is mostly zeros near linear.
    """
    zeros, others, totals = np.zeros((3, sessions[0].shape[1]))
    for part in _by_rows(sessions):
        zeros += (part == 0).sum(axis=0)
        others += (part > 0).sum(axis=0)
        totals += np.fmax(part, 0).sum(axis=0)
    with np.errstate(invalid="ignore"):
        return np.where(others, zeros / (zeros + others) * totals / others, 1)


def _by_rows(sessions: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [
        values[rows]
        for values in sessions
        for rows in blocks(len(values), values.shape[1], least=16)
    ]


def share_beyond_spread(sessions: Sequence[np.ndarray], contrast: Hypothesis) -> np.ndarray:
    """The share of each column's effect on logarithms that unequal spread cannot explain.

    It is the effect's distance from the nearest that lies between 0 and one of `_bounds`, over its
    distance from 0. With two sessions, effects are on the change from the first to the second.
    """
    effects, *spreads = zip(*(_spreads(logs, contrast) for logs in sessions), strict=True)
    signs = np.array([1] if len(sessions) == 1 else [-1, 1])
    # In these coordinates, a squared distance is a sum of squares.
    rotation = contrast.directions.T @ contrast.residualized
    effect = rotation @ np.tensordot(signs, effects, 1)
    bounds = rotation @ _bounds(signs, *spreads)
    along = (effect * bounds).sum(axis=1) / np.maximum((bounds**2).sum(axis=1), TINY)
    beyond = np.linalg.norm(effect - np.clip(along, 0, 1)[:, None] * bounds, axis=1).min(axis=0)
    return beyond / np.maximum(np.linalg.norm(effect, axis=0), TINY)


def _bounds(
    signs: np.ndarray,
    own: Sequence[np.ndarray],
    variances: Sequence[np.ndarray],
    gaps: Sequence[np.ndarray],
) -> np.ndarray:
    """Bounds, (3, tested, columns), on the effects that equal arithmetic means would give.

    The first is from each column's own variances. As a few people say little about a variance,
    the second pools them over columns. The third, also pooled, assumes no distribution.
    """
    log_normal = VARIANCE_MARGIN * np.tensordot(signs, own, 1) / 2
    any_shape = GAP_MARGIN * (signs @ gaps)
    variance = np.sum(variances, axis=0)
    varies = variance > 1e-20
    if not varies.any():
        return np.zeros((3, *log_normal.shape))
    # A column that looks steadier than most may only have missed its tail.
    sizes = np.where(varies, np.maximum(variance / variance[varies].mean(), 1), 0)
    pooled = log_normal[:, varies].mean(axis=1)
    return -np.array([log_normal, np.outer(pooled, sizes), np.outer(any_shape, sizes)])


def _spreads(logs: np.ndarray, contrast: Hypothesis) -> tuple[np.ndarray, ...]:
    """The effects on each column and on its variance; the variances; those on Jensen's gap.

    A person's gap is the log of their mean over columns less the mean of their logs, where values
    are relative to their column's mean.
    """
    effects, on_variances = np.zeros((2, contrast.rank, logs.shape[1]))
    variances = np.zeros(logs.shape[1])
    counts, sums, log_sums = np.zeros((3, len(logs)))
    for people, columns, model, given in estimable_blocks(logs, contrast):
        squares = project_out(model.model_basis, given) ** 2 / model.hc2_divisor[:, None]
        effects[:, columns] = model.coefficients(given)
        on_variances[:, columns] = model.coefficients(squares)
        variances[columns] = squares.mean(axis=0)
        ratios = np.exp(given[:, variances[columns] > 1e-20])
        ratios /= ratios.mean(axis=0)
        counts[people] += ratios.shape[1]
        sums[people] += ratios.sum(axis=1)
        log_sums[people] += np.log(ratios).sum(axis=1)
    known = counts > 0
    if not known.any():
        return effects, on_variances, variances, np.zeros(contrast.rank)
    gaps = np.log(sums[known] / counts[known]) - log_sums[known] / counts[known]
    return effects, on_variances, variances, contrast.take(known).coefficients(gaps)
