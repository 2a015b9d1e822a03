"""The association analysis: chooses the features, asks the questions and gathers the result."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bidsconn import Cohort, Context, Feature, Figure, Result, Skip, deferred
from bidsconn_plugins.association import Options, tables, text
from bidsconn_plugins.association.comparisons import Comparison, Inquiry, fetch
from bidsconn_plugins.association.phenotype import Phenotype

COUPLING = "coupling.regional"
MOST_FIGURES = 6
_FIGURES = f"{__package__}.figures"


def run(cohort: Cohort, options: Options, context: Context) -> Result:
    """Relate features to the phenotype, and compare them with other sessions."""
    phenotype = Phenotype.of(cohort, options)
    sessions = cohort.other_sessions() if options.sessions else {}
    if phenotype is None and not sessions:
        remedy = "Give --group-column, or --set association.phenotype=COLUMN."
        raise Skip("it needs a phenotype or a second session", remedy)
    if phenotype is None and (options.combat or options.reference):
        raise Skip("its options combat and reference need a phenotype", "Leave them out.")
    if options.combat and len(cohort.design.site_names) < 2:
        raise Skip("ComBat needs two sites or more", "Give --site-column, or leave it off.")
    inquiry, found = Inquiry(cohort, phenotype, options, context), []
    has_feature = np.zeros(len(cohort), bool)
    for name, feature in _features(cohort, options, inquiry.notes):
        has_feature |= np.isfinite(feature.values).reshape(len(cohort), -1).any(axis=1)
        if phenotype:
            found.append(inquiry.relate(name, feature, phenotype))
        for session, other in sessions.items():
            try:
                found += inquiry.pair(name, feature, session, other)
            except Skip as skip:
                inquiry.notes.append(f"'{name}' was not compared with session {session}: {skip}")
    if not found:
        raise Skip(inquiry.notes[-1])

    column = phenotype.column if phenotype else None
    result = Result(
        tables.summary(found, column),
        figures=list(_figures(cohort, found, phenotype))[:MOST_FIGURES],
        findings=text.findings(found, column, cohort.regions),
        methods=text.methods(found, column, options),
        references=text.references(found, options),
        notes=list(dict.fromkeys(inquiry.notes)),
        left_out=_left_out(cohort, found, phenotype, has_feature),
    )
    result.tables["overall"] = tables.overall(found)
    for comparison in found:
        tables.add_details(result, comparison, cohort.regions)
    return result


def _left_out(
    cohort: Cohort, found: list[Comparison], phenotype: Phenotype | None, has_feature: np.ndarray
) -> dict[str, str]:
    """Those who are in no comparison. The notes count those who are only in some."""
    reasons = {}
    for row in np.flatnonzero(~np.any([one.model.people for one in found], axis=0)):
        if not has_feature[row]:
            reason = "none of the features that were tested"
        elif phenotype is None:
            reason = "no second session"
        elif phenotype.known[row]:
            reason = f"a level of '{phenotype.column}' that too few share"
        else:
            reason = f"no value to compare in '{phenotype.column}'"
        reasons[cohort.ids[row]] = reason
    return reasons


def _features(cohort: Cohort, options: Options, notes: list[str]) -> Iterator[tuple[str, Feature]]:
    """The features that were asked for, or the default. One is held in memory at a time."""
    for name in dict.fromkeys(options.features):
        yield name, fetch(cohort, name)
    if options.features:
        return
    try:
        name, feature = COUPLING, fetch(cohort, COUPLING)
        if np.isnan(feature.values).all():
            raise Skip("no region has enough structural edges of different weights")
    except Skip as skip:
        notes.append(f"FC was tested, as there is no regional coupling: {skip.cause}.")
        name, feature = "fc", fetch(cohort, "fc")
    yield name, feature


def _figures(
    cohort: Cohort, found: list[Comparison], phenotype: Phenotype | None
) -> Iterator[Figure]:
    for comparison in found:
        name = tables.name_of(comparison)
        subject = text.subject(comparison, phenotype.column if phenotype else None)
        yield Figure(
            f"{name}Overview",
            f"{subject}: each person's mean, unadjusted; the largest effects, with 95% intervals, "
            "in red where they pass FDR; and the largest |t| against chance.",
            deferred(f"{_FIGURES}:overview", comparison, phenotype, cohort.regions),
        )
        if comparison.kind != "scalar":
            yield Figure(
                f"{name}Map",
                f"{subject}: effects in residual standard deviations, whether significant or not.",
                deferred(f"{_FIGURES}:maps", comparison, cohort.regions),
            )
