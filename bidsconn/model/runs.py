"""Region time series, and how a person's runs are combined."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from bidsconn.base.errors import DataError
from bidsconn.base.limits import MAX_VOLUMES
from bidsconn.model.codes import ALWAYS_MISSING
from bidsconn.stats.descriptive import zscore

MIN_VOLUMES = 3
_CODES = (*ALWAYS_MISSING, -99, 999, 9999, 99999)
_FILLS = (0, *_CODES)


@dataclass(frozen=True)
class Run:
    """One run's series, unstandardised.

    Attributes
    ----------
    values : array of shape (n_volumes, n_regions)
        Without the censored volumes. A missing region is all NaN.
    tr : float or None
        Repetition time in seconds.
    censored : tuple of int
        Where the dropped volumes stood in the acquired run, from 0.
    mean_fd : float or None
        Mean framewise displacement in mm.
    """

    values: np.ndarray
    tr: float | None = None
    censored: tuple[int, ...] = ()
    mean_fd: float | None = None

    @property
    def times(self) -> np.ndarray:
        """Where each kept volume stood in the acquired run."""
        return np.delete(np.arange(len(self.values) + len(self.censored)), list(self.censored))

    @property
    def present(self) -> np.ndarray:
        """Which regions have a series."""
        return ~np.isnan(self.values).any(axis=0)

    def cleaned(self) -> Run:
        """Censor blank volumes; mark constant or gappy regions as missing."""
        run = self.without_blanks()._without_codes()
        values = np.where(np.isfinite(run.values), run.values, np.nan).astype(float, copy=False)
        if len(values) < MIN_VOLUMES:
            raise DataError(
                f"it has {len(values)} volumes that are not blank or a constant 0, "
                f"and {MIN_VOLUMES} are the least",
                "Check that the file is complete, or leave the run out.",
            )
        varies = np.ptp(values, axis=0) > 1e-12 * np.abs(values).max(axis=0)
        if varies.sum() < 2:
            raise DataError(
                "all but at most one of its regions are constant or have missing values",
                "Check the step that made the series, or leave the run out.",
            )
        values[:, ~varies] = np.nan
        return replace(run, values=values)

    def without_blanks(self) -> Run:
        """Censor volumes with no values, or only zeros or a code, as AFNI writes censored ones."""
        low, high = np.fmin.reduce(self.values, axis=1), np.fmax.reduce(self.values, axis=1)
        kept = np.isfinite(self.values).any(axis=1)
        if (is_flat := low == high).any():
            kept &= ~(is_flat & np.isin(low, _FILLS))
        if kept.all():
            return self
        censored = sorted([*self.censored, *self.times[~kept].tolist()])
        return replace(self, values=self.values[kept], censored=tuple(censored))

    def _without_codes(self) -> Run:
        """Blank each cell that holds a code far from the other values of its region."""
        is_code = np.isin(self.values, _CODES)
        if not is_code.any():
            return self
        others = np.where(is_code, np.nan, self.values)
        low, high = np.fmin.reduce(others, axis=0), np.fmax.reduce(others, axis=0)
        is_near = np.abs(self.values - (low + high) / 2) <= high - low
        values = np.where(is_code & ~is_near, np.nan, self.values)
        return replace(self, values=values).without_blanks()


def as_volumes(value: str | float) -> int:
    """A number of volumes that a user gave."""
    with suppress(ValueError):
        if float(value).is_integer() and MIN_VOLUMES <= float(value) <= MAX_VOLUMES:
            return int(float(value))
    remedy = f"Give a whole number from {MIN_VOLUMES} to {MAX_VOLUMES:,}."
    raise DataError(f"'{value}' is no number of volumes", remedy)


def standardized(runs: Sequence[Run]) -> np.ndarray:
    """Concatenate runs, each region of each run at mean 0 and variance 1."""
    return np.vstack([zscore(run.values, tolerance=0, undefined="nan") for run in runs])


def correlation(runs: Sequence[Run]) -> np.ndarray:
    """Pearson correlation of the standardised runs."""
    series = standardized(runs)
    matrix = np.clip(series.T @ series / len(series), -1, 1)
    np.fill_diagonal(matrix, 1)
    return matrix


def covariance(runs: Sequence[Run]) -> np.ndarray:
    """Sample covariance of the centred runs, each brought to their common scale by one factor."""
    centred = [run.values - run.values.mean(axis=0) for run in runs]
    scales = np.array([np.sqrt((values**2).mean()) for values in centred])
    common = np.exp(np.log(scales).mean())
    series = np.vstack([x * (common / scale) for x, scale in zip(centred, scales, strict=True)])
    return series.T @ series / (len(series) - len(runs))


def degrees_of_freedom(runs: Sequence[Run]) -> float:
    """The number of independent volumes that would estimate a correlation as precisely.

    This is Bartlett's formula with the regions' mean spectrum: T / Σ ρ(lag)², which is T for white
    noise, and T times the share of the band that is kept for band-passed series.
    """
    total = 0.0
    for run in runs:
        series = standardized([run])
        volumes, size = series.shape
        spectrum = np.fft.rfft(series, axis=0)[1:]
        power = spectrum.real**2 + spectrum.imag**2
        # The other half of the spectrum mirrors this one.
        power = np.vstack([power, power[: (volumes - 1) // 2]])
        # Squaring a noisy spectrum is biased, so take products over pairs of distinct regions. A
        # pair's product is still too large by 1 + r², as their noise is shared that far.
        products = (power.sum(axis=1) ** 2).sum() - (power**2).sum()
        gram = series @ series.T if volumes < size else series.T @ series
        pairs = size * (size - 1) + (gram**2).sum() / volumes**2 - size
        total += min(volumes - 1, (power.sum() / size) ** 2 / max(products / pairs, 1))
    return float(total)
