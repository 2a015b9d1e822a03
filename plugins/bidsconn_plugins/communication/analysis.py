"""The communication analysis: gathers a cohort's arrays, and assembles the result."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bidsconn import Cohort, Context, Feature, Figure, Result, Skip, Table, deferred
from bidsconn.stats.wiring import own_wiring
from bidsconn_plugins.communication import Options, report
from bidsconn_plugins.communication.models import CommunicationFit, check_sc, communication_models
from bidsconn_plugins.communication.regression import LABELS

_FIGURES = f"{__package__}.figures"
# The label of each map's colour bar, and its part of the caption.
_MAPS = {
    "r2_best": ("R², best predictor", "Held-out R² of the region's FC with its best predictor."),
    "r2_multilinear": ("R², multilinear", "Held-out R² with the multilinear model."),
    "decoupling": (
        "Decoupling index (log₂)",
        "The structural decoupling index, which is higher where activity follows SC less.",
    ),
}


def run(cohort: Cohort, options: Options, context: Context) -> Result:
    """Score models of communication, and their baselines, on held-out people."""
    check_sc(cohort.sc.edges, cohort.ids)
    fit = communication_models(
        cohort.fc.edges,
        cohort.sc.edges,
        regions=cohort.regions,
        design=cohort.design,
        pearson=_pearson(cohort),
        folds=options.folds,
        permutations=options.permutations,
        flow_time=options.flow_time,
        wiring=own_wiring(cohort, context),
        context=context,
    )
    tables = report.tables(cohort, fit)
    multilinear = report.nan_if_constant(fit.r2["multilinear"][:, 1:])
    return Result(
        summary=report.summary(fit),
        tables=tables,
        figures=list(_figures(cohort, fit, tables["regions"])),
        findings=report.findings(cohort, fit),
        features={
            "decoupling": Feature("regional", fit.decoupling, "decoupling index"),
            "multilinear": Feature("regional", multilinear, "R² of the multilinear model"),
            "r2_best": Feature("scalar", fit.r2["best"][:, 0], "R² of the best predictor"),
        },
        methods=report.methods(cohort, fit, options),
        references=report.references(cohort),
        notes=report.notes(cohort, fit),
    )


def _pearson(cohort: Cohort) -> np.ndarray | None:
    """Everyone's Pearson correlations, unless FC was imported as another measure."""
    try:
        return cohort.matrices("pearsoncorrelation").edges
    except Skip:
        return None


def _figures(cohort: Cohort, fit: CommunicationFit, regional: Table) -> Iterator[Figure]:
    baseline = "distance" if "distance" in fit.r2 else "strength"
    caption = (
        "How well each model predicts FC. (a) Held-out R² over all edges. Points are "
        "participants, bars are means with 95% confidence intervals, and baselines are grey. (b) "
        f"Each participant's R² with the best predictor, against that with {LABELS[baseline]}; "
        "they are equal on the dashed line."
    )
    if fit.template.best.p is not None:
        caption += " (c) The best R² between cohort means, against spatial surrogates."
    overall = {name: r2[:, 0] for name, r2 in fit.r2.items()}
    yield Figure(
        "models", caption, deferred(f"{_FIGURES}:scores", overall, baseline, fit.template.best)
    )
    shown = [key for key in regional.maps if not np.isnan(regional.data[key]).all()]
    if shown:
        parts = [f"({letter}) {_MAPS[key][1]}" for letter, key in zip("abc", shown, strict=False)]
        maps = {_MAPS[key][0]: regional.data[key] for key in shown}
        caption = " ".join(["Means over participants, by region.", *parts])
        yield Figure("regions", caption, deferred(f"{_FIGURES}:maps", cohort.regions, maps))
    if fit.specificity.test.p is not None:
        caption = (
            "Whether a participant's own SC fits their FC best. (a) Each participant's "
            f"correlation of FC with {LABELS[fit.specificity.predictor]}, from their own SC "
            "against that from other participants' SC; they are equal on the dashed line. (b) The "
            "mean difference, adjusted for any covariates, against permutations of participants. "
            + fit.specificity.wiring.caveat
        )
        yield Figure("tests", caption, deferred(f"{_FIGURES}:own_sc", fit.specificity))
