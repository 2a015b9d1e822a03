"""Restricted permutation within strata of similar covariates, where linear adjustment is too weak.

A covariate with nonlinear or variance effects on both SC and FC leaves a trace in the residuals of
both. Permuting only among people who are alike keeps that trace in the null.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from math import ceil

import numpy as np

from bidsconn.stats.descriptive import coarse
from bidsconn.stats.design import Design
from bidsconn.stats.pvalues import permutation_p, significant

LEAST_FAMILIES = 3
GUIDE_FEATURES = 2000
# With this many degrees of freedom, guarding against a harmless covariate costs little power.
AMPLE_DOF = 60
# Tests that visit every pair of people cut a larger cohort into `subcohorts`.
SUBCOHORT_PEOPLE, LEAST_IN_SUBCOHORT = 1500, 150
BLOCK_VALUES = 2**22


def matched(design: Design, guide: np.ndarray) -> Design:
    """Cut each site into small strata of people with similar covariates.

    Families stay whole, among those of their size.

    Parameters
    ----------
    design : Design
    guide : array of shape (n_people, n_features)
        The side of the test that is not permuted. People are matched most closely on the
        covariates that explain most of it.

    Returns
    -------
    Design
        Its sites are the strata, so they are its exchangeability blocks. Without covariates it is
        `design` itself.
    """
    covariates = design.matrix[:, len(design.site_names) :]
    if covariates.size == 0:
        return design
    covariates = covariates * _relevance(covariates, design.sites, guide)
    sizes = np.bincount(design.families)
    points = np.transpose([np.bincount(design.families, column) / sizes for column in covariates.T])
    homes = np.empty(len(sizes), int)
    homes[design.families] = design.sites
    kinds = defaultdict(list)
    for family, kind in enumerate(zip(homes, sizes, strict=True)):
        kinds[kind].append(family)
    strata, size = np.empty(len(sizes), int), max(4, 0.75 * np.sqrt(len(sizes)))
    cells = (cell for kind in sorted(kinds) for cell in _cells(points, np.array(kinds[kind]), size))
    for number, cell in enumerate(cells):  # so strata with near numbers are alike
        strata[cell] = number
    sites = strata[design.families] * len(design.site_names) + design.sites
    return Design(design.n, design.covariates, sites=sites, families=design.families)


def subcohorts(design: Design, guide: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Cut a large cohort into parts of about `SUBCOHORT_PEOPLE`, and one of the rest.

    A statistic over the pairs within each part, as `dependence.block_hsic` is, takes time and
    memory that are linear in the cohort. Families stay whole. People of one site and with similar
    covariates go together, so that a part can be `matched` as closely as the whole could. Full
    parts keep the most pairs: equal ones would lose half of them just past the limit.

    Parameters
    ----------
    design, guide
        As for `matched`.
    rng : numpy.random.Generator
        Orders the people who are otherwise alike.

    Returns
    -------
    list of arrays of int
        The rising positions of each part's people. A smaller cohort is one part.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> [len(part) for part in subcohorts(Design(4000), rng.normal(size=(4000, 3)), rng)]
    [1500, 1500, 1000]
    """
    count = ceil(design.n / SUBCOHORT_PEOPLE)
    if count == 1:
        return [np.arange(design.n)]
    sizes = np.bincount(design.families)
    strata, parts = np.empty((2, len(sizes)), int)
    strata[design.families] = matched(design, guide).sites
    order = np.lexsort((rng.random(len(sizes)), strata))
    last = design.n - min(LEAST_IN_SUBCOHORT, design.n // count)
    starts = np.minimum(np.arange(1, count) * SUBCOHORT_PEOPLE, last)
    parts[order] = starts.searchsorted(sizes[order].cumsum() - sizes[order], "right")
    return [np.flatnonzero(parts[design.families] == part) for part in np.unique(parts)]


def influential(design: Design, guide: np.ndarray) -> np.ndarray:
    """Find the covariates whose nonlinear or variance effects are worth guarding against.

    A covariate can only confound if it acts on both sides. So in a small cohort these are the ones
    whose quadratic fit explains the guide, or its variance, better than chance. With `AMPLE_DOF`
    degrees of freedom, all count.

    Parameters
    ----------
    design : Design
    guide : array of shape (n_people, n_features)
        The side of the test that is not permuted.

    Returns
    -------
    array of bool, of shape (n_covariates,)
    """
    if design.dof >= AMPLE_DOF:
        return np.ones(design.covariates.shape[1], bool)
    plain = Design(design.n, sites=design.sites, families=design.families)
    centred = plain.residualize(sampled(guide))
    gram = centred @ centred.T
    spread = plain.residualize(gram.diagonal())
    orders = np.r_[[np.arange(design.n)], plain.permutations(199, np.random.default_rng(0))]
    found = []
    for column in design.covariates.T:
        curves = Design(design.n, column, sites=design.sites).with_squares().basis[orders]
        explained = (
            (curves * (gram @ curves)).sum(axis=(1, 2)),
            ((spread @ curves) ** 2).sum(axis=1),
        )
        found.append(any(significant(permutation_p(draws[0], draws[1:])) for draws in explained))
    return np.array(found, bool)


def with_squares_of(design: Design, which: np.ndarray) -> Design:
    """Add the squares of some covariates to a design.

    Parameters
    ----------
    design : Design
    which : array of bool, of shape (n_covariates,)

    Returns
    -------
    Design
    """
    curves = Design(design.n, design.covariates[:, which]).with_squares().covariates
    both = np.c_[design.covariates[:, ~which], curves]
    return Design(design.n, both, sites=design.sites, families=design.families)


def sampled(guide: np.ndarray) -> np.ndarray:
    """Thin a guide to at most `GUIDE_FEATURES` evenly spaced columns.

    Parameters
    ----------
    guide : array of shape (n_people, n_features)

    Returns
    -------
    array of shape (n_people, n_kept_features)
    """
    step = ceil(guide.shape[1] / GUIDE_FEATURES)
    return guide[:, ::step]


def describe(design: Design) -> str:
    """`Design.describe`, for an analysis that permutes within `matched` strata.

    Parameters
    ----------
    design : Design
        The cohort's, before matching.

    Returns
    -------
    str
        Sentences for a methods paragraph; "" if there is nothing to adjust for.
    """
    text = design.describe()
    if design.covariates.size:
        text += " Permutations were restricted to strata of participants with similar covariates."
    return text


def describe_adjustment(design: Design) -> str:
    """`describe`, for a cross-validated analysis that also removes `influential` squares.

    Parameters
    ----------
    design : Design
        The cohort's, before matching.

    Returns
    -------
    str
        Sentences for a methods paragraph; "" if there is nothing to adjust for.
    """
    text = describe(design)
    if design.with_squares().dof < design.dof:
        acting = "" if design.dof >= AMPLE_DOF else " that were associated with SC"
        text += f" Continuous covariates{acting} also had quadratic terms."
    if design.dof < design.n - 1:
        text += " The adjustment was fitted on training participants only."
    return text


def _relevance(covariates: np.ndarray, sites: np.ndarray, guide: np.ndarray) -> np.ndarray:
    """How far each covariate's quadratic fit explains more of the guide than chance would."""
    n, guide = len(sites), sampled(guide)
    plain = Design(n, sites=sites)
    curved = [Design(n, column, sites=sites).with_squares() for column in covariates.T]
    total, explained, step = 0.0, np.zeros(len(curved)), ceil(BLOCK_VALUES / n)
    for start in range(0, guide.shape[1], step):
        centred = plain.residualize(guide[:, start : start + step].copy())
        total += np.vdot(centred, centred)
        explained += [((fit.basis.T @ centred) ** 2).sum() for fit in curved]
    noise = total / max(plain.dof, 1)
    return np.maximum(explained / (noise or 1) - [plain.dof - fit.dof for fit in curved], 0.1)


def _cells(points: np.ndarray, members: np.ndarray, size: float) -> Iterator[np.ndarray]:
    """Halve the members by the covariate that varies most among them, never between equals."""
    parts = round(len(members) / size)
    if parts <= 1:
        yield members
        return
    for column in np.argsort(-coarse(points[members].var(axis=0)), kind="stable"):
        ordered = members[np.argsort(points[members, column], kind="stable")]
        cuts = 1 + np.flatnonzero(np.diff(points[ordered, column]))
        cuts = cuts[np.minimum(cuts, len(members) - cuts) >= LEAST_FAMILIES]
        if len(cuts):
            cut = cuts[np.abs(cuts - len(members) * (parts // 2) / parts).argmin()]
            yield from _cells(points, ordered[:cut], size)
            yield from _cells(points, ordered[cut:], size)
            return
    yield members
