"""One linear model for many columns of values: effects, their intervals, and robust t or F.

statsmodels gives the same effects and t, but fits one column at a time.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import betaincinv, stdtr, stdtrit

from bidsconn.stats.blocks import blocks
from bidsconn_plugins.association import FEWEST_PEOPLE

FEWEST_DOF = 3
LEAST_DIVISOR = 1e-8
LEAST_VARIANCE = 1e-6  # of an effect, as a share of that with the effect left in the residuals
LEAST_COLUMNS = 64
ESTIMATES = ("n", "effect", "effect_low", "effect_high", "d", "d_low", "d_high")


@dataclass(frozen=True)
class Hypothesis:
    """Regressors of a linear model, whose effect is tested given the others.

    Attributes
    ----------
    label : str
    tested : array of shape (n_rows,) or (n_rows, n_tested)
    nuisance : array of shape (n_rows, n_regressors)
        It holds the intercept, unless that is what is tested.
    unit : float
        The change in `tested` for which the standardised effect is given.
    persons : array of shape (n_rows,), optional
        Rising codes, where people have several rows. Errors are then cluster-robust.
    """

    label: str
    tested: np.ndarray
    nuisance: np.ndarray
    unit: float = 1.0
    persons: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> Self:
        """The hypothesis in the rows of a mask."""
        if rows.all():
            return self
        persons = None if self.persons is None else self.persons[rows]
        return replace(
            self, tested=self.tested[rows], nuisance=self.nuisance[rows], persons=persons
        )

    def coefficients(self, values: np.ndarray) -> np.ndarray:
        """The least-squares effects, (n_tested, columns), on (rows, columns) values."""
        return self._inverse @ values

    def estimates(self, left: np.ndarray, families: np.ndarray) -> np.ndarray:
        """The `ESTIMATES` after ``n``, from the residuals of the model without the effect."""
        raise NotImplementedError

    @cached_property
    def nuisance_basis(self) -> np.ndarray:
        """Orthonormal columns that span `nuisance`."""
        return orthonormal(self.nuisance)

    @cached_property
    def residualized(self) -> np.ndarray:
        """The columns that `nuisance` leaves of `tested`, as in the Frisch-Waugh-Lovell theorem."""
        return project_out(self.nuisance_basis, np.c_[self.tested])

    @property
    def rank(self) -> int:
        """The number of tested regressors."""
        return self.residualized.shape[1]

    @property
    def dof(self) -> int:
        """The residual degrees of freedom."""
        return len(self.tested) - self.nuisance_basis.shape[1] - self.rank

    @cached_property
    def estimable(self) -> bool:
        """Whether the effect and its variance can be told from these rows."""
        lengths = np.linalg.norm(np.c_[self.tested], axis=0)
        if self.dof < FEWEST_DOF or not lengths.all():
            return False
        if np.linalg.svd(self.residualized / lengths, compute_uv=False).min() <= 1e-6:
            return False
        # A person who alone decides the effect leaves no residual to judge it by.
        divisors, axes = self._residual_makers
        along = axes.mT @ self._by_person(self.directions)
        return bool(np.all((divisors > LEAST_DIVISOR) | ((along**2).sum(axis=2) < 1e-12)))

    @cached_property
    def directions(self) -> np.ndarray:
        """The orthonormal columns that are nearest to `residualized`."""
        left, _, right = np.linalg.svd(self.residualized, full_matrices=False)
        return left @ right

    @cached_property
    def model_basis(self) -> np.ndarray:
        """Orthonormal columns that span the whole model; the first are `directions`."""
        return np.c_[self.directions, self.nuisance_basis]

    @cached_property
    def hc2_divisor(self) -> np.ndarray:
        """One minus each row's leverage."""
        return one_minus_leverage(self.model_basis)

    @cached_property
    def bands(self) -> np.ndarray:
        """The weights, (lags, rows), of the `lagged_products` of residuals in the variance."""
        weights, (person, visit) = self._weights, self._places
        lags = np.arange(weights.shape[1])[:, None]
        padded = np.concatenate([weights, np.zeros_like(weights)], axis=2)
        return padded[person, visit, visit + lags] * np.where(lags, 2, 1)

    def robust_t(self, left: np.ndarray) -> np.ndarray:
        """The effect over its robust standard error, from the residuals of the model without it.

        That is Welch's t, for two groups with no covariate. For several regressors it is the root
        of their sum of squares over its robust expectation: of Brown and Forsythe's F, for groups
        alone. That inverts no estimated covariance, as Wald's F would.
        """
        along = self.directions.T @ left
        variance, with_effect = (
            self.bands.ravel() @ lagged_products(residuals, len(self.bands))
            for residuals in (project_out(self.model_basis, left), left)
        )
        size = along[0] if self.rank == 1 else np.linalg.norm(along, axis=0)
        return size / np.sqrt(np.maximum(variance, LEAST_VARIANCE * with_effect + 1e-30))

    def weighted(self, columns: np.ndarray) -> np.ndarray:
        """(rows, k) columns, times the quadratic form of residuals that is the variance."""
        return (self._weights @ self._by_person(columns))[self._places]

    def site_directions(self, sites: np.ndarray) -> np.ndarray:
        """A column of length 1 for each site that `nuisance` holds, and that shares no person."""
        indicators = 1.0 * (sites[:, None] == np.unique(sites))
        indicators /= _norms(indicators)
        is_held = _norms(project_out(self.nuisance_basis, indicators)) < 1e-10
        person, visit = self._places
        travellers = np.isin(person, person[sites != sites[np.arange(len(sites)) - visit]])
        return indicators[:, is_held & ~indicators[travellers].any(axis=0)]

    @cached_property
    def _inverse(self) -> np.ndarray:
        return np.linalg.pinv(self.residualized)

    @cached_property
    def _weights(self) -> np.ndarray:
        """Per person, the quadratic form of their residuals that the variance sums.

        That is CR2 (Bell and McCaffrey 2002), and so HC2 where they have one row.
        """
        divisors, axes = self._residual_makers
        roots = axes / np.sqrt(np.maximum(divisors, LEAST_DIVISOR))[:, None] @ axes.mT
        influence = roots @ self._by_person(self.directions)
        return influence @ influence.mT

    @cached_property
    def _residual_makers(self) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues and eigenvectors of each person's block of one minus the hat matrix."""
        basis = self._by_person(self.model_basis)
        return np.linalg.eigh(np.eye(basis.shape[1]) - basis @ basis.mT)

    @cached_property
    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's person, and its place among that person's rows."""
        rows = np.arange(len(self.tested))
        persons = rows if self.persons is None else self.persons
        _, starts, codes = np.unique(persons, return_index=True, return_inverse=True)
        return codes, rows - starts[codes]

    def _by_person(self, columns: np.ndarray) -> np.ndarray:
        """(rows, k) as (people, most rows, k), filled up with zeros."""
        person, visit = self._places
        stacked = np.zeros((person.max() + 1, visit.max() + 1, columns.shape[1]))
        stacked[person, visit] = columns
        return stacked


@dataclass(frozen=True)
class Contrast(Hypothesis):
    """One regressor. `words` are what it is an effect on, if not the values, and its comparison."""

    words: tuple[str, str] = ("", "")

    def in_words(self, effect: float, subject: str = "") -> str:
        """The direction of an effect on any subject, as in "lower in patient than in control"."""
        change, comparison = self.words
        noun = " in ".join(filter(None, (change, subject)))
        if comparison.startswith("with ") and not change:
            return f"{noun} {'falls' if effect < 0 else 'rises'} {comparison}".lstrip()
        if comparison.startswith("with "):  # a change that "falls" would be misread
            comparison = comparison.replace("with ", "with greater ", 1)
        direction = f"{'lower' if effect < 0 else 'higher'} {comparison}"
        return f"{noun} is {direction}" if noun else direction

    def estimates(self, left: np.ndarray, families: np.ndarray) -> np.ndarray:
        """The effect and the standardised effect, each with its interval."""
        return _effects(left, self, families)

    @property
    def sum_of_squares(self) -> float:
        """That of `residualized`."""
        return float((self.residualized**2).sum())


@dataclass(frozen=True)
class Joint(Hypothesis):
    """Several regressors that are tested together. Its `robust_t` is the root of F."""

    def estimates(self, left: np.ndarray, families: np.ndarray) -> np.ndarray:
        """Partial eta squared as the effect. It has no interval, and no d."""
        found = np.full((len(ESTIMATES) - 1, left.shape[1]), np.nan)
        found[0] = ((self.directions.T @ left) ** 2).sum(axis=0) / (left**2).sum(axis=0)
        return found

    def threshold(self, t: float) -> float:
        """The root of the F that is as rare as this |t|."""
        share = betaincinv(self.dof / 2, self.rank / 2, 2 * stdtr(self.dof, -t))
        return float(np.sqrt(self.dof / self.rank * (1 / share - 1)))


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """A basis of the span of columns that are of like scale."""
    vectors, values, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, values > 1e-8]


def project_out(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The residuals of values after least squares on an orthonormal basis."""
    fitted = basis.dot(basis.T @ values)  # `@` is slow for a basis of one column
    return np.subtract(values, fitted, out=fitted)


def one_minus_leverage(basis: np.ndarray) -> np.ndarray:
    """One minus each person's leverage in an orthonormal basis, kept above 0."""
    return np.maximum(1 - (basis**2).sum(axis=1), LEAST_DIVISOR)


def column_blocks(values: np.ndarray) -> list[slice]:
    """Slices of the columns, so that work on all edges needs little memory."""
    return blocks(values.shape[1], len(values), LEAST_COLUMNS)


def lagged_products(values: np.ndarray, lags: int) -> np.ndarray:
    """Each row of (rows, columns) values times itself, then times the next, and so on, stacked."""
    if lags == 1:
        return values * values
    return np.vstack([values * np.roll(values, -lag, axis=0) for lag in range(lags)])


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


def fit(values: np.ndarray, contrast: Hypothesis, families: np.ndarray) -> np.ndarray:
    """The `ESTIMATES` of each column, and its `robust_t`; NaN where it cannot be tested.

    Estimates are of the people who have the column. In t, the others have a residual of 0.
    """
    found = np.full((len(ESTIMATES) + 1, values.shape[1]), np.nan)
    found[0] = np.isfinite(values).sum(axis=0)
    for people, columns, model, left, norms in _testable(values, contrast):
        found[1:-1, columns] = model.estimates(left, families[people])
        found[-1, columns] = contrast.robust_t(_filled(left / norms, people))
    return found


def null_residuals(values: np.ndarray, contrast: Hypothesis) -> np.ndarray:
    """Those of the model without the effect, in single precision, with a norm of 1.

    They are 0 for whoever is missing, and in a column that cannot be tested.
    """
    residuals = np.zeros(values.shape, np.float32)
    for people, columns, _, left, norms in _testable(values, contrast):
        is_run = columns[-1] - columns[0] < len(columns)  # a slice is several times faster
        at = slice(columns[0], columns[-1] + 1) if is_run else columns
        residuals[:, at] = _filled(left / norms, people)
    return residuals


def _testable(
    values: np.ndarray, contrast: Hypothesis
) -> Iterator[tuple[np.ndarray, np.ndarray, Hypothesis, np.ndarray, np.ndarray]]:
    """The `estimable_blocks` that vary, with the residuals of their nuisance and those's norms."""
    for people, columns, model, given in estimable_blocks(values, contrast):
        left = project_out(model.nuisance_basis, given)
        norms = _norms(left)
        varies = (norms > 1e-10 * _norms(given)) & ~_is_coincidence(given, left, model)
        if varies.any():
            kept = left if varies.all() else left.compress(varies, axis=1)
            yield people, columns[varies], model, kept, norms[varies]


def estimable_blocks(
    values: np.ndarray, contrast: Hypothesis
) -> Iterator[tuple[np.ndarray, np.ndarray, Hypothesis, np.ndarray]]:
    """Some people's mask, a few columns that exactly they have, their contrast and their values."""
    for block in column_blocks(values):
        some = np.ascontiguousarray(values[:, block])
        for people, columns in complete_cases(some):
            model = contrast.take(people)
            if model.estimable:
                is_whole = people.all() and len(columns) == some.shape[1]
                given = some if is_whole else some[np.ix_(people, columns)]
                yield people, block.start + columns, model, given


def _filled(values: np.ndarray, people: np.ndarray) -> np.ndarray:
    """The rows of a mask's people, among rows of 0 for the others."""
    if people.all():
        return values
    filled = np.zeros((len(people), values.shape[1]))
    filled[people] = values
    return filled


def _norms(columns: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns))


def _is_coincidence(given: np.ndarray, left: np.ndarray, model: Hypothesis) -> np.ndarray:
    """The columns that are constant but for a few people, whom the model fits with no error.

    Among sparse edges, some have one streamline in just the three people of a group. Their t is
    boundless, and no draw of residuals comes near it.
    """
    explained = ((model.directions.T @ left) ** 2).sum(axis=0)
    is_exact = explained > (1 - 1e-9) * _norms(left) ** 2
    if not is_exact.any():
        return is_exact
    exact = given[:, is_exact]
    apart = (exact != np.median(exact, axis=0)).sum(axis=0)
    is_exact[is_exact] = (apart > 0) & (apart < FEWEST_PEOPLE)
    return is_exact


def _effects(left: np.ndarray, model: Contrast, families: np.ndarray) -> np.ndarray:
    """Effects and 95% intervals: raw, and in residual standard deviations.

    Errors are cluster-robust (CR2), with families as clusters. That of d adds the jackknife's error
    of the standard deviation, which heavy tails make far larger than normal theory has it.
    """
    effect = model.coefficients(left)[0]
    residuals = project_out(model.directions, left)
    scores, dof = _cluster_scores(residuals, model, families)
    quantile = stdtrit(max(dof, 1), 0.975)
    error = _norms(scores)
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = model.unit * np.sqrt(model.dof) / _norms(residuals)
        d = effect * scale
        shifts = log_variance_shifts(residuals, model.hc2_divisor, families)
        d_error = np.fmax(
            _norms(scores + effect / 2 * shifts) * scale,
            np.hypot(error * scale, d / np.sqrt(2 * model.dof)),
        )
        # Skewed errors move both ends (an Edgeworth correction). Only the widening is kept.
        skewness = np.nan_to_num(np.einsum("ij,ij,ij->j", scores, scores, scores) / error**3)
        lean = skewness * (2 * 1.96**2 + 1) / 6
        reaches = np.array([np.minimum(lean, 0) - quantile, np.maximum(lean, 0) + quantile])
        return np.vstack([effect, effect + reaches * error, d, d + reaches * d_error])


def _cluster_scores(
    residuals: np.ndarray, model: Contrast, families: np.ndarray
) -> tuple[np.ndarray, float]:
    """Each family's part in the effect's error, and Satterthwaite's degrees of freedom.

    Those are few where a small group decides the effect.
    """
    direction = model.directions[:, 0]
    scores = _family_sums(residuals * direction[:, None], families)
    overlap = _family_sums(model.model_basis * direction[:, None], families)
    shares = _family_sums(direction**2, families)
    divisors = 1 - (overlap**2).sum(axis=1) / np.maximum(shares, 1e-30)
    scores = scores / np.sqrt(np.maximum(divisors, LEAST_DIVISOR) * model.sum_of_squares)[:, None]
    return scores, float(shares @ divisors / (shares @ shares))


def log_variance_shifts(
    residuals: np.ndarray, divisors: np.ndarray, families: np.ndarray
) -> np.ndarray:
    """How far leaving out each family moves the log of each column's residual variance.

    `divisors` are one minus each person's leverage. The shifts are centred and scaled so that their
    norm is the jackknife's standard error.
    """
    squares = residuals**2
    shares = _family_sums(squares / divisors[:, None], families) / squares.sum(axis=0)
    kept = 1 - _family_sums(divisors, families) / divisors.sum()
    shifts = np.log(np.maximum(1 - shares, 1e-3) / np.maximum(kept, 1e-3)[:, None])
    return (shifts - shifts.mean(axis=0)) * np.sqrt(1 - 1 / len(shifts))


def _family_sums(terms: np.ndarray, families: np.ndarray) -> np.ndarray:
    if np.bincount(families).max() == 1:
        return terms
    order = np.argsort(families)
    return np.add.reduceat(terms[order], np.flatnonzero(np.diff(families[order], prepend=-1)))
