"""Turns the measurements into a result."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from bidsconn import (
    ALPHA,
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
from bidsconn.stats import PermutationTest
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
    if all(test.p is None for test in within.tests.values()):
        raise Skip("nobody's SC and FC both vary over edges or regions", "Check the matrices.")
    across = measure_across(cohort, options, context) if cohort.design.dof >= LEAST_DOF else None
    untested = PermutationTest(np.nan, np.empty(0), None)
    tests = within.tests | {"across_roi_r": across.test if across else untested}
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
        findings=[
            Finding(
                label,
                test.value,
                test.null,
                test.p,
                "dependence",
                detail,
                across_people=name == "across_roi_r",
            )
            for name, (label, detail) in prose.findings(summary).items()
            if (test := tests[name]).p is not None
        ],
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
    if across and summary["edges_tested"]:
        result.tables["edges"] = tables.edges_table(cohort, across, options.top_edges)
        values = {"rho": across.edge_rho, "p": across.edge_p, "q": across.edge_q}
        result.matrices = {name: to_matrix(edges, np.nan) for name, edges in values.items()}
    return result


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
        summary[f"{name}_significant"] = int((q < ALPHA).sum()) if tested else None
    return summary


def _figures(
    cohort: Cohort, within: Within, across: Across | None, options: Options
) -> Iterator[Figure]:
    # The person shown is the one whose coupling is the median, and so not a flattering choice.
    values = within.people["edge_r" if within.tests["edge_r"].p is not None else "roi_r"]
    person = int(np.argsort(values)[(~np.isnan(values)).sum() // 2])
    example = cohort.ids[person], cohort.sc.edges[person], cohort.fc.edges[person]
    arguments: dict[str, tuple[Any, ...]] = {
        "within": (within,),
        "weights": example,
        "scatter": (*example, cohort.regions),
        "rankcoupling": (cohort.regions, within),
    }
    if across and across.test.p is not None:
        arguments["regions"] = cohort.regions, across
    if across and not np.isnan(across.edge_p).all():
        arguments["edges"] = cohort.regions, across, options.top_edges
    for name, given in arguments.items():
        yield Figure(name, prose.CAPTIONS[name], deferred(f"{_FIGURES}:draw_{name}", *given))
