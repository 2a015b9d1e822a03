"""Whether people's own SC goes with their own FC for more than the sizes of their regions.

A region that is larger in one person gathers more streamlines, and its series is less noisy. That
scales all of its edges in both SC and FC, and so relates the two across people though wiring plays
no part. A claim about people's own wiring must survive removing these per-region factors.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import Field, dataclass, replace
from functools import partial
from math import ceil
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from bidsconn.base.edges import edge_indices, to_matrix
from bidsconn.base.wording import format_p
from bidsconn.stats.dependence import hsic
from bidsconn.stats.design import Design
from bidsconn.stats.permutation import PermutationTest, permute_people
from bidsconn.stats.pvalues import ALPHA, significant

if TYPE_CHECKING:
    import pandas as pd

    from bidsconn.base.context import Context

PERMUTATIONS = 9999
# The share of the error rate that goes to the edge-for-edge test. The rest is the kernel test's.
EDGE_SHARE = 0.8
LEAST_DOF = 3
# Mean SC and the covariates' squares are adjusted for only if this many degrees of freedom remain.
DOF_AFTER_EXTRA_TERMS = 12
BLOCK_VALUES, BLOCKS_AT_ONCE = 2**21, 4

Scale = Callable[[np.ndarray], np.ndarray]


class _HasEdges(Protocol):
    @property
    def edges(self) -> np.ndarray: ...


class _HasGaps(Protocol):
    @property
    def has_gap(self) -> np.ndarray: ...


class _WiredCohort(Protocol):
    """What `own_wiring` needs of a `bidsconn.Cohort`."""

    @property
    def sc(self) -> _HasEdges: ...
    @property
    def fc(self) -> _HasEdges: ...
    @property
    def design(self) -> Design: ...
    @property
    def adjustment(self) -> _HasGaps: ...
    @property
    def group_column(self) -> str | None: ...
    def variable(self, column: str) -> pd.Series: ...
    def shared(self, name: str, compute: Callable[[], OwnWiring]) -> OwnWiring: ...


class _Claim(Protocol):
    """What `OwnWiring.qualify` needs of a `bidsconn.Finding`, which is a dataclass."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    @property
    def p(self) -> float | None: ...
    @property
    def significant(self) -> bool: ...
    @property
    def detail(self) -> str: ...
    @property
    def untestable(self) -> str: ...


_ClaimT = TypeVar("_ClaimT", bound=_Claim)


class _RegionFactors:
    """Fits additive and multiplicative region effects to people's edges.

    A person's edge ij is fitted by T_ij (1 + m_i)(1 + m_j) + b_i + b_j. Noise attenuates a
    correlation by such a product, and size shifts a log count by such a sum.

    Parameters
    ----------
    template : array of shape (n_edges,)
        T, the cohort's mean edges.
    """

    def __init__(self, template: np.ndarray) -> None:
        self._template, self._size = template, len(to_matrix(template))
        self._ends = first, second = edge_indices(self._size)
        terms = np.c_[first, second, self._size + first, self._size + second].ravel()
        scaled = template / (np.abs(template).max() or 1)
        weights = np.c_[scaled, scaled, np.ones((len(template), 2))].ravel()
        self._terms = csr_array((weights, terms, np.arange(0, len(terms) + 1, 4)))
        gram = (self._terms.T @ self._terms).toarray()
        self._inverse = np.linalg.pinv(gram, 1e-10, hermitian=True)
        gains = np.linalg.pinv(gram[: self._size, : self._size], 1e-10, hermitian=True)
        self._gains = gains / (np.abs(template).max() or 1)

    def fit(self, edges: np.ndarray) -> np.ndarray:
        """The factors of a few people's (people, edges), for `fitted`.

        A first estimate of m gives the term T_ij m_i m_j. The rest is linear least squares.

        Parameters
        ----------
        edges : array of shape (n_people, n_edges)

        Returns
        -------
        array of shape (n_people, 3 * n_regions)
        """
        deviations = edges - self._template
        gains = np.clip((deviations @ self._terms)[:, : self._size] @ self._gains, -1, 1)
        deviations -= self._products(gains, slice(None))
        return np.c_[gains, deviations @ self._terms @ self._inverse]

    def fitted(self, factors: np.ndarray, some: slice = slice(None)) -> np.ndarray:
        """The (n_people, n_some_edges) values that the template and people's factors give."""
        gains, linear = factors[:, : self._size], factors[:, self._size :]
        return self._template[some] + self._products(gains, some) + linear @ self._terms[some].T

    def _products(self, gains: np.ndarray, some: slice) -> np.ndarray:
        first, second = (gains.take(end[some], axis=1) for end in self._ends)
        return self._template[some] * first * second


class _Residuals:
    """Everyone's edges without their region factors, read by blocks of edges: ``self[0:500]``.

    Parameters
    ----------
    edges : array of shape (n_people, n_edges)
        It may be memory-mapped.
    scale : function
        A transform to apply first, such as `_log_scale` gives.

    Attributes
    ----------
    levels : array of shape (n_people,)
        Each person's mean edge, on that scale.
    """

    def __init__(self, edges: np.ndarray, scale: Scale = np.asarray) -> None:
        self._edges, self._scale = edges, scale
        blocks, total, levels = _blocks(*edges.shape), np.zeros(edges.shape[1]), []
        for people in blocks:
            values = scale(edges[people])
            total += values.sum(axis=0)
            levels.append(values.mean(axis=1))
        self.levels = np.concatenate(levels)
        self._model = _RegionFactors(total / len(edges))
        self._factors = np.vstack([self._model.fit(scale(edges[people])) for people in blocks])

    def both(self, some: slice) -> tuple[np.ndarray, np.ndarray]:
        """Some edges with their factors, and without."""
        values = self._scale(self._edges[:, some])
        return values, values - self._model.fitted(self._factors, some)

    def __getitem__(self, some: slice) -> np.ndarray:
        return self.both(some)[1]


def _log_scale(sc: np.ndarray) -> Scale:
    """A scale for (people, edges) SC that is logarithmic above its median weight, and keeps 0."""
    sample = np.abs(sc[:: ceil(sc.size / BLOCK_VALUES)])
    unit = np.median(sample[sample > 0]) if sample.any() else 1.0
    return lambda values: np.sign(values) * np.log1p(np.abs(values) / unit)


def specificity_test(
    matches: np.ndarray, design: Design, permutations: int, context: Context
) -> PermutationTest:
    """Test that a person's SC fits their own FC better than other people's, after adjusting.

    Parameters
    ----------
    matches : array of shape (n_people, n_people)
        How well each row's SC fits each column's FC. It must be linear in both, so that adjusting
        it adjusts them.
    design : Design
    permutations : int
    context : Context

    Returns
    -------
    PermutationTest
        Of the mean of the adjusted diagonal. It is untested if too few people can be permuted, or
        if they do not differ on both sides.
    """
    design = design.with_squares()
    if design.dof < LEAST_DOF:
        return PermutationTest.untested()
    rotation, rows = design.exchangeable()
    adjusted = design.rotate(design.rotate(matches.T).T)
    if np.linalg.norm(adjusted) <= 1e-9 * np.linalg.norm(matches):
        return PermutationTest.untested()
    adjusted *= rows.n / np.linalg.norm(rotation) ** 2
    return _own_against_others(adjusted, rows, permutations, context)


@dataclass(frozen=True)
class OwnWiring:
    """The test that a claim about people's own wiring must also pass.

    Attributes
    ----------
    raw_r : float
        The mean correlation, over edges, of how a person's SC and FC depart from the cohort's.
    edges : PermutationTest
        The same without the region factors.
    kernel : PermutationTest
        Whether people who are then alike in SC are alike in FC, at whichever edges: the unbiased
        RV coefficient.
    """

    raw_r: float = np.nan
    edges: PermutationTest = PermutationTest.untested()  # noqa: RUF009
    kernel: PermutationTest = PermutationTest.untested()  # noqa: RUF009

    @property
    def p(self) -> float:
        """The weighted Bonferroni p-value of the two tests; NaN if the data allow none."""
        if self.edges.p is None:
            return np.nan
        return min(self.edges.p / EDGE_SHARE, (self.kernel.p or 1) / (1 - EDGE_SHARE), 1)

    def gate(self, p: ArrayLike | None) -> Any:
        """The intersection-union p-value of a claim and this test: the larger of the two.

        Parameters
        ----------
        p : float, array or None
            The claim's own p-values or q-values.

        Returns
        -------
        float, or array of the same shape
            NaN where either was not tested.
        """
        return np.maximum(np.asarray(p, float), self.p)[()]

    def gate_test(self, test: PermutationTest) -> PermutationTest:
        """Apply `gate` to the p-value of a test.

        Parameters
        ----------
        test : PermutationTest
            Of one statistic.

        Returns
        -------
        PermutationTest
            Its p-value is None if either it or own wiring was not tested.
        """
        p = self.gate(test.p)
        return replace(test, p=None if np.isnan(p) else float(p))

    def qualify(self, finding: _ClaimT) -> _ClaimT:
        """Make a finding depend on this test.

        Parameters
        ----------
        finding : Finding
            A claim across people about their own SC and FC.

        Returns
        -------
        Finding
            A copy with its p-value passed through `gate`, and both correlations in its detail.
            It is untestable if own wiring could not be tested.
        """
        if np.isnan(self.p):
            why = "too few participants or regions differ to rule out an effect of region size"
            return replace(finding, p=None, untestable=why)
        sentences = [
            finding.detail,
            f"Individual differences in SC and FC correlate over edges at r = {self.raw_r:.3f}, "
            f"and at {self.edges.value:.3f} once regional effects are removed.",
        ]
        if significant(self.p) and not significant(self.edges.p / EDGE_SHARE):
            sentences.append("Participants who are alike in SC are then still alike in FC.")
        elif finding.significant and not significant(self.p):
            sentences.append(
                "The relation does not survive their removal, so it may reflect regions' sizes or "
                "signal quality."
            )
        p = None if finding.p is None else float(self.gate(finding.p))
        return replace(finding, p=p, detail=" ".join(sentences).strip())

    @property
    def caveat(self) -> str:
        """A sentence for the caption of a figure that shows a p-value before `gate`."""
        outcome = "could not be run" if np.isnan(self.p) else f"gave {format_p(self.p)}"
        return (
            f"A finding must also pass the test of individual-specific coupling, which {outcome}."
        )

    @property
    def summary(self) -> dict[str, float]:
        """Its statistics, for an analysis's summary."""
        return {
            "own_wiring_r_raw": self.raw_r,
            "own_wiring_r": self.edges.value,
            "own_wiring_rv": self.kernel.value,
            "own_wiring_p": self.p,
        }


METHODS = (
    "Because regional size and signal quality can relate SC to FC across participants, each "
    "p-value across participants was the larger of its own and that of a test of "
    "individual-specific coupling. For that test, each participant's additive and multiplicative "
    "regional effects were removed from log-transformed SC and from FC. The edgewise correlation "
    f"and the RV coefficient of the residuals were tested with up to {PERMUTATIONS:,} "
    f"permutations, and combined by a weighted Bonferroni correction (weights {EDGE_SHARE:g} and "
    f"{1 - EDGE_SHARE:g})."
)


def own_wiring(cohort: _WiredCohort, context: Context) -> OwnWiring:
    """Run `wiring_test` on a cohort, once for all analyses.

    Parameters
    ----------
    cohort : Cohort
        With SC and FC. Its groups are adjusted for, as well as its design.
    context : Context

    Returns
    -------
    OwnWiring
        Pass findings through its `qualify`, and p-values through its `gate`.
    """
    sc, fc = cohort.sc.edges, cohort.fc.edges
    test = partial(wiring_test, sc, fc, _design_with_groups_and_gaps(cohort), context)
    return cohort.shared("own wiring", test)


def _design_with_groups_and_gaps(cohort: _WiredCohort) -> Design:
    """The cohort's design, less two more ways in which SC and FC can differ together.

    Patients may differ from controls in both. So may people of unknown age, say, from what was
    filled in for them: each gets a term of their own.
    """
    design, terms = cohort.design, []
    if cohort.group_column:
        groups = cohort.variable(cohort.group_column).astype(str).to_numpy(str)
        terms.append(groups[:, None] == np.unique(groups)[1:])
    terms.append(np.arange(design.n)[:, None] == np.flatnonzero(cohort.adjustment.has_gap))
    for term in terms:
        wider = design.with_covariates(term)
        if term.size and wider.dof >= LEAST_DOF:
            design = wider
    return design


def wiring_test(sc: np.ndarray, fc: np.ndarray, design: Design, context: Context) -> OwnWiring:
    """Test that people's SC and FC go together once their region factors are removed.

    Parameters
    ----------
    sc, fc : arrays of shape (n_people, n_edges)
    design : Design
    context : Context

    Returns
    -------
    OwnWiring
        Its `p` is NaN if the data allow no test.

    Examples
    --------
    >>> from bidsconn import Context
    >>> rng = np.random.default_rng(0)
    >>> sc = rng.lognormal(size=(20, 66))
    >>> fc = np.log(sc) + rng.normal(size=sc.shape)
    >>> print(wiring_test(sc, fc, Design(20), Context()).p < 0.01)
    True
    """
    if design.dof < LEAST_DOF:
        return OwnWiring()
    sides = _Residuals(sc, _log_scale(sc)), _Residuals(fc)
    design = _with_level(design, sides[0].levels)
    rows = design.rotated
    sums, (matches, structure, function) = _products(*sides, sc.shape, design, context)
    raw_products, raw_sc_squares, raw_fc_squares, sc_sizes, fc_sizes = sums
    # What rounding leaves of a side in which people do not differ is no variation.
    if min(np.trace(structure) / sc_sizes.sum(), np.trace(function) / fc_sizes.sum()) < 1e-18:
        return OwnWiring()
    # Each person counts alike, so that a few who are noisy on both sides cannot decide.
    sc_norms, fc_norms = (_lengths(gram.diagonal()) for gram in (structure, function))
    edges = _own_against_others(matches / np.outer(sc_norms, fc_norms), rows, PERMUTATIONS, context)
    raw_r = float(np.mean(raw_products / (_lengths(raw_sc_squares) * _lengths(raw_fc_squares))))
    rv = hsic(structure / np.outer(sc_norms, sc_norms), function / np.outer(fc_norms, fc_norms))
    if rv is None:
        return OwnWiring(raw_r, edges)
    (kernel,) = permute_people(rv, rows, PERMUTATIONS, context, work=rows.n**2 / 2)
    return OwnWiring(raw_r, edges, kernel)


def _with_level(design: Design, levels: np.ndarray) -> Design:
    """Also adjust, if there is room, for people's mean SC and for the covariates' squares.

    The size of the whole brain moves all factors at once, and so further than their fit can follow.
    """
    wider = design.with_covariates(levels)
    for choice in (wider.with_squares(), wider):
        if choice.dof >= DOF_AFTER_EXTRA_TERMS:
            return choice
    return design


def _products(
    sc: _Residuals, fc: _Residuals, shape: tuple[int, ...], design: Design, context: Context
) -> tuple[np.ndarray, np.ndarray]:
    """Sums over the edges, between the exchangeable rows of `design`.

    Per row and with the factors: SC × FC, SC² and FC², then the two sides' unadjusted sizes. For
    all pairs of rows and without the factors: SC × FC, SC × SC and FC × FC.
    """

    def multiply(some: slice) -> tuple[np.ndarray, np.ndarray]:
        (raw_x, x), (raw_y, y) = sc.both(some), fc.both(some)
        x, y = (design.rotate(values).astype(np.float32) for values in (x, y))
        sizes = [np.full(len(x), np.vdot(raw, raw) / len(x) + 1e-300) for raw in (raw_x, raw_y)]
        raw_x, raw_y = design.rotate(raw_x), design.rotate(raw_y)
        own = np.vecdot(raw_x, raw_y), np.vecdot(raw_x, raw_x), np.vecdot(raw_y, raw_y)
        return np.array([*own, *sizes]), np.array([x @ y.T, x @ x.T, y @ y.T])

    size, blocks = len(design.rotate(sc.levels[:, None])), _blocks(shape[1], shape[0], least=1024)
    sums, products = np.zeros((5, size)), np.zeros((3, size, size))
    at_once = BLOCKS_AT_ONCE if size**2 <= BLOCK_VALUES else 1
    for start in range(0, len(blocks), at_once):
        for own, pairs in context.map(multiply, blocks[start : start + at_once], threads=True):
            sums += own
            products += pairs
    return sums, products


def _own_against_others(
    matches: np.ndarray, rows: Design, permutations: int, context: Context
) -> PermutationTest:
    """Test the mean of the diagonal, unless so few rows can move that it could never pass."""
    people = np.arange(rows.n)
    if (rows.permutations(200, context.rng("movable")) == people).all(axis=1).mean() >= ALPHA:
        return PermutationTest.untested()

    def mean_match(orders: np.ndarray) -> np.ndarray:
        return matches[people, orders].mean(axis=1, keepdims=True)

    return permute_people(mean_match, rows, permutations, context, work=rows.n)[0]


def _lengths(squares: np.ndarray) -> np.ndarray:
    """Lengths to divide by: infinite for a row of which adjusting left nothing."""
    return np.where(squares > 1e-12 * squares.max(), np.sqrt(squares), np.inf)


def _blocks(count: int, width: int, least: int = 1) -> list[slice]:
    step = max(least, BLOCK_VALUES // width)
    return [slice(start, start + step) for start in range(0, count, step)]
