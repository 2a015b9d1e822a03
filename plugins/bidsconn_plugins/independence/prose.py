"""What the analysis says in words."""

from __future__ import annotations

from bidsconn import Cohort
from bidsconn.stats import Design, PermutationTest, wiring
from bidsconn.stats.references import REDDI
from bidsconn_plugins.independence import Options
from bidsconn_plugins.independence.adjustment import Adjustment

TESTS = {
    "aligned_hsic": "HSIC, aligned edges",
    "graph_hsic": "HSIC, random-walk kernel",
    "path_hsic": "HSIC, shortest-path kernel",
    "pairwise_hsic": "Pairwise HSIC",
    "pairwise_mi": "Pairwise mutual information",
}

FINDINGS = {
    "aligned_hsic": (
        "Dependence of FC on SC across people, edge for edge (HSIC)",
        "It asks whether people who are alike in SC are alike in FC.",
    ),
    "pairwise_hsic": (
        "Dependence between people's distances in SC and in their series (HSIC)",
        "People are permuted, not pairs.",
    ),
    "graph_hsic": (
        "Dependence of FC on SC across people, as unlabelled graphs (random-walk HSIC)",
        "This kernel ignores which region is which, so it sees only the graphs' overall shape.",
    ),
}

CAPTIONS = {
    "nulls": "Each statistic against its values when FC is permuted among people.",
    "pairs": "How far apart each pair of people is in SC and in their series, after any "
    "adjustment. Pairs share people, so the points are not independent.",
}

REFERENCES = [
    REDDI,
    """@inproceedings{gretton2005,
  author = {Gretton, A. and Bousquet, O. and Smola, A. and Sch{\\"o}lkopf, B.},
  title = {Measuring statistical dependence with {Hilbert-Schmidt} norms},
  booktitle = {Algorithmic Learning Theory},
  pages = {63--77},
  year = {2005}
}""",
]


def methods(
    cohort: Cohort,
    options: Options,
    exact: bool | None,
    outcomes: dict[str, PermutationTest],
    adjust: Adjustment,
) -> str:
    """The paragraph for a manuscript. `exact` is None if there was no MMD."""
    sentences = [
        f"Following Reddi, the independence of SC ({cohort.sc_measure}) and FC "
        f"({cohort.fc_measure}) across people was tested by the unbiased Hilbert-Schmidt "
        "independence criterion (HSIC; Gretton et al. 2005) with three kernels: a Gaussian kernel "
        "on aligned edges and, on absolute weights, a geometric random-walk kernel (decay "
        f"{options.walk_decay:g} over the largest squared spectral radius) and a shortest-path "
        "kernel with binned lengths."
    ]
    if exact is not None:
        how = "all volumes" if exact else f"{options.frequencies:,} random Fourier frequencies"
        sentences.append(
            "Over pairs of people, the Frobenius distance between SC was tested against the "
            f"squared maximum mean discrepancy between standardised series (from {how}), by HSIC "
            "and by mutual information."
        )
    stopped = any(len(found.draws) < options.permutations for found in outcomes.values())
    sentences += [
        "Gaussian kernels' widths were median distances.",
        f"P-values came from {options.permutations:,} permutations of people"
        + (", stopped early once the result was settled." if stopped else "."),
    ]
    design = cohort.design
    if design.covariates.size:
        sentences.append(
            "Before kernels were formed, features were rotated into the subspace that the "
            "covariates leave (Huh-Jhun)."
        )
        if adjust.has_squares:
            sentences.append("Covariates that might act on SC also entered as squares.")
        if adjust.has_strata:
            sentences.append("Features were centred and permuted within strata of like covariates.")
        if design.has_families:
            sentences.append("Families were first split into their means and contrasts.")
            names = design.covariate_names
            design = Design(design.n, design.covariates, sites=design.sites, covariate_names=names)
    sentences += [design.describe(), wiring.METHODS]
    return " ".join(filter(None, sentences))
