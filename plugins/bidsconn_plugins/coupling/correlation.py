"""Correlations that are NaN, and silent, where they are not defined."""

from __future__ import annotations

import numpy as np

from bidsconn.stats.missing import defined_mean

# A spread this small beside the values is rounding, in data that were saved in single precision.
FLAT = 1e-5


def unit(values: np.ndarray, control: np.ndarray | None = None) -> np.ndarray:
    """Centre the last axis, remove a `control` that is itself a `unit`, and scale to length 1."""
    if values.shape[-1] < 3:
        return np.full(values.shape, np.nan)
    centred = values - values.sum(axis=-1, keepdims=True) / values.shape[-1]
    if control is not None and not np.isnan(control[0]):
        centred -= (centred @ control)[..., None] * control
    squares = np.vecdot(centred, centred)
    varies = squares > FLAT**2 * np.vecdot(values, values)
    return centred / np.sqrt(np.where(varies, squares, np.nan))[..., None]


def correlate(x: np.ndarray, y: np.ndarray, control: np.ndarray | None = None) -> np.ndarray:
    """Pearson's r along the last axis, partial if there is a `control`."""
    direction = None if control is None else unit(control)
    return np.vecdot(unit(x, direction), unit(y, direction))


def mean(values: np.ndarray) -> np.ndarray:
    """The mean over the first axis of the values that are not NaN."""
    return defined_mean(values, 0)


def sd(values: np.ndarray) -> np.ndarray:
    """Their sample standard deviation."""
    counts = (~np.isnan(values)).sum(axis=0)
    squares = np.nansum((values - mean(values)) ** 2, axis=0)
    return np.sqrt(squares / np.where(counts > 1, counts - 1, np.nan))
