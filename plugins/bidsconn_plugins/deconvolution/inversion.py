"""Fit a graph filter to a correlation matrix, and undo it.

The model is ``D R D = (I + p A)^(1/p)``: R is the correlation, D the regions' unknown scales, A a
sparse network with an empty diagonal, and p a Box-Cox power. At p = 0 the filter is an exponential,
at -1/2 an autoregression, and at 1/2 one step of diffusion.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from bidsconn import Skip, to_edges
from bidsconn_plugins.deconvolution.priors import needs_ridge, ridge
from bidsconn_plugins.deconvolution.singular import invert_singular

MOST_STEPS = 100
POWER_STEPS = 8
LARGEST_STEP = 0.3
# The power is fitted in full once there are this many independent volumes per region.
SAMPLES_PER_REGION = 10
# Edges further from 0 than this many noise levels have no say in the power.
ABSENT_WITHIN = 2.5
# From a nearby fit, a last step in the log scales of up to twice this is taken to first order.
LINEAR_STEP = 0.04


@dataclass(frozen=True)
class Inversion:
    """A fitted filter, undone.

    Attributes
    ----------
    edges
        Those of A, signed.
    power
        The Box-Cox power.
    scales
        The logarithms of D's diagonal.
    sampling
        The size that sampling alone gives an edge.
    logs, vectors
        The log eigenvalues and the eigenvectors of ``D R D``. Empty after `invert_singular`.
    """

    edges: np.ndarray
    power: float
    scales: np.ndarray
    sampling: float
    logs: np.ndarray
    vectors: np.ndarray

    @property
    def noise(self) -> float:
        """The root mean square of the negative edges, which only sampling and misfit produce."""
        return max(_negative_spread(self.edges), self.sampling / 100)

    @property
    def misfit(self) -> float:
        """`noise` over what sampling explains: about 1 where the model holds."""
        return self.noise / self.sampling


def invert_filter(correlation: np.ndarray, dof: float, near: Inversion | None = None) -> Inversion:
    """Find the scales that empty A's diagonal, and the power that centres its absent edges on 0.

    Each Newton step costs one eigendecomposition, and steps end once they are lost in the noise.
    From the fit to a `near` correlation, one is often enough.
    """
    size, tolerance = len(correlation), max(dof**-0.5, 1e-6)
    if singular := invert_singular(correlation, dof):
        return Inversion(singular[0], 0.0, singular[1], tolerance, np.empty(0), np.empty((0, 0)))
    if near is None:
        values, vectors = np.linalg.eigh(correlation)
        lift, scales, power = ridge(values, dof), np.zeros(size), 0.0
        values += lift
    else:
        lift = ridge(np.linalg.eigvalsh(correlation), dof) if needs_ridge(correlation, dof) else 0
        scales, power = near.scales, near.power
    lifted = correlation + lift * np.eye(size)
    stiffness = (SAMPLES_PER_REGION * size / dof) ** 4
    last_step = max(tolerance, LINEAR_STEP) if near else tolerance
    for step in range(bool(near), MOST_STEPS):
        if step:
            values, vectors = np.linalg.eigh(lifted * np.exp(scales) * np.exp(scales)[:, None])
        logs = np.log(values)
        transformed, derivative = box_cox(logs, power)
        change = 0.0
        if step:
            edges = to_edges(_with_spectrum(vectors, transformed - transformed[0]))
        if 0 < step <= POWER_STEPS:
            slope = to_edges(_with_spectrum(vectors, derivative))
            change = _power_change(edges, slope, power, stiffness, tolerance)
            edges += change * slope
            power += change
        upper, lower = _jacobian_factors(logs, vectors, power)
        diagonal = vectors**2 @ (transformed + change * derivative)
        shifts = lapack.dposv((upper * lower).T, -diagonal / 2, lower=True, overwrite_a=True)[1]
        shifts /= max(1, np.abs(shifts).max() / 2)
        scales = scales + shifts
        if step and np.abs(shifts).max() / 2 < last_step and abs(change) < tolerance:
            if near:
                moved = (upper * shifts) @ lower
                edges += to_edges(moved + moved.T)
            return Inversion(edges, power, scales, tolerance, logs, vectors)
    raise Skip(
        f"the regions' scales did not settle in {MOST_STEPS} steps",
        "Check for regions whose series repeat one another.",
    )


def box_cox(logs: np.ndarray, power: float) -> tuple[np.ndarray, np.ndarray]:
    """The transform of values whose logarithms are given, and its derivative by the power."""
    if abs(power) < 1e-6:
        return logs, logs**2 / 2
    transformed = np.expm1(power * logs) / power
    return transformed, (logs * np.exp(power * logs) - transformed) / power


def _with_spectrum(vectors: np.ndarray, values: np.ndarray) -> np.ndarray:
    """V diag(values) Vᵀ, for values that are not negative."""
    root = vectors * np.sqrt(np.abs(values))
    return root @ root.T  # NumPy multiplies a matrix by its own transpose in half the time


def _jacobian_factors(logs: np.ndarray, vectors: np.ndarray, power: float) -> list[np.ndarray]:
    """U and L, such that log scales S move A by U S L + L S U, to second order in the `logs`."""
    spread = np.sqrt((2 + power**2) / 3)
    return [_with_spectrum(vectors, np.exp(logs * (power + way * spread) / 2)) for way in (1, -1)]


def _negative_spread(edges: np.ndarray) -> float:
    """The root mean square of the negative edges."""
    negative = np.minimum(edges, 0)
    return np.sqrt(negative @ negative / max(np.count_nonzero(edges < 0), 1))


def _power_change(
    edges: np.ndarray, slope: np.ndarray, power: float, stiffness: float, sampling: float
) -> float:
    """Regress the edges on their slope with Tukey's biweight, which passes over true edges.

    `stiffness` pulls the power to 0, as few samples cannot tell true edges from absent ones.
    """
    change = 0.0
    for _ in range(4):
        moved = edges + change * slope
        # A few edges that are barely negative would otherwise hold the power where it is.
        width = ABSENT_WITHIN * max(_negative_spread(moved), sampling)
        near = np.maximum(width**2 - moved**2, 0)
        weighted = near * slope
        curvature = weighted @ weighted
        # With no edge near 0, the filter has been undone too little.
        wanted = -(weighted @ (near * moved)) / curvature if curvature > 0 else -LARGEST_STEP
        before, change = change, change + (wanted - stiffness * (power + change)) / (1 + stiffness)
        change = min(max(change, -LARGEST_STEP, -1 - power), LARGEST_STEP, 1 - power)
        if abs(change - before) < 1e-8:
            break
    return float(change)
