"""What canonical correlation analysis reports: findings, tables, captions, notes and methods."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from bidsconn import (
    SMALL_R,
    Cohort,
    Figure,
    Finding,
    Regions,
    Table,
    deferred,
    format_estimate,
    measure_title,
)
from bidsconn.stats import PermutationTest, significant
from bidsconn.stats.consensus import describe_support
from bidsconn.stats.matching import describe_adjustment
from bidsconn.stats.references import REDDI
from bidsconn.stats.wiring import METHODS, OwnWiring
from bidsconn_plugins.cca import Options
from bidsconn_plugins.cca.validation import CanonicalCorrelation

SIDES = ("fc", "sc")
WITTEN = """@article{witten2009,
  author = {Witten, Daniela M. and Tibshirani, Robert and Hastie, Trevor},
  title = {A penalized matrix decomposition, with applications to sparse principal components
           and canonical correlation analysis},
  journal = {Biostatistics},
  volume = {10},
  number = {3},
  pages = {515--534},
  year = {2009},
  doi = {10.1093/biostatistics/kxp008}
}"""
REFERENCES = [REDDI, WITTEN]
_MAY_BE_NOISE = "The held-out correlation is not significant, so these patterns may be noise."
_FIGURES = f"{__package__}.figures"


def findings(
    found: CanonicalCorrelation, summary: dict[str, Any], wiring: OwnWiring
) -> list[Finding]:
    """The first pair's held-out correlation and stability, and that of classical CCA."""

    def claim(kind: str, test: PermutationTest) -> Finding:
        return Finding(
            f"Held-out correlation of the first pair of SC and FC patterns ({kind} CCA)",
            test.value,
            test.null,
            test.p,
            across_people=True,
            small_below=SMALL_R,
            statement=f"The patterns of regional SC and FC strength that {kind} CCA finds "
            f"{'correlate' if test.value > 0 else 'do not correlate'} positively in held-out "
            f"people ({format_estimate('r', test.value)}).",
        )

    detail = (
        "In the people that it was fitted to, where even noise scores highly, it is "
        f"{summary['fitted_r']:.2f}."
    )
    heldout = replace(
        claim("sparse", found.sparse.tests[0]),
        topic="dependence",
        detail=detail,
        figure="correlation",
    )
    similarity, chance = summary["stability_fc"], summary["stability_fc_null"]
    stability = Finding(
        "Split-half similarity of the FC pattern (absolute cosine, 0 to 1)",
        similarity,
        chance,
        detail=f"For the SC pattern it is {summary['stability_sc']:.2f}, and "
        f"{summary['stability_sc_null']:.2f} by chance.",
        statement=f"The FC patterns found in two halves of the people have a similarity of "
        f"{similarity:.2f} out of 1, against {chance:.2f} by chance.",
        figure="stability",
    )
    results = [wiring.qualify(heldout), stability]
    if found.classical:
        results.append(wiring.qualify(claim("classical", found.classical.test)))
    return results


def pairs_table(found: CanonicalCorrelation, p: np.ndarray) -> Table:
    """A row for each canonical pair."""
    sparse, classical = found.sparse, found.classical
    used = (np.abs(sparse.weights) > 0).sum(axis=-1)
    heldout = [test.value for test in sparse.tests]
    data: dict[str, Any] = {"pair": 1 + np.arange(len(p)), "heldout_r": heldout, "p": p}
    data |= {"fitted_r": sparse.fitted, "fc_regions": used[:, 0], "sc_regions": used[:, 1]}
    columns = {
        "pair": "The pair of canonical variables",
        "heldout_r": "Their correlation in held-out people",
        "p": "Against the first pair's permutations; at least an earlier pair's and own_wiring_p",
        "fitted_r": "Their correlation in the people they were fitted to, which is inflated",
        "fc_regions": "Regions with a non-zero FC weight",
        "sc_regions": "Regions with a non-zero SC weight",
    }
    if classical:
        data["classical_fitted_r"] = classical.fitted
        columns["classical_fitted_r"] = "The classical canonical correlation, also inflated"
    return Table(data, columns, "Correlation of each pair of canonical variates")


def weights_table(found: CanonicalCorrelation, regions: Regions) -> Table:
    """A row for each region."""
    sparse, classical = found.sparse, found.classical
    data: dict[str, Any] = {"region": regions.names}
    columns = {"region": "The region"}
    for row, side in enumerate(SIDES):
        for pair, weights in enumerate(sparse.weights, 1):
            data[f"{side}_weight_{pair}"] = weights[row]
            columns[f"{side}_weight_{pair}"] = (
                f"Weight of its z-scored {side.upper()} in pair {pair}"
            )
        data[f"{side}_selected"] = sparse.selected[row]
        columns[f"{side}_selected"] = "Share of half-samples in which pair 1 gives it a weight"
        if classical:
            data[f"{side}_classical"] = classical.weights[row]
            columns[f"{side}_classical"] = "Its weight in the first classical pair"
    return Table(data, columns, "Canonical weights of each region", ("fc_weight_1", "sc_weight_1"))


def figures(found: CanonicalCorrelation, regions: Regions, p: float) -> list[Figure]:
    """The figures with their captions. They are drawn when someone asks."""
    sparse = found.sparse
    return [
        Figure(
            "correlation",
            "The first pair of canonical variates of sparse CCA. (a) Each person's scores when "
            "held out, in the first cross-validation. (b) Their correlation, averaged over all "
            "repeats, against its values with FC permuted among people. The p-value is at least "
            "that of the test of individual-specific coupling.",
            deferred(f"{_FIGURES}:draw_correlation", sparse.scores, replace(sparse.tests[0], p=p)),
        ),
        Figure(
            "weights",
            "The first pair's weights on regional (a) FC and (b) SC strength, fitted to everyone. "
            "Regions without a colour have no weight. "
            + ("No single region is tested." if significant(p) else _MAY_BE_NOISE),
            deferred(f"{_FIGURES}:draw_weights", regions, sparse.weights[0]),
        ),
        Figure(
            "stability",
            "How often the first pair gives a weight to a region's (a) FC and (b) SC strength, in "
            "random halves of the people.",
            deferred(f"{_FIGURES}:draw_stability", regions, sparse.selected),
        ),
    ]


def methods(found: CanonicalCorrelation, cohort: Cohort, options: Options) -> str:
    """The paragraph for a manuscript."""
    repeats = found.repeats
    text = (
        f"Following Reddi, regional SC strength (summed {measure_title(cohort.sc_measure)}) and FC "
        f"strength (summed absolute {measure_title(cohort.fc_measure)}) were related by sparse "
        "canonical correlation analysis (CCA; Witten et al. 2009). "
        f"FC was summed over {describe_support(options.prevalence, options.density)}. "
        f"The correlation was measured in held-out participants ({repeats} × {options.folds}-fold "
        "cross-validation), with the L1 bound chosen within the training folds from "
        f"{', '.join(map(str, options.bounds))} times the square root of the number of "
        "regions, and tested by repeating the whole "
        f"procedure for up to {options.permutations:,} permutations of FC among participants. "
    )
    if found.classical:
        text += "Classical CCA was validated and tested in the same way. "
    text += f"The weights' stability was measured over {options.halves} random split halves. "
    text += describe_adjustment(cohort.design)
    return f"{text.strip()} {METHODS}"


def notes(found: CanonicalCorrelation, cohort: Cohort, options: Options) -> list[str]:
    """Why classical CCA is missing, if it was asked for."""
    if found.classical or not options.classical:
        return []
    return [
        f"Classical CCA was not run: {len(cohort)} people are too few for "
        f"{2 * len(cohort.regions)} features, and it would fit noise."
    ]
