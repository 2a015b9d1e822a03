"""Splits series into training and test data, and reduces each part to a Gram matrix."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bidsconn import Cohort, Skip
from bidsconn_plugins.lasso.regression import Grams

LEAST_BLOCK = 5  # volumes in a fold or a test set of one person
ROUNDING = 1e-3  # how far below 0 the eigenvalues of saved correlations may lie


@dataclass(frozen=True)
class Sample:
    """Data to fit on, and data to score on.

    Attributes
    ----------
    trained, tested
        The positions of the people who gave each.
    test, test_of
        The Gram matrix of the test data: on average over people, and of one of them.
    """

    grams: Grams
    trained: np.ndarray
    tested: np.ndarray
    test: np.ndarray
    test_of: Callable[[int], np.ndarray]


def pooled(cohort: Cohort, test_share: float, folds: int, rng: np.random.Generator) -> Sample:
    """Split by person. A correlation matrix is the Gram matrix of a person's z-scored series."""
    design = cohort.design
    if design.families.max() < 2:
        raise Skip(
            "it needs 3 unrelated people, to fit, tune and test on different ones",
            "Fit each person alone, with --set lasso.per_person=true.",
        )
    trained, tested = design.split(test_share, rng)
    families = len(set(design.families[trained]))
    if families < 2:
        raise Skip("too few people are left to train on", "Lower lasso.test_share.")
    correlations = cohort.matrices("pearsoncorrelation")
    volumes = cohort.phenotypes["n_volumes"].to_numpy(float, na_value=np.nan)
    volumes = volumes if np.isfinite(volumes).all() else np.ones(len(cohort))
    parts = [trained[fold] for _, fold in design.take(trained).folds(min(folds, families), rng)]
    sums = [sum(volumes[person] * correlations[person] for person in part) for part in parts]
    grams = fold_grams(np.array(sums), np.array([volumes[part].sum() for part in parts]))
    if np.linalg.eigvalsh(grams.fitting).min() < -ROUNDING:
        raise Skip(
            "the FC matrices cannot be correlations of any series, as happens after thresholding",
            "Import series, or Pearson correlations as they were computed.",
        )
    return Sample(grams, trained, tested, correlations.mean(tested), correlations.__getitem__)


def personal(cohort: Cohort, person: int, test_share: float, folds: int) -> Sample:
    """Split one person's volumes into stretches, since neighbours in time are not independent."""
    series = cohort[person].series
    train, test = np.split(series, [round((1 - test_share) * len(series))])
    if min(len(train) // folds, len(test)) < LEAST_BLOCK:
        cause = f"the {len(series)} volumes of {cohort.ids[person]} are too few to split"
        raise Skip(cause, "Lower lasso.folds, or pool people with lasso.per_person=false.")
    scale = np.where(np.ptp(train, axis=0) > 0, train.std(axis=0), np.inf)
    blocks = np.array_split((train - train.mean(axis=0)) / scale, folds)
    test = (test - test.mean(axis=0)) / np.where(np.ptp(test, axis=0) > 0, scale, np.inf)
    grams = fold_grams(np.array([x.T @ x for x in blocks]), np.array([len(x) for x in blocks]))
    gram, who = test.T @ test / len(test), np.array([person])
    return Sample(grams, who, who, gram, lambda _: gram)


def fold_grams(sums: np.ndarray, volumes: np.ndarray) -> Grams:
    """From each fold's XᵀX and its number of volumes, the matrices that cross-validation needs."""
    total, counts = sums.sum(axis=0), volumes[:, None, None]
    return Grams(total / counts.sum(), (total - sums) / (counts.sum() - counts), sums / counts)
