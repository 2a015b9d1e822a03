"""The tables of the analysis."""

from __future__ import annotations

import numpy as np

from bidsconn import Cohort, Table, edge_indices
from bidsconn.stats import PermutationTest
from bidsconn_plugins.coupling.correlation import mean, sd
from bidsconn_plugins.coupling.measurements import Across, Within

_GATED = "or the p-value of own wiring if that is larger"

MEANINGS = {
    "edge_r": "Correlation of SC with FC over structural edges",
    "edge_r_adjusted": "Correlation over structural edges, without the trends with distance",
    "edge_r_mismatched": "Correlation of SC with other people's FC over structural edges",
    "edge_r_distance": "Correlation of SC with closeness (minus distance) over structural edges",
    "roi_r": "Correlation of SC(ROI) with FC(ROI) over regions",
    "roi_r_adjusted": "Correlation over regions, with degree partialled out",
    "roi_r_left": "Correlation over the regions of the left hemisphere",
    "roi_r_right": "Correlation over the regions of the right hemisphere",
    "across_roi_r": "Correlation of SC(ROI) with FC(ROI) across people, mean over regions",
}


def statistics_table(tests: dict[str, PermutationTest], spreads: dict[str, float]) -> Table:
    """Every test beside its null."""
    rows = [
        (name, test.value, spreads[name], test.null, test.p, MEANINGS[name])
        for name, test in tests.items()
        if not np.isnan(test.value)
    ]
    columns = {
        "statistic": "Its key in the summary",
        "value": "Mean over people; for across_roi_r, over regions",
        "sd": "Standard deviation over the same",
        "null": "Mean by chance",
        "p": "One-sided permutation p-value",
        "meaning": "What is correlated",
    }
    return Table(rows, columns, "Each correlation beside its chance level.")


def people_table(cohort: Cohort, within: Within) -> Table:
    """Each person's correlations."""
    columns = {"participant_id": "Participant"} | {name: MEANINGS[name] for name in within.people}
    return Table({"participant_id": cohort.ids, **within.people}, columns, "Coupling per person.")


def regions_table(cohort: Cohort, within: Within, across: Across | None) -> Table:
    """Each region's rank coupling, and its correlation across people."""
    entries = {
        "degree": (within.degree, "Structural edges, mean over people"),
        "people": ((~np.isnan(within.regional)).sum(axis=0), "People with a rank coupling here"),
        "rank_coupling": (
            mean(within.regional),
            "Spearman correlation of SC with FC over the region's edges, mean over people",
        ),
        "rank_coupling_sd": (sd(within.regional), "Its standard deviation over people"),
        "rank_coupling_null": (within.regional_null, "Its mean by distance alone"),
    }
    if across is not None:
        entries |= {
            "across_r": (across.region_r, "Correlation of SC(ROI) with FC(ROI) across people"),
            "across_r_null": (across.region_null, "Its mean with FC permuted among people"),
            "p": (across.region_p, "Its one-sided p-value, uncorrected"),
            "q": (across.region_q, f"The false discovery rate over regions, {_GATED}"),
        }
    return Table(
        {"region": cohort.regions.names} | {name: entry[0] for name, entry in entries.items()},
        {"region": "Region"} | {name: entry[1] for name, entry in entries.items()},
        "Coupling per region.",
        maps=tuple(name for name in ("rank_coupling", "across_r") if name in entries),
    )


def edges_table(cohort: Cohort, across: Across, count: int) -> Table:
    """The edges with the smallest p-values."""
    top, names = across.top_edges(count), np.array(cohort.regions.names)
    first, second = edge_indices(len(names))
    columns = {
        "first": "One region of the edge",
        "second": "The other",
        "rho": "Spearman correlation of SC with FC across people",
        "p": "P-value of the edge test, uncorrected",
        "q": f"The false discovery rate over all tested edges, {_GATED}",
    }
    values = names[first], names[second], across.edge_rho, across.edge_p, across.edge_q
    data = {name: column[top] for name, column in zip(columns, values, strict=True)}
    return Table(data, columns, "The edges with the smallest p-values, significant or not.")
