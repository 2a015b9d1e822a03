"""Cross-validated CCA: held-out correlations, their permutation tests, and the weights' stability.

An axis of length 2 is always FC, then SC.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bidsconn import Context, Skip, as_edges
from bidsconn.stats import Design, PermutationTest
from bidsconn.stats.consensus import consensus_strengths, scaled_residuals, strengths
from bidsconn.stats.matching import influential, matched, with_squares_of
from bidsconn.stats.permutation import FIRST_DRAWS, lone_tests
from bidsconn_plugins.cca import Options
from bidsconn_plugins.cca.solvers import canonical_pairs, classical_weights, sparse_weights
from bidsconn_plugins.cca.training import TOLERANCE, Permuted, Training

FINAL_TOLERANCE = 1e-12
ENOUGH_SCORES, MOST_REPEATS = 150, 5
LEAST_DOF = 4
PEOPLE_PER_FEATURE = 2  # for classical CCA; at 1, its correlation is 1 whatever the data
ORDERS_AT_ONCE = 200
FEW_VALUES = 10_000  # people times regions: with fewer, a second round costs more than it can save
SUMS_AT_ONCE = 2**27  # regional sums of FC, in one pass over the edges


@dataclass(frozen=True)
class SparsePairs:
    """The canonical pairs of sparse CCA.

    Attributes
    ----------
    tests : list of PermutationTest
        Each pair's held-out correlation, against the first pair's null.
    fitted : array of shape (n_pairs,)
        Each pair's correlation when fitted on everyone, which is inflated.
    weights : array of shape (n_pairs, 2, n_regions)
        Fitted on everyone; NaN for a region whose sum does not vary.
    scores : array of shape (2, n_people)
        The first pair's, held out.
    bound : float
        The L1 bound that cross-validation chose for the fit on everyone.
    selected : array of shape (2, n_regions)
        The share of half-samples in which the first pair gives a region a weight.
    similarity : array of shape (2, 2)
        The mean absolute cosine between the weights of two halves: a row as observed, and a row
        with FC permuted.
    """

    tests: list[PermutationTest]
    fitted: np.ndarray
    weights: np.ndarray
    scores: np.ndarray
    bound: float
    selected: np.ndarray
    similarity: np.ndarray


@dataclass(frozen=True)
class ClassicalPairs:
    """The canonical pairs of classical CCA.

    Attributes
    ----------
    test : PermutationTest
        Of the first pair's held-out correlation.
    fitted : array of shape (n_pairs,)
        The canonical correlations in everyone.
    weights : array of shape (2, n_regions)
        The first pair's.
    """

    test: PermutationTest
    fitted: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class CanonicalCorrelation:
    """The result of `cross_validated_cca`.

    Attributes
    ----------
    sparse : SparsePairs
    classical : ClassicalPairs or None
        None if it was not asked for, or if the people are too few.
    repeats : int
        How many times people were divided into folds.
    """

    sparse: SparsePairs
    classical: ClassicalPairs | None
    repeats: int


class Division(NamedTuple):
    """One division of the people into folds, with a training set for each of `left_out`."""

    trainings: list[Training]
    folds: list[np.ndarray]


def cross_validated_cca(
    fc: ArrayLike,
    sc: ArrayLike,
    *,
    design: Design | None = None,
    pairs: int = Options.pairs,
    bounds: Sequence[float] = Options.bounds,
    folds: int = Options.folds,
    repeats: int | None = Options.repeats,
    halves: int = Options.halves,
    classical: bool = Options.classical,
    prevalence: float = Options.prevalence,
    density: float = Options.density,
    permutations: int = Options.permutations,
    context: Context | None = None,
) -> CanonicalCorrelation:
    """Relate regions' summed FC to their summed SC by sparse CCA, in nested cross-validation.

    The p-values have not passed `bidsconn.stats.wiring.wiring_test`.

    Parameters
    ----------
    fc, sc : arrays of shape (n_people, n_regions, n_regions) or (n_people, n_edges)
    design : Design, optional
        Covariates, sites and families. By default there are none.
    pairs : int
        The most pairs of canonical variables.
    bounds : sequence of float
        The bounds on the weights' L1 norm to choose from, as shares of √n_regions.
    folds : int
    repeats : int, optional
        Divisions into folds. By default, enough for 150 held-out scores, up to 5.
    halves : int
        Divisions into halves, for the weights' split-half stability.
    classical : bool
        Also run classical CCA, if there are enough people.
    prevalence, density : float
        The consensus mask over which FC is summed, as for `bidsconn.stats.consensus.consensus`.
    permutations : int
        The most Freedman-Lane permutations of FC among people.
    context : Context, optional
        The seed and the workers.

    Returns
    -------
    CanonicalCorrelation

    Raises
    ------
    Skip
        If the people are too few, if SC has negative weights, or if no region's sums vary.

    References
    ----------
    Witten, Tibshirani and Hastie (2009). A penalized matrix decomposition, with applications to
    sparse principal components and canonical correlation analysis. Biostatistics 10, 515-534.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> sc = rng.lognormal(size=(40, 28))
    >>> fc = sc + rng.normal(0, 0.1, sc.shape)
    >>> found = cross_validated_cca(fc, sc, repeats=1, density=1, permutations=99)
    >>> found.sparse.tests[0].p
    0.01
    >>> found.sparse.weights.shape
    (3, 2, 8)
    """
    fc = as_edges(fc)
    sc = as_edges(sc, like=fc)
    design = design or Design(len(sc))
    context = context or Context()
    sc_sums, everyone = strengths(sc), np.arange(design.n)
    n_regions = sc_sums.shape[1]
    adjustment = with_squares_of(design, influential(design, sc_sums))

    repeats = repeats or min(MOST_REPEATS, ceil(ENOUGH_SCORES / design.n))
    rng = context.rng("cca", "folds")
    partitions = [[test for _, test in adjustment.folds(folds, rng)] for _ in range(repeats)]
    trained = [people for partition in partitions for people in _training_people(partition)]
    inner_dof = adjustment.take(min(trained, key=len)).dof
    if inner_dof < LEAST_DOF:
        cause = f"the inner folds leave {inner_dof} degrees of freedom, and it needs {LEAST_DOF}"
        raise Skip(cause, "Raise cca.folds, or adjust for fewer covariates.")
    rng = context.rng("cca", "halves")
    halved = [half for _ in range(halves) for half in adjustment.split(0.5, rng)]

    groups = [everyone, *trained, *halved]
    trainings = _trainings(groups, sc, fc, sc_sums, adjustment, prevalence, density)
    whole, n_fits = next(trainings), len(left_out(folds))
    divisions = [Division(list(islice(trainings, n_fits)), parts) for parts in partitions]
    if not (whole.sc.any() and whole.fc.any()):
        raise Skip(
            "no region's summed SC, or none's summed FC, varies across people",
            "Check that people have matrices of their own, and edges in common.",
        )

    rng = context.rng("cca", "permutations")
    orders = np.vstack([everyone, matched(design, sc_sums).permutations(permutations, rng)])
    pairs = min(pairs, n_regions, inner_dof - 1)
    falling = np.array(sorted(set(bounds), reverse=True), float)
    sparse = _sparse(whole, divisions, trainings, orders, pairs, falling, context)
    outer_dof = adjustment.take(min(trained[:folds], key=len)).dof
    if classical and outer_dof >= PEOPLE_PER_FEATURE * 2 * n_regions:
        unpenalised = _classical(whole, divisions, orders, pairs, context)
        return CanonicalCorrelation(sparse, unpenalised, repeats)
    return CanonicalCorrelation(sparse, None, repeats)


def _training_people(folds: list[np.ndarray]) -> list[np.ndarray]:
    """Who trains in each fit of `left_out`."""
    everyone = np.arange(sum(map(len, folds)))
    return [
        np.delete(everyone, np.concatenate([folds[fold] for fold in omitted]))
        for omitted in left_out(len(folds))
    ]


def _trainings(
    groups: list[np.ndarray],
    sc: np.ndarray,
    fc: np.ndarray,
    sc_sums: np.ndarray,
    design: Design,
    prevalence: float,
    density: float,
) -> Iterator[Training]:
    """Each group's training set, with FC summed over its own consensus mask."""
    sc_sums, step = scaled_residuals(sc_sums, design), max(1, SUMS_AT_ONCE // sc_sums.size)
    for start in range(0, len(groups), step):
        some = groups[start : start + step]
        fc_sums = consensus_strengths(sc, fc, some, prevalence, density)
        for people, sums in zip(some, fc_sums, strict=True):
            yield Training(people, scaled_residuals(sums, design), sc_sums, design)
        del fc_sums, sums


def _sparse(
    whole: Training,
    divisions: list[Division],
    halves: Iterable[Training],
    orders: np.ndarray,
    pairs: int,
    bounds: np.ndarray,
    context: Context,
) -> SparsePairs:
    scores = np.empty((len(divisions), pairs, 2, whole.design.n))
    by_bound = np.zeros(len(bounds))
    for division_scores, (trainings, folds) in zip(scores, divisions, strict=True):
        _, chosen, at_each_bound = nested_heldout(trainings, folds, orders[:1], bounds, context)
        by_bound += at_each_bound[0]
        for training, fold, best in zip(trainings, folds, chosen[:, 0], strict=False):
            _, fold_scores = sparse_pairs(training, bounds[: best + 1], pairs)
            division_scores[..., fold] = fold_scores[..., fold]
    observed = pooled_correlation(score_products(scores)).mean(axis=0)

    def heldout(division: Division, some: np.ndarray) -> np.ndarray:
        # Single precision is a thousand times finer than the fits' tolerance.
        return nested_heldout(*division, some, bounds, context, np.float32)[0]

    path = bounds[: np.argmax(by_bound) + 1]
    weights, fitted = sparse_pairs(whole, path, pairs, FINAL_TOLERANCE)
    selected, similarity = stability(halves, orders[1:], path)
    constant = ~np.array([whole.fc.any(axis=0), whole.sc.any(axis=0)])
    return SparsePairs(
        tests=_tests(observed, heldout, divisions, orders[1:]),
        fitted=pooled_correlation(score_products(fitted)),
        weights=np.where(constant, np.nan, weights),
        scores=scores[0, 0],
        bound=path[-1],
        selected=np.where(constant, np.nan, selected),
        similarity=similarity,
    )


def _classical(
    whole: Training, divisions: list[Division], orders: np.ndarray, pairs: int, context: Context
) -> ClassicalPairs:
    def heldout(division: Division, some: np.ndarray) -> np.ndarray:
        return classical_heldout(*division, some, context)

    observed = np.mean([heldout(division, orders[:1]) for division in divisions], axis=0)
    (test,) = _tests(observed, heldout, divisions, orders[1:])
    weights, scores = canonical_pairs(*whole.features(), whole.people, classical_weights, pairs)
    fitted = pooled_correlation(score_products(scores))
    return ClassicalPairs(test, fitted, weights[0])


def _tests(
    observed: np.ndarray,
    heldout: Callable[[Division, np.ndarray], np.ndarray],
    divisions: list[Division],
    orders: np.ndarray,
) -> list[PermutationTest]:
    """Test correlations against one null: the mean of `heldout` over divisions, for each order."""

    def draw(some: slice) -> np.ndarray:
        blocks = np.array_split(orders[some], ceil(len(orders[some]) / ORDERS_AT_ONCE))
        null = [np.mean([heldout(one, block) for one in divisions], axis=0) for block in blocks]
        return np.concatenate(null)[:, None].repeat(len(observed), axis=1)

    is_small = divisions[0].trainings[0].fc.size < FEW_VALUES
    return lone_tests(observed, draw, len(orders), ORDERS_AT_ONCE if is_small else FIRST_DRAWS)


def left_out(folds: int) -> list[tuple[int, ...]]:
    """The folds that each fit of a nested cross-validation omits: one, then two.

    The fit without folds a and b, scored on b, tunes the fit without a; and the other way round.
    """
    return [*combinations(range(folds), 1), *combinations(range(folds), 2)]


def nested_heldout(
    trainings: Sequence[Training],
    folds: Sequence[np.ndarray],
    orders: np.ndarray,
    bounds: np.ndarray,
    context: Context,
    dtype: type[np.floating] = np.float64,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cross-validate the first sparse pair, once for each order of FC.

    `trainings` follow `left_out`. Returns the held-out correlation (orders,), the bound chosen for
    each fold (folds, orders), and the correlation at each fixed bound (orders, bounds).
    """
    sums = np.zeros((len(folds), len(folds), len(orders), len(bounds), 3))

    def fit(task: tuple[Training, tuple[int, ...]]) -> list[np.ndarray]:
        training, omitted = task
        scores = Permuted(training, orders).sparse_scores(bounds, dtype)
        return [score_products(scores[..., folds[fold]]) for fold in omitted]

    omissions = left_out(len(folds))
    parts = context.map(fit, zip(trainings, omissions, strict=True), threads=True)
    for omitted, part in zip(omissions, parts, strict=True):
        sums[omitted[::-1], omitted] = part
    tested = sums[np.diag_indices(len(folds))]
    sums[np.diag_indices(len(folds))] = 0
    chosen = pooled_correlation(sums.sum(axis=1)).argmax(axis=-1)
    kept = np.take_along_axis(tested, chosen[..., None, None], axis=2)[:, :, 0]
    return pooled_correlation(kept.sum(axis=0)), chosen, pooled_correlation(tested.sum(axis=0))


def classical_heldout(
    trainings: Sequence[Training], folds: Sequence[np.ndarray], orders: np.ndarray, context: Context
) -> np.ndarray:
    """The held-out correlation of the first classical pair, for each order of FC."""

    def fit(fold: int) -> np.ndarray:
        scores = Permuted(trainings[fold], orders).classical_scores()
        return score_products(scores[..., folds[fold]])

    return pooled_correlation(np.sum(context.map(fit, range(len(folds)), threads=True), axis=0))


def sparse_pairs(
    training: Training,
    bounds: np.ndarray,
    count: int,
    tolerance: float = TOLERANCE,
    order: np.ndarray | slice = slice(None),
) -> tuple[np.ndarray, np.ndarray]:
    """`canonical_pairs` at the last of `bounds`, each signed so that its FC weights sum above 0."""

    def solver(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        weights = sparse_weights(x, y, bounds, tolerance)[:, -1]
        return weights if weights[0].sum() >= 0 else -weights

    return canonical_pairs(*training.features(order), training.people, solver, count)


def stability(
    halves: Iterable[Training], orders: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Refit the first pair on halves of the people, given one after the other in twos.

    Returns how often each weight is non-zero (2, regions), and the mean |cosine| between the two
    halves' weights (2, 2): as observed and with FC permuted, each for FC and for SC.
    """
    fits = []
    for number, half in enumerate(halves):
        order = orders[number // 2 % len(orders)]  # the same for two halves that belong together
        y = half.standardised(half.sc)[half.people]
        xs = (half.standardised(fc)[half.people] for fc in (half.fc, half.fc[order]))
        fits.append([sparse_weights(x, y, bounds, TOLERANCE)[:, -1] for x in xs])
    weights = np.swapaxes(fits, 0, 1)
    cosines = np.abs((weights[:, ::2] * weights[:, 1::2]).sum(axis=-1))
    return (weights[0] != 0).mean(axis=0), cosines.mean(axis=1)


def score_products(scores: np.ndarray) -> np.ndarray:
    """From (..., 2, people) scores t and s, the sums of ts, t² and s² as (..., 3)."""
    return (scores[..., [0, 0, 1], :] * scores[..., [1, 0, 1], :]).sum(axis=-1)


def pooled_correlation(sums: np.ndarray) -> np.ndarray:
    """The correlation about the training means, which no fold's choice of sign can change."""
    scale = np.sqrt(sums[..., 1] * sums[..., 2])
    return sums[..., 0] / np.where(scale > 0, scale, np.inf)
