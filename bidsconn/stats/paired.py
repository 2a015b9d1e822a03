"""Tests, across people, of each column of one table against the same column of another."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bidsconn.compiled import jit
from bidsconn.stats.design import Design
from bidsconn.stats.pvalues import permutation_p, tail_p

# A column that this many of the first draws exceed is plainly not significant, and gets no more.
FIRST_DRAWS, ENOUGH_EXCEEDANCES = 100, 12
# Sums in single precision that differ by less than this are ties.
ROUNDING = 1e-5
_BLOCK = 128

# (columns, orders) -> statistics of the shape (orders, columns)
Statistic = Callable[[np.ndarray, np.ndarray], np.ndarray]


def unit_residuals(values: np.ndarray, design: Design) -> np.ndarray:
    """Adjust (people, columns) values and scale each column to length 1; NaN if none is left."""
    residuals = design.residualize(values)
    lengths = np.linalg.norm(residuals, axis=0)
    return residuals / np.where(lengths > 1e-7 * np.linalg.norm(values, axis=0), lengths, np.nan)


def correlation_test(
    x: np.ndarray, y: np.ndarray, design: Design, orders: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The partial correlation of each pair of columns, and its two-sided p-value.

    The null is Freedman and Lane's: the residuals of `y` are put in each of the `orders`, which
    come from `design`, and adjusted again. Pass ranks for Spearman's correlation. A column that is
    constant in either table gives NaN.
    """
    x, y = unit_residuals(x, design), unit_residuals(y, design)
    r = np.clip(np.einsum("ij,ij->j", x, y), -1, 1)
    towards = x * np.where(r < 0, -1, 1)

    def statistic(columns: np.ndarray, some: np.ndarray) -> np.ndarray:
        moved = np.ascontiguousarray(y[:, columns], np.float32)
        products = permuted_products(towards[:, columns], moved, some)
        if design.covariates.size == 0:
            return products
        left, back = np.ones_like(products), some.argsort(axis=1)
        for vector in design.basis.T.astype(np.float32):
            left -= (vector[back] @ moved) ** 2
        return products / np.sqrt(np.maximum(left, ROUNDING))

    return r, np.minimum(2 * screened_p(np.abs(r), statistic, orders), 1)


def screened_p(observed: np.ndarray, statistic: Statistic, orders: np.ndarray) -> np.ndarray:
    """One-sided `tail_p` of many statistics of about unit size, sparing draws where p is large."""
    p, values = np.full(len(observed), np.nan), observed - ROUNDING
    columns = np.flatnonzero(~np.isnan(observed))
    null = statistic(columns, orders[:FIRST_DRAWS])
    p[columns] = permutation_p(values[columns], null)
    is_open = p[columns] * (len(null) + 1) < ENOUGH_EXCEEDANCES + 0.5
    columns, null = columns[is_open], null[:, is_open]
    null = np.r_[null, statistic(columns, orders[FIRST_DRAWS:])]
    p[columns] = tail_p(values[columns], null)
    return p


def permuted_products(x: np.ndarray, y: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """``(x * y[order]).sum(axis=0)`` for each order, in single precision."""
    x, y = np.ascontiguousarray(x, np.float32), np.ascontiguousarray(y, np.float32)
    return _permuted_products(x, y, np.ascontiguousarray(orders, np.intp))


@jit
def _permuted_products(x: np.ndarray, y: np.ndarray, orders: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(orders), x.shape[1]), np.float32)
    for start in range(0, x.shape[1], _BLOCK):
        stop = start + _BLOCK
        left, right = x[:, start:stop].copy(), y[:, start:stop].copy()
        for draw in range(len(orders)):
            total = sums[draw, start:stop]
            for person in range(len(x)):
                partner = orders[draw, person]
                for column in range(len(total)):
                    total[column] += left[person, column] * right[partner, column]
    return sums
