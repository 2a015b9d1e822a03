"""QC-FC: each edge's correlation with head motion, across people."""

from dataclasses import dataclass

import numpy as np

from bidsconn import Context, Skip
from bidsconn.stats import Design, PermutationTest
from bidsconn.stats.blocks import blocks
from bidsconn.stats.dependence import unit_residuals
from bidsconn_plugins.quality import Options

LEAST_DOF = 4
TIE = 1e-6  # the sums are of single precision
NO_VARIATION = "QC-FC needs five people whose motion and FC vary beyond any sites and covariates"


@dataclass(frozen=True)
class QcFc:
    """The trace of head motion in FC.

    Attributes
    ----------
    r : array of shape (n_edges,)
        Partial correlations with motion. An edge that is the same in everyone is NaN, and does not
        count below.
    mean_absolute : PermutationTest
        The mean of their absolute values.
    distance_r : PermutationTest or None
        Their correlation with the edges' lengths, tested two-sided; None where it is undefined.
    """

    r: np.ndarray
    mean_absolute: PermutationTest
    distance_r: PermutationTest | None


def qc_fc(
    edges: np.ndarray,
    motion: np.ndarray,
    *,
    distances: np.ndarray | None = None,
    design: Design | None = None,
    permutations: int = Options.permutations,
    context: Context | None = None,
) -> QcFc:
    """Correlate each edge with head motion, and test the whole by Freedman-Lane permutations.

    Parameters
    ----------
    edges : array of shape (n_people, n_edges)
        Each person's FC.
    motion : array of shape (n_people,)
        Mean framewise displacement. People for whom it is NaN are left out.
    distances : array of shape (n_edges,), optional
        The edges' lengths, for the distance dependence of QC-FC.
    design : Design, optional
        Everyone's covariates and sites to adjust for, and the exchangeability blocks.
    permutations : int
    context : Context, optional
        The seed.

    Returns
    -------
    QcFc

    Raises
    ------
    Skip
        If people are too few, or if motion or FC does not vary beyond the design.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> motion = rng.gamma(4, 0.05, size=30)
    >>> edges = rng.normal(0, 0.1, size=(30, 45)) + motion[:, None]
    >>> qc_fc(edges, motion, permutations=99).mean_absolute.p
    0.01
    """
    motion = np.asarray(motion, float)
    known = np.isfinite(motion)
    if not known.any():
        raise Skip(NO_VARIATION)
    design = (design or Design(len(motion))).take(known)
    residual = design.residualize(motion[known])
    if design.dof < LEAST_DOF or residual.std() <= 1e-7 * motion[known].max():
        raise Skip(NO_VARIATION)
    orders = design.permutations(permutations, (context or Context()).rng("qcfc"))
    motions = np.nan_to_num(unit_residuals(np.c_[residual, residual[orders].T], design))

    # The correlations of all edges under all permutations are too many to keep, so they are summed
    # block by block. Each sum holds the observed value, and then one per permutation.
    lengths = np.zeros(edges.shape[1]) if distances is None else distances
    r = np.empty(edges.shape[1])
    sums = np.zeros((2, permutations + 1))
    single = np.ascontiguousarray(motions.T, np.float32)
    weighted = np.zeros((design.n, 2))
    for block in blocks(len(r), max(design.n, permutations), least=256):
        units = unit_residuals(edges[known, block], design)
        r[block] = motions[:, 0] @ units
        units[:, np.isnan(units[0])] = 0
        weighted += units @ np.c_[np.ones(units.shape[1]), lengths[block]]
        values = single @ units.astype(np.float32)
        sums += np.vecdot(values, values), np.abs(values, out=values) @ np.ones_like(values[0])
    lengths = lengths[~np.isnan(r)]
    if not len(lengths):
        raise Skip(NO_VARIATION)
    mean_square, mean_absolute, mean, mean_product = np.r_[sums, weighted.T @ motions] / len(
        lengths
    )
    mean_square[0], mean_absolute[0] = np.nanmean(r**2), np.nanmean(np.abs(r))

    distance_r = None
    variance = mean_square - mean**2
    if len(lengths) >= 3 and np.ptp(lengths) > 0 and variance[0] > 1e-12:
        spread = np.sqrt(np.where(variance > 1e-12, variance, np.nan))
        trends = (mean_product - mean * lengths.mean()) / (spread * lengths.std())
        distance_r = PermutationTest.of(trends, TIE, two_sided=True)
    return QcFc(r, PermutationTest.of(mean_absolute, TIE), distance_r)
