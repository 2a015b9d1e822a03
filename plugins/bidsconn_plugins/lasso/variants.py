"""Fits and scores every variant on one sample."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bidsconn import Context, to_matrix
from bidsconn.stats.consensus import Consensus
from bidsconn_plugins.lasso import Options
from bidsconn_plugins.lasso.outcome import Outcome
from bidsconn_plugins.lasso.regression import (
    PATIENCE,
    Grams,
    Lasso,
    cross_validated_lasso,
    r_squared,
)
from bidsconn_plugins.lasso.samples import Sample
from bidsconn_plugins.lasso.supports import draw_lots, supports

FLOOR_REGIONS = 16  # on which the adaptive lasso's floor is chosen
REGIONS_PER_TASK = 20


def fit_variants(
    sample: Sample,
    shared: Consensus,
    frequency: np.ndarray,
    distances: np.ndarray | None,
    options: Options,
    context: Context,
) -> Outcome:
    """Fit everything on a sample."""
    lots = draw_lots(len(frequency), sample.tested, context)
    deltas = sorted({options.delta, *options.deltas})
    structural, weight = to_matrix(shared.support[0]), to_matrix(shared.weight[0])
    masks = supports(structural, weight, distances, deltas, lots)
    drawn = context.rng("lasso", "regions").permutation(len(weight))
    floor = _best_floor(sample.grams, frequency, drawn[:FLOOR_REGIONS], options.floors, context)
    weights = {name: mask.astype(float) for name, mask in masks.items()}
    weights["adaptive"] = np.maximum(frequency, floor)
    fits = _fit_all(sample.grams, weights, context)

    def score(person: int) -> list[np.ndarray]:
        gram = sample.test_of(person)
        return [r_squared(fit.coefficients, gram) for fit in fits.values()]

    by_person = np.array(context.map(score, sample.tested, threads=True))
    scores = {
        name: np.where(weights[name].any(axis=1), by_person[:, column], np.nan)
        for column, name in enumerate(fits)
    }
    coefficients = {name: fits[name].coefficients for name in ("lasso", "adaptive", "structural")}
    regional = {
        "degree": structural.sum(axis=1),
        "penalty": fits["lasso"].penalties,
        "predictors": np.count_nonzero(coefficients["lasso"], axis=1),
    }
    return Outcome(sample.tested, scores, coefficients, regional, [floor], shared.capped)


def _best_floor(
    grams: Grams,
    frequency: np.ndarray,
    targets: np.ndarray,
    floors: tuple[float, ...],
    context: Context,
) -> float:
    def error(floor: float) -> float:
        weights = np.maximum(frequency, floor)
        return cross_validated_lasso(grams, targets, weights, PATIENCE).errors.sum()

    return floors[np.argmin(context.map(error, floors, threads=True)) if len(floors) > 1 else 0]


def _fit_all(grams: Grams, weights: dict[str, np.ndarray], context: Context) -> dict[str, Lasso]:
    def fit(targets: np.ndarray) -> list[Lasso]:
        return [cross_validated_lasso(grams, targets, row, PATIENCE) for row in weights.values()]

    parts = _over(np.arange(len(grams.whole)), fit, context, "lasso: regions")
    return {
        name: Lasso(*map(np.concatenate, zip(*(part[column] for part in parts), strict=True)))
        for column, name in enumerate(weights)
    }


def _over(targets: np.ndarray, work: Callable, context: Context, description: str) -> list:
    """Spread regions over an even number of tasks."""
    tasks = 2 * -(-len(targets) // (2 * REGIONS_PER_TASK))
    parts = np.array_split(targets, min(tasks, len(targets)))
    return context.map(work, parts, description, threads=True)
