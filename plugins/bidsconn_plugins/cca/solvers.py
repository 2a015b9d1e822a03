"""Canonical weights of two centred (people, features) arrays."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bidsconn import jit

MOST_ROUNDS = 100_000
CONSTANT = 1e-16  # a sum of squares that is only rounding, for values of about unit scale


@jit
def standardized(values: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Z-score columns by the training rows. One that is constant there becomes 0."""
    n, size = values.shape
    mean, scale, result = np.zeros(size), np.zeros(size), np.empty((n, size))
    for i in train:
        for k in range(size):
            mean[k] += values[i, k] * (1 / len(train))
    for i in train:
        for k in range(size):
            scale[k] += (values[i, k] - mean[k]) ** 2
    for k in range(size):
        scale[k] = np.sqrt(len(train) / scale[k]) if scale[k] > CONSTANT else 0
    for i in range(n):
        for k in range(size):
            result[i, k] = (values[i, k] - mean[k]) * scale[k]
    return result


@jit
def sparse_path(x: np.ndarray, y: np.ndarray, bounds: np.ndarray, tolerance: float) -> np.ndarray:
    """Maximise uᵀXᵀYv over unit u and v whose L1 norms are at most a bound times √features.

    This is the penalised matrix decomposition of Witten et al. (2009). `bounds` fall, and each fit
    starts from the one before. No step lowers the objective, and a fit ends when a step raises it
    by less than the share `tolerance`. Returns (2, bounds, features): u, then v.
    """
    size = x.shape[1]
    weights, scores = np.empty((2, len(bounds), size)), np.empty(len(x))
    u, v = np.empty(size), 1 + np.arange(size) / size
    for step, share in enumerate(bounds):
        bound, before, cut_u, cut_v = max(1.0, share * np.sqrt(size)), 0.0, 0.0, 0.0
        for _round in range(MOST_ROUNDS):
            _cross(x, y, v, scores, u)
            cut_u, _ = _project(u, bound, cut_u)
            _cross(y, x, u, scores, v)
            cut_v, objective = _project(v, bound, cut_v)
            if objective - before <= tolerance * objective:
                break
            before = objective
        else:
            raise ArithmeticError("sparse CCA did not converge")
        for k in range(size):
            weights[0, step, k], weights[1, step, k] = u[k], v[k]
    return weights


@jit
def _cross(
    a: np.ndarray, b: np.ndarray, w: np.ndarray, scores: np.ndarray, out: np.ndarray
) -> None:
    """out = AᵀBw."""
    n, size = a.shape
    for i in range(n):
        total = 0.0
        for k in range(size):
            total += b[i, k] * w[k]
        scores[i] = total
    out[:] = 0
    for i in range(0, n - 3, 4):
        p, q, r, s = scores[i], scores[i + 1], scores[i + 2], scores[i + 3]
        for k in range(size):
            out[k] += p * a[i, k] + q * a[i + 1, k] + r * a[i + 2, k] + s * a[i + 3, k]
    for i in range(n - n % 4, n):
        for k in range(size):
            out[k] += scores[i] * a[i, k]


@jit
def _project(z: np.ndarray, bound: float, cut: float) -> tuple[float, float]:
    """Replace z by the unit vector within the L1 bound that has the largest product with it.

    That is z soft-thresholded. Returns the threshold, for which `cut` is a guess, and the product.
    """
    low, high = 0.0, np.inf
    for _ in range(200):
        count, first, second = 0, 0.0, 0.0
        for k in range(len(z)):
            excess = max(abs(z[k]) - cut, 0.0)
            count, first, second = count + (excess > 0), first + excess, second + excess * excess
        gap = first * first - bound * bound * second
        if (cut == 0 and gap <= 0) or (count and abs(gap) <= 1e-12 * first * first):
            break
        low, high = (cut, high) if gap > 0 else (low, cut)
        # Exact if no entry crosses the threshold on the way; otherwise the bracket narrows.
        spread = max(second - first * first / count, 0.0) / (count - bound * bound)
        guess = max(cut + first / count - bound * np.sqrt(spread / count), 0.0)
        if count <= bound * bound or not (low < guess < high or guess == low == 0):
            guess = (low + min(high, np.abs(z).max())) / 2
        if count and high - low <= 1e-9 * low:  # the largest entries tie
            break
        cut = guess
    scale = 1 / np.sqrt(second) if count else 0.0
    for k in range(len(z)):
        z[k] = np.copysign(max(abs(z[k]) - cut, 0.0), z[k]) * scale
    return cut, (second + cut * first) * scale


@jit
def sparse_weights(
    x: np.ndarray, y: np.ndarray, bounds: np.ndarray, tolerance: float
) -> np.ndarray:
    """`sparse_path`, by way of XᵀY where there are more people than features."""
    if len(x) > x.shape[1]:
        return sparse_path(np.eye(x.shape[1]), x.T @ y, bounds, tolerance)
    return sparse_path(x, y, bounds, tolerance)


def classical_weights(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The weights (2, features) whose scores correlate most. Collinear features are allowed."""
    first, second = _whitener(x), _whitener(y)
    left, _, right = np.linalg.svd(first.T @ (x.T @ y) @ second)
    return np.array([first @ left[:, 0], second @ right[0]])


def _whitener(x: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(x.T @ x)
    return vectors / np.sqrt(np.where(values > 1e-10 * values[-1], values, np.inf))


def canonical_pairs(
    x: np.ndarray,
    y: np.ndarray,
    train: np.ndarray,
    solver: Callable[[np.ndarray, np.ndarray], np.ndarray],
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit pairs on `train`, each on what the earlier ones leave unexplained.

    Returns the weights (pairs, 2, features) and everyone's scores (pairs, 2, people). Among the
    training people, scores have unit variance, and those of different pairs are uncorrelated.
    """
    weights, scores = np.zeros((count, 2, x.shape[1])), np.zeros((count, 2, len(x)))
    sides = [x, y]
    for pair in range(count):
        weights[pair] = solver(sides[0][train], sides[1][train])
        for side, values in enumerate(sides):
            score = values @ weights[pair, side]
            spread = np.sqrt(score[train] @ score[train] / len(train))
            scores[pair, side] = score = score / (spread if spread > 1e-9 else np.inf)
            if pair + 1 < count:
                sides[side] = values - np.outer(score, score[train] @ values[train] / len(train))
    return weights, scores
