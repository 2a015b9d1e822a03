"""A dedicated solver for the default templates program.

It minimises ⟨W, A⟩ over non-negative A with an empty diagonal, subject to ‖A - M‖² ≤ ε, where
M = V Λ Vᵀ. For a multiplier t, the best A is M - t W clipped at 0, which leaves a convex, piecewise
quadratic function of the eigenvalues. On one piece, which is one set of edges, they are linear in
t and the squared distance is a + b t², so both Newton steps and the search for t end exactly.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from bidsconn import Skip, edge_indices, to_edges, to_matrix
from bidsconn_plugins.deconvolution.spectrum import spectrum_of

MOST_STEPS = 200
TOLERANCE = 1e-10
EDGES_AT_ONCE = 4096


@dataclass(frozen=True)
class _Point:
    """Eigenvalues, a multiplier, and the best network for them."""

    values: np.ndarray
    multiplier: float
    edges: np.ndarray
    distance: float
    objective: float


class NewtonProgram:
    """The program over the eigenvalues ``fixed + free @ anything``, with a cost per edge.

    `fixed` and the columns of `free` are orthonormal, so the empty network is at a distance of 1.
    """

    def __init__(
        self, vectors: np.ndarray, fixed: np.ndarray, free: np.ndarray, weights: np.ndarray
    ) -> None:
        self._vectors, self._weights = np.ascontiguousarray(vectors), weights
        self._fixed, self._free = fixed, free
        self._support = np.zeros(len(weights), bool)
        self._curvature = np.eye(len(vectors))

    def least_distance(self) -> float:
        """The smallest feasible ε."""
        return self._minimise(self._at(self._fixed, 0)).distance

    def solve(self, epsilon: float) -> np.ndarray:
        """The edges of the sparsest network within a feasible `epsilon`."""
        if epsilon >= 1:
            return np.zeros(len(self._weights))
        # From this multiplier on, the network is empty.
        high = float((to_edges(self._matrix(self._fixed)) / self._weights).max())
        low, multiplier, values = 0.0, high / 20, self._fixed
        for _ in range(MOST_STEPS):
            point = self._minimise(self._at(values, multiplier))
            if abs(point.distance - epsilon) <= 1e-7 * epsilon:
                return point.edges
            low, high = (multiplier, high) if point.distance < epsilon else (low, multiplier)
            costs = np.where(point.edges > 0, self._weights, 0)
            pull = self._project(costs)
            drift = -self._newton_step(pull)
            growth = 2 * costs @ costs - pull @ drift
            square = multiplier**2 + (epsilon - point.distance) / growth if growth > 0 else 0
            if low**2 < square < high**2:
                multiplier = np.sqrt(square)
                values = point.values + (multiplier - point.multiplier) * drift
            else:
                multiplier, values = np.sqrt(low * high) or high / 4, point.values
        raise _failure("its multiplier")

    def _minimise(self, point: _Point) -> _Point:
        """Semismooth Newton steps on the eigenvalues, halved until the objective falls."""
        for _ in range(MOST_STEPS):
            gradient = point.values - self._project(point.edges)
            self._follow(point.edges > 0)
            if np.abs(gradient @ self._free).max(initial=0) < TOLERANCE:
                return point
            step, length = self._newton_step(gradient), 1.0
            rounding = 1e-14 * point.values @ point.values
            while True:
                trial = self._at(point.values - length * step, point.multiplier)
                if trial.objective <= point.objective - 1e-4 * length * gradient @ step + rounding:
                    break
                length /= 2
            point = trial
        raise _failure("its eigenvalues")

    def _at(self, values: np.ndarray, multiplier: float) -> _Point:
        matrix = self._matrix(values)
        target = to_edges(matrix)
        edges = np.maximum(target - multiplier * self._weights, 0)
        gaps = edges - target
        distance = 2 * gaps @ gaps + matrix.diagonal() @ matrix.diagonal()
        objective = distance / 2 + 2 * multiplier * self._weights @ edges
        return _Point(values, multiplier, edges, distance, objective)

    def _matrix(self, values: np.ndarray) -> np.ndarray:
        return (self._vectors * values) @ self._vectors.T

    def _project(self, edges: np.ndarray) -> np.ndarray:
        return spectrum_of(to_matrix(edges), self._vectors)

    def _follow(self, support: np.ndarray) -> None:
        """Update the Hessian by the edges that came or went, which are soon few."""
        first, second = edge_indices(len(self._vectors))
        for sign, changed in ((-2, support & ~self._support), (2, self._support & ~support)):
            edges = np.flatnonzero(changed)
            for start in range(0, len(edges), EDGES_AT_ONCE):
                block = edges[start : start + EDGES_AT_ONCE]
                products = self._vectors[first[block]] * self._vectors[second[block]]
                self._curvature += sign * (products.T @ products)
        self._support = support

    def _newton_step(self, gradient: np.ndarray) -> np.ndarray:
        hessian = self._free.T @ self._curvature @ self._free
        # The Hessian is singular where several dense networks fit exactly.
        hessian[np.diag_indices_from(hessian)] += TOLERANCE
        factor = cho_factor(hessian, check_finite=False)
        return self._free @ cho_solve(factor, gradient @ self._free, check_finite=False)


def _failure(what: str) -> Skip:
    return Skip(
        f"the templates solver did not find {what} in {MOST_STEPS} steps",
        "Raise templates.slack, or set templates.solver=cvxpy.",
    )
