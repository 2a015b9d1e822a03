"""What the analysis says in words."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bidsconn import Cohort
from bidsconn.stats import significant, spatial, wiring
from bidsconn.stats.geometry import why_untestable
from bidsconn.stats.matching import describe
from bidsconn.stats.references import REDDI
from bidsconn_plugins.coupling import Options
from bidsconn_plugins.coupling.correlation import mean, sd
from bidsconn_plugins.coupling.measurements import Across, Within

EDGE_TESTS = {
    "spearman": "Spearman's correlation (two-sided)",
    "hsic": "HSIC with Gaussian kernels on ranks",
    "mi": "the mutual information of binned ranks",
}

LABELS = {
    "edge_r": "Correlation of SC with FC over edges, within people",
    "roi_r": "Correlation of SC and FC strengths over regions, within people",
    "across_roi_r": "Correlation of regions' SC and FC strengths, across people",
}

CAPTIONS = {
    "within": "Correlation of SC with FC within people, over edges and over regions. Above: the "
    "mean over people, against spatial surrogates. Below: each person.",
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


def within_details(within: Within) -> dict[str, str]:
    """What to read beside each headline statistic within people."""

    def say(sentences: dict[str, np.ndarray]) -> str:
        return " ".join(f"{text} {x:.2f}." for text, x in sentences.items() if np.isfinite(x))

    people = within.people
    over_edges = {
        "SD over people": sd(people["edge_r"]),
        "Adjusted for distance it is": mean(people["edge_r_adjusted"]),
        "With other people's FC it is": mean(people["edge_r_mismatched"]),
    }
    over_regions = {"Adjusted for that number it is": mean(people["roi_r_adjusted"])}
    by_chance = "Both strengths follow a region's number of edges, even by chance."
    return {"edge_r": say(over_edges), "roi_r": f"{by_chance} {say(over_regions)}".strip()}


def discoveries(across: Across) -> str:
    """How many regions and edges pass across people."""
    return " ".join(
        f"{significant(q).sum():,} of {tested:,} {name} pass a false discovery rate of 0.05."
        for name, q in (("regions", across.region_q), ("edges", across.edge_q))
        if (tested := np.isfinite(q).sum())
    )


def methods(cohort: Cohort, options: Options, has_across: bool) -> str:
    """The paragraph for a manuscript."""
    sentences = [
        f"Following Reddi, SC ({cohort.sc_measure}) was correlated with FC ({cohort.fc_measure}) "
        "within each person: over non-zero structural edges, and over regions, between a region's "
        "summed SC and its summed absolute FC over the same edges."
    ]
    if not why_untestable(cohort.regions):
        sentences.append(
            "The part of each mean over people that is due to the pattern that people share was "
            f"compared (one-sided) with {options.surrogates:,} {spatial.METHODS}."
        )
    sentences.append(
        "Regional coupling (Baum et al. 2020) was Spearman's correlation over a region's "
        f"structural edges, if it had at least {options.min_edges}."
    )
    if has_across:
        if adjustment := describe(cohort.design):
            sentences.append("These values within people were not adjusted for covariates.")
        sentences += [
            "Across people, the regional sums were correlated and compared (one-sided) with "
            f"{options.permutations:,} Freedman-Lane permutations of FC among people, made before "
            f"masking with each person's SC. Edges that at least {options.edge_presence:.0%} of "
            f"people had were tested by {EDGE_TESTS[options.edge_test]}, each until its answer "
            "was settled. Small p-values of edges and regions came from a Pearson type III fit to "
            "the permutations, and the false discovery rate was held at 0.05 (Benjamini-Hochberg).",
            adjustment,
            wiring.METHODS,
        ]
    return " ".join(filter(None, sentences))


def notes(cohort: Cohort, within: Within, across: Across | None) -> Iterator[str]:
    """What is missing from the result, and why."""
    if reason := why_untestable(cohort.regions):
        yield f"Coupling within people is described, and not tested. {reason}"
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
    if np.isnan(across.test.value):
        yield "No region was tested across people: none differs among them in both SC and FC."
    if np.isnan(across.edge_p).all():
        yield "No edge was tested across people: no common edge differs in both SC and FC."
