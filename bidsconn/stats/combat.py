"""ComBat: removes each site's shift and scale from many features (Johnson et al. 2007)."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from bidsconn.stats.blocks import allocate, blocks
from bidsconn.stats.design import Design

# With fewer people, a site's variance cannot be estimated, and it is only shifted.
FEWEST_FOR_SCALE = 3


def combat(values: np.ndarray, design: Design, train: ArrayLike | None = None) -> np.ndarray:
    """Harmonise sites by parametric empirical Bayes, and keep the effects of the covariates.

    It never sees the label that is tested or predicted, so that it cannot leak it.

    Parameters
    ----------
    values : array of shape (n_people, n_features)
        NaN stays NaN.
    design : Design
        Gives the sites and the covariates.
    train : array of int or bool, optional
        The people on whom the parameters are fitted; by default, everyone. A site that is absent
        from them is left as it is.

    Returns
    -------
    array of shape (n_people, n_features)

    References
    ----------
    Johnson, Li and Rabinovic (2007). Adjusting batch effects in microarray expression data using
    empirical Bayes methods. Biostatistics 8, 118-127.

    Examples
    --------
    >>> sites = np.repeat([0, 1], 20)
    >>> values = np.random.default_rng(0).normal(size=(40, 100)) + 5 * sites[:, None]
    >>> harmonised = combat(values, Design(40, sites=sites))
    >>> print(abs(harmonised[:20].mean() - harmonised[20:].mean()) < 0.1)
    True
    """
    rows = np.arange(design.n)[slice(None) if train is None else np.asarray(train)]
    sites = np.unique(design.sites[rows])
    harmonised = allocate(np.shape(values))
    harmonised[:] = values
    if len(sites) < 2:
        return harmonised
    members = (design.sites[rows] == sites[:, None]).astype(float)
    covariates = design.matrix[:, len(design.site_names) :]
    fits = [
        _fit(harmonised[rows, some], members, covariates[rows])
        for some in blocks(harmonised.shape[1], len(rows), least=256)
    ]
    counts, means, squares, slopes = map(np.hstack, zip(*fits, strict=True))

    total = np.maximum(counts.sum(axis=0), 1)
    grand, pooled = (counts * means).sum(axis=0) / total, np.sqrt(squares.sum(axis=0) / total)
    varies = pooled > 1e-12 * np.abs(means).max(axis=0)
    for site, count, mean, square in zip(sites, counts, means, squares, strict=True):
        used = varies & (count > 0)
        if not used.any():
            continue
        shift, scale = np.zeros(len(used)), np.ones(len(used))
        unit = pooled[used]
        shift[used], scale[used] = _shrink(
            count[used], (mean - grand)[used] / unit, square[used] / unit**2
        )
        for person in np.flatnonzero(design.sites == site):
            kept = grand + covariates[person] @ slopes
            harmonised[person] = (harmonised[person] - kept - shift * pooled) / scale + kept
    return harmonised


def _fit(
    values: np.ndarray, members: np.ndarray, covariates: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Per site and feature: people, intercept and residual sum of squares. Then the slopes."""
    known = ~np.isnan(values)
    counts = members @ known

    def site_means(table: np.ndarray) -> np.ndarray:
        return members @ np.where(known, table, 0) / np.maximum(counts, 1)

    def within_sites(table: np.ndarray) -> np.ndarray:
        return np.where(known, table - members.T @ site_means(table), 0)

    centred = covariates - members.T @ (members @ covariates / members.sum(axis=1)[:, None])
    # Covariates are z-scored, so an absolute bound drops those that do not vary within sites.
    centred[:, np.abs(centred).max(axis=0) < 1e-9] = 0
    slopes = np.linalg.pinv(centred, rcond=1e-9) @ within_sites(values)
    adjusted = values - covariates @ slopes
    return counts, site_means(adjusted), members @ within_sites(adjusted) ** 2, slopes


def _shrink(
    count: np.ndarray, mean: np.ndarray, squares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One site's shifts and scales, drawn to their means over features by empirical Bayes.

    The priors are normal for shifts and inverse gamma for variances, fitted by moments.
    """
    scaled = (count >= FEWEST_FOR_SCALE) & (squares > 1e-12)
    variance = np.where(scaled, squares / np.maximum(count - 1, 1), 1)
    if scaled.sum() < 2 or np.ptp(variance[scaled]) < 1e-9:
        return mean, np.sqrt(variance)
    centre, spread = mean.mean(), mean.var(ddof=1)
    typical = variance[scaled].mean()
    shape = 2 + typical**2 / variance[scaled].var(ddof=1)
    for _ in range(100):
        previous = variance
        shift = (count * spread * mean + variance * centre) / (count * spread + variance)
        deviance = squares + count * (mean - shift) ** 2
        variance = (typical * (shape - 1) + deviance / 2) / (count / 2 + shape - 1)
        if np.abs(variance / previous - 1).max() < 1e-6:
            break
    return shift, np.sqrt(variance)
