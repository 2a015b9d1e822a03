"""The coupling analysis: gathers a cohort's arrays, and assembles the result."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bidsconn import (
    Cohort,
    Context,
    Feature,
    Figure,
    Result,
    Skip,
    deferred,
    measure_title,
    to_matrix,
)
from bidsconn.stats import significant
from bidsconn.stats.wiring import own_wiring
from bidsconn_plugins.coupling import Options, captions, report
from bidsconn_plugins.coupling.across import LEAST_DOF, AcrossCoupling, coupling_across_people
from bidsconn_plugins.coupling.within import WithinCoupling, coupling_within_people

FEATURES = {
    "edge_r": "Correlation of SC with FC over structural edges",
    "roi_r": "Correlation of SC strength with FC strength over regions",
    "edge_r_adjusted": "Correlation of SC with FC over structural edges, given distance",
    "roi_r_adjusted": "Correlation of SC strength with FC strength over regions, given degree",
}
MATRIX_CAPTIONS = {
    "rho": "Spearman's correlation of each edge's SC with its FC, across participants",
    "p": "The uncorrected p-value of each edge's test across participants",
    "q": "The q-value (false discovery rate) of each edge's test across participants",
}


def run(cohort: Cohort, options: Options, context: Context) -> Result:
    """Measure coupling within people and, where there are enough, across them."""
    if len(cohort.regions) < 4:
        raise Skip(f"it needs 4 regions, and there are {len(cohort.regions)}")
    within = coupling_within_people(
        cohort.fc.edges,
        cohort.sc.edges,
        regions=cohort.regions,
        design=cohort.design,
        surrogates=options.surrogates,
        min_edges=options.min_edges,
        context=context,
    )
    if all(np.isnan(test.value) for test in within.tests.values()):
        raise Skip("nobody's SC and FC both vary over edges or regions", "Check the matrices.")
    across = None
    if cohort.design.dof >= LEAST_DOF:
        across = coupling_across_people(
            cohort.fc.edges,
            cohort.sc.edges,
            design=cohort.design,
            permutations=options.permutations,
            edge_test=options.edge_test,
            edge_presence=options.edge_presence,
            wiring=own_wiring(cohort, context),
            context=context,
        )

    features = {"regional": Feature("regional", within.regional, "Regional coupling of SC with FC")}
    for name, description in FEATURES.items():
        features[name] = Feature("scalar", within.people[name], description)
    matrices = {}
    if across and across.has_edges:
        by_edge = {"rho": across.edge_rho, "p": across.edge_p, "q": across.edge_q}
        matrices = {name: to_matrix(edges, np.nan) for name, edges in by_edge.items()}
    return Result(
        summary=report.summary(within, across),
        tables=report.tables(cohort, within, across, options),
        matrices=matrices,
        matrix_captions={name: MATRIX_CAPTIONS[name] for name in matrices},
        figures=list(_figures(cohort, within, across, options)),
        findings=list(report.findings(cohort, within, across)),
        features=features,
        methods=report.methods(cohort, options, across),
        references=report.REFERENCES,
        notes=list(report.notes(cohort, within, across)),
    )


def _figures(
    cohort: Cohort, within: WithinCoupling, across: AcrossCoupling | None, options: Options
) -> Iterator[Figure]:
    def figure(name: str, caption: str, *arguments: object) -> Figure:
        draw = deferred(f"{__package__}.figures:draw_{name}", cohort.regions, *arguments)
        return Figure(name, caption, draw)

    yield figure("within", captions.within(within), within)
    if across and not np.isnan(across.test.value):
        yield figure("regions", captions.regions(across), across)
    if across and significant(across.edge_q).any():
        yield figure("edges", captions.edges(cohort.regions), across, options.top_edges)
    person = _median_person(within)
    titles = measure_title(cohort.sc_measure), measure_title(cohort.fc_measure)
    example = cohort.sc.edges[person], cohort.fc.edges[person]
    yield figure("weights", captions.WEIGHTS, *example, *titles)


def _median_person(within: WithinCoupling) -> int:
    """The person whose coupling is the median, and so not a flattering example."""
    name = "roi_r" if np.isnan(within.tests["edge_r"].value) else "edge_r"
    values = within.people[name]
    n_defined = np.isfinite(values).sum()
    return int(np.argsort(values)[n_defined // 2])
