"""The ``deconvolution`` analysis: recovery of measured SC, and a comparison of groups."""

from __future__ import annotations

import numpy as np

from bidsconn import Cohort, Context, Feature, Regions, Result, Skip, UsageError
from bidsconn.stats.graph import METRICS, node_metrics
from bidsconn_plugins.deconvolution import Options, comparison, recovery
from bidsconn_plugins.deconvolution.filters import invert_filter
from bidsconn_plugins.deconvolution.pooling import Pool
from bidsconn_plugins.deconvolution.references import REFERENCES

LEAST_REGIONS = 5
_PARTS = (
    ("sc", "Recovery of SC was not scored", recovery.recover, recovery.KEYS),
    ("groups", "Groups were not compared", comparison.compare, comparison.KEYS),
)


def run(cohort: Cohort, options: Options, context: Context) -> Result:
    """Run each part on the people who allow it."""
    for measure in (options.measure, *options.baselines):
        if cohort.modality(measure) != "fmri":
            raise UsageError(f"deconvolution takes measures of fMRI, and '{measure}' is not one")
    if len(cohort.regions) < LEAST_REGIONS:
        raise Skip(f"it needs {LEAST_REGIONS} regions, and there are {len(cohort.regions)}")
    result, reasons = Result(references=list(REFERENCES)), []
    pools: dict[object, Pool] = {}

    def pool_of(people: Cohort) -> Pool:
        key = people.ids, people.regions.names
        pools[key] = pools.get(key) or Pool.of(people, context)
        return pools[key]

    for need, absence, part, keys in _PARTS:
        try:
            people = cohort.having(need)
            _add(result, part(people, pool_of(people), options, context), people, cohort)
        except Skip as skip:
            result.summary |= dict.fromkeys(keys)
            result.notes.append(f"{absence}: {skip}")
            reasons.append(skip.cause)
    if len(reasons) == len(_PARTS):
        raise Skip("; ".join(reasons), "For each person's network, use --measures deconvolved.")
    _check_filter(result, pool_of(cohort))
    result.features = _features(cohort, options, context)
    result.methods = _describe_measure(cohort) + result.methods
    return result


def _add(result: Result, part: Result, source: Cohort, cohort: Cohort) -> None:
    result.summary |= part.summary
    result.tables |= part.tables
    for name, matrix in part.matrices.items():
        result.matrices[name] = _over(cohort.regions, matrix, source.regions)
    result.figures += part.figures
    result.findings += part.findings
    result.notes += part.notes
    result.methods += f" {part.methods}"


def _over(regions: Regions, matrix: np.ndarray, source: Regions) -> np.ndarray:
    """A matrix over other regions, NaN where it has none: a part may keep fewer, or more."""
    shared = np.isin(source.names, regions.names)
    names = np.array(source.names)[shared].tolist()
    return regions.align(matrix[np.ix_(shared, shared)], names, square=True)


def _check_filter(result: Result, pool: Pool) -> None:
    fit = invert_filter(pool.covariance(pool.mean())["correlation"], pool.dof(len(pool.dofs)))
    result.summary |= {"filter_power": fit.power, "filter_misfit": fit.misfit}
    # Where the model holds, the misfit is within a tenth of 1, give or take its sampling error.
    if fit.misfit > 1.1 + 3 / np.sqrt(len(fit.edges)):
        result.notes.append(
            "No monotone diffusion filter fits the mean correlation: undoing the best one leaves "
            f"negative edges {fit.misfit:.1f} times as large as sampling explains. Read inferred "
            "networks as approximations to SC. The tests do not rely on the fit."
        )


def _features(cohort: Cohort, options: Options, context: Context) -> dict[str, Feature]:
    networks = cohort.matrices(options.measure)

    def measure(person: int) -> np.ndarray:
        (graph,) = comparison.graphs_of([networks[person]], options.density)
        return node_metrics(graph, weighted=options.weighted)

    values = np.stack(context.map(measure, range(len(cohort)), threads=True), axis=1)
    about = f"in the strongest {options.density:.0%} of the '{options.measure}' network"
    return {
        metric: Feature("regional", metrics, f"{metric.replace('_', ' ').capitalize()} {about}")
        for metric, metrics in zip(METRICS, values, strict=True)
    }


def _describe_measure(cohort: Cohort) -> str:
    person = cohort[0]
    without_prior = person.matrix("deconvolved", prior=False)
    has_prior = not np.allclose(person.matrix("deconvolved"), without_prior)
    known = {"distance": cohort.regions.distances, "hemisphere": cohort.regions.hemispheres}
    prior = " and ".join(name for name, values in known.items() if values is not None)
    return (
        "Structural networks were inferred from fMRI by network deconvolution (after Li and Mateos "
        "2019). For the measure 'deconvolved', a Box-Cox graph filter and the regions' scales were "
        "fitted to the correlation matrix and undone, and edges were shrunk by empirical Bayes"
        + f" and weighted by a prior on {prior}" * has_prior
        + "."
    )
