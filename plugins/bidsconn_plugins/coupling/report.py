"""What the coupling analysis reports: its summary, tables, findings, methods and notes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from bidsconn import SMALL_R, Cohort, Finding, Table, edge_indices, measure_title
from bidsconn.stats import PermutationTest, defined_mean, significant, spatial, wiring
from bidsconn.stats.geometry import why_untestable
from bidsconn.stats.matching import describe
from bidsconn.stats.means import mean_interval
from bidsconn.stats.references import REDDI
from bidsconn_plugins.coupling import Options
from bidsconn_plugins.coupling.across import AcrossCoupling
from bidsconn_plugins.coupling.overview import statement
from bidsconn_plugins.coupling.within import BASELINES, STATISTICS, WithinCoupling

# The summary has these p-values alone. Those of their variants are in the table of statistics.
HEADLINES = {
    "edge_r": "Correlation of SC with FC over edges, within participants",
    "roi_r": "Correlation of SC and FC strengths over regions, within participants",
    "across_roi_r": "Correlation of regions' SC and FC strengths, across participants",
}
_SUBJECTS = {
    "edge_r": "Within participants, the SC and FC of structural edges",
    "roi_r": "Within participants, regions' SC strength and FC strength",
    "across_roi_r": "Across participants, a region's SC strength and FC strength",
}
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
EDGE_TESTS = {
    "spearman": "Spearman's correlation (two-sided)",
    "hsic": "HSIC with Gaussian kernels on ranks",
    "mi": "the mutual information of binned ranks",
}
_GATED = "or the p-value of individual-specific coupling if that is larger"
REFERENCES = [
    REDDI,
    """@article{baum2020,
  author = {Baum, Graham L. and Cui, Z. and Roalf, D. R. and Ciric, R. and Betzel, R. F. and
            Larsen, B. and others},
  title = {Development of structure-function coupling in human brain networks during youth},
  journal = {Proceedings of the National Academy of Sciences},
  volume = {117},
  number = {1},
  pages = {771--778},
  year = {2020},
  doi = {10.1073/pnas.1912034117}
}""",
]


def summary(within: WithinCoupling, across: AcrossCoupling | None) -> dict[str, Any]:
    """The headline numbers."""
    values: dict[str, Any] = {}
    for name, test, sd in _statistics(within, across):
        values |= {name: test.value, f"{name}_sd": sd, f"{name}_null": test.null}
        if name in HEADLINES:
            values[f"{name}_p"] = test.p
    for name in BASELINES:
        values[name] = float(defined_mean(within.people[name], 0))
    values["rank_coupling"] = float(defined_mean(defined_mean(within.regional, 0), 0))
    values["rank_coupling_null"] = float(defined_mean(within.regional_null, 0))
    if across is None:
        for name in ("edges", "regions"):
            values |= {f"{name}_tested": 0, f"{name}_significant": None}
        return values
    for name, q in (("edges", across.edge_q), ("regions", across.region_q)):
        tested = int(np.isfinite(q).sum())
        values[f"{name}_tested"] = tested
        values[f"{name}_significant"] = int(significant(q).sum()) if tested else None
    return values | across.wiring.summary


def _statistics(
    within: WithinCoupling, across: AcrossCoupling | None
) -> Iterator[tuple[str, PermutationTest, float]]:
    """Each mean's name and test, and the standard deviation of what it averages."""
    for name in STATISTICS:
        yield name, within.tests[name], float(_defined_sd(within.people[name]))
    if across is None:
        yield "across_roi_r", PermutationTest.untested(), np.nan
    else:
        yield "across_roi_r", across.test, float(_defined_sd(across.region_r))


def _defined_sd(values: np.ndarray) -> np.ndarray:
    """The sample standard deviation over the first axis. Unlike `numpy.nanstd`, it never warns."""
    counts = (~np.isnan(values)).sum(axis=0)
    squares = np.nansum((values - defined_mean(values, 0)) ** 2, axis=0)
    return np.sqrt(squares / np.where(counts > 1, counts - 1, np.nan))


def tables(
    cohort: Cohort, within: WithinCoupling, across: AcrossCoupling | None, options: Options
) -> dict[str, Table]:
    """Every table, by name."""
    made = {
        "statistics": _statistics_table(within, across),
        "regions": _regions_table(cohort, within, across),
        "participants": _people_table(cohort, within),
    }
    if across and across.has_edges:
        made["edges"] = _edges_table(cohort, across, options.top_edges)
    return made


def _statistics_table(within: WithinCoupling, across: AcrossCoupling | None) -> Table:
    """Every test beside its null."""
    rows = [
        (name, test.value, sd, test.null, test.p, MEANINGS[name])
        for name, test, sd in _statistics(within, across)
        if not np.isnan(test.value)
    ]
    columns = {
        "statistic": "Its key in the summary",
        "value": "Mean over participants; for across_roi_r, over regions",
        "sd": "Standard deviation over the same",
        "null": "Mean by chance",
        "p": "One-sided permutation p-value",
        "meaning": "What is correlated",
    }
    return Table(rows, columns, "Each correlation beside its chance level.")


def _regions_table(cohort: Cohort, within: WithinCoupling, across: AcrossCoupling | None) -> Table:
    """Each region's rank coupling, and its correlation across people."""
    entries = {
        "degree": (within.degree, "Structural edges, mean over participants"),
        "people": ((~np.isnan(within.regional)).sum(axis=0), "People with a rank coupling here"),
        "rank_coupling": (
            defined_mean(within.regional, 0),
            "Spearman correlation of SC with FC over the region's edges, mean over participants",
        ),
        "rank_coupling_sd": (
            _defined_sd(within.regional),
            "Its standard deviation over participants",
        ),
        "rank_coupling_null": (within.regional_null, "Its mean by distance alone"),
    }
    if across is not None:
        entries |= {
            "across_r": (
                across.region_r,
                "Correlation of SC strength with FC strength across participants",
            ),
            "across_r_null": (across.region_null, "Its mean with FC permuted among participants"),
            "p": (across.region_p, "Its one-sided p-value, uncorrected"),
            "q": (across.region_q, f"The false discovery rate over regions, {_GATED}"),
        }
    return Table(
        {"region": cohort.regions.names} | {name: data for name, (data, _) in entries.items()},
        {"region": "Region"} | {name: text for name, (_, text) in entries.items()},
        "Each region's coupling, within and across participants.",
        maps=tuple(name for name in ("rank_coupling", "across_r") if name in entries),
    )


def _people_table(cohort: Cohort, within: WithinCoupling) -> Table:
    """Each person's correlations."""
    columns = {"participant_id": "Participant"} | {name: MEANINGS[name] for name in within.people}
    return Table(
        {"participant_id": cohort.ids, **within.people}, columns, "Each participant's coupling."
    )


def _edges_table(cohort: Cohort, across: AcrossCoupling, count: int) -> Table:
    """The edges with the smallest p-values."""
    top = across.top_edges(count)
    names = np.array(cohort.regions.names)
    first, second = edge_indices(len(names))
    columns = {
        "first": "One region of the edge",
        "second": "The other",
        "rho": "Spearman correlation of SC with FC across participants",
        "p": "P-value of the edge test, uncorrected",
        "q": f"The false discovery rate over all tested edges, {_GATED}",
    }
    values = names[first], names[second], across.edge_rho, across.edge_p, across.edge_q
    data = {name: column[top] for name, column in zip(columns, values, strict=True)}
    return Table(data, columns, "The edges with the smallest p-values, significant or not.")


def findings(
    cohort: Cohort, within: WithinCoupling, across: AcrossCoupling | None
) -> Iterator[Finding]:
    """The headline statistics that are defined."""
    families = cohort.design.families
    for name, detail in _within_details(within).items():
        test = within.tests[name]
        if not np.isnan(test.value):
            yield Finding(
                HEADLINES[name],
                test.value,
                test.null,
                test.p,
                topic="dependence",
                detail=detail,
                small_below=SMALL_R,
                untestable=why_untestable(cohort.regions),
                alternative=spatial.HUBS if name in within.resting_on_hubs else "",
                statement=statement(
                    _SUBJECTS[name], test, mean_interval(within.people[name], families)
                ),
                figure="within",
            )
    if across and across.ungated.p is not None:
        finding = Finding(
            HEADLINES["across_roi_r"],
            across.ungated.value,
            across.ungated.null,
            across.ungated.p,
            topic="dependence",
            detail=_discoveries(across),
            small_below=SMALL_R,
            across_people=True,
            statement=statement(_SUBJECTS["across_roi_r"], across.ungated),
            figure="regions",
        )
        yield across.wiring.qualify(finding)


def _within_details(within: WithinCoupling) -> dict[str, str]:
    """What to read beside each headline statistic within people."""

    def say(sentences: dict[str, np.ndarray]) -> str:
        return " ".join(f"{text} {x:z.2f}." for text, x in sentences.items() if np.isfinite(x))

    people = within.people
    over_edges = {
        "The SD over participants is": _defined_sd(people["edge_r"]),
        "Adjusted for distance, r is": defined_mean(people["edge_r_adjusted"], 0),
        "With other participants' FC, it is": defined_mean(people["edge_r_mismatched"], 0),
    }
    over_regions = {"Adjusted for degree, r is": defined_mean(people["roi_r_adjusted"], 0)}
    by_chance = "Both strengths grow with a region's degree, so they correlate even by chance."
    return {"edge_r": say(over_edges), "roi_r": f"{by_chance} {say(over_regions)}".strip()}


def _discoveries(across: AcrossCoupling) -> str:
    """How many regions and edges pass across people."""
    sentences = []
    for name, q in (("regions", across.region_q), ("edges", across.edge_q)):
        tested = np.isfinite(q).sum()
        if tested:
            count = f"{significant(q).sum():,} of {tested:,}"
            sentences.append(f"{count} {name} are significant (FDR 0.05).")
    return " ".join(sentences)


def methods(cohort: Cohort, options: Options, across: AcrossCoupling | None) -> str:
    """The paragraph for a manuscript."""
    sc, fc = measure_title(cohort.sc_measure), measure_title(cohort.fc_measure)
    sentences = [
        f"Following Reddi, SC ({sc}) was correlated with FC ({fc}) within each participant, over "
        "structural edges (those with non-zero SC) and over regions. A region's SC strength was "
        "its summed SC, and its FC strength its absolute FC summed over the same edges."
    ]
    if not why_untestable(cohort.regions):
        sentences.append(
            "The component of each mean correlation that participants share was tested "
            f"(one-sided) against {options.surrogates:,} {spatial.METHODS}."
        )
    sentences.append(
        "Regional coupling (Baum et al. 2020) was Spearman's correlation of SC with FC over a "
        f"region's structural edges, in regions with at least {options.min_edges} of them."
    )
    if across:
        adjustment = describe(cohort.design)
        if adjustment:
            sentences.append("Correlations within participants were not adjusted for covariates.")
        sentences += [
            "Across participants, each region's SC strength was correlated with its FC strength "
            f"and tested (one-sided) with {options.permutations:,} Freedman-Lane permutations, in "
            "which FC was permuted before it was masked by each participant's SC. Edges present "
            f"in at least {options.edge_presence:.0%} of participants were tested by "
            f"{EDGE_TESTS[options.edge_test]}, with early stopping of the permutations for edges "
            "that were clearly not significant. Small p-values of edges and regions were "
            "estimated from a Pearson type III fit to the permutations, and the false discovery "
            "rate was controlled at 0.05 (Benjamini-Hochberg).",
        ]
        if across.subcohorts > 1:
            sentences.append(
                f"As the cohort was large, regions' correlations were averaged over "
                f"{across.subcohorts} subcohorts, each adjusted and permuted on its own."
            )
        sentences += [adjustment, wiring.METHODS]
    return " ".join(filter(None, sentences))


def notes(cohort: Cohort, within: WithinCoupling, across: AcrossCoupling | None) -> Iterator[str]:
    """What is missing from the result, and why."""
    if reason := why_untestable(cohort.regions):
        yield f"Coupling within participants is described, and not tested. {reason}"
    if cohort.regions.hemispheres is None:
        yield "The regions have no hemispheres, so there are no values per hemisphere."
    for name, over in (("edge_r", "edges"), ("roi_r", "regions")):
        if missing := int(np.isnan(within.people[name]).sum()):
            yield (
                f"The correlation over {over} is not defined for {missing} of {len(cohort)} "
                "participants, whose SC or FC has too few distinct values, as binary SC does."
            )
    if across is None:
        yield (
            "Nothing was tested across people: that needs 5 of them, and more with sites or "
            "covariates."
        )
        return
    if np.isnan(across.test.value):
        yield "No region was tested across people: none differs among them in both SC and FC."
    if not across.has_edges:
        yield "No edge was tested across people: no common edge differs in both SC and FC."
