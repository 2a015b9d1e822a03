"""Spatial nulls by Moran spectral randomisation: SC and FC keep their geometry and smoothness.

What geometry explains of both matrices stays as it is. The rest of one of them, divided by its
spread, is written in Moran eigenvectors V, whose signs are flipped at random: S becomes Q S Qᵀ,
with Q = V diag(±1) Vᵀ. That keeps its spatial spectrum, and so its smoothness and its symmetry.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from bidsconn.base.edges import edge_indices, to_edges, to_matrix
from bidsconn.stats.descriptive import FLAT_DOUBLE, pearson_weights
from bidsconn.stats.geometry import Geometry, LocatedRegions
from bidsconn.stats.permutation import PermutationTest
from bidsconn.stats.pvalues import significant

# No model of geometry is exact. A lead over chance under this, as a correlation, may be its error.
MARGIN = 0.005
# The mean of fewer people still carries their own per-region factors.
PEOPLE_TO_AVERAGE = 10
DRAWS_AT_ONCE, COLUMNS_AT_ONCE = 1024, 128

METHODS = (
    "spatial surrogates (Moran spectral randomisation; Wagner and Dray 2015) that preserved the "
    "spatial autocorrelation and symmetry of SC and FC, and their trends with distance, hemisphere "
    "and position"
)
HUBS = (
    "It rests on regions that are strong in both SC and FC, which the regions' sizes could also "
    "explain."
)


def spatial_test(
    sc: np.ndarray,
    fc: np.ndarray,
    regions: LocatedRegions,
    permutations: int,
    rng: np.random.Generator,
    *,
    value: float | None = None,
    controls: Sequence[np.ndarray] = (),
    hubs: bool = False,
    margin: float = MARGIN,
) -> PermutationTest:
    """Test, one-sided, that two sets of edges agree more than geometry and smoothness explain.

    Parameters
    ----------
    sc, fc : arrays of shape (n_edges,)
        One person's, or a cohort's means. The statistic is ``sc @ fc``.
    regions : Regions
    permutations : int
        The number of surrogates.
    rng : numpy.random.Generator
    value : float, optional
        The statistic, where it is that product plus a part that stays as it is by chance.
    controls : sequence of arrays of shape (n_edges,)
        Further patterns to keep in place, such as what a measure gives for distance alone.
    hubs : bool
        Keep each region's additive effect in place too, so that only pairs of regions count.
    margin : float
        The lead over a draw, as a correlation, that counts as beating it.

    Returns
    -------
    PermutationTest
        It has no p-value and no draws where `geometry.why_untestable` gives a reason.

    References
    ----------
    Wagner and Dray (2015). Generating spatially constrained null models for irregularly spaced
    data using Moran spectral randomization methods. Methods in Ecology and Evolution 6, 1169-1178.

    Examples
    --------
    >>> from bidsconn import Regions
    >>> rng = np.random.default_rng(0)
    >>> regions = Regions([f"r{i}" for i in range(20)], coordinates=rng.normal(0, 30, (20, 3)))
    >>> sc, noise = rng.normal(size=(2, 190))
    >>> spatial_test(sc, sc + noise, regions, 99, rng).p
    0.01
    """
    values = [float(sc @ fc if value is None else value)]
    return spatial_tests(
        sc[None],
        fc,
        regions,
        permutations,
        rng,
        values=values,
        controls=controls,
        hubs=hubs,
        margin=margin,
    )[0]


def spatial_tests(
    patterns: np.ndarray,
    fc: np.ndarray,
    regions: LocatedRegions,
    permutations: int,
    rng: np.random.Generator,
    *,
    values: Sequence[float],
    controls: Sequence[np.ndarray] = (),
    hubs: bool = False,
    margin: float = MARGIN,
) -> list[PermutationTest]:
    """The `spatial_test` of several patterns against one FC, which is fitted once for all.

    Parameters
    ----------
    patterns : array of shape (n_patterns, n_edges)
    values : sequence of float
        The statistic of each pattern. One that is NaN is not tested.
    fc, regions, permutations, rng, controls, hubs, margin
        As for `spatial_test`.

    Returns
    -------
    list of PermutationTest
        One per pattern, from the same sign flips. They are not corrected for each other.
    """
    tests = [PermutationTest.untested(value) for value in values]
    defined = np.flatnonzero(~np.isnan(values))
    geometry = Geometry.of(regions)
    if geometry is None or not len(defined):
        return tests
    shifts = chance_shifts(
        patterns[defined], fc, geometry, permutations, rng, controls=controls, hubs=hubs
    )
    for column, row in enumerate(defined.tolist()):
        tie = margin * len(fc) * patterns[row].std() * fc.std()
        tests[row] = most_cautious(values[row] + shifts[..., column], tie)
    return tests


def rests_on_hubs(test: PermutationTest, retest: Callable[[], PermutationTest]) -> bool:
    """Whether a spatial test is significant only through regions that are strong in SC and FC.

    Regions' sizes could explain such a result, as the sentence `HUBS` says.

    Parameters
    ----------
    test : PermutationTest
    retest : callable
        Makes the same test with ``hubs=True``. It is called only if `test` is significant.

    Returns
    -------
    bool
    """
    return bool(significant(test.p) and not significant(retest().p))


def chance_shifts(
    patterns: np.ndarray,
    fc: np.ndarray,
    geometry: Geometry,
    permutations: int,
    rng: np.random.Generator,
    *,
    controls: Sequence[np.ndarray] = (),
    hubs: bool = False,
) -> np.ndarray:
    """How each surrogate changes ``patterns @ fc``, under three nulls.

    Sign flips are exact only where the eigenvectors suit the side that is flipped. So FC is flipped
    as a pattern with homotopic symmetry, FC as one without, and SC as one with.

    Parameters
    ----------
    patterns : array of shape (n_patterns, n_edges)
    fc : array of shape (n_edges,)
    geometry : Geometry
    permutations, rng, controls, hubs
        As for `spatial_test`.

    Returns
    -------
    array of shape (3, 1 + permutations, n_patterns)
        The first draw of each null is no change. Add the statistic, and use `most_cautious`.
    """
    fc, *patterns_left = geometry.residuals(np.vstack([fc, patterns]), controls, hubs=hubs)
    fc_spread, (mirrored, unmirrored) = geometry.spread(fc), geometry.eigenvectors
    fc_spectra = _spectra(fc / fc_spread, mirrored, unmirrored)
    signs = flips(geometry.size, permutations, rng)
    shifts = np.zeros((3, 1 + permutations, len(patterns)))
    for column, sc in enumerate(patterns_left):
        sc_spread = geometry.spread(sc)
        nulls = zip(
            _spectra(sc * fc_spread, mirrored, unmirrored) + _spectra(sc / sc_spread, mirrored),
            fc_spectra + _spectra(fc * sc_spread, mirrored),
            strict=True,
        )
        for row, (first, second) in enumerate(nulls):
            products = np.triu(first * second, 1)  # no flip changes the diagonal
            drawn = _widening(products) * _flipped_sums(products, signs)
            shifts[row, 1:, column] = drawn - products.sum()
    return shifts


def _flipped_sums(products: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """sᵀ P s for each row s of `signs`. P is upper triangular: most of its zeros are skipped."""
    sums = np.zeros(len(signs), np.float32)
    for first in range(0, len(signs), DRAWS_AT_ONCE):
        some = signs[first : first + DRAWS_AT_ONCE].astype(np.float32)
        for start in range(0, len(products), COLUMNS_AT_ONCE):
            stop = start + COLUMNS_AT_ONCE
            left = some[:, :stop] @ products[:stop, start:stop]
            sums[first : first + DRAWS_AT_ONCE] += np.vecdot(left, some[:, start:stop])
    return sums


def _widening(products: np.ndarray) -> float:
    """√(1 + 1/k), for a sum in which k terms count.

    Very smooth patterns leave few. The eigenvectors never make those quite uncorrelated, so the
    unflipped sum is too often the largest: unwidened, a fifth of such nulls are rejected.
    """
    squares = to_edges(products).astype(float) ** 2
    return float(np.sqrt(1 + (squares @ squares) / (squares.sum() ** 2 or 1)))


def most_cautious(nulls: np.ndarray, tie: float) -> PermutationTest:
    """Of one statistic's tests under several nulls, the one with the largest p-value.

    Parameters
    ----------
    nulls : array of shape (n_nulls, 1 + n_draws)
        Each row starts with the observed statistic. Of equal p-values, the widest null is taken.
    tie : float
        Draws within this of the statistic reach it.

    Returns
    -------
    PermutationTest
    """
    tests = [PermutationTest.of(values, tie) for values in nulls]
    return max(tests, key=lambda test: (test.p, test.draws.std()))


def flips(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw random signs for Moran eigenvectors, as Moran spectral randomisation does.

    Parameters
    ----------
    size : int
        The number of eigenvectors, which is that of regions.
    count : int
        The number of draws.
    rng : numpy.random.Generator

    Returns
    -------
    array of shape (count, size)
        1 or -1. The first eigenvector is constant, and keeps its sign.
    """
    signs = 2 * rng.integers(2, size=(count, size), dtype=np.int8) - 1
    signs[:, 0] = 1
    return signs


class Surrogates:
    """Whole surrogates of one pattern over edges, for a statistic that is not linear in it.

    Parameters
    ----------
    edges : array of shape (n_edges,)
    geometry : Geometry
    positions : array of int, optional
        The edges that are wanted of each surrogate. By default, all.
    """

    def __init__(
        self, edges: np.ndarray, geometry: Geometry, positions: np.ndarray | None = None
    ) -> None:
        wanted = slice(None) if positions is None else positions
        residuals = geometry.residuals(edges)
        spread, vectors = geometry.spread(residuals), geometry.eigenvectors[0]
        (self._spectrum,) = _spectra(residuals / spread, vectors)
        self._edges, self._spread, self._vectors = edges[wanted], spread[wanted], vectors.T.copy()
        first, second = (ends[wanted] for ends in edge_indices(geometry.size))
        self._cells = first * geometry.size + second, second * geometry.size + first

    def edges(self, signs: np.ndarray) -> np.ndarray:
        """The surrogate for one row of `flips`, of shape (n_edges,) or that of `positions`."""
        # Only the terms between a flipped eigenvector and a kept one change their sign.
        kept, flipped = signs > 0, signs < 0
        between = self._spectrum[kept].compress(flipped, axis=1)
        terms = self._vectors[kept].T @ (2 * between @ self._vectors[flipped])
        upper, lower = self._cells
        return self._edges - self._spread * (terms.take(upper) + terms.take(lower))


def edge_coupling(
    sc: np.ndarray,
    fc: np.ndarray,
    regions: LocatedRegions,
    permutations: int,
    rng: np.random.Generator,
) -> PermutationTest:
    """Test Pearson's r between one person's matrices, over the non-zero edges of SC.

    The person's additive region effects stay in place.

    Parameters
    ----------
    sc, fc : arrays of shape (n_regions, n_regions)
    regions, permutations, rng
        As for `spatial_test`.

    Returns
    -------
    PermutationTest
        The value is NaN if those edges are fewer than three, or if they all have one weight.
    """
    weights, values = to_edges(sc), to_edges(fc)
    linked = weights != 0
    r, on_linked = pearson_weights(weights[linked], values[linked], tolerance=FLAT_DOUBLE)
    if np.isnan(r):
        return PermutationTest.untested()
    direction = np.zeros(len(weights))
    direction[linked] = on_linked
    return spatial_test(direction, values, regions, permutations, rng, hubs=True)


def _spectra(edges: np.ndarray, *bases: np.ndarray) -> list[np.ndarray]:
    matrix = to_matrix(edges.astype(np.float32))
    return [vectors.T @ matrix @ vectors for vectors in bases]
