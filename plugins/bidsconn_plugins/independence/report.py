"""What the independence analysis reports: findings, a table, captions, notes and methods."""

from __future__ import annotations

from string import ascii_lowercase

from bidsconn import (
    SMALL_R2,
    Cohort,
    Figure,
    Finding,
    Table,
    deferred,
    format_estimate,
    measure_title,
)
from bidsconn.stats import Design, PermutationTest
from bidsconn.stats.references import REDDI
from bidsconn.stats.wiring import METHODS, OwnWiring
from bidsconn_plugins.independence import Options
from bidsconn_plugins.independence.hsic import KernelTests, PairwiseTests

TESTS = {
    "aligned_hsic": "HSIC, aligned edges",
    "graph_hsic": "HSIC, random-walk kernel",
    "path_hsic": "HSIC, shortest-path kernel",
    "pairwise_hsic": "Pairwise HSIC",
    "pairwise_mi": "Pairwise mutual information",
}

# Each finding's label, what people are compared in, and its detail.
FINDINGS = {
    "aligned_hsic": (
        "Dependence of FC on SC across people, edge for edge (HSIC)",
        "FC, edge for edge",
        "HSIC is scaled as a correlation, and detects nonlinear dependence too.",
    ),
    "pairwise_hsic": (
        "Dependence between people's distances in SC and in their time series (HSIC)",
        "the distribution of their time series",
        "People are permuted, not pairs.",
    ),
    "graph_hsic": (
        "Dependence of FC on SC across people, as unlabelled graphs (random-walk HSIC)",
        "FC, as unlabelled graphs",
        "This kernel ignores which region is which, so it sees only the graphs' overall shape.",
    ),
}

NULLS_CAPTION = (
    "Dependence between SC and FC across people. Each line is an observed statistic, and each "
    "histogram its values with FC permuted among people. {panels}. A p-value is the larger of the "
    "permutation test's and that of the test of individual-specific coupling."
)
PAIRS_CAPTION = (
    "How far apart two people are in SC and in their time series (maximum mean discrepancy, MMD), "
    "after any adjustment. A point is a pair of people, so the points are not independent."
)

GRETTON = """@inproceedings{gretton2005,
  author = {Gretton, Arthur and Bousquet, Olivier and Smola, Alex and Sch{\\"o}lkopf, Bernhard},
  title = {Measuring statistical dependence with {Hilbert-Schmidt} norms},
  booktitle = {Algorithmic Learning Theory},
  series = {Lecture Notes in Computer Science},
  volume = {3734},
  pages = {63--77},
  publisher = {Springer},
  year = {2005},
  doi = {10.1007/11564089_7}
}"""
HUH_JHUN = """@article{huh2001,
  author = {Huh, M.-H. and Jhun, M.},
  title = {Random permutation testing in multiple linear regression},
  journal = {Communications in Statistics - Theory and Methods},
  volume = {30},
  number = {10},
  pages = {2023--2032},
  year = {2001},
  doi = {10.1081/STA-100106060}
}"""

NO_SERIES = "No pairwise tests: they need time series, and too few have them."
_FIGURES = f"{__package__}.figures"


def findings(tests: dict[str, PermutationTest], wiring: OwnWiring) -> list[Finding]:
    """Those of `FINDINGS` that were tested."""
    results = []
    for name, (label, compared, detail) in FINDINGS.items():
        if not (test := tests.get(name)):
            continue
        finding = Finding(
            label,
            test.value,
            test.null,
            test.p,
            "dependence",
            detail,
            across_people=True,
            small_below=SMALL_R2,
            statement="People who are more alike in SC are "
            f"{'more' if test.value > 0 else 'no more'} alike in {compared} "
            f"({format_estimate('HSIC', test.value)}).",
            figure="pairs" if name == "pairwise_hsic" else "nulls",
        )
        results.append(wiring.qualify(finding))
    return results


def tests_table(tests: dict[str, PermutationTest]) -> Table:
    """A row for each test."""
    rows = [
        (name, test.value, test.null, test.p, len(test.draws), TESTS[name])
        for name, test in tests.items()
    ]
    columns = {
        "statistic": "Its key in the summary",
        "value": "HSIC as a correlation, or mutual information in nats",
        "null": "Mean by chance",
        "p": "Permutation p-value, or that of individual-specific coupling if larger",
        "draws": "Permutations drawn; they stop early once significance is settled",
        "meaning": "What is tested",
    }
    return Table(rows, columns, "Each test of dependence, with its chance level")


def figures(tests: dict[str, PermutationTest], pairwise: PairwiseTests | None) -> list[Figure]:
    """The figures with their captions. They are drawn when someone asks."""
    panels = "; ".join(f"({ascii_lowercase[k]}) {TESTS[name]}" for k, name in enumerate(tests))
    caption = NULLS_CAPTION.format(panels=panels)
    results = [Figure("nulls", caption, deferred(f"{_FIGURES}:draw_nulls", tests))]
    if pairwise:
        draw = deferred(f"{_FIGURES}:draw_pairs", pairwise.sc_distances, pairwise.series_distances)
        results.append(Figure("pairs", PAIRS_CAPTION, draw))
    return results


def kernel_notes(tests: dict[str, PermutationTest | None], cohort: Cohort) -> list[str]:
    """Notes on the kernels that allowed no test, and on negative weights."""
    notes = [_equally_alike(TESTS[name]) for name, test in tests.items() if test is None]
    if cohort.sc.edges.min() < 0:
        notes.append("SC has negative weights; the graph kernels use absolute values.")
    return notes


def pairwise_notes(pairwise: PairwiseTests, cohort: Cohort, imaged: Cohort) -> list[str]:
    """Notes on who was in the pairwise tests, and on distances that allowed none."""
    notes = []
    if imaged is not cohort:
        notes.append(f"The pairwise tests use the {len(imaged)} people with time series.")
    if pairwise.hsic is None:
        notes.append(_equally_alike("Pairwise HSIC and mutual information"))
    return notes


def _equally_alike(names: str) -> str:
    return f"{names}: not tested, as everyone is equally alike."


def references(cohort: Cohort) -> list[str]:
    """The works that `methods` cites."""
    return [REDDI, GRETTON, HUH_JHUN] if cohort.design.covariates.size else [REDDI, GRETTON]


def methods(
    cohort: Cohort,
    options: Options,
    tests: dict[str, PermutationTest],
    kernels: KernelTests,
    pairwise: PairwiseTests | None,
) -> str:
    """The paragraph for a manuscript."""
    sentences = [
        f"Following Reddi, the independence of SC ({measure_title(cohort.sc_measure)}) and FC "
        f"({measure_title(cohort.fc_measure)}) across participants was tested by the unbiased "
        "Hilbert-Schmidt "
        "independence criterion (HSIC; Gretton et al. 2005) with three kernels: a Gaussian kernel "
        "on aligned edges and, on absolute weights, a geometric random-walk kernel (decay "
        f"{options.walk_decay:g} over the largest squared spectral radius) and a shortest-path "
        "kernel with binned lengths."
    ]
    if pairwise:
        approximation = f"{options.frequencies:,} random Fourier frequencies"
        how = "all volumes" if pairwise.exact else approximation
        sentences.append(
            "Over pairs of participants, the Frobenius distance between SC was tested against the "
            f"squared maximum mean discrepancy between standardised time series (from {how}), by "
            "HSIC and by mutual information."
        )
    if kernels.subcohorts > 1:
        sentences.append(
            f"As the cohort was large, it was divided into {kernels.subcohorts} subcohorts, "
            "keeping together relatives and participants of similar site and "
            "covariates. Participants were adjusted, compared and permuted within subcohorts, and "
            "each statistic pooled them (a block statistic)."
        )
    stopped = any(len(test.draws) < options.permutations for test in tests.values())
    sentences += [
        "The width of each Gaussian kernel was the median distance.",
        f"P-values came from {options.permutations:,} permutations of participants"
        + (", stopped early once the result was settled." if stopped else "."),
    ]
    design = cohort.design
    if design.covariates.size:
        sentences.append(
            "Before kernels were formed, features were projected onto the residual space of the "
            "covariates (Huh and Jhun 2001)."
        )
        if kernels.has_squares:
            sentences.append("Covariates that might act on SC also entered as squares.")
        if kernels.has_strata:
            sentences.append("Features were centred and permuted within strata of the covariates.")
        if design.has_families:
            sentences.append("Families were first split into their means and contrasts.")
            names = design.covariate_names
            design = Design(design.n, design.covariates, sites=design.sites, covariate_names=names)
    sentences += [design.describe(), METHODS]
    return " ".join(filter(None, sentences))
