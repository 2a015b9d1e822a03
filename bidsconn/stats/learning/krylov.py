"""Ridge regression for large cohorts, from a few products with the kernel.

The kernel's leading eigenvectors are found once. In the rest of the space, Lanczos's recurrence
gives each column's solution and misfit at every penalty, and random probes give the spectrum that
the evidence needs. Nothing is cut off: a column is iterated until its own equations are solved.
Permuted outcomes favour large penalties, and take two or three steps. As the rule is the same for
every column, and no column sees another, a permutation test stays exact.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from bidsconn.stats.design import Design
from bidsconn.stats.learning.kernels import FoldKernel
from bidsconn.stats.learning.ridge import PENALTIES, Fit, Spectrum, Tuning, average

MODES, POWERS, PROBES = 128, 5, 32
COLUMNS = 256  # solved at once
TOLERANCE, MOST_STEPS = 3e-3, 64
# An eigenvector is set apart if the kernel turns it by less than this angle.
MOST_TURN = 0.01

Product = Callable[[np.ndarray], np.ndarray]


def krylov_ridge(kernel: FoldKernel, residuals: np.ndarray, design: Design, tuning: Tuning) -> Fit:
    """What `Ridge.averaged` gives, without a decomposition of the kernel.

    The kernel and the (people, columns) `residuals` are adjusted for the training `design`.
    """
    solver = _Solver(kernel, design, tuning)
    starts = range(0, residuals.shape[1], COLUMNS)
    fits = [solver.fit(residuals[:, at : at + COLUMNS].astype(np.float32)) for at in starts]
    return Fit(*map(np.hstack, zip(*fits, strict=True)))


def leading_modes(product: Product, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and eigenvectors that subspace iteration from `start` has settled."""
    image = product(start)
    for _ in range(POWERS):
        basis = qr(image, mode="economic", check_finite=False)[0]
        image = product(basis)
    values, rotation = np.linalg.eigh(basis.T @ image)
    vectors = basis @ rotation
    errors = np.linalg.norm(image @ rotation - vectors * values, axis=0)
    settled = (errors < MOST_TURN * values) & (values > PENALTIES[0])
    return values[settled].astype(float), vectors[:, settled]


class _Quadrature(NamedTuple):
    """Each column's tridiagonal matrix, decomposed, and the column's coordinates in its modes."""

    values: np.ndarray
    modes: np.ndarray
    coordinates: np.ndarray


class _Lanczos:
    """Lanczos's recurrence from each column of `start`, side by side."""

    def __init__(self, product: Product, start: np.ndarray) -> None:
        self._product = product
        self.basis: list[np.ndarray] = []
        self.lengths: list[np.ndarray] = []
        self._diagonal: list[np.ndarray] = []
        self._extend(start)

    def _extend(self, vectors: np.ndarray) -> None:
        lengths = np.sqrt(np.einsum("pc,pc->c", vectors, vectors, dtype=float))
        self.basis.append(vectors / np.maximum(lengths, 1e-20).astype(np.float32))
        self.lengths.append(lengths)

    def step(self) -> _Quadrature:
        last = self.basis[-1]
        image = self._product(last)
        if self._diagonal:
            image -= self.lengths[-1].astype(np.float32) * self.basis[-2]
        self._diagonal.append(np.einsum("pc,pc->c", image, last))
        image -= self._diagonal[-1] * last
        self._extend(image)

        places = np.arange(len(self._diagonal))
        lower = np.zeros((last.shape[1], len(places), len(places)))
        lower[:, places, places] = np.transpose(self._diagonal)
        lower[:, places[1:], places[:-1]] = np.transpose(self.lengths)[:, 1:-1]
        values, modes = np.linalg.eigh(lower)
        return _Quadrature(values, modes, modes[:, 0] * self.lengths[0][:, None])

    def keep(self, columns: np.ndarray) -> None:
        for parts in (self.basis, self.lengths, self._diagonal):
            parts[:] = [part.compress(columns, axis=-1) for part in parts]


class _Solver:
    """What the columns share: the leading eigenvectors, and the probes of the other eigenvalues."""

    def __init__(self, kernel: FoldKernel, design: Design, tuning: Tuning) -> None:
        product = kernel.training
        # Any noise serves, so it is always the same: a stored model then depends on no seed.
        shape = design.n, PROBES + min(MODES, design.dof // 2 + 1)
        noise = design.residualize(np.random.default_rng(0).normal(size=shape)).astype(np.float32)
        values, vectors = leading_modes(product, noise[:, PROBES:])

        def outside(columns: np.ndarray) -> np.ndarray:
            return columns - vectors @ (vectors.T @ columns)

        self._recurrence = lambda start: _Lanczos(lambda own: outside(product(own)), outside(start))
        self._leading, self._vectors = Spectrum(values, tuning), vectors
        self._trace_left = max(kernel.trace - values.sum(), 0)
        self._dof, self._tuning = design.dof, tuning
        self._probes = self._recurrence(noise[:, :PROBES])
        self._complexities: list[np.ndarray] = []

    def _complexity(self, step: int) -> np.ndarray:
        """From as many steps of the probes as a column has taken, so that their errors cancel."""
        if step == len(self._complexities):
            values, _, coordinates = self._probes.step()
            shares = coordinates.ravel() ** 2 / max((coordinates**2).sum(), 1e-30)
            counts = shares * (self._dof - len(self._leading.values))
            # The eigenvalues' sum is known, and most of the probes' error lies in theirs.
            values = np.maximum(values.ravel(), 0)
            rest = Spectrum(values * self._trace_left / max(counts @ values, 1e-30), self._tuning)
            self._complexities.append(self._leading.complexity(1) + rest.complexity(counts))
        return self._complexities[step]

    def fit(self, residuals: np.ndarray) -> Fit:
        leading, rotated = self._leading, self._vectors.T @ residuals
        duals, evidence = np.zeros_like(residuals), np.zeros(residuals.shape[1])
        lanczos, pending = self._recurrence(residuals), np.arange(residuals.shape[1])
        for step in range(MOST_STEPS):
            values, modes, coordinates = lanczos.step()
            rest = Spectrum(values, self._tuning)
            misfit = leading.costs @ rotated[:, pending] ** 2
            misfit += np.vecdot(rest.costs, coordinates**2)
            weights, total = average(rest.evidence(self._complexity(step), misfit, self._dof))
            gains = np.einsum("lc,lcs->cs", weights, rest.inverse)
            solution = np.vecdot(modes, (gains * coordinates)[:, None])
            errors = np.abs(solution[:, -1]) * lanczos.lengths[-1]
            # One step cannot tell the penalties apart.
            done = (errors <= TOLERANCE * lanczos.lengths[0]) & (step > 0)
            done |= step == MOST_STEPS - 1
            if not done.any():
                continue
            solved = pending[done]
            inside = rotated[:, solved] * (leading.inverse.T @ weights[:, done])
            found = self._vectors @ inside.astype(np.float32)
            for vectors, amounts in zip(lanczos.basis, solution[done].T, strict=False):
                found += vectors.compress(done, axis=1) * amounts.astype(np.float32)
            duals[:, solved], evidence[solved] = found, total[done]
            pending = pending[~done]
            if not len(pending):
                break
            lanczos.keep(~done)
        return Fit(duals, evidence)
