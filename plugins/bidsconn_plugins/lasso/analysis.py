"""The lasso analysis of a cohort: its samples, their fits, and the result."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bidsconn import Cohort, Context, Result, Skip, to_matrix
from bidsconn.stats.consensus import Consensus, consensus
from bidsconn_plugins.lasso import Options
from bidsconn_plugins.lasso.gains import gain_tests
from bidsconn_plugins.lasso.outcome import Outcome, combine
from bidsconn_plugins.lasso.results import describe
from bidsconn_plugins.lasso.samples import personal, pooled
from bidsconn_plugins.lasso.variants import fit_variants


class Fitted(NamedTuple):
    """The variants' fits, and the Gram matrices and the SC on which their gains are tested."""

    outcome: Outcome
    train: np.ndarray
    test: np.ndarray
    shared: Consensus


def run(cohort: Cohort, options: Options, context: Context) -> Result:
    """Fit every variant, pooled over people or for each alone."""
    regions = cohort.regions
    if len(regions) < 3:
        raise Skip(f"it needs 3 regions, and there are {len(regions)}")
    fit = _fit_each if options.per_person else _fit_pooled
    outcome, train, test, shared = fit(cohort, options, context)
    if not outcome.regional["degree"].any():
        raise Skip("no structural edge is common enough", "Check SC, or lower lasso.prevalence.")
    gains = gain_tests(train, test, outcome, shared, regions, options, context)
    result = describe(outcome, gains, cohort, options)
    if cohort.fc_measure != "pearsoncorrelation":
        result.notes.append(f"The lasso fits the series, so '{cohort.fc_measure}' plays no part.")
    return result


def _fit_pooled(cohort: Cohort, options: Options, context: Context) -> Fitted:
    sample = pooled(cohort, options.test_share, options.folds, context.rng("lasso", "split"))
    shared = consensus(cohort.sc.edges, [sample.trained], options.prevalence, options.density)
    frequency, distances = to_matrix(shared.frequency[0]), cohort.regions.distances
    outcome = fit_variants(sample, shared, frequency, distances, options, context)
    return Fitted(outcome, sample.grams.whole, sample.test, shared)


def _fit_each(cohort: Cohort, options: Options, context: Context) -> Fitted:
    """Each person is fitted on their own edges. The tests take the mean of everyone's data."""
    sc, distances = cohort.sc.edges, cohort.regions.distances
    shared = consensus(sc, [np.arange(len(cohort))], options.prevalence, options.density)
    frequency = to_matrix(shared.frequency[0])
    means = np.zeros((2, *frequency.shape))

    def fit(person: int) -> Outcome:
        sample = personal(cohort, person, options.test_share, options.folds)
        own = consensus(sc[person : person + 1], [np.arange(1)], 1, options.density)
        means[0] += sample.grams.whole / len(cohort)
        means[1] += sample.test / len(cohort)
        return fit_variants(sample, own, frequency, distances, options, context)

    return Fitted(combine(map(fit, range(len(cohort)))), means[0], means[1], shared)
