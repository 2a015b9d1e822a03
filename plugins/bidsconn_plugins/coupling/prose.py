"""What the analysis says in words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bidsconn import Cohort
from bidsconn.stats.matching import describe
from bidsconn.stats.permutation import FIRST_DRAWS
from bidsconn.stats.references import REDDI
from bidsconn_plugins.coupling import Options
from bidsconn_plugins.coupling.measurements import Across, Within

EDGE_TESTS = {
    "spearman": "Spearman's correlation (two-sided)",
    "hsic": "HSIC with Gaussian kernels on ranks",
    "mi": "the mutual information of binned ranks",
}

CAPTIONS = {
    "within": "Correlation of SC with FC within people, over edges and over regions. Above: the "
    "mean over people, against the same with the regions of FC relabelled. Below: each person.",
    "weights": "FC and SC of the person with the median coupling: the matrices, the distributions "
    "of their weights, and those against a normal and an exponential distribution.",
    "scatter": "SC against FC in the person with the median coupling, over edges and over the "
    "regions of each hemisphere. SC(ROI) and FC(ROI) are sums over the same edges, so they "
    "correlate even by chance.",
    "rankcoupling": "Rank correlation of SC with FC over each region's structural edges, mean over "
    "people, and what is left after subtracting its chance level.",
    "regions": "Correlation of SC(ROI) with FC(ROI) across people, beside what it is when FC is "
    "permuted among people.",
    "edges": "Tests of SC against FC across people, edge by edge: 1 − p (grey: not tested), the "
    "edges that pass a false discovery rate of 0.05, and the p-values against chance. Brain views "
    "show the edges with the smallest p-values, significant or not.",
}

REFERENCES = [
    REDDI,
    """@article{baum2020,
  author = {Baum, Graham L. and others},
  title = {Development of structure-function coupling in human brain networks during youth},
  journal = {Proceedings of the National Academy of Sciences},
  volume = {117},
  pages = {771--778},
  year = {2020}
}""",
]


def findings(summary: Mapping[str, Any]) -> dict[str, tuple[str, str]]:
    """The label and the detail of each headline statistic."""

    def say(template: str, *keys: str) -> str:
        values = [summary[key] for key in keys]
        known = all(value is not None and np.isfinite(value) for value in values)
        return template.format(*values) if known else ""

    def join(*sentences: str) -> str:
        return " ".join(filter(None, sentences))

    at_fdr = "{:,} of {:,} %s pass a false discovery rate of 0.05."
    return {
        "edge_r": (
            "Correlation of SC with FC over edges, within people",
            join(
                say("SD over people {:.2f}.", "edge_r_sd"),
                say("Adjusted for distance it is {:.2f}.", "edge_r_adjusted"),
                say("With other people's FC it is {:.2f}.", "edge_r_mismatched"),
            ),
        ),
        "across_roi_r": (
            "Correlation of regions' SC and FC strengths, across people",
            join(
                say(at_fdr % "regions", "regions_significant", "regions_tested"),
                say(at_fdr % "edges", "edges_significant", "edges_tested"),
            ),
        ),
        "roi_r": (
            "Correlation of SC and FC strengths over regions, within people",
            join(
                "Both strengths follow a region's number of edges, even by chance.",
                say("Adjusted for that number it is {:.2f}.", "roi_r_adjusted"),
            ),
        ),
    }


def methods(cohort: Cohort, options: Options, has_across: bool) -> str:
    """The paragraph for a manuscript."""
    if cohort.regions.distances is not None:
        how = "by random rotations that keep neighbours together and FC's trend with distance"
    elif cohort.regions.hemispheres is not None:
        how = "at random within hemispheres"
    else:
        how = "at random"
    text = (
        f"Following Reddi, SC ({cohort.sc_measure}) was correlated with FC ({cohort.fc_measure}) "
        "within each person: over non-zero structural edges, and over regions, between a region's "
        "summed SC and its summed absolute FC over the same edges. Means over people were compared "
        f"(one-sided) with {options.permutations:,} relabellings of the regions of FC, the same "
        f"for everyone, drawn {how}. Regional coupling (Baum et al. 2020) was Spearman's "
        f"correlation over a region's structural edges, if it had at least {options.min_edges}."
    )
    if has_across:
        text += " These values within people were not adjusted." * bool(describe(cohort.design))
        text += (
            " Across people, the regional sums were correlated and compared (one-sided) with "
            f"{options.permutations:,} Freedman-Lane permutations of FC among people, made before "
            "masking with each person's SC. Edges that at least "
            f"{options.edge_presence:.0%} of people had were tested by "
            f"{EDGE_TESTS[options.edge_test]}; one that was plainly not significant after "
            f"{min(FIRST_DRAWS, options.permutations)} permutations got no more. "
            "Small p-values of edges and regions came from a "
            "Pearson type III fit to the permutations, and the false discovery rate was held at "
            f"0.05 (Benjamini-Hochberg). {describe(cohort.design)}"
        )
    return text.strip()


def notes(cohort: Cohort, within: Within, across: Across | None) -> Iterator[str]:
    """What is missing from the result, and why."""
    if cohort.regions.distances is None:
        yield (
            "Not every region has coordinates, so nothing is adjusted for distance: coupling "
            "within people may only mean that SC and FC both fall with it."
        )
    if cohort.regions.hemispheres is None:
        yield "The regions have no hemispheres, so there are no values per hemisphere."
    for name in ("edge_r", "roi_r"):
        if missing := int(np.isnan(within.people[name]).sum()):
            yield (
                f"{name} is not defined for {missing} of {len(cohort)} people, whose SC or FC has "
                "too few distinct values; binary SC, for one, has a single weight."
            )
    if across is None:
        yield (
            "Nothing was tested across people: that needs 5 of them, and more with sites or "
            "covariates."
        )
        return
    if across.test.p is None:
        yield "No region was tested across people: none differs among them in both SC and FC."
    if np.isnan(across.edge_p).all():
        yield "No edge was tested across people: no common edge differs in both SC and FC."
