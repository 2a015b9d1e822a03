"""The ``deconvolution`` analysis: graph metrics, recovery of SC, and a comparison of groups."""

from __future__ import annotations

import numpy as np

from bidsconn import Cohort, Context, Participant, Regions, Result, Skip, UsageError
from bidsconn.stats import Design, pearson
from bidsconn.stats.graph import METRICS
from bidsconn_plugins.deconvolution import Options, report
from bidsconn_plugins.deconvolution.comparison import (
    Lobes,
    compare_groups,
    graph_statistics,
    thresholded,
)
from bidsconn_plugins.deconvolution.inversion import invert_filter
from bidsconn_plugins.deconvolution.pooling import Pool
from bidsconn_plugins.deconvolution.recovery import score_recovery
from bidsconn_plugins.deconvolution.refit import least_dof

LEAST_REGIONS = 5
LEAST_PER_GROUP = 3
# Past this many regions, inferring both groups' networks in every permutation takes minutes.
MOST_REGIONS_BY_GROUP = 200
# The correlation of the groups with their amounts of data, past which people's cannot be adjusted.
CONFOUNDED = 0.7


def run(cohort: Cohort, options: Options, context: Context) -> Result:
    """Run each part on the people who allow it."""
    for measure in (options.measure, *options.baselines):
        if cohort.modality(measure) != "fmri":
            raise UsageError(f"deconvolution takes measures of fMRI, and '{measure}' is not one")
    if len(cohort.regions) < LEAST_REGIONS:
        raise Skip(f"it needs {LEAST_REGIONS} regions, and there are {len(cohort.regions)}")
    graphs = _Graphs(options, context)
    result = _describe(cohort, graphs, options)
    has_prior = _is_changed_by("prior", cohort[0])
    overview = result.figures, result.findings  # shown only if neither part below runs
    result.figures, result.findings = [], []
    pools: dict[object, Pool] = {}

    def pool_of(people: Cohort) -> Pool:
        key = people.ids, people.regions.names
        if key not in pools:
            pools[key] = _pool(people, context)
        return pools[key]

    try:
        people = cohort.having("sc")
        _add(result, _recover(people, pool_of(people), has_prior, options, context))
    except Skip as skip:
        result.summary |= dict.fromkeys(("sc_r", "sc_auc", "sc_p"))
        result.notes.append(f"Recovery of SC was not scored: {skip}")
    try:
        people = cohort.having("groups")
        part = _compare(people, pool_of(people), graphs, has_prior, options, context)
        for name, matrix in part.matrices.items():
            result.matrices[name] = _reindexed(matrix, people.regions, cohort.regions)
        _add(result, part)
    except Skip as skip:
        result.summary |= dict.fromkeys(("combos_significant", "combos_p"))
        result.notes.append(f"Groups were not compared: {skip}")
    if not result.findings:
        result.figures, result.findings = overview

    if has_prior and options.measure == "deconvolved":
        result.notes.append(report.PRIOR_NOTE)
    pool = pool_of(cohort)
    has_refit = any(
        _is_changed_by("refit", cohort[row])
        for row in np.flatnonzero(pool.dofs > least_dof(len(cohort.regions))).tolist()
    )
    inference, result.references = report.measure_methods(
        cohort.regions, options.measure, has_prior, has_refit
    )
    result.methods = f"{inference} {result.methods}"
    fit = invert_filter(pool.correlation, pool.dof(len(pool)))
    result.summary |= {"filter_power": fit.power, "filter_misfit": fit.misfit}
    result.notes += report.misfit_notes(fit.misfit, pool.correlations.shape[1])
    return result


class _Graphs:
    """The `graph_statistics` of networks. Each person's are computed once for the same regions."""

    def __init__(self, options: Options, context: Context) -> None:
        self._options, self._context = options, context
        self._known: dict[tuple[str, ...], dict[str, np.ndarray]] = {}

    def of(self, network: np.ndarray, lobes: Lobes) -> np.ndarray:
        (graph,) = thresholded([network], self._options.density)
        return graph_statistics(graph, lobes, weighted=self._options.weighted)

    def of_people(self, cohort: Cohort) -> np.ndarray:
        known = self._known.setdefault(cohort.regions.names, {})
        if new := {person: row for row, person in enumerate(cohort.ids) if person not in known}:
            networks, lobes = cohort.matrices(self._options.measure), Lobes(cohort.regions)
            rows = self._context.map(
                lambda row: self.of(networks[row], lobes), new.values(), "metrics", threads=True
            )
            known.update(zip(new, rows, strict=True))
        return np.array([known[person] for person in cohort.ids])


def _describe(cohort: Cohort, graphs: _Graphs, options: Options) -> Result:
    """Take the graph metrics of each person's network and of their mean. Nothing is tested."""
    mean, size = cohort.matrices(options.measure).mean(), len(cohort.regions)
    of_mean, of_people = (
        rows[..., : len(METRICS) * size].reshape(*rows.shape[:-1], -1, size)
        for rows in (graphs.of(mean, Lobes(cohort.regions)), graphs.of_people(cohort))
    )
    return report.networks(mean, of_mean, of_people.swapaxes(0, 1), cohort.regions, options)


def _recover(
    cohort: Cohort, pool: Pool, has_prior: bool, options: Options, context: Context
) -> Result:
    sc = cohort.sc
    baselines = {name: cohort.matrices(name).edges for name in options.baselines}
    inferred = cohort.matrices("deconvolved")
    found = score_recovery(
        inferred.edges,
        sc.edges,
        pool,
        cohort.regions,
        has_prior=has_prior,
        is_pooled=options.pool,
        baselines=baselines,
        permutations=options.permutations,
        context=context,
    )
    return report.recovery(found, inferred.mean(), cohort, options)


def _compare(
    cohort: Cohort, pool: Pool, graphs: _Graphs, has_prior: bool, options: Options, context: Context
) -> Result:
    groups = cohort.groups
    smaller = np.bincount(groups.labels, minlength=2).min()
    if smaller < LEAST_PER_GROUP:
        raise Skip(f"each group needs {LEAST_PER_GROUP} people, and one has {smaller}")
    design = cohort.design_for(groups.column)
    by_person = _is_by_person(groups.labels, pool, design, options)
    if by_person:
        design = design.with_named({"the effective number of volumes": np.log(pool.dofs)})
    solve = cohort.solver(options.measure)

    def infer(covariance: np.ndarray, dof: float) -> np.ndarray:
        return solve({"covariance": covariance, "dof": dof})

    found = compare_groups(
        pool.correlations,
        groups.labels,
        pool.dofs,
        variances=pool.variances,
        regions=cohort.regions,
        prior=has_prior,
        design=design,
        # The default spares the refit, which costs a hundred times the rest in every permutation.
        infer=None if options.measure == "deconvolved" else infer,
        of_people=graphs.of_people(cohort) if by_person else None,
        density=options.density,
        weighted=options.weighted,
        permutations=options.permutations,
        stop_early=options.stop_early,
        context=context,
    )
    if found.tests.overall.p is None:
        raise Skip("no graph metric changes under permutation", "Lower deconvolution.density.")
    return report.comparison(found, groups, cohort.regions, design, options)


def _is_by_person(labels: np.ndarray, pool: Pool, design: Design, options: Options) -> bool:
    """Whether to test people's own networks, which depend on the amount of data behind each."""
    is_large = pool.variances.shape[1] > MOST_REGIONS_BY_GROUP
    if options.compare == "groups" or (options.compare == "auto" and not is_large):
        return False
    is_confounded = (
        abs(pearson(*design.residualize(np.c_[labels, np.log(pool.dofs)]).T)) > CONFOUNDED
    )
    if is_confounded and options.compare == "people":
        raise Skip(
            "the groups differ so much in their amounts of data that people's networks must too",
            "Set deconvolution.compare=groups.",
        )
    return not is_confounded


def _pool(cohort: Cohort, context: Context) -> Pool:
    """Unless everyone has series, and so variances, all are taken as standardised."""
    try:
        has_variances = cohort.having("series").ids == cohort.ids
    except Skip:
        has_variances = False

    def moments(row: int) -> tuple[np.ndarray, float]:
        participant = cohort[row]  # who keeps their series, so is made only in their turn
        if not has_variances:
            return np.ones(len(cohort.regions)), participant.dof
        return participant.covariance.diagonal().copy(), participant.dof

    variances, dofs = zip(*context.map(moments, range(len(cohort)), "variances"), strict=True)
    return Pool(cohort.matrices("pearsoncorrelation").edges, np.array(variances), np.array(dofs))


def _is_changed_by(option: str, person: Participant) -> bool:
    """Whether, with the user's options and data, a step of ``deconvolved`` has any effect."""
    without = person.matrix("deconvolved", **{option: False})
    return not np.allclose(person.matrix("deconvolved"), without, rtol=1e-3, atol=1e-6)


def _add(result: Result, part: Result) -> None:
    """Add all of a part but its matrices, which may be over other regions."""
    result.summary |= part.summary
    result.tables |= part.tables
    result.figures += part.figures
    result.findings += part.findings
    result.notes += part.notes
    result.matrix_captions = {**result.matrix_captions, **part.matrix_captions}
    result.methods += f" {part.methods}"


def _reindexed(matrix: np.ndarray, source: Regions, target: Regions) -> np.ndarray:
    """A matrix over other regions, NaN where it has none: a part may keep fewer, or more."""
    shared = np.isin(source.names, target.names)
    names = np.array(source.names)[shared].tolist()
    return target.align(matrix[np.ix_(shared, shared)], names, square=True)
