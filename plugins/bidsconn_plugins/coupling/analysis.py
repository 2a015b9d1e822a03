"""Turns the measurements into a result."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bidsconn import (
    SMALL_R,
    Cohort,
    Context,
    Feature,
    Figure,
    Finding,
    Result,
    Skip,
    deferred,
    to_matrix,
)
from bidsconn.stats import PermutationTest, significant
from bidsconn.stats.geometry import why_untestable
from bidsconn.stats.spatial import HUBS
from bidsconn_plugins.coupling import Options, prose, tables
from bidsconn_plugins.coupling.correlation import mean, sd
from bidsconn_plugins.coupling.measurements import (
    Across,
    Within,
    measure_across,
    measure_within,
)

LEAST_DOF = 4
# The summary has these p-values alone. Those of their variants are in the table of statistics.
HEADLINES = ("edge_r", "roi_r", "across_roi_r")
_FIGURES = f"{__package__}.figures"


def run(cohort: Cohort, options: Options, context: Context) -> Result:
    """Measure coupling within people and, where there are enough, across them."""
    if len(cohort.regions) < 4:
        raise Skip(f"it needs 4 regions, and there are {len(cohort.regions)}")
    within = measure_within(cohort, options, context)
    if all(np.isnan(test.value) for test in within.tests.values()):
        raise Skip("nobody's SC and FC both vary over edges or regions", "Check the matrices.")
    across = measure_across(cohort, options, context) if cohort.design.dof >= LEAST_DOF else None
    findings = _findings(cohort, within, across)
    tests = within.tests | {"across_roi_r": PermutationTest.untested()}
    if across and "across_roi_r" in findings:
        across = replace(across, test=replace(across.test, p=findings["across_roi_r"].p))
        tests["across_roi_r"] = across.test
    spreads = {name: float(sd(values)) for name, values in within.people.items()}
    spreads["across_roi_r"] = float(sd(across.region_r)) if across else np.nan
    summary = _summary(tests, spreads, within, across)
    result = Result(
        summary,
        {
            "statistics": tables.statistics_table(tests, spreads),
            "regions": tables.regions_table(cohort, within, across),
            "participants": tables.people_table(cohort, within),
        },
        figures=list(_figures(cohort, within, across, options)),
        findings=list(findings.values()),
        features={
            "regional": Feature("regional", within.regional, "Rank coupling of SC with FC"),
            **{
                name: Feature("scalar", within.people[name], tables.MEANINGS[name])
                for name in ("edge_r", "roi_r", "edge_r_adjusted", "roi_r_adjusted")
            },
        },
        methods=prose.methods(cohort, options, across is not None),
        references=prose.REFERENCES,
        notes=list(prose.notes(cohort, within, across)),
    )
    if across and not np.isnan(across.edge_p).all():
        result.tables["edges"] = tables.edges_table(cohort, across, options.top_edges)
        values = {"rho": across.edge_rho, "p": across.edge_p, "q": across.edge_q}
        result.matrices = {name: to_matrix(edges, np.nan) for name, edges in values.items()}
    return result


def _findings(cohort: Cohort, within: Within, across: Across | None) -> dict[str, Finding]:
    """The headline statistics that are defined."""

    def finding(name: str, test: PermutationTest, detail: str, **more: Any) -> Finding:
        values = prose.LABELS[name], test.value, test.null, test.p
        return Finding(*values, "dependence", detail, small_below=SMALL_R, **more)

    findings = {
        name: finding(
            name,
            within.tests[name],
            detail,
            untestable=why_untestable(cohort.regions),
            alternative=HUBS if name in within.resting_on_hubs else "",
        )
        for name, detail in prose.within_details(within).items()
        if not np.isnan(within.tests[name].value)
    }
    if across and across.test.p is not None:
        raw = finding("across_roi_r", across.test, prose.discoveries(across), across_people=True)
        findings["across_roi_r"] = across.wiring.qualify(raw)
    return findings


def _summary(
    tests: dict[str, PermutationTest],
    spreads: dict[str, float],
    within: Within,
    across: Across | None,
) -> dict[str, Any]:
    summary: dict[str, Any] = {}
    for name, test in tests.items():
        summary |= {name: test.value, f"{name}_sd": spreads[name], f"{name}_null": test.null}
        if name in HEADLINES:
            summary[f"{name}_p"] = test.p
    for name in ("edge_r_mismatched", "edge_r_distance"):
        summary[name] = float(mean(within.people[name]))
    summary["rank_coupling"] = float(mean(mean(within.regional)))
    summary["rank_coupling_null"] = float(mean(within.regional_null))
    rates = (across.edge_q, across.region_q) if across else (np.empty(0), np.empty(0))
    for name, q in zip(("edges", "regions"), rates, strict=True):
        tested = summary[f"{name}_tested"] = int((~np.isnan(q)).sum())
        summary[f"{name}_significant"] = int(significant(q).sum()) if tested else None
    return summary | (across.wiring.summary if across else {})


def _figures(
    cohort: Cohort, within: Within, across: Across | None, options: Options
) -> Iterator[Figure]:
    # The person shown is the one whose coupling is the median, and so not a flattering choice.
    values = within.people["roi_r" if np.isnan(within.tests["edge_r"].value) else "edge_r"]
    person = int(np.argsort(values)[(~np.isnan(values)).sum() // 2])
    example = cohort.ids[person], cohort.sc.edges[person], cohort.fc.edges[person]
    arguments: dict[str, tuple[Any, ...]] = {
        "within": (within,),
        "weights": example,
        "scatter": (*example, cohort.regions),
        "rankcoupling": (cohort.regions, within),
    }
    if across and not np.isnan(across.test.value):
        arguments["regions"] = cohort.regions, across
    if across and not np.isnan(across.edge_p).all():
        arguments["edges"] = cohort.regions, across, options.top_edges
    for name, given in arguments.items():
        yield Figure(name, prose.CAPTIONS[name], deferred(f"{_FIGURES}:draw_{name}", *given))
