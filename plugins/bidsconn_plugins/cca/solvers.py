"""Solvers of sparse and classical canonical correlation analysis (CCA), on centred arrays."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh

from bidsconn import jit

MOST_ROUNDS = 100_000

# From (n_some, n_features) weights and the numbers of some problems, each one's product with them.
Product = Callable[[np.ndarray, np.ndarray], np.ndarray]


def sparse_paths(
    times_v: Product, times_u: Product, start: np.ndarray, bounds: np.ndarray, tolerance: float
) -> np.ndarray:
    """`sparse_weights` of many problems, by alternating soft-thresholding. No step lowers uᵀXᵀYv.

    The problems take their steps together, so that one matrix product can serve them all.
    `times_v` gives XᵀYv, and `times_u` YᵀXu. `start` is from `first_guess`, and the result has the
    shape (2, n_bounds, n_problems, n_features).
    """
    count, size = start.shape
    limits = np.maximum(1, np.multiply(bounds, np.sqrt(size)))
    weights = np.empty((2, len(bounds), count, size))
    v, problems, steps = start, np.arange(count), np.zeros(count, np.intp)
    before, cuts_u, cuts_v = np.zeros((3, count))
    for _ in range(MOST_ROUNDS):
        limit, objective = limits[steps], np.empty(len(problems))
        u = times_v(v, problems)
        _project(u, limit, cuts_u, objective)
        v = times_u(u, problems)
        _project(v, limit, cuts_v, objective)
        done = ((1 - tolerance) * objective <= before).nonzero()[0]
        before = objective
        if len(done):
            weights[:, steps[done], problems[done]] = u[done], v[done]
            before[done] = 0
            steps[done] += 1
            going = (steps < len(bounds)).nonzero()[0]
            if not len(going):
                return weights
            if len(going) < len(problems):
                v, problems, steps = v[going], problems[going], steps[going]
                before, cuts_u, cuts_v = before[going], cuts_u[going], cuts_v[going]
    raise ArithmeticError("sparse CCA did not converge")


def first_guess(count: int, size: int, dtype: type = np.float64) -> np.ndarray:
    """The v that each of `count` problems starts from. Its precision is that of the steps."""
    return np.tile(1 + np.arange(size) / size, (count, 1)).astype(dtype)


@jit
def _project(z: np.ndarray, bounds: np.ndarray, cuts: np.ndarray, products: np.ndarray) -> None:
    """Replace each row by the unit vector within its L1 bound that has the largest product with it.

    That is the row soft-thresholded. `cuts` holds guesses of the thresholds, and is updated.
    """
    for row in range(len(z)):
        bound, cut, low, high = bounds[row], cuts[row], 0.0, np.inf
        for _ in range(200):
            count, first, second = 0, 0.0, 0.0
            for k in range(z.shape[1]):
                excess = abs(z[row, k]) - cut
                excess = excess if excess > 0 else 0.0
                count += excess > 0
                first += excess
                second += excess * excess
            gap = first * first - bound * bound * second
            if (cut == 0 and gap <= 0) or (count and abs(gap) <= 1e-12 * first * first):
                break
            # No entry is larger than cut + √second.
            low, high = (cut, min(high, cut + np.sqrt(second))) if gap > 0 else (low, cut)
            if count and high - low <= 1e-9 * low:  # the largest entries tie
                break
            # Exact if no entry crosses the threshold on the way; otherwise the bracket narrows.
            spread = max(second - first * first / count, 0.0) / (count - bound * bound)
            cut = max(cut + first / count - bound * np.sqrt(spread / count), 0.0) if count else 0.0
            if 0 < count <= bound * bound or not (low < cut < high or cut == low == 0):
                cut = (low + high) / 2
        scale = 1 / np.sqrt(second) if count else 0.0
        for k in range(z.shape[1]):
            excess = abs(z[row, k]) - cut
            z[row, k] = np.copysign(excess if excess > 0 else 0.0, z[row, k]) * scale
        cuts[row], products[row] = cut, (second + cut * first) * scale


def sparse_weights(
    x: np.ndarray, y: np.ndarray, bounds: np.ndarray, tolerance: float
) -> np.ndarray:
    """Sparse CCA: maximise uᵀXᵀYv over unit vectors u and v with bounded L1 norms.

    Parameters
    ----------
    x, y : arrays of shape (n_people, n_features)
        Centred.
    bounds : array of shape (n_bounds,)
        Falling bounds on the L1 norms, as shares of √n_features. Each fit starts from the last.
    tolerance : float
        A fit ends when a step raises the objective by less than this share.

    Returns
    -------
    array of shape (2, n_bounds, n_features)
        u, then v.

    References
    ----------
    Witten, Tibshirani and Hastie (2009). A penalized matrix decomposition, with applications to
    sparse principal components and canonical correlation analysis. Biostatistics 10, 515-534.
    """
    if len(x) > x.shape[1]:  # XᵀY is then smaller than X and Y
        x, y = np.eye(x.shape[1]), x.T @ y
    start = first_guess(1, x.shape[1])
    weights = sparse_paths(
        lambda v, _: v @ y.T @ x, lambda u, _: u @ x.T @ y, start, bounds, tolerance
    )
    return weights[:, :, 0]


def classical_weights(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Classical CCA: the weights whose scores correlate most.

    Parameters
    ----------
    x, y : arrays of shape (n_people, n_features)
        Centred. Features may be collinear.

    Returns
    -------
    array of shape (2, n_features)
        Those of `x`, whose sum is not negative, then those of `y`.
    """
    # scikit-learn's CCA iterates to a tolerance and scales its weights otherwise. This is exact.
    return leading_pair(x.T @ y, whitener(x.T @ x), whitener(y.T @ y))


def leading_pair(cross: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`classical_weights` from XᵀY, and the `whitener` of each side."""
    white = first.T @ cross @ second
    left = eigh(white @ white.T, subset_by_index=[len(white) - 1] * 2)[1][:, 0]
    right = left @ white
    weights = np.array([first @ left, second @ right / (np.linalg.norm(right) or 1)])
    return weights if weights[0].sum() >= 0 else -weights


def whitener(gram: np.ndarray) -> np.ndarray:
    """From XᵀX, the matrix that makes X's columns orthonormal, or 0 where they are collinear."""
    values, vectors = np.linalg.eigh(gram)
    return vectors / np.sqrt(np.where(values > 1e-10 * values[-1], values, np.inf))


def canonical_pairs(
    x: np.ndarray,
    y: np.ndarray,
    train: np.ndarray,
    solver: Callable[[np.ndarray, np.ndarray], np.ndarray],
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit canonical pairs by deflation: each on what the earlier ones leave unexplained.

    Parameters
    ----------
    x, y : arrays of shape (n_people, n_features)
        Centred on the training people.
    train : array of int
    solver : function
        From the training rows of both to (2, n_features) weights, such as `classical_weights`.
    count : int
        The number of pairs.

    Returns
    -------
    weights : array of shape (count, 2, n_features)
    scores : array of shape (count, 2, n_people)
        Among the training people they have unit variance, and different pairs are uncorrelated.
    """
    weights, scores = np.zeros((count, 2, x.shape[1])), np.zeros((count, 2, len(x)))
    sides = [x, y]
    for pair in range(count):
        weights[pair] = solver(sides[0][train], sides[1][train])
        for side, values in enumerate(sides):
            score = values @ weights[pair, side]
            spread = np.sqrt(score[train] @ score[train] / len(train))
            score = score / (spread if spread > 1e-9 else np.inf)
            scores[pair, side] = score
            if pair + 1 < count:
                sides[side] = values - np.outer(score, score[train] @ values[train] / len(train))
    return weights, scores
