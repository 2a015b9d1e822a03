"""Fits every model of FC, and scores it on held-out people.

It takes two passes over the people. Each keeps a few numbers per person and region. The first hands
on as many people's eigenmodes as fit in memory, since finding those is the dearest step.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import ceil
from typing import NamedTuple

import numpy as np

from bidsconn import Context, Regions, Skip, as_edges, some, to_edges, to_matrix
from bidsconn.stats import Design, PermutationTest
from bidsconn.stats.blocks import allocate
from bidsconn.stats.matching import subcohorts
from bidsconn.stats.wiring import OwnWiring, pooled_specificity, wiring_test
from bidsconn_plugins.communication import Options, harmonics, regression
from bidsconn_plugins.communication.measures import Network
from bidsconn_plugins.communication.nulls import TemplateTests, template_tests
from bidsconn_plugins.communication.regression import Predictors, standardized
from bidsconn_plugins.communication.walks import Spectrum

MULTILINEAR = ("distance", "shortestpath", "communicability")
LEAST_REGIONS = 6
KEPT_MODES_BYTES = 2**30
EDGES_AT_ONCE = 2048


@dataclass(frozen=True)
class Specificity:
    """Whether a person's own SC fits their FC better than someone else's does.

    Attributes
    ----------
    predictor : str
        The predictor that stands for SC.
    r_own, r_other : arrays of shape (n_people,)
        The correlation of each person's FC with their own predictor, and its mean with others'.
    subcohorts : int
        The number of parts of a large cohort, within which people were adjusted and permuted.
    ungated : PermutationTest
        The adjusted lead of the diagonal, by itself. Report `test`.
    wiring : OwnWiring
        The test without per-region factors, which must pass as well.
    """

    predictor: str
    r_own: np.ndarray
    r_other: np.ndarray
    subcohorts: int
    ungated: PermutationTest
    wiring: OwnWiring

    @property
    def test(self) -> PermutationTest:
        """The lead, with the larger of its own p-value and that of `wiring`."""
        return self.wiring.gate_test(self.ungated)


@dataclass(frozen=True)
class CommunicationFit:
    """How well each model explains FC. An axis of 1 + n_regions is all edges, then each region's.

    Attributes
    ----------
    r2 : dict of arrays of shape (n_people, 1 + n_regions)
        Held-out R² of each model and baseline.
    best, pairs : lists of length 1 + n_regions
        The predictor, and the pair of them, that everyone together would choose.
    n_folds : int
        The folds that the people allowed.
    eigenmode_share : float
        The share of FC's variance that lies along its person's structural eigenmodes.
    decoupling, decoupling_null : arrays of shape (n_people, n_regions)
        See `harmonics.structural_decoupling`.
    template : TemplateTests
        The test of the `best` mean predictor against spatial surrogates, and the `comparisons`.
    specificity : Specificity
        The `test` of people's own SC against others', and each person's `r_own` and `r_other`.
    """

    r2: dict[str, np.ndarray]
    best: list[str]
    pairs: list[tuple[str, ...]]
    n_folds: int
    eigenmode_share: float
    decoupling: np.ndarray
    decoupling_null: np.ndarray
    template: TemplateTests
    specificity: Specificity


def communication_models(
    fc: np.ndarray,
    sc: np.ndarray,
    *,
    regions: Regions | None = None,
    design: Design | None = None,
    pearson: np.ndarray | None = None,
    folds: int = Options.folds,
    permutations: int = Options.permutations,
    flow_time: float = Options.flow_time,
    wiring: OwnWiring | None = None,
    context: Context | None = None,
) -> CommunicationFit:
    """Predict FC from models of network communication, and score them on held-out people.

    Parameters
    ----------
    fc, sc : arrays of shape (n_people, n_regions, n_regions) or (n_people, n_edges)
        At least two people and six regions. SC is never negative.
    regions : Regions, optional
        Navigation, the baselines of distance and the spatial tests need their coordinates.
    design : Design, optional
        Families stay whole in folds and permutations. Covariates enter the specificity test alone.
    pearson : array of the shape of `fc`, optional
        Pearson correlations, for the decoupling index, which is NaN without them.
    folds : int
        The most folds of people.
    permutations : int
        The number of spatial surrogates, and the most permutations of people.
    flow_time : float
        The Markov time of the flow graph.
    wiring : OwnWiring, optional
        The result of `bidsconn.stats.wiring.wiring_test`, if it is at hand.
    context : Context, optional
        The random seed and the workers.

    Returns
    -------
    CommunicationFit

    References
    ----------
    Goñi et al. (2014). Resting-brain functional connectivity predicted by analytic measures of
    network communication. PNAS, 111, 833-838.

    Examples
    --------
    >>> from bidsconn import Simulation
    >>> truth = Simulation(subjects=6, regions=20)
    >>> fc = [np.corrcoef(truth.series(person).T) for person in range(6)]
    >>> sc = [truth.sc(person) for person in range(6)]
    >>> fit = communication_models(fc, sc, regions=truth.atlas, permutations=99)
    >>> bool(fit.r2["best"][:, 0].mean() > fit.r2["distance"][:, 0].mean())
    True
    """
    is_pearson, sc = pearson is fc, as_edges(sc)
    fc = as_edges(fc, like=sc)
    if pearson is not None:
        pearson = fc if is_pearson else as_edges(pearson, like=sc)
    check_sc(sc, [f"person {person}" for person in range(len(sc))])
    regions = regions or Regions.numbered(len(to_matrix(sc[0])))
    design = design or Design(len(sc))
    context = context or Context()

    predictors = Predictors(regions.distances, flow_time)
    names = predictors.names
    structural = range(len(predictors.structural))
    modelled = [name for name in names if name in (*predictors.structural, *MULTILINEAR)]
    own = _fit_own(fc, sc, pearson, predictors, modelled, context)
    if not own.means[structural].any():
        raise Skip("SC is the same between all regions", "Check the matrices.")

    n_folds = int(np.clip(design.families.max() + 1, 2, folds))
    splits = design.folds(n_folds, context.rng("communication", "folds"))
    singles = list(combinations(structural, 1))
    pairs = list(combinations(structural, 2))
    multilinear = [modelled.index(name) for name in MULTILINEAR if name in modelled]
    r2 = dict(zip(names, own.r2, strict=True))
    r2["best"] = regression.held_out_r2(own.correlations, singles, splits)
    r2["pair"] = regression.held_out_r2(own.correlations, pairs, splits)
    r2["multilinear"] = regression.held_out_r2(own.correlations, [multilinear], splits)

    # This choice does not depend on whose FC is whose, so it leaves the permutation test exact.
    chosen = int((own.means[structural] @ own.means[-1]).argmax())
    parts = subcohorts(design, sc, context.rng("subcohorts"))
    others = _fit_others(fc, sc, predictors, chosen, own, splits, parts, context)
    r2["eigenmodes"] = others.eigenmodes
    r2["group_mean"] = others.group_mean

    template = template_tests(
        own.means,
        sc.mean(axis=0),
        {name: r2[name][:, 0] for name in names},
        predictors,
        regions,
        design.families,
        permutations,
        context.rng("communication", "flips"),
    )
    designs = [design.take(people) for people in parts]
    specificity = Specificity(
        predictor=names[chosen],
        r_own=others.r_own,
        r_other=(len(sc) * others.r_mean - others.r_own) / (len(sc) - 1),
        subcohorts=len(parts),
        ungated=pooled_specificity(others.matches, designs, permutations, context),
        wiring=wiring or wiring_test(sc, fc, design, context),
    )
    everyone = own.correlations.mean(axis=0, dtype=float)
    best_singles, _ = regression.best_fit(everyone, singles)
    best_pairs, _ = regression.best_fit(everyone, pairs)
    return CommunicationFit(
        r2=r2,
        best=[names[column] for column in best_singles],
        pairs=[tuple(names[column] for column in pairs[row]) for row in best_pairs],
        n_folds=n_folds,
        eigenmode_share=float((own.mode_weights**2).sum(axis=1).mean()),
        decoupling=own.decoupling[:, 0],
        decoupling_null=own.decoupling[:, 1],
        template=template,
        specificity=specificity,
    )


def check_sc(sc: np.ndarray, ids: Sequence[str]) -> None:
    """Raise `Skip`, naming the people at fault, if (n_people, n_edges) SC cannot carry signals."""
    n_regions = len(to_matrix(sc[0]))
    if n_regions < LEAST_REGIONS:
        raise Skip(f"it needs {LEAST_REGIONS} regions, and there are {n_regions}")
    signed = np.array(ids)[sc.min(axis=1) < 0]
    if signed.size:
        remedy = "Give --sc-measure a weight that is never negative."
        raise Skip(f"the SC of {some(signed)} has negative weights", remedy)
    empty = np.array(ids)[sc.max(axis=1) == 0]
    if empty.size:
        raise Skip(f"the SC of {some(empty)} has no edge", "Leave them out with --exclude.")


class _Own(NamedTuple):
    """The first pass. Its variables are the predictors and then FC, all `standardized`."""

    r2: np.ndarray  # (n_predictors, n_people, 1 + n_regions)
    correlations: np.ndarray  # (n_people, 1 + n_regions, ...): `packed`, of the modelled variables
    mode_weights: np.ndarray  # (n_people, n_regions)
    decoupling: np.ndarray  # (n_people, 2, n_regions): the index and its null
    spectra: list[Spectrum]  # of the first people, in single precision
    means: np.ndarray  # (n_variables, n_edges)


def _fit_own(
    fc: np.ndarray,
    sc: np.ndarray,
    pearson: np.ndarray | None,
    predictors: Predictors,
    modelled: list[str],
    context: Context,
) -> _Own:
    """Correlate each person's FC with their own predictors, and express it in their eigenmodes."""
    names, (n_people, size) = predictors.names, (len(sc), len(to_matrix(sc[0])))
    columns = np.array([*map(names.index, modelled), -1])
    n_pairs = len(columns) * (len(columns) + 1) // 2
    # Threads fill these in place, as joining their parts would double the memory.
    r2 = allocate((len(names), n_people, 1 + size))
    correlations = allocate((n_people, 1 + size, n_pairs), np.float32)
    weights, decoupling = np.empty((n_people, size)), np.full((n_people, 2, size), np.nan)
    n_kept = min(n_people, KEPT_MODES_BYTES // (4 * size**2))
    eigenvalues = np.empty((n_kept, size), np.float32)
    eigenmodes = np.empty((n_kept, size, size), np.float32)

    def fit(people: np.ndarray) -> np.ndarray:
        variables, total = np.zeros((2, len(names) + 1, size, size))
        for name, matrix in predictors.geometry.items():
            variables[names.index(name)] = matrix
        for person in people:
            network, functional = Network(to_matrix(sc[person])), to_matrix(fc[person], 1)
            values, modes = network.spectrum
            # Single precision halves the time of the walks.
            network.spectrum = values.astype(np.float32), modes.astype(np.float32)
            for name, matrix in zip(names, variables, strict=False):
                if name not in predictors.geometry:
                    predictors.compute(name, network, matrix)
            standardized(functional, variables[-1])
            total += variables
            r = regression.correlations(variables)
            r2[:, person] = r[:, :-1, -1].T ** 2
            correlations[person] = regression.packed(r[:, columns[:, None], columns])
            product = functional @ modes
            weights[person] = harmonics.mode_weights(modes, product, fc[person])
            if pearson is not None:
                if pearson is not fc:
                    product = to_matrix(pearson[person], 1) @ modes
                linked = network.weights.sum(axis=1) > 0
                decoupling[person] = harmonics.decoupling_of(modes, product, linked)
            if person < n_kept:
                eigenvalues[person], eigenmodes[person] = network.spectrum
        return np.array([to_edges(matrix) for matrix in total])

    means = sum(context.map_chunks(fit, n_people, "communication: predictors")) / n_people
    spectra = list(zip(eigenvalues, eigenmodes, strict=True))
    return _Own(r2, correlations, weights, decoupling, spectra, np.asarray(means))


class _Others(NamedTuple):
    """The second pass. Its correlations are those of FC with the chosen predictor."""

    eigenmodes: np.ndarray  # (n_people, 1 + n_regions): R²
    group_mean: np.ndarray  # the same
    r_own: np.ndarray  # (n_people,)
    r_mean: np.ndarray  # (n_people,): the mean with everyone's predictor
    matches: list[np.ndarray]  # per subcohort, each row's predictor with each column's FC


def _fit_others(
    fc: np.ndarray,
    sc: np.ndarray,
    predictors: Predictors,
    chosen: int,
    own: _Own,
    splits: Sequence[tuple[np.ndarray, np.ndarray]],
    parts: Sequence[np.ndarray],
    context: Context,
) -> _Others:
    """Compare each person's FC with what other people give: mode weights, mean FC and `chosen`."""
    fold_of, shares = np.empty(len(sc), int), np.zeros((len(splits), len(sc)))
    for fold, (train, test) in enumerate(splits):
        fold_of[test], shares[fold, train] = fold, 1 / len(train)
    fold_weights = shares @ own.mode_weights
    fold_means = [standardized(to_matrix(edges)) for edges in shares @ fc]
    # A predictor's edges are centred and have the norm √½, so these turn products into r.
    norms = np.array([edges.std() for edges in fc]) * np.sqrt(fc.shape[1] / 2)
    norms[norms == 0] = 1
    r2, r_own = np.empty((2, *own.r2.shape[1:])), np.empty(len(sc))

    def match(people: np.ndarray) -> np.ndarray:
        predicted = np.empty((len(people), fc.shape[1]), np.float32)

        def fit(rows: np.ndarray) -> None:
            variables = np.empty((3, *fold_means[0].shape))
            for row, person in zip(rows, people[rows], strict=True):
                network, fold = Network(to_matrix(sc[person])), fold_of[person]
                if person < len(own.spectra):
                    network.spectrum = own.spectra[person]
                variables[0] = harmonics.synthesize(network.spectrum[1], fold_weights[fold])
                variables[1], variables[2] = fold_means[fold], to_matrix(fc[person])
                for matrix in variables[::2]:
                    standardized(matrix, matrix)
                r2[:, person] = regression.correlations(variables)[:, :-1, -1].T ** 2
                predicted[row] = to_edges(predictors.compute(predictors.names[chosen], network))

        def multiply(blocks: np.ndarray) -> np.ndarray:
            slices = [slice(start, start + EDGES_AT_ONCE) for start in blocks * EDGES_AT_ONCE]
            return np.asarray(sum(predicted[:, some] @ fc[people, some].T for some in slices))

        context.map_chunks(fit, len(people), "communication: held-out people")
        products = context.map_chunks(multiply, ceil(fc.shape[1] / EDGES_AT_ONCE))
        matches = np.sum(products, axis=0) / norms[people]
        r_own[people] = matches.diagonal()
        return matches

    matches = [match(people) for people in parts]
    return _Others(r2[0], r2[1], r_own, fc @ own.means[chosen] / norms, matches)
