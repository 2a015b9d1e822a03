"""Ranks, without the second that importing `scipy.stats` costs."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike


def rank(values: ArrayLike, axis: int = -1) -> np.ndarray:
    """Ranks from 1 along an axis. Ties share their mean rank; NaN stays NaN and is not counted."""
    moved = np.moveaxis(np.asarray(values, float), axis, -1)
    if moved.size == 0:
        return np.moveaxis(moved.copy(), -1, axis)
    length = moved.shape[-1]
    rows = np.ascontiguousarray(moved).reshape(-1, length)
    missing = np.isnan(rows)
    # NumPy's vectorised sort gives way to a slow one at NaN, so infinity stands in where it can.
    keys = np.where(missing, np.inf, rows) if missing.any() and np.inf not in rows else rows
    order = (keys.argsort(axis=1) + length * np.arange(len(rows))[:, None]).ravel()
    ordered = keys.ravel()[order]
    is_first = np.ones(rows.size + 1, bool)
    is_first[1:-1] = ordered[1:] != ordered[:-1]
    is_first[::length] = True
    bounds = np.flatnonzero(is_first)
    sizes = np.diff(bounds)
    ranks = np.empty(rows.shape)
    ranks.ravel()[order] = np.repeat(bounds[:-1] % length + (sizes + 1) / 2, sizes)
    ranks[missing] = np.nan
    return np.moveaxis(ranks.reshape(moved.shape), -1, axis)
