"""Held-out prediction of regional FC from regional SC and the reverse, with permutation tests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bidsconn import Context, Skip, as_edges
from bidsconn.stats import Design, PermutationTest, defined_mean
from bidsconn.stats.consensus import (
    consensus,
    incident_edges,
    scaled_residuals,
    strengths,
)
from bidsconn.stats.masking import own_mask_sums
from bidsconn.stats.matching import influential, matched, with_squares_of
from bidsconn_plugins.inference import Options
from bidsconn_plugins.inference.regression import Splits, every_value, neighbours_r2

DIRECTIONS = {"fc_from_sc": "FC from SC", "sc_from_fc": "SC from FC"}
# How the names of a mask's models end.
MASK_SUFFIXES = {"consensus": "", "own": "_paper"}
LEAST_TESTED, ENOUGH_TESTED = 3, 5
# Neighbouring regions are read together, as their edges lie side by side.
REGIONS_PER_TASK, VALUES_PER_TASK = 8, 2**26


@dataclass(frozen=True)
class RegionalR2:
    """How well one model predicts held-out people, in each region.

    Attributes
    ----------
    direction, regression, mask : str
        "FC from SC" or "SC from FC"; "ridge" or "k-NN"; "consensus" or "own".
    r2, sd, null : arrays of shape (n_regions,)
        The mean test R², its standard deviation over splits, and its mean with people permuted.
        They are NaN for a region whose sums do not vary.
    """

    direction: str
    regression: str
    mask: str
    r2: np.ndarray
    sd: np.ndarray
    null: np.ndarray


@dataclass(frozen=True)
class StrengthPrediction:
    """The result of `predict_strengths`.

    Attributes
    ----------
    models : dict of RegionalR2
        Named "fc_from_sc" or "sc_from_fc", then "_knn" for nearest neighbours in place of ridge,
        then "_paper" for people's own masks in place of the consensus.
    tests : dict of PermutationTest
        Of each ridge model's mean R² over regions, under the same names.
    regional_p : array of shape (2, n_regions)
        The uncorrected p-values of "fc_from_sc" and of "sc_from_fc" in each region.
    """

    models: dict[str, RegionalR2]
    tests: dict[str, PermutationTest]
    regional_p: np.ndarray


class NestedSplit(NamedTuple):
    """The people who train, and everyone's fold as `regression` takes it."""

    train: np.ndarray
    folds: np.ndarray


class SplitScores(NamedTuple):
    """Test R² under one mask. The axis of length 2 is FC from SC, then SC from FC.

    Those of one region lack the last axis.

    Attributes
    ----------
    ridge, knn : arrays of shape (n_splits, 2, n_regions)
    ridge_draws : array of shape (1 + n_permutations, 2, n_regions)
        The mean over splits: as observed, then per permutation.
    knn_chance : array of shape (n_splits, 2, n_regions)
        Each split under a permutation of its own.
    """

    ridge: np.ndarray
    ridge_draws: np.ndarray
    knn: np.ndarray
    knn_chance: np.ndarray


def predict_strengths(
    fc: ArrayLike,
    sc: ArrayLike,
    *,
    design: Design | None = None,
    repeats: int = Options.repeats,
    test_share: float = Options.test_share,
    folds: int = Options.folds,
    prevalence: float = Options.prevalence,
    density: float = Options.density,
    permutations: int = Options.permutations,
    context: Context | None = None,
) -> StrengthPrediction:
    """Predict each region's summed FC from its summed SC in held-out people, and the reverse.

    Ridge and k-nearest-neighbour regression are tuned on inner folds, and scored over repeated
    random splits. The p-values have not passed `bidsconn.stats.wiring.wiring_test`.

    Parameters
    ----------
    fc, sc : arrays of shape (n_people, n_regions, n_regions) or (n_people, n_edges)
    design : Design, optional
        Covariates, sites and families. By default there are none.
    repeats : int
        Random splits into training and test people.
    test_share : float
        The share of people held out in each split, raised to about five people.
    folds : int
        Inner folds that choose the ridge penalty and k.
    prevalence, density : float
        The consensus mask over which FC is summed, as for `bidsconn.stats.consensus.consensus`.
    permutations : int
        Freedman-Lane permutations of FC among people.
    context : Context, optional
        The seed and the workers.

    Returns
    -------
    StrengthPrediction

    Raises
    ------
    Skip
        If the people are too few, if SC has negative weights, or if no region's sums vary.

    References
    ----------
    Reddi. Understanding the relationship between functional and structural connectivity of brain
    networks, sections 6.1 and 7.1.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> sc = rng.lognormal(size=(40, 28))
    >>> fc = sc + rng.normal(0, 0.1, sc.shape)
    >>> found = predict_strengths(fc, sc, repeats=5, density=1, permutations=99)
    >>> found.tests["fc_from_sc"].p
    0.01
    >>> found.models["fc_from_sc"].r2.shape
    (8,)
    """
    fc = as_edges(fc)
    sc = as_edges(sc, like=fc)
    design = design or Design(len(sc))
    context = context or Context()
    sc_sums, incident = strengths(sc), incident_edges(sc.shape[1])
    adjustment = with_squares_of(design, influential(design, sc_sums))

    rng = context.rng("inference", "splits")
    drawn = [draw_split(adjustment, test_share, folds, rng) for _ in range(repeats)]
    splits = Splits(np.array([split.folds for split in drawn]), adjustment)
    masks = consensus(sc, [split.train for split in drawn], prevalence, density).support

    rng = context.rng("inference", "permutations")
    permuted = matched(design, sc_sums).permutations(permutations, rng)
    orders = np.vstack([np.arange(design.n), permuted])
    partners, own_picks = orders.T.astype(np.uint32, "C"), every_value(*orders.T.shape)
    structural = scaled_residuals(sc_sums, adjustment)

    def score(region: int, present: np.ndarray, functional: np.ndarray) -> list[SplitScores]:
        mask = masks.take(incident[region], axis=1).T.astype(float)
        by_split = scaled_residuals(np.abs(functional) @ mask, adjustment)
        # For the paper's sums, FC is permuted before it is masked.
        own = scaled_residuals(own_mask_sums(present, functional, adjustment, orders).T, adjustment)
        sums = (by_split.T, partners), (own.reshape(1, -1), own_picks)
        return score_region(structural[:, region], sums, splits)

    def score_block(block: np.ndarray) -> list[list[SplitScores]]:
        present, functional = sc.take(incident[block], axis=1) > 0, fc.take(incident[block], axis=1)
        return [score(region, present[:, k], functional[:, k]) for k, region in enumerate(block)]

    size = np.clip(VALUES_PER_TASK // sc_sums.size, 1, REGIONS_PER_TASK)
    blocks = np.split(np.arange(len(incident)), range(size, len(incident), size))
    regions = chain(*context.map(score_block, blocks, "inference: regions", threads=True))
    scores = dict(zip(MASK_SUFFIXES, map(_joined, zip(*regions, strict=True)), strict=True))
    if np.isnan(scores["consensus"].ridge_draws[0]).all():
        raise Skip(
            "no region's summed SC and FC both vary across people",
            "Check that people have matrices of their own, and edges in common.",
        )
    return _summarise(scores)


def held_share(test_share: float, n_people: int) -> float:
    """The share to hold out. R² divides by those people's variance, which in a few is erratic."""
    return max(test_share, ENOUGH_TESTED / n_people)


def draw_split(
    design: Design, test_share: float, folds: int, rng: np.random.Generator
) -> NestedSplit:
    """Hold some people out, and divide the rest into inner folds.

    Parameters
    ----------
    design : Design
    test_share : float
        The share of people to hold out, raised by `held_share`.
    folds : int
        The most inner folds.
    rng : numpy.random.Generator

    Returns
    -------
    NestedSplit
    """
    train, test = design.split(held_share(test_share, design.n), rng)
    inner = design.take(train)
    if len(test) < LEAST_TESTED or inner.dof < 2 * LEAST_TESTED:
        raise Skip(
            f"a split leaves {len(test)} people to test on and {inner.dof} degrees of freedom to "
            f"train on, and it needs {LEAST_TESTED} and {2 * LEAST_TESTED}",
            "Change inference.test_share, or adjust for fewer covariates.",
        )
    parts = inner.folds(max(2, min(folds, inner.families.max() + 1)), rng)
    numbers = np.full(design.n, len(parts))
    for number, (_, part) in enumerate(parts):
        numbers[train[part]] = number
    return NestedSplit(train, numbers)


def score_region(
    sc: np.ndarray, fc: Sequence[tuple[np.ndarray, np.ndarray]], splits: Splits
) -> list[SplitScores]:
    """Score both models in both directions, under each mask.

    `sc` has a value per person. For each mask, `fc` has the table and the picks of
    `Splits.ridge_r2`, whose first draw is as observed. All are at about unit scale.
    """
    x, folds = splits.adjust(sc), splits.folds
    # Nearest neighbours get the observed draw, and one permutation of each split's own.
    draws = np.outer([0, 1], 1 + np.arange(len(x)) % (fc[0][1].shape[1] - 1))
    y = np.vstack([table[np.arange(len(table))[:, None], picks.T[draws]] for table, picks in fc])
    y = splits.adjust(y)
    forward = neighbours_r2(x.T, y.T, folds.T).T
    sources, targets = y.reshape(-1, len(sc)), np.tile(x, (len(y), 1))
    backward = neighbours_r2(sources.T, targets.T, np.tile(folds, (len(y), 1)).T).reshape(
        len(y), -1
    )
    neighbours = np.stack([forward, backward], axis=2).reshape(len(fc), 2, len(x), 2)

    results = []
    for (table, picks), (knn, chance) in zip(fc, neighbours, strict=True):
        ridge = splits.ridge_r2(x, table, picks)
        # A region counts only if most of its splits could be scored.
        scored = np.where(np.isnan(ridge[..., 0]).mean(axis=0) < 0.5, 1, np.nan)
        scores = ridge[..., 0], defined_mean(ridge, 0).T, knn, chance
        results.append(SplitScores(*(scored * values for values in scores)))
    return results


def regional_tests(draws: np.ndarray) -> np.ndarray:
    """P-values for (draws, 2, regions) R², of which the first draw is as observed.

    R² has no lower bound, and its worst draws would set the fitted tail. Its exponential has the
    same order and no such draws.
    """
    return np.array([PermutationTest.of(np.exp(draws[:, row])).p for row in range(2)])


def _joined(regions: Sequence[SplitScores]) -> SplitScores:
    """The scores of all regions, side by side."""
    return SplitScores(*(np.stack(field, axis=-1) for field in zip(*regions, strict=True)))


def _summarise(by_mask: dict[str, SplitScores]) -> StrengthPrediction:
    """Average over splits, and test the ridge models."""
    models, tests = {}, {}
    for mask, scores in by_mask.items():
        suffix = MASK_SUFFIXES[mask]
        regressions = [
            ("ridge", "", scores.ridge, scores.ridge_draws[1:]),
            ("k-NN", "_knn", scores.knn, scores.knn_chance),
        ]
        for regression, infix, by_split, draws in regressions:
            r2 = defined_mean(by_split, 0)
            sd = np.sqrt(defined_mean((by_split - r2) ** 2, 0))
            null = defined_mean(draws, 0)
            for row, (name, direction) in enumerate(DIRECTIONS.items()):
                model = RegionalR2(direction, regression, mask, r2[row], sd[row], null[row])
                models[name + infix + suffix] = model
        for row, name in enumerate(DIRECTIONS):
            tests[name + suffix] = PermutationTest.of(defined_mean(scores.ridge_draws[:, row], 1))
    return StrengthPrediction(models, tests, regional_tests(by_mask["consensus"].ridge_draws))
