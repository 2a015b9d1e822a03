"""One linear model for many columns of values: effects, their intervals, and robust t."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

FEWEST_DOF = 3
ESTIMATES = ("n", "effect", "effect_low", "effect_high", "d", "d_low", "d_high")


@dataclass(frozen=True)
class Contrast:
    """The effect of `tested` (people,), given the columns of `nuisance` (people, k).

    `unit` is the change in `tested` for which the standardised effect is given.
    """

    label: str
    tested: np.ndarray
    nuisance: np.ndarray
    unit: float = 1.0

    def take(self, people: np.ndarray) -> Contrast:
        """The contrast among the people of a mask."""
        if people.all():
            return self
        return Contrast(self.label, self.tested[people], self.nuisance[people], self.unit)

    @cached_property
    def basis(self) -> np.ndarray:
        """Orthonormal columns that span `nuisance`."""
        return orthonormal(self.nuisance)

    @cached_property
    def own(self) -> np.ndarray:
        """What `nuisance` leaves of `tested`."""
        return self.tested - self.basis @ (self.basis.T @ self.tested)

    @property
    def dof(self) -> int:
        """The residual degrees of freedom."""
        return len(self.tested) - self.basis.shape[1] - 1

    @property
    def estimable(self) -> bool:
        """Whether the effect and its variance can be told from these people."""
        if self.dof < FEWEST_DOF or self.own @ self.own <= 1e-12 * (self.tested @ self.tested):
            return False
        # A person who alone decides the effect leaves no residual to judge it by.
        return bool(np.all((self._slack > 1e-8) | (self.direction**2 < 1e-12)))

    @cached_property
    def direction(self) -> np.ndarray:
        """`own`, with a norm of 1."""
        return self.own / np.linalg.norm(self.own)

    @cached_property
    def full(self) -> np.ndarray:
        """Orthonormal columns that span the whole model; the first is `direction`."""
        return np.c_[self.direction, self.basis]

    @cached_property
    def _slack(self) -> np.ndarray:
        """One minus each person's leverage."""
        return 1 - (self.full**2).sum(axis=1)

    @cached_property
    def influence(self) -> np.ndarray:
        """The weight of each person's residual in the HC2 standard error, up to a factor."""
        return self.direction / np.sqrt(np.maximum(self._slack, 1e-8))

    @cached_property
    def projections(self) -> np.ndarray:
        """The 2(k + 1) sums over people from which `robust_t` follows, with no residuals formed."""
        full = self.full.T
        weighted = full * self.influence**2
        return np.r_[full, 2 * weighted - weighted @ full.T @ full]


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """A basis of the span of columns that are of like scale."""
    vectors, values, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, values > 1e-8]


def robust_t(projected: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The effect over its HC2 standard error: Welch's t, for two groups with no covariate.

    It takes ``projections @ values`` and ``influence**2 @ values**2``.
    """
    half = len(projected) // 2
    variance = squares - np.einsum("k...,k...->...", projected[:half], projected[half:])
    return projected[0] / np.sqrt(np.maximum(variance, 1e-6 * squares + 1e-30))


def complete_cases(values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Masks of people, each with the columns that exactly they have, if they are half or more."""
    known = np.isfinite(values)
    if known.all():
        yield known[:, 0], np.arange(values.shape[1])
        return
    patterns, which = np.unique(np.packbits(known, axis=0), axis=1, return_inverse=True)
    for pattern in range(patterns.shape[1]):
        columns = np.flatnonzero(which.ravel() == pattern)
        if 2 * known[:, columns[0]].sum() >= len(values):
            yield known[:, columns[0]], columns


def fit(
    values: np.ndarray, contrast: Contrast, families: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit each column on the people who have it.

    Returns the `ESTIMATES`, which are NaN where a column cannot be tested; and the residuals of the
    model without the effect, which have a norm of 1 and are 0 for whoever is missing.
    """
    estimates, residuals = (
        np.full((len(ESTIMATES), values.shape[1]), np.nan),
        np.zeros(values.shape),
    )
    estimates[0] = np.isfinite(values).sum(axis=0)
    for people, columns in complete_cases(values):
        model = contrast.take(people)
        if not model.estimable:
            continue
        given = values[np.ix_(people, columns)]
        left = given - model.basis @ (model.basis.T @ given)
        norms = np.linalg.norm(left, axis=0)
        varies = norms > 1e-10 * np.linalg.norm(given, axis=0)
        left, columns = left[:, varies], columns[varies]
        estimates[1:, columns] = _effects(left, model, families[people])
        residuals[np.ix_(people, columns)] = left / norms[varies]
    return estimates, residuals


def _effects(left: np.ndarray, model: Contrast, families: np.ndarray) -> np.ndarray:
    """Effects and 95% intervals: raw, and in residual standard deviations."""
    effect = model.own @ left / (model.own @ model.own)
    residuals = left - np.outer(model.own, effect)
    error, dof = _standard_errors(residuals, model, families)
    quantile = stdtrit(max(dof, 1), 0.975)
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = model.unit * np.sqrt(model.dof) / np.linalg.norm(residuals, axis=0)
        d, margin = effect * scale, quantile * error
        d_margin = quantile * np.hypot(error * scale, d / np.sqrt(2 * model.dof))
        return np.array([effect, effect - margin, effect + margin, d, d - d_margin, d + d_margin])


def _standard_errors(
    residuals: np.ndarray, model: Contrast, families: np.ndarray
) -> tuple[np.ndarray, float]:
    """HC2 with families in the place of people, and Satterthwaite's degrees of freedom.

    Those are few where a small group decides the effect.
    """
    direction = model.direction
    scores, overlap = residuals * direction[:, None], model.full * direction[:, None]
    shares, order = direction**2, np.argsort(families)
    starts = np.flatnonzero(np.diff(families[order], prepend=-1))
    if len(starts) < len(families):
        scores, overlap, shares = (
            np.add.reduceat(terms[order], starts) for terms in (scores, overlap, shares)
        )
    slack = 1 - (overlap**2).sum(axis=1) / np.maximum(shares, 1e-30)
    variance = (1 / np.maximum(slack, 1e-8)) @ scores**2 / (model.own @ model.own)
    return np.sqrt(variance), float(shares @ slack / (shares @ shares))
