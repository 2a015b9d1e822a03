"""Canonical correlation analysis of a cohort's regional SC and FC."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from math import ceil

import numpy as np

from bidsconn import Cohort, Context, Result, Skip
from bidsconn.stats import Design, PermutationTest
from bidsconn.stats.consensus import consensus_strengths, scaled_residuals, strengths
from bidsconn.stats.matching import influential, matched, with_squares_of
from bidsconn.stats.wiring import own_wiring
from bidsconn_plugins.cca import Options
from bidsconn_plugins.cca.results import Classical, Sparse, describe
from bidsconn_plugins.cca.solvers import canonical_pairs, classical_weights
from bidsconn_plugins.cca.validation import (
    FINAL_TOLERANCE,
    Training,
    classical,
    correlation,
    left_out,
    nested,
    products,
    sparse_pairs,
    stability,
)

ENOUGH_SCORES, MOST_REPEATS = 150, 5
LEAST_DOF = 4
PEOPLE_PER_FEATURE = 2  # for classical CCA; at 1, its correlation is 1 whatever the data
VALUES_PER_TASK = 2**20

# One division of the people: the fits of `left_out`, and the folds.
Division = tuple[list[Training], list[np.ndarray]]


def run(cohort: Cohort, options: Options, context: Context) -> Result:
    """Run sparse CCA, and classical CCA where there are enough people."""
    sc_sums, everyone = strengths(cohort.sc.edges), np.arange(len(cohort))
    design = with_squares_of(cohort.design, influential(cohort.design, sc_sums))
    repeats = options.repeats or min(MOST_REPEATS, ceil(ENOUGH_SCORES / len(cohort)))
    rng = context.rng("cca", "folds")
    folds = [[test for _, test in design.folds(options.folds, rng)] for _ in range(repeats)]
    omitted = left_out(options.folds)
    groups = [
        np.delete(everyone, np.concatenate([parts[fold] for fold in some]))
        for parts in folds
        for some in omitted
    ]
    if (dof := design.take(min(groups, key=len)).dof) < LEAST_DOF:
        cause = f"the inner folds leave {dof} degrees of freedom, and it needs {LEAST_DOF}"
        raise Skip(cause, "Raise cca.folds, or adjust for fewer covariates.")
    rng = context.rng("cca", "halves")
    halves = [half for _ in range(options.halves) for half in design.split(0.5, rng)]
    whole, *rest = _trainings(cohort, design, [everyone, *groups, *halves], options)
    if not (whole.sc.any() and whole.fc.any()):
        raise Skip(
            "no region's summed SC, or none's summed FC, varies across people",
            "Check that people have matrices of their own, and edges in common.",
        )
    remaining = iter(rest)
    divisions = [(list(islice(remaining, len(omitted))), parts) for parts in folds]
    strata = matched(cohort.design, sc_sums)
    permuted = strata.permutations(options.permutations, context.rng("cca", "permutations"))
    orders = np.vstack([everyone, permuted])
    pairs = min(options.pairs, len(cohort.regions), dof - 1)
    sparse = _sparse(whole, divisions, list(remaining), orders, pairs, options, context)
    least = design.take(min(groups[: options.folds], key=len)).dof
    enough = options.classical and least >= PEOPLE_PER_FEATURE * 2 * len(cohort.regions)
    plain = _classical(whole, divisions, orders, pairs, context) if enough else None
    return describe(sparse, plain, own_wiring(cohort, context), cohort, options, repeats)


def _trainings(
    cohort: Cohort, design: Design, groups: list[np.ndarray], options: Options
) -> list[Training]:
    sc = cohort.sc.edges
    sc_sums = scaled_residuals(strengths(sc), design)
    fc_sums = consensus_strengths(sc, cohort.fc.edges, groups, options.prevalence, options.density)
    for sums in fc_sums:
        sums[:] = scaled_residuals(sums, design)
    return [Training(group, fc, sc_sums, design) for group, fc in zip(groups, fc_sums, strict=True)]


def _sparse(
    whole: Training,
    divisions: list[Division],
    halves: list[Training],
    orders: np.ndarray,
    pairs: int,
    options: Options,
    context: Context,
) -> Sparse:
    bounds = np.array(sorted(set(options.bounds), reverse=True), float)

    def heldout(trainings: list[Training], folds: list[np.ndarray], some: np.ndarray) -> np.ndarray:
        return nested(trainings, folds, some, bounds)[0]

    draws = _permuted(heldout, divisions, orders, context)
    scores, by_bound = np.empty((len(divisions), pairs, 2, whole.design.n)), 0.0
    for held_out, (trainings, folds) in zip(scores, divisions, strict=True):
        _, chosen, fixed = nested(trainings, folds, orders[:1], bounds)
        by_bound += fixed[0]
        for training, fold, (best,) in zip(trainings, folds, chosen, strict=False):
            held_out[..., fold] = sparse_pairs(training, bounds[: best + 1], pairs)[1][..., fold]
    path = bounds[: np.argmax(by_bound) + 1]
    weights, fitted = sparse_pairs(whole, path, pairs, FINAL_TOLERANCE)
    selected, similarity = stability(halves, orders[1:], path)
    constant = ~np.array([whole.fc.any(axis=0), whole.sc.any(axis=0)])
    later = correlation(products(scores)).mean(axis=0)[1:]
    return Sparse(
        tests=[PermutationTest.of(np.r_[r, draws[1:]]) for r in (draws[0], *later)],
        fitted=correlation(products(fitted)),
        weights=np.where(constant, np.nan, weights),
        scores=scores[0, 0],
        bound=path[-1],
        selected=np.where(constant, np.nan, selected),
        similarity=similarity,
    )


def _classical(
    whole: Training, divisions: list[Division], orders: np.ndarray, pairs: int, context: Context
) -> Classical:
    draws = _permuted(classical, divisions, orders, context)
    weights, scores = canonical_pairs(*whole.features(), whole.people, classical_weights, pairs)
    return Classical(PermutationTest.of(draws), correlation(products(scores)), weights[0])


def _permuted(
    statistic: Callable[..., np.ndarray],
    divisions: list[Division],
    orders: np.ndarray,
    context: Context,
) -> np.ndarray:
    """A statistic's mean over the divisions, for each order of FC."""
    tasks = ceil(len(orders) * divisions[0][0][0].fc.size / VALUES_PER_TASK)
    blocks = np.array_split(orders, min(tasks, len(orders)))
    work = [(*division, block) for division in divisions for block in blocks]
    parts = context.map(lambda task: statistic(*task), work, "cca: permutations", threads=True)
    return np.concatenate(parts).reshape(len(divisions), -1).mean(axis=0)
