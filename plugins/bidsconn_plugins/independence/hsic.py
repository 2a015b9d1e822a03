"""Permutation tests of independence between people's SC and FC, by HSIC and mutual information."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bidsconn import Context, Skip, as_edges, jit, to_edges, to_matrix
from bidsconn.stats import Design, PermutationTest, coarse
from bidsconn.stats.dependence import (
    block_hsic,
    gaussian_features,
    median_distance,
    mutual_information,
    side_by_side,
)
from bidsconn.stats.matching import influential, matched, sampled, subcohorts, with_squares_of
from bidsconn.stats.permutation import Statistics, permute_people
from bidsconn_plugins.independence import Options
from bidsconn_plugins.independence.kernels import (
    edge_products,
    gaussian_kernel,
    graph_features,
    series_products,
    squared_distances,
)

LEAST_DOF = 5
# The covariates' squares are removed too, if that leaves this many degrees of freedom per column.
DOF_PER_COLUMN = 4
# Distances are rounded to this many levels, which 2, 3, 4, 6 and 8 bins all divide.
LEVELS = 48
BINS = (2, 3, 4, 6, 8)
PAIRS_PER_CELL = 20


@dataclass(frozen=True)
class KernelTests:
    """The result of `kernel_tests`.

    Attributes
    ----------
    aligned_hsic, graph_hsic, path_hsic : PermutationTest or None
        HSIC as a correlation, with a Gaussian kernel on edges, the random-walk kernel and the
        shortest-path kernel. None where the kernel finds everyone equally alike.
    has_squares, has_strata : bool
        Whether covariates also entered as squares, and whether permutations kept to their strata.
    subcohorts : int
        The parts within which people were compared: 1, unless the cohort is large.
    """

    aligned_hsic: PermutationTest | None
    graph_hsic: PermutationTest | None
    path_hsic: PermutationTest | None
    has_squares: bool
    has_strata: bool
    subcohorts: int


@dataclass(frozen=True)
class PairwiseTests:
    """The result of `pairwise_tests`.

    Attributes
    ----------
    hsic, mutual_information : PermutationTest or None
        As a correlation, and in nats. None if either distance is the same for all pairs.
    sc_distances, series_distances : arrays of shape (n_pairs,)
        The Frobenius distance and the squared MMD of each pair, after any adjustment. A large
        cohort has only the pairs within its subcohorts.
    exact : bool
        Whether MMD came from all pairs of volumes.
    """

    hsic: PermutationTest | None
    mutual_information: PermutationTest | None
    sc_distances: np.ndarray
    series_distances: np.ndarray
    exact: bool


def kernel_tests(
    fc: ArrayLike,
    sc: ArrayLike,
    *,
    design: Design | None = None,
    permutations: int = Options.permutations,
    walk_decay: float = Options.walk_decay,
    context: Context | None = None,
) -> KernelTests:
    """Test whether people who are alike in SC are alike in FC, by HSIC with three kernels.

    A large cohort's HSIC is the mean over its `bidsconn.stats.matching.subcohorts`. The p-values
    have not passed `bidsconn.stats.wiring.wiring_test`.

    Parameters
    ----------
    fc, sc : arrays of shape (n_people, n_regions, n_regions) or (n_people, n_edges)
    design : Design, optional
        Covariates, sites and families. By default there are none.
    permutations : int
        The most permutations of people. They stop once the answer is settled.
    walk_decay : float
        The decay of the random-walk kernel, as a share of that at which it diverges.
    context : Context, optional
        The seed and the workers.

    Returns
    -------
    KernelTests

    Raises
    ------
    Skip
        If too few degrees of freedom are left, or if everyone has the same SC or FC.

    References
    ----------
    Gretton, Bousquet, Smola and Schölkopf (2005). Measuring statistical dependence with
    Hilbert-Schmidt norms. Algorithmic Learning Theory, 63-77.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> sc = rng.lognormal(size=(20, 28))
    >>> fc = sc + rng.normal(size=sc.shape)
    >>> kernel_tests(fc, sc, permutations=99).aligned_hsic.p
    0.01
    """
    fc = as_edges(fc)
    sc = as_edges(sc, like=fc)
    context = context or Context()
    parts = _divide(design or Design(len(sc)), sc, context)

    def test(kernels: Iterable[tuple[np.ndarray, np.ndarray]]) -> PermutationTest | None:
        statistic = block_hsic(kernels)
        return _permute(statistic, parts, permutations, context)[0] if statistic else None

    constant = {"SC", "FC"}

    def edge_kernel(name: str, edges: np.ndarray, part: Subcohort) -> np.ndarray:
        gram = part.of_products(edge_products(edges, part.people, context))
        if gram.any():
            constant.discard(name)
        return gaussian_kernel(gram)

    def graph_test(x: np.ndarray, y: np.ndarray) -> PermutationTest | None:
        return test((part.of_features(x), part.of_features(y)) for part in parts)

    aligned = test((edge_kernel("SC", sc, part), edge_kernel("FC", fc, part)) for part in parts)
    if constant:
        name = "SC" if "SC" in constant else "FC"
        cause = f"everyone has the same {name}, apart from any sites and covariates"
        raise Skip(cause, "These tests need each person's own.")
    sc_walks, sc_paths = graph_features(sc, walk_decay, context)
    fc_walks, fc_paths = graph_features(fc, walk_decay, context)
    return KernelTests(
        aligned_hsic=aligned,
        graph_hsic=graph_test(sc_walks, fc_walks),
        path_hsic=graph_test(sc_paths, fc_paths),
        has_squares=any(part.has_squares for part in parts),
        has_strata=any(part.has_strata for part in parts),
        subcohorts=len(parts),
    )


def pairwise_tests(
    series: Sequence[np.ndarray],
    sc: ArrayLike,
    *,
    design: Design | None = None,
    permutations: int = Options.permutations,
    exact: bool | None = None,
    frequencies: int = Options.frequencies,
    context: Context | None = None,
) -> PairwiseTests:
    """Test whether pairs of people who are far apart in SC are far apart in their time series.

    It compares the Frobenius distance of SC with the maximum mean discrepancy (MMD) of series. As
    in a Mantel test, people are permuted, not pairs. The p-values have not passed
    `bidsconn.stats.wiring.wiring_test`.

    Parameters
    ----------
    series : sequence of n_people arrays of shape (n_volumes, n_regions)
        Each is z-scored by region. People may differ in their number of volumes.
    sc : array of shape (n_people, n_regions, n_regions) or (n_people, n_edges)
    design, permutations, context
        As for `kernel_tests`.
    exact : bool, optional
        Whether MMD comes from all pairs of volumes. By default, up to 15,000 volumes in all.
    frequencies : int
        The random Fourier frequencies that approximate it otherwise.

    Returns
    -------
    PairwiseTests

    Raises
    ------
    Skip
        If too few degrees of freedom are left.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> series, sc = rng.normal(size=(10, 50, 8)), rng.lognormal(size=(10, 28))
    >>> found = pairwise_tests(series, sc, permutations=99)
    >>> found.hsic.p > 0.05, found.sc_distances.shape
    (True, (45,))
    """
    sc = as_edges(sc)
    if len(series) != len(sc):
        raise ValueError(f"{len(series)} people have series, but {len(sc)} have SC")
    context = context or Context()
    if exact is None:
        exact = sum(map(len, series)) <= Options.exact_volumes
    parts = _divide(design or Design(len(sc)), sc, context)
    products = series_products(series, exact, frequencies, context)
    structural, functional = [], []
    for part in parts:
        sc_gram = part.of_products(edge_products(sc, part.people, context))
        structural.append(np.sqrt(np.maximum(to_edges(squared_distances(sc_gram)), 0)))
        functional.append(to_edges(squared_distances(part.of_products(products(part.people)))))
    statistics = pairwise_statistics(structural, functional)
    tests = _permute(statistics, parts, permutations, context) if statistics else (None, None)
    return PairwiseTests(tests[0], tests[1], np.hstack(structural), np.hstack(functional), exact)


def _divide(design: Design, sc: np.ndarray, context: Context) -> list[Subcohort]:
    parts = subcohorts(design, sc, context.rng("subcohorts"))
    return [Subcohort(design, sc, people) for people in parts]


def _permute(
    statistics: Statistics, parts: list[Subcohort], permutations: int, context: Context
) -> list[PermutationTest]:
    """Test statistics that visit every pair of the adjusted rows within each part."""
    blocks = [part.blocks for part in parts]
    pairs = sum(rows.n**2 / 2 for rows in blocks)
    return permute_people(statistics, side_by_side(blocks), permutations, context, work=pairs)


class Subcohort:
    """People who are compared with each other, and the adjustment of their features.

    Before any nonlinear kernel is formed, features are rotated into the subspace that sites and
    covariates leave (Huh-Jhun). Of the covariates that are `influential` in the cohort's (people,
    features) `guide`, the squares are removed too, and features are centred within strata of
    similar values.

    Attributes
    ----------
    people : array of int
        Their positions in the cohort.
    blocks : Design
        The exchangeability blocks of the adjusted rows.
    """

    def __init__(self, design: Design, guide: np.ndarray, people: np.ndarray) -> None:
        self.people, design = people, design.take(people)
        if design.dof < LEAST_DOF:
            cause = f"the sites and covariates leave {design.dof} degrees of freedom"
            raise Skip(f"{cause}, and it needs {LEAST_DOF}", "Adjust for fewer.")
        self._rotated: Design | None = None
        self.has_squares = self.has_strata = False
        has_covariates = design.dof < design.n - len(design.site_names)
        strata = self._fit_rotation(design, sampled(guide)[people]) if has_covariates else design
        self.blocks = Design(strata.n, sites=strata.sites, families=strata.families)

    def _fit_rotation(self, design: Design, guide: np.ndarray) -> Design:
        """Choose the design to rotate by, and return the strata of the rotated rows."""
        which = influential(design, guide)
        guarded = design.covariates[:, which]
        self.has_strata = bool(guarded.size)

        curved = with_squares_of(design, which)
        columns = design.n - curved.dof - len(design.site_names)
        self.has_squares = design.dof > curved.dof >= max(LEAST_DOF, DOF_PER_COLUMN * columns)
        self._rotated = curved if self.has_squares else design

        rotation, rows = self._rotated.exchangeable()
        if rows.n - len(rows.site_names) < LEAST_DOF - 1:
            raise Skip("too few families are left after adjusting", "Adjust for less.")
        # Each row is matched by the covariates of the person who weighs most in it.
        nearest = coarse(np.abs(rotation)).argmax(axis=0)
        return matched(Design(rows.n, guarded[nearest], sites=rows.sites), guide[nearest])

    def of_features(self, features: np.ndarray) -> np.ndarray:
        """The Gram matrix of their rows of the cohort's features, adjusted; 0 if none is left."""
        features = features[self.people]
        centred = self._residualize(features - features[0])
        if np.linalg.norm(centred) <= 1e-9 * np.linalg.norm(features):
            return np.zeros((len(centred), len(centred)))
        return centred @ centred.T

    def of_products(self, gram: np.ndarray) -> np.ndarray:
        """The same, from the Gram matrix of their features."""
        centred = self._residualize(self._residualize(gram).T)
        if np.linalg.norm(centred) <= 1e-12 * np.linalg.norm(gram):
            return np.zeros_like(centred)
        return centred

    def _residualize(self, values: np.ndarray) -> np.ndarray:
        return self.blocks.residualize(self._rotated.rotate(values) if self._rotated else values)


def pairwise_statistics(
    first: Sequence[np.ndarray], second: Sequence[np.ndarray]
) -> Statistics | None:
    """HSIC and mutual information between two distances, taking each pair of people as a point.

    Each distance has an array of pairs per subcohort. Both statistics follow from one table of
    counts, so a permutation costs one addition per pair. HSIC is the biased one, as a correlation.
    None if either distance is constant.
    """
    for distances in (first, second):
        if all(np.ptp(pairs) <= 1e-9 * np.abs(pairs).max() for pairs in distances):
            return None
    (x, x_features), (y, y_features) = _levels(first), _levels(second)
    n_pairs, starts = sum(map(len, first)), np.cumsum([0, *map(len, x)])
    bins = max(size for size in BINS if size == 2 or PAIRS_PER_CELL * size**2 <= n_pairs)
    merge = np.eye(bins).repeat(LEVELS // bins, axis=0)
    left, right = np.c_[merge, x_features].T, np.c_[merge, y_features]

    def statistics(orders: np.ndarray) -> np.ndarray:
        counts = np.zeros((len(orders), LEVELS, LEVELS), np.uint32)
        for a, b, start in zip(x, y, starts, strict=False):
            _count_pairs(
                a, b, (orders[:, start : start + len(a)] - start).astype(np.uint32), counts
            )
        tables = left @ (counts @ right) / n_pairs
        dependence = (tables[:, bins:, bins:] ** 2).sum(axis=(1, 2))
        return np.c_[dependence, mutual_information(tables[:, :bins, :bins])]

    return statistics


def _levels(distances: Sequence[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
    """Round to equally full levels: a matrix per subcohort, and each level's kernel features.

    Each subcohort has quantiles of its own, so differences between them are no dependence.
    """
    matrices, counts, sums = [], np.zeros(LEVELS), np.zeros(LEVELS)
    for pairs in distances:
        edges = np.sort(pairs)[np.arange(1, LEVELS) * len(pairs) // LEVELS]
        levels = np.searchsorted(edges, pairs, side="right")
        counts += np.bincount(levels, minlength=LEVELS)
        sums += np.bincount(levels, pairs, LEVELS)
        matrices.append(to_matrix(levels.astype(np.uint8)))
    centres, shares = sums / np.maximum(counts, 1), counts / counts.sum()
    used = centres[counts > 0]
    features = gaussian_features(centres, median_distance(np.subtract.outer(used, used)))
    features = features - shares @ features
    scale = np.linalg.norm(features.T * shares @ features) ** 0.5
    return matrices, features / (scale if len(used) > 1 else np.inf)


@jit
def _count_pairs(x: np.ndarray, y: np.ndarray, orders: np.ndarray, counts: np.ndarray) -> None:
    for draw in range(len(orders)):
        for person in range(len(x)):
            partner = orders[draw, person]
            for other in range(person):
                counts[draw, x[person, other], y[partner, orders[draw, other]]] += 1
