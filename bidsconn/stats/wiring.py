"""Whether people's own SC goes with their own FC for more than the sizes of their regions.

A region that is larger in one person gathers more streamlines, and its series is less noisy. That
scales all of its edges in both SC and FC, and so relates the two across people though wiring plays
no part. A claim about people's own wiring must survive removing these per-region factors.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import Field, dataclass, replace
from functools import partial
from math import ceil
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array

from bidsconn.base.edges import edge_indices, to_matrix
from bidsconn.base.wording import format_p
from bidsconn.stats.dependence import block_hsic, side_by_side
from bidsconn.stats.design import Design
from bidsconn.stats.matching import SUBCOHORT_PEOPLE, subcohorts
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
# Edges are read in blocks that stay in the processor's cache, but are wide enough for BLAS.
BLOCK_VALUES, LEAST_EDGES, BLOCKS_AT_ONCE = 2**17, 1024, 8
# SC's median weight is that of about so many values.
SAMPLED_VALUES = 2**21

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


class _Residuals:
    """Some people's edges without their additive and multiplicative region effects.

    A person's edge ij is fitted by T_ij (1 + m_i)(1 + m_j) + b_i + b_j, where T is their mean.
    Noise attenuates a correlation by such a product, and size shifts a log count by such a sum.

    Parameters
    ----------
    edges : array of shape (n_everyone, n_edges)
        It may be memory-mapped.
    people : array of int, of shape (n_people,)
    scale : function
        A transform to apply first, such as `_log_scale` gives.

    Attributes
    ----------
    blocks : list of slice
        The edges, in the parts in which to read them.
    levels : array of shape (n_people,)
        Each person's mean edge, on that scale.
    """

    def __init__(self, edges: np.ndarray, people: np.ndarray, scale: Scale = np.asarray) -> None:
        self._read = lambda some: scale(edges[people, some])
        self._size, self._template = len(to_matrix(edges[0])), np.empty(edges.shape[1])
        step = max(LEAST_EDGES, BLOCK_VALUES // len(people))
        self.blocks = [slice(start, start + step) for start in range(0, edges.shape[1], step)]
        sums, self.levels = np.zeros((2 * self._size, len(people))), np.zeros(len(people))
        for some in self.blocks:
            values = self._read(some)
            self._template[some] = values.mean(axis=0)
            self.levels += values.sum(axis=1) / edges.shape[1]
            sums += self._terms(some).T @ (values - self._template[some]).T
        self._gains, self._linear = _region_factors(to_matrix(self._template), sums)

    def both(self, some: slice) -> tuple[np.ndarray, np.ndarray]:
        """The (n_people, n_some_edges) values with their factors, and without."""
        values = self._read(some)
        first, second = (self._gains.take(end[some], axis=0) for end in edge_indices(self._size))
        fitted = (1 + first * second) * self._template[some, None]
        fitted += self._terms(some) @ self._linear
        return values, values - fitted.T

    def _terms(self, some: slice) -> csr_array:
        """What each m, and then each b, adds to some edges."""
        first, second = (end[some] for end in edge_indices(self._size))
        columns = np.array([first, second, self._size + first, self._size + second])
        weights = np.ones(columns.shape)
        weights[:2] = self._template[some]
        rows = weights.T.ravel(), columns.T.ravel(), np.arange(0, columns.size + 1, 4)
        return csr_array(rows, shape=(len(first), 2 * self._size))


def _region_factors(template: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A first estimate of m, which gives the term T_ij m_i m_j; then m and b by least squares.

    `sums` has the shape (2 * n_regions, n_people): each region's summed deviations from the
    template, weighted by it and then plain.
    """
    squares = template**2
    scaled, mixed, plain = (
        weights + np.diag(weights.sum(axis=1))
        for weights in (squares, template, 1 - np.eye(len(template)))
    )
    gains = np.clip(_solve(scaled, sums[: len(template)], 1), -1, 1)
    left = sums - np.r_[gains * (squares @ gains), gains * (template @ gains)]
    return gains, _solve(np.block([[scaled, mixed], [mixed, plain]]), left, 2)


def _solve(gram: np.ndarray, sums: np.ndarray, kinds: int) -> np.ndarray:
    """Least squares from normal equations that may be singular, for some equal kinds of term.

    A slight ridge allows a Cholesky factor, which takes a tenth of the time of a pseudo-inverse.
    A second step removes its bias.
    """
    largest = gram.diagonal().reshape(kinds, -1).max(axis=1)
    ridge = 1e-11 * np.where(largest > 0, largest, 1).repeat(len(gram) // kinds)
    factor = cho_factor(gram + np.diag(ridge), check_finite=False)
    solution = cho_solve(factor, sums, check_finite=False)
    return solution + cho_solve(factor, ridge[:, None] * solution, check_finite=False)


def _log_scale(sc: np.ndarray) -> Scale:
    """A scale for (people, edges) SC that is logarithmic above its median weight, and keeps 0."""
    sample = np.abs(sc[:: ceil(sc.size / SAMPLED_VALUES)])
    unit = np.median(sample[sample > 0]) if sample.any() else 1.0
    return lambda values: np.copysign(np.log(1 + np.abs(values) / unit), values)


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
    return pooled_specificity([matches], [design], permutations, context)


def pooled_specificity(
    matches: Sequence[np.ndarray], designs: Sequence[Design], permutations: int, context: Context
) -> PermutationTest:
    """One `specificity_test` of several subcohorts, whose people are not compared across them.

    Parameters
    ----------
    matches : sequence of arrays of shape (n_some_people, n_some_people)
    designs : sequence of Design
        One for each subcohort.
    permutations : int
    context : Context

    Returns
    -------
    PermutationTest
    """
    parts = []
    for own, design in zip(matches, (one.with_squares() for one in designs), strict=True):
        if design.dof < LEAST_DOF:
            continue
        adjusted = design.rotate(design.rotate(own.T).T)
        if np.linalg.norm(adjusted) > 1e-9 * np.linalg.norm(own):
            rotation, rows = design.exchangeable()
            parts.append((adjusted * (rows.n / np.linalg.norm(rotation) ** 2), rows))
    return _own_against_others(parts, permutations, context)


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
    f"{1 - EDGE_SHARE:g}). Beyond {SUBCOHORT_PEOPLE:,} participants, this test pools subcohorts "
    "that are adjusted and permuted separately."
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
    design = cohort.design
    if cohort.group_column:  # patients may differ from controls in both SC and FC
        groups = cohort.variable(cohort.group_column).astype(str).to_numpy(str)
        design = _widened(design, groups[:, None] == np.unique(groups)[1:])
    sc, fc, gaps = cohort.sc.edges, cohort.fc.edges, cohort.adjustment.has_gap
    return cohort.shared("own wiring", partial(wiring_test, sc, fc, design, context, gaps=gaps))


def _widened(design: Design, terms: np.ndarray) -> Design:
    """The design with further terms, if there is room for them."""
    wider = design.with_covariates(terms)
    return wider if terms.size and wider.dof >= LEAST_DOF else design


def wiring_test(
    sc: np.ndarray,
    fc: np.ndarray,
    design: Design,
    context: Context,
    *,
    gaps: np.ndarray | None = None,
) -> OwnWiring:
    """Test that people's SC and FC go together once their region factors are removed.

    Parameters
    ----------
    sc, fc : arrays of shape (n_people, n_edges)
    design : Design
    context : Context
    gaps : array of bool, of shape (n_people,), optional
        The people for whom a covariate was filled in. They may differ from that value in both SC
        and FC, so each gets a term of their own.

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
    scale, parts = _log_scale(sc), []
    for people in subcohorts(design, sc, context.rng("subcohorts")):
        own = design.take(people)
        if gaps is not None:
            own = _widened(own, np.arange(own.n)[:, None] == np.flatnonzero(gaps[people]))
        if own.dof >= LEAST_DOF:
            sides = _Residuals(sc, people, scale), _Residuals(fc, people)
            if part := _compare(*sides, _with_level(own, sides[0].levels), context):
                parts.append(part)
    if not parts:
        return OwnWiring()
    raw_r = float(np.concatenate([part.raw_r for part in parts]).mean())
    matches = [(part.matches, part.rows) for part in parts]
    edges = _own_against_others(matches, PERMUTATIONS, context)
    rv = block_hsic(part.kernels for part in parts)
    if rv is None:
        return OwnWiring(raw_r, edges)
    rows, work = [part.rows for part in parts], sum(part.rows.n**2 / 2 for part in parts)
    (kernel,) = permute_people(rv, side_by_side(rows), PERMUTATIONS, context, work=work)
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


class _Comparison(NamedTuple):
    """SC beside FC in one subcohort, between the exchangeable `rows` of its design."""

    rows: Design
    raw_r: np.ndarray  # per row, with the factors
    matches: np.ndarray  # each row's SC with each column's FC, without them
    kernels: tuple[np.ndarray, np.ndarray]  # SC with SC, and FC with FC


def _compare(
    sc: _Residuals, fc: _Residuals, design: Design, context: Context
) -> _Comparison | None:
    """None if people do not differ on both sides."""

    def multiply(some: slice) -> list[np.ndarray]:
        (raw_x, x), (raw_y, y) = sc.both(some), fc.both(some)
        sizes = np.array([np.vdot(raw_x, raw_x), np.vdot(raw_y, raw_y)])
        x, y = (design.rotate(values).astype(np.float32) for values in (x, y))
        raw_x, raw_y = design.rotate(raw_x), design.rotate(raw_y)
        own = np.array([np.vecdot(raw_x, raw_y), np.vecdot(raw_x, raw_x), np.vecdot(raw_y, raw_y)])
        return [sizes, own, x @ y.T, x @ x.T, y @ y.T]

    totals = [sums.astype(float) for sums in multiply(sc.blocks[0])]
    for start in range(1, len(sc.blocks), BLOCKS_AT_ONCE):
        for block in context.map(multiply, sc.blocks[start : start + BLOCKS_AT_ONCE], threads=True):
            for total, sums in zip(totals, block, strict=True):
                total += sums
    sizes, (raw_products, raw_sc, raw_fc), matches, structure, function = totals
    # What rounding leaves of a side in which people do not differ is no variation.
    if ([np.trace(structure), np.trace(function)] <= 1e-18 * sizes).any():
        return None
    # Each person counts alike, so that a few who are noisy on both sides cannot decide.
    sc_norms, fc_norms = (_lengths(gram.diagonal()) for gram in (structure, function))
    return _Comparison(
        design.rotated,
        raw_products / (_lengths(raw_sc) * _lengths(raw_fc)),
        matches / np.outer(sc_norms, fc_norms),
        (structure / np.outer(sc_norms, sc_norms), function / np.outer(fc_norms, fc_norms)),
    )


def _own_against_others(
    parts: Sequence[tuple[np.ndarray, Design]], permutations: int, context: Context
) -> PermutationTest:
    """Test the mean of some matrices' diagonals, unless so few rows move that it cannot pass."""
    if not parts:
        return PermutationTest.untested()
    rows = side_by_side([rows for _, rows in parts])
    if (rows.permutations(200, context.rng("movable")) == np.arange(rows.n)).all(1).mean() >= ALPHA:
        return PermutationTest.untested()

    def mean_match(orders: np.ndarray) -> np.ndarray:
        total, start = np.zeros((len(orders), 1)), 0
        for matches, part in parts:
            partners = orders[:, start : start + part.n] - start
            total += matches[np.arange(part.n), partners].sum(axis=1, keepdims=True)
            start += part.n
        return total / rows.n

    return permute_people(mean_match, rows, permutations, context, work=rows.n)[0]


def _lengths(squares: np.ndarray) -> np.ndarray:
    """Lengths to divide by: infinite for a row of which adjusting left nothing."""
    return np.where(squares > 1e-12 * squares.max(), np.sqrt(squares), np.inf)
