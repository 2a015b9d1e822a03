"""The ``deconvolution`` analysis: recovery of measured SC, and a comparison of groups."""

from __future__ import annotations

from functools import partial

import numpy as np

from bidsconn import Cohort, Context, Regions, Result, Skip, UsageError
from bidsconn.stats.references import LI_MATEOS
from bidsconn_plugins.deconvolution import Options, comparison, networks, recovery
from bidsconn_plugins.deconvolution.filters import invert_filter
from bidsconn_plugins.deconvolution.pooling import Pool

LEAST_REGIONS = 5


def run(cohort: Cohort, options: Options, context: Context) -> Result:
    """Run each part on the people who allow it."""
    for measure in (options.measure, *options.baselines):
        if cohort.modality(measure) != "fmri":
            raise UsageError(f"deconvolution takes measures of fMRI, and '{measure}' is not one")
    if len(cohort.regions) < LEAST_REGIONS:
        raise Skip(f"it needs {LEAST_REGIONS} regions, and there are {len(cohort.regions)}")
    result, has_prior = networks.describe(cohort, options, context), _has_prior(cohort)
    result.methods = f"{_describe_measure(cohort.regions, has_prior)} {result.methods}"
    result.references = [LI_MATEOS]
    overview, result.figures = result.figures, []
    pools: dict[object, Pool] = {}

    def pool_of(people: Cohort) -> Pool:
        key = people.ids, people.regions.names
        pools[key] = pools.get(key) or Pool.of(people, context)
        return pools[key]

    recover = partial(recovery.recover, has_prior=has_prior)
    for need, absence, part, keys in (
        ("sc", "Recovery of SC was not scored", recover, recovery.KEYS),
        ("groups", "Groups were not compared", comparison.compare, comparison.KEYS),
    ):
        try:
            people = cohort.having(need)
            _add(result, part(people, pool_of(people), options, context), people, cohort)
        except Skip as skip:
            result.summary |= dict.fromkeys(keys)
            result.notes.append(f"{absence}: {skip}")
    result.figures = result.figures or overview
    if has_prior and options.measure == "deconvolved":
        result.notes.append(
            "Inferred networks are weighted by a spatial prior that is the same for everyone, so "
            "their hubs partly reflect the atlas. Set deconvolved.prior=false to leave it out."
        )
    _check_filter(result, pool_of(cohort))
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
            "The fitted diffusion filter does not explain the mean correlation: undoing it leaves "
            f"negative edges {fit.misfit:.1f} times as large as sampling explains. Read inferred "
            "networks as approximations to SC. The tests do not rely on the fit."
        )


def _has_prior(cohort: Cohort) -> bool:
    """Whether the user's options and the atlas put a prior on ``deconvolved``."""
    without = cohort[0].matrix("deconvolved", prior=False)
    return not np.allclose(cohort[0].matrix("deconvolved"), without, rtol=1e-3, atol=1e-6)


def _describe_measure(regions: Regions, has_prior: bool) -> str:
    known = {"distance": regions.distances, "hemisphere": regions.hemispheres}
    prior = " and ".join(name for name, values in known.items() if values is not None)
    return (
        "Structural networks were inferred from fMRI by network deconvolution (after Li and Mateos "
        "2019). For the measure 'deconvolved', a Box-Cox graph filter and the regions' scales were "
        "fitted to the correlation matrix and undone, and edges were shrunk by empirical Bayes "
        "and, where noisy, towards the product of their regions' strengths."
        + f" They were then weighted by a prior on {prior}."
        * has_prior
    )
