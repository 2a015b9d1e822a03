"""Fits every model of FC, and scores it on held-out people."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from bidsconn import Cohort, Context, Matrices, Skip, some
from bidsconn.stats import PermutationTest, significant
from bidsconn.stats.spatial import MANY_PEOPLE
from bidsconn.stats.wiring import OwnWiring, own_wiring, specificity_test
from bidsconn_plugins.communication import Options, nulls, passes
from bidsconn_plugins.communication.predictors import Predictors
from bidsconn_plugins.communication.regression import best_fit, held_out_r2

MULTILINEAR = ("distance", "shortestpath", "communicability")
FEWEST_REGIONS = 6


@dataclass(frozen=True)
class Models:
    """Everything that is computed.

    Attributes
    ----------
    r2
        Per model, held-out R² of shape (people, 1 + regions): over all edges, then per region.
    best, pairs
        What everyone together would choose, over all edges and then per region.
    decoupling
        The index and its null, shape (people, 2, regions).
    group, comparisons
        The test of the best mean predictor, and those between the predictors.
    rests_on_hubs
        Whether `group` is significant, but not once regions keep their levels.
    matched, matches
        The predictor of the test of `specificity`, and its r with FC for every pair of people.
    wiring
        The test without per-region factors, which `specificity` must pass as well.
    """

    r2: dict[str, np.ndarray]
    best: list[str]
    pairs: list[tuple[str, str]]
    n_folds: int
    eigenmode_share: float
    decoupling: np.ndarray
    group: PermutationTest
    rests_on_hubs: bool
    comparisons: list[nulls.Comparison]
    matched: str
    matches: np.ndarray
    specificity: PermutationTest
    wiring: OwnWiring

    @property
    def r_own(self) -> float:
        """The mean match of FC with the person's own SC."""
        return float(self.matches.diagonal().mean())

    @property
    def r_other(self) -> float:
        """Its mean match with someone else's."""
        return float(self.matches[~np.eye(len(self.matches), dtype=bool)].mean())


def fit(cohort: Cohort, options: Options, context: Context) -> Models:
    """Run both passes over the cohort, and the tests."""
    _check(cohort)
    design, sc, fc = cohort.design, cohort.sc, cohort.fc
    n_folds = int(np.clip(design.families.max() + 1, 2, options.folds))
    folds = design.folds(n_folds, context.rng("communication", "folds"))
    predictors = Predictors(cohort.regions.distances, options.flow_time)
    names, structural = predictors.names, range(len(predictors.structural))

    found = passes.survey(sc, fc, _pearson(cohort), predictors, context)
    if not found.means[structural].any():
        raise Skip("SC is the same between all regions", "Check the matrices.")
    people, mean = found.correlations, found.correlations.mean(axis=0, dtype=float)
    singles, pairs = list(combinations(structural, 1)), list(combinations(structural, 2))
    r2 = {name: people[:, :, column, -1].astype(float) ** 2 for column, name in enumerate(names)}
    r2["best"], r2["pair"] = (held_out_r2(people, choice, folds) for choice in (singles, pairs))
    terms = [names.index(name) for name in MULTILINEAR if name in names]
    r2["multilinear"] = held_out_r2(people, [terms], folds)

    # This choice does not depend on whose FC is whose, so it leaves the permutation test exact.
    mean_sc, mean_fc = found.means[structural], found.means[-1]
    matched = names[(mean_sc @ mean_fc).argmax()]
    r2["eigenmodes"], r2["group_mean"], matches = passes.compare(
        sc, fc, predictors, matched, found.mode_weights, folds, context
    )
    count, rng = options.permutations, context.rng("communication", "flips")
    geometric = partial(
        nulls.template_correlations, found.means, sc.edges.mean(axis=0), predictors, cohort.regions
    )
    correlations = geometric(count, rng, hubs=len(cohort) < MANY_PEOPLE)
    group = nulls.template_test(correlations[..., structural])
    overall = {name: r2[name][:, 0] for name in names}
    comparisons, rests_on_hubs = nulls.compare(overall, correlations, design.families, rng), False
    if significant(group.p):
        between_pairs = nulls.template_test(geometric(count, rng, hubs=True)[..., structural])
        rests_on_hubs = not significant(between_pairs.p)
    return Models(
        r2,
        [names[choice] for choice in best_fit(mean, singles)[0]],
        [(names[pairs[row][0]], names[pairs[row][1]]) for row in best_fit(mean, pairs)[0]],
        n_folds,
        float((found.mode_weights**2).sum(axis=1).mean()),
        found.decoupling,
        group,
        rests_on_hubs,
        comparisons,
        matched,
        matches,
        specificity_test(matches, design, count, context),
        own_wiring(cohort, context),
    )


def _check(cohort: Cohort) -> None:
    if len(cohort.regions) < FEWEST_REGIONS:
        raise Skip(f"it needs {FEWEST_REGIONS} regions, and there are {len(cohort.regions)}")
    edges, ids = cohort.sc.edges, np.array(cohort.ids)
    if (signed := edges.min(axis=1) < 0).any():
        remedy = "Give --sc-measure a weight that is never negative."
        raise Skip(f"the SC of {some(ids[signed])} has negative weights", remedy)
    if (empty := edges.max(axis=1) == 0).any():
        raise Skip(f"the SC of {some(ids[empty])} has no edge", "Leave them out with --exclude.")


def _pearson(cohort: Cohort) -> Matrices | None:
    try:
        return cohort.matrices("pearsoncorrelation")
    except Skip:
        return None
