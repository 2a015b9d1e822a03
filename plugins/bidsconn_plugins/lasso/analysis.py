"""The lasso analysis of a cohort: its samples, their fits, and the result."""

from __future__ import annotations

import numpy as np

from bidsconn import Cohort, Context, Result, Skip, to_matrix
from bidsconn.stats.consensus import consensus
from bidsconn.stats.spatial import relabellings
from bidsconn_plugins.lasso import Options
from bidsconn_plugins.lasso.outcome import Outcome, combine
from bidsconn_plugins.lasso.results import describe
from bidsconn_plugins.lasso.samples import personal, pooled
from bidsconn_plugins.lasso.variants import fit_variants


def run(cohort: Cohort, options: Options, context: Context) -> Result:
    """Fit every variant, pooled over people or for each alone."""
    regions, sc = cohort.regions, cohort.sc.edges
    if len(regions) < 3:
        raise Skip(f"it needs 3 regions, and there are {len(regions)}")
    drawn = relabellings(regions, options.permutations, context.rng("lasso", "relabellings"))
    labels = np.vstack([np.arange(len(regions)), drawn])
    everyone = consensus(sc, [np.arange(len(cohort))]) if options.per_person else None

    def fit(person: int | None) -> Outcome:
        if person is None:
            sample = pooled(
                cohort, options.test_share, options.folds, context.rng("lasso", "split")
            )
            shared = consensus(sc, [sample.trained], options.prevalence, options.density)
        else:
            sample = personal(cohort, person, options.test_share, options.folds)
            shared = consensus(sc[person : person + 1], [np.arange(1)], 1, options.density)
        frequency = to_matrix((everyone or shared).frequency[0])
        return fit_variants(sample, shared, frequency, regions.distances, labels, options, context)

    outcome = combine(map(fit, range(len(cohort)) if options.per_person else [None]))
    if not outcome.regional["degree"].any():
        raise Skip("no structural edge is common enough", "Check SC, or lower lasso.prevalence.")
    return describe(outcome, cohort, options)
