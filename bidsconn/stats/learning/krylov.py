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

from bidsconn.base.errors import Skip
from bidsconn.stats.design import Design
from bidsconn.stats.learning.kernels import FoldKernel
from bidsconn.stats.learning.ridge import PENALTIES, Fit, Spectrum, Tuning, average

MODES, POWERS, PROBES = 128, 5, 32
COLUMNS = 256  # solved at once
# A strong signal in an ill-conditioned kernel of tens of thousands takes a few hundred steps.
TOLERANCE, MOST_STEPS = 3e-3, 1000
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

    def _step(self) -> None:
        last = self.basis[-1]
        image = self._product(last)
        if self._diagonal:
            image -= self.lengths[-1].astype(np.float32) * self.basis[-2]
        self._diagonal.append(np.einsum("pc,pc->c", image, last))
        image -= self._diagonal[-1] * last
        self._extend(image)

    def after(self, steps: int) -> _Quadrature:
        while len(self._diagonal) < steps:
            self._step()
        places = np.arange(steps)
        lower = np.zeros((len(self.lengths[0]), steps, steps))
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
        values, self._vectors = leading_modes(product, noise[:, PROBES:])
        self._product, self._leading = product, Spectrum(values, tuning)
        self._trace_left = max(kernel.trace - values.sum(), 0)
        self._dof, self._tuning = design.dof, tuning
        self._probes = self._recurrence(noise[:, :PROBES])
        self._complexities: dict[int, np.ndarray] = {}

    def _outside(self, columns: np.ndarray) -> np.ndarray:
        return columns - self._vectors @ (self._vectors.T @ columns)

    def _recurrence(self, start: np.ndarray) -> _Lanczos:
        return _Lanczos(lambda own: self._outside(self._product(own)), self._outside(start))

    def _complexity(self, steps: int) -> np.ndarray:
        """From as many steps of the probes as a column has taken, so that their errors cancel."""
        if steps not in self._complexities:
            values, _, coordinates = self._probes.after(steps)
            del self._probes.basis[:-2]  # no solution is made of them
            shares = coordinates.ravel() ** 2 / max((coordinates**2).sum(), 1e-30)
            counts = shares * (self._dof - len(self._leading.values))
            # The eigenvalues' sum is known, and most of the probes' error lies in theirs.
            values = np.maximum(values.ravel(), 0)
            rest = Spectrum(values * self._trace_left / max(counts @ values, 1e-30), self._tuning)
            self._complexities[steps] = self._leading.complexity(1) + rest.complexity(counts)
        return self._complexities[steps]

    def fit(self, residuals: np.ndarray) -> Fit:
        leading, rotated = self._leading, self._vectors.T @ residuals
        duals, evidence = np.zeros_like(residuals), np.zeros(residuals.shape[1])
        lanczos, pending = self._recurrence(residuals), np.arange(residuals.shape[1])
        steps = 1  # cannot tell the penalties apart
        while len(pending):
            steps += 1 + steps // 8  # a look costs their cube
            if steps > MOST_STEPS:
                cause = f"the ridge equations were not solved in {MOST_STEPS} steps"
                raise Skip(cause, "Look for duplicated participants, or try other features.")
            values, modes, coordinates = lanczos.after(steps)
            rest = Spectrum(values, self._tuning)
            misfit = leading.costs @ rotated[:, pending] ** 2
            misfit += np.vecdot(rest.costs, coordinates**2)
            weights, total = average(rest.evidence(self._complexity(steps), misfit, self._dof))
            gains = np.einsum("lc,lcs->cs", weights, rest.inverse)
            solution = np.vecdot(modes, (gains * coordinates)[:, None])
            errors = np.abs(solution[:, -1]) * lanczos.lengths[-1]
            done = errors <= TOLERANCE * lanczos.lengths[0]
            if not done.any():
                continue
            solved = pending[done]
            inside = rotated[:, solved] * (leading.inverse.T @ weights[:, done])
            found = np.zeros((len(duals), len(solved)), np.float32)
            for vectors, amounts in zip(lanczos.basis, solution[done].T, strict=False):
                found += vectors.compress(done, axis=1) * amounts.astype(np.float32)
            # The kernel would magnify what rounding has left along its leading eigenvectors.
            duals[:, solved] = self._outside(found) + self._vectors @ inside.astype(np.float32)
            evidence[solved], pending = total[done], pending[~done]
            lanczos.keep(~done)
        return Fit(duals, evidence)
