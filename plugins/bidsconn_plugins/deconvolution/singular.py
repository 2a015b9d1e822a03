"""The filter's inversion where volumes are far fewer than regions, with no N x N eigenproblem.

The correlation is then a few factors, B Bᵀ, and the filter's power stays at 0. With the ridge and
the regions' scales it is a diagonal matrix plus a few factors, whose inverse is cheap (Woodbury),
and a logarithm is a short sum of shifted inverses. The factors are orthogonal, so single precision
loses no more digits than it lacks.
"""

from functools import cache
from math import ceil

import numpy as np
from scipy.linalg import blas, lapack

from bidsconn import to_edges
from bidsconn_plugins.deconvolution.priors import ridge

# With fewer regions, or more factors per region, eigendecompositions are as quick.
LEAST_REGIONS, MOST_FACTORS = 100, 0.6
# Factors are taken until no region has this much variance left. The ridge must be far larger.
NEGLIGIBLE, LEAST_RIDGE = 1e-7, 5e-3


def invert_singular(correlation: np.ndarray, dof: float) -> tuple[np.ndarray, np.ndarray] | None:
    """The edges and log scales of `invert_filter`, to about five digits, if one step settles them.

    None otherwise, and for a correlation that is not of low rank.
    """
    size = len(correlation)
    if size < LEAST_REGIONS or dof > MOST_FACTORS * size:
        return None
    if (factors := _factors(correlation)) is None:
        return None
    values, rotation = np.linalg.eigh(factors.T @ factors)
    lift = ridge(np.r_[np.zeros(size - len(values)), values], dof)
    if lift < LEAST_RIDGE:
        return None
    factors = factors @ rotation
    rises = np.log1p(values / lift)
    diagonal = np.log(lift) + factors**2 @ (rises / values)
    factors = np.asfortranarray(factors, np.float32)

    def raised(exponent: float) -> np.ndarray:
        """The lower triangle of that power of the lifted correlation, over that of the lift."""
        gains = np.sqrt(np.abs(np.expm1(exponent * rises)) / values, dtype=np.float32)
        power = blas.ssyrk(np.sign(exponent), factors * gains, lower=True)
        power.flat[:: size + 1] += 1
        return power

    # The Jacobian that `inversion` has at a power of 0.
    jacobian = raised(6**-0.5)
    jacobian *= raised(-(6**-0.5))
    root = lapack.spotrf(jacobian, lower=True, overwrite_a=True, clean=False)[0]

    def shifts_for(diagonal: np.ndarray) -> np.ndarray:
        return lapack.spotrs(root, -diagonal / 2, lower=True)[0].astype(float)

    shifts = shifts_for(diagonal)
    shifts /= max(1, np.abs(shifts).max() / 2)
    network = _logarithm(lift, factors, np.exp(shifts), values[-1])
    # The Jacobian is the first step's, so a close call is left to the general solver.
    if not np.abs(shifts_for(network.diagonal())).max() < dof**-0.5:
        return None
    return to_edges(network.T).astype(float), shifts


def _factors(correlation: np.ndarray) -> np.ndarray | None:
    """B, of shape (n_regions, rank), by Cholesky's method with pivoting; None if it is too wide."""
    size = len(correlation)
    triangle, order, rank, _ = lapack.dpstrf(correlation.T, NEGLIGIBLE, lower=True)
    if rank > MOST_FACTORS * size:
        return None
    factors = np.tril(triangle[:, :rank])[order.argsort()]
    # A matrix with negative eigenvalues, as rounding leaves, has no such factors.
    probe = np.cos(np.arange(size))
    errors = correlation @ probe - factors @ (probe @ factors)
    return factors if np.abs(errors).max() < 100 * NEGLIGIBLE else None


def _logarithm(lift: float, factors: np.ndarray, scales: np.ndarray, largest: float) -> np.ndarray:
    """The lower triangle of log(D (lift + B Bᵀ) D), given the `largest` eigenvalue of B Bᵀ."""
    low, high = lift * scales.min() ** 2, (lift + largest) * scales.max() ** 2
    centre = np.sqrt(low * high)
    diagonal = lift * scales**2 / centre
    size, rank = factors.shape
    total = np.zeros((size, size), np.float32, order="F")
    identity = np.eye(rank, dtype=np.float32, order="F")
    for pole, weight in zip(*_partial_fractions(ceil(np.log(high / low))), strict=True):
        roots = (diagonal + pole)[:, None] ** -0.5
        scaled = factors * (roots * scales[:, None] / np.sqrt(centre)).astype(np.float32)
        inner = blas.ssyrk(1, scaled, 1, identity, trans=True, lower=True)
        inner = lapack.strtri(lapack.spotrf(inner, lower=True)[0], lower=True)[0]
        scaled *= roots.astype(np.float32)
        scaled = blas.strmm(1, inner, scaled, side=True, lower=True, trans_a=True, overwrite_b=True)
        total = blas.ssyrk(weight, scaled, 1, total, lower=True, overwrite_c=True)
    total.flat[:: size + 1] += np.log(lift * scales**2)
    return total


@cache
def _partial_fractions(span: int) -> tuple[np.ndarray, np.ndarray]:
    """Poles s and weights w, with log x = Σ w / (1 + s) − w / (x + s) for |log x| ≤ span / 2.

    They interpolate log x / (x − 1) at Chebyshev points, and are found by Loewner's matrices.
    """
    count = ceil(0.75 * span + 2)
    angles = np.pi * (np.arange(2 * count + 1) + 0.5) / (2 * count + 1)
    logs = span / 2 * np.cos(np.delete(angles, count))  # the middle one is x = 1
    points, values = np.exp(logs), logs / np.expm1(logs)
    gaps = np.subtract.outer(points[::2], points[1::2])
    plain, shifted = (np.subtract.outer(f[::2], f[1::2]) / gaps for f in (values, points * values))
    poles = -np.linalg.eigvals(np.linalg.solve(plain, shifted)).real
    residues = np.linalg.solve(1 / np.add.outer(points[::2], poles), values[::2])
    return poles, residues * (1 + poles)
