"""Dependence across people: partial correlation, HSIC and mutual information, under permutation."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from bidsconn.base.compiled import jit
from bidsconn.stats.descriptive import unit_length
from bidsconn.stats.design import Design
from bidsconn.stats.permutation import Statistics, permutation_test

# Sums in single precision that differ by less than this are ties.
ROUNDING = 1e-5
_COLUMNS = 256


def unit_residuals(values: np.ndarray, design: Design) -> np.ndarray:
    """Adjust columns and scale them to length 1, so that dot products are partial correlations.

    Parameters
    ----------
    values : array of shape (n_people, n_columns)
    design : Design

    Returns
    -------
    array of shape (n_people, n_columns)
        NaN for a column that the design explains in full.
    """
    rounding = 1e-7 * np.linalg.norm(values, axis=0)
    return unit_length(design.residualize(values), axis=0, floor=rounding)


def correlation_test(
    x: np.ndarray, y: np.ndarray, design: Design, orders: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Test the partial correlation of each pair of columns by Freedman-Lane permutation.

    The residuals of `y` are permuted, and adjusted again.

    Parameters
    ----------
    x, y : arrays of shape (n_people, n_columns)
        Pass ranks for Spearman's correlation.
    design : Design
    orders : array of int, of shape (n_permutations, n_people)
        From ``design.permutations``.

    Returns
    -------
    r, p : arrays of shape (n_columns,)
        The p-value is two-sided. Both are NaN for a column that is constant in either table.

    References
    ----------
    Freedman and Lane (1983). A nonstochastic interpretation of reported significance levels.
    Journal of Business and Economic Statistics 1, 292-298.

    Examples
    --------
    >>> rng, design = np.random.default_rng(0), Design(30)
    >>> x, noise = rng.normal(size=(2, 30, 2))
    >>> r, p = correlation_test(x, x * [3, 0] + noise, design, design.permutations(999, rng))
    >>> p < 0.01
    array([ True, False])
    """
    x, y = unit_residuals(x, design), unit_residuals(y, design)
    r = np.clip(np.einsum("ij,ij->j", x, y), -1, 1)
    towards, y = (x * np.where(r < 0, -1, 1)).astype(np.float32), y.astype(np.float32)
    # People stay within their sites, so only the covariates can explain permuted residuals.
    within = Design(design.n, sites=design.sites).residualize(design.basis)
    vectors, lengths, _ = np.linalg.svd(within, full_matrices=False)
    basis = vectors[:, lengths > 0.5].T.astype(np.float32)

    def draw(draws: slice, columns: np.ndarray) -> np.ndarray:
        some, moved = orders[draws], y.take(columns, axis=1)
        products = permuted_products(towards.take(columns, axis=1), moved, some)
        if not len(basis):
            return products
        left, back = np.ones_like(products), np.empty_like(some)
        np.put_along_axis(back, some, np.arange(design.n), axis=1)
        for vector in basis:
            left -= (vector[back] @ moved) ** 2
        return products / np.sqrt(np.maximum(left, ROUNDING))

    test = permutation_test(np.abs(r), draw, len(orders), tie=ROUNDING)
    return r, np.minimum(2 * test.p, 1)


def permuted_products(x: np.ndarray, y: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """``(x * y[order]).sum(axis=0)`` for each order, in single precision.

    Parameters
    ----------
    x, y : arrays of shape (n_people, n_columns)
    orders : array of int, of shape (n_orders, n_people)

    Returns
    -------
    array of shape (n_orders, n_columns)
    """
    # Four people are added at a time, so rows of zeros make up their number.
    n, spare = len(x), -len(x) % 4
    places = np.zeros((len(orders), n + spare), np.uint32)
    places[:, :n] = orders
    parts = [np.empty((len(orders), 0), np.float32)]
    for start in range(0, x.shape[1], _COLUMNS):
        some = slice(start, start + _COLUMNS)
        left, right = np.zeros((2, n + spare, x[:, some].shape[1]), np.float32)
        left[:n], right[:n] = x[:, some], y[:, some]
        parts.append(np.zeros((len(orders), left.shape[1]), np.float32))
        _add_products(left, right, places, parts[-1])
    return np.hstack(parts)


@jit
def _add_products(x: np.ndarray, y: np.ndarray, orders: np.ndarray, sums: np.ndarray) -> None:
    for i in range(0, len(x), 4):
        for draw in range(len(orders)):
            a, b, c, d = (
                orders[draw, i],
                orders[draw, i + 1],
                orders[draw, i + 2],
                orders[draw, i + 3],
            )
            for j in range(x.shape[1]):
                first = x[i, j] * y[a, j] + x[i + 1, j] * y[b, j]
                sums[draw, j] += first + x[i + 2, j] * y[c, j] + x[i + 3, j] * y[d, j]


def median_distance(distances: np.ndarray) -> float:
    """The median heuristic for a kernel's width.

    Parameters
    ----------
    distances : array of any shape
        Between pairs of points.

    Returns
    -------
    float
        The median of those that are positive; 1 if none is.
    """
    positive = distances[distances > 0]
    return float(np.median(positive)) if positive.size else 1.0


def gaussian_features(points: np.ndarray, width: float) -> np.ndarray:
    """The feature map of the Gaussian kernel exp(-(x - y)² / width²), at points on a line.

    Parameters
    ----------
    points : array of shape (n_points,)
    width : float

    Returns
    -------
    array of shape (n_points, n_features)
        The rows' inner products are the kernel. Columns are in order of falling eigenvalue.
    """
    # The kernel has a low rank, so a pivoted Cholesky factor needs only a few of its columns.
    factor, left = np.empty((len(points), 0)), np.ones(len(points))
    while left.max() > 1e-12:
        pivot = left.argmax()
        column = np.exp(-(((points - points[pivot]) / width) ** 2)) - factor @ factor[pivot]
        factor = np.c_[factor, column / np.sqrt(left[pivot])]
        left -= factor[:, -1] ** 2
    vectors, lengths, _ = np.linalg.svd(factor, full_matrices=False)
    return (vectors * lengths)[:, lengths > 1e-5 * lengths[0]]


def hsic(first: np.ndarray, second: np.ndarray) -> Statistics | None:
    """The unbiased Hilbert-Schmidt independence criterion (HSIC), scaled as a correlation.

    Parameters
    ----------
    first, second : arrays of shape (n_people, n_people)
        Kernel matrices. With linear kernels, this is the unbiased RV coefficient.

    Returns
    -------
    function or None
        It takes (n_orders, n_people) orders of `second`, and gives the statistic in the shape
        (n_orders, 1), as `permutation.permute_people` needs. None if either kernel is constant.

    References
    ----------
    Song et al. (2012). Feature selection via dependence maximization. Journal of Machine Learning
    Research 13, 1393-1434.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(20, 3))
    >>> statistic = hsic(x @ x.T, 4 * x @ x.T)
    >>> statistic(np.arange(20)[None]).round(3)
    array([[1.]])
    """
    return block_hsic([(first, second)])


def block_hsic(kernels: Iterable[tuple[np.ndarray, np.ndarray]]) -> Statistics | None:
    """The mean `hsic` of separate groups of people, such as `matching.subcohorts`.

    Each group weighs as much as it has pairs. One with a constant kernel is left out.

    Parameters
    ----------
    kernels : iterable of pairs of arrays of shape (n_people_in_group, n_people_in_group)

    Returns
    -------
    function or None
        As for `hsic`. An order runs through the groups in turn, and keeps people within theirs, as
        those of `side_by_side` do. None if no group is left.
    """
    groups, start = [], 0
    for first, second in kernels:
        x, y = _u_centred(first), _u_centred(second)
        if x is not None and y is not None:
            groups.append((x, y, start))
        start += len(first)
    weights = np.array([len(x) * (len(x) - 1) for x, _, _ in groups], float)

    def statistic(orders: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(groups), len(orders)))
        for (x, y, start), row in zip(groups, sums, strict=True):
            _add_pairs(x, y, (orders[:, start : start + len(x)] - start).astype(np.uint32), row)
        return np.average(sums, 0, weights)[:, None]

    return statistic if groups else None


def side_by_side(designs: Sequence[Design]) -> Design:
    """Join the exchangeability blocks of separate groups, so that no one moves between groups.

    Parameters
    ----------
    designs : sequence of Design

    Returns
    -------
    Design
        Of the groups' people in turn, without covariates.
    """
    sizes = [design.n for design in designs]
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    sites, families = np.hstack([(design.sites, design.families) for design in designs]) + starts
    return Design(len(starts), sites=sites, families=families)


def _u_centred(kernel: np.ndarray) -> np.ndarray | None:
    """U-centre a kernel: remove each person's mean over pairs. Then scale the pairs to length 1."""
    n = len(kernel)
    sums = kernel.sum(axis=0) - kernel.diagonal()
    shares = (sums - sums.sum() / (2 * n - 2)) / (n - 2)
    centred = kernel - shares - shares[:, None]
    np.fill_diagonal(centred, 0)
    length = np.linalg.norm(centred)
    if length <= 1e-9 * np.linalg.norm(kernel):
        return None
    return (centred * (np.sqrt(2) / length)).astype(np.float32)


@jit
def _add_pairs(x: np.ndarray, y: np.ndarray, orders: np.ndarray, sums: np.ndarray) -> None:
    for draw in range(len(orders)):
        for person in range(len(x)):
            partner, total = orders[draw, person], np.float32(0)
            for other in range(person):
                total += x[person, other] * y[partner, orders[draw, other]]
            sums[draw] += total


def mutual_information(tables: np.ndarray) -> np.ndarray:
    """The mutual information of contingency tables, in nats.

    Twice the number of observations times this is the likelihood ratio statistic G.

    Parameters
    ----------
    tables : array of shape (..., n_rows, n_columns)
        Each table holds shares that sum to 1.

    Returns
    -------
    array of shape (...)
    """
    margins = _entropy(tables.sum(axis=-1)) + _entropy(tables.sum(axis=-2))
    return margins - _entropy(tables).sum(axis=-1)


def _entropy(shares: np.ndarray) -> np.ndarray:
    return -(shares * np.log(np.where(shares > 0, shares, 1))).sum(axis=-1)
