"""The ``classifier`` analysis: from a cohort to a result."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from bidsconn import SMALL_AUC, Cohort, Context, Feature, Figure, Finding, Result, deferred
from bidsconn_plugins.classifier import Options, tables, text
from bidsconn_plugins.classifier.evaluation import (
    COMBINED,
    COVARIATES,
    NEW_SITE,
    Evaluation,
    default_schedule,
    evaluate,
)
from bidsconn_plugins.classifier.inputs import build_task, eligible
from bidsconn_plugins.classifier.scoring import Estimate
from bidsconn_plugins.classifier.task import MODEL, UNADJUSTED, Task

_FIGURES = f"{__package__}.figures"


def run(cohort: Cohort, options: Options, context: Context) -> Result:
    """Classify the cohort's two groups."""
    people = eligible(cohort, options)
    notes: list[str] = []
    task = build_task(people, options, context, notes)
    folds, repeats = default_schedule(people.design, len(people.regions))
    folds, repeats = options.folds or folds, options.repeats or repeats
    found = evaluate(task, folds, repeats, context, leave_sites_out=options.comparisons)
    contributions = _contributions(task, found, repeats)
    labels = text.model_labels(list(found.figures), options, people.fc_measure)
    score = Feature("scalar", found.scores[MODEL], "out-of-fold score of the imaging model")
    return Result(
        summary=_summary(people, task, found),
        tables=tables.all_tables(people, task, found, labels, contributions),
        figures=_figures(people, found, labels, contributions),
        findings=_findings(people, found),
        features={"score": cohort.aligned(score, people)},
        methods=text.methods(people, task, options, folds, repeats),
        references=text.REFERENCES,
        notes=notes + text.cautions(people, found, options),
        left_out={id: people.left_out[id] for id in cohort.ids if id in people.left_out},
    )


def _contributions(task: Task, found: Evaluation, repeats: int) -> np.ndarray:
    """Scaled so that the regions sum to the adjusted difference between the groups' scores."""
    variation = (task.design.residualize(task.labels[:, 0].astype(float)) ** 2).sum()
    return np.sum([fit.contributions for fit in found.fits], axis=0) / (repeats * variation)


def _summary(cohort: Cohort, task: Task, found: Evaluation) -> dict[str, Any]:
    figures = found.figures
    named: dict[str, Estimate | None] = dict(figures[MODEL])
    unadjusted = UNADJUSTED if task.design.covariate_names else MODEL
    for key, name in (("auc_new_site", NEW_SITE), ("auc_within_site_unadjusted", unadjusted)):
        named[key] = figures.get(name, {}).get("auc_within_site")
    named |= {f"auc_{name}": figures.get(name, {}).get("auc") for name in (COVARIATES, COMBINED)}
    cases = int(cohort.groups.labels.sum())
    summary: dict[str, Any] = {
        "n_regions": len(cohort.regions),
        "n_reference": len(cohort) - cases,
        "n_other": cases,
        "p": figures[MODEL]["auc"].p,
    }
    for key, figure in named.items():
        summary |= {key: figure and figure.value, f"{key}_interval": figure and figure.interval}
        if figure and len(figure.draws):
            summary[f"{key}_null"] = figure.null
    shares = np.mean([fit.shares for fit in found.fits], axis=0)
    return summary | {"feature_weights": dict(zip(task.stacked, shares, strict=True))}


def _findings(cohort: Cohort, found: Evaluation) -> list[Finding]:
    def finding(label: str, figure: Estimate, more: str = "") -> Finding:
        low, high = figure.interval
        detail = f"The 95% interval is {low:.2f} to {high:.2f}{more}."
        null = figure.null if len(figure.draws) else None
        return Finding(label, figure.value, null, figure.p, detail=detail, small_below=SMALL_AUC)

    groups, figures, model = cohort.groups, found.figures, found.figures[MODEL]
    rates = f"; TPR is {model['tpr'].value:.2f} and TNR {model['tnr'].value:.2f}"
    label = (
        f"AUC of imaging for {groups.column} {groups.other} against {groups.reference}, held out"
    )
    # The others score the same model in other ways, so only this one answers the question.
    findings = [replace(finding(label, model["auc"], rates), topic="phenotype")]
    if len(cohort.design.site_names) > 1:
        findings.append(finding("AUC of imaging within sites", model["auc_within_site"]))
    if NEW_SITE in figures:
        unseen = figures[NEW_SITE]["auc_within_site"]
        findings.append(finding("AUC of imaging at a site that it was not trained on", unseen))
    if COMBINED in figures:
        alone = f"; without imaging the AUC is {figures[COVARIATES]['auc'].value:.2f}"
        label = "AUC of imaging, site and covariates together"
        findings.append(finding(label, figures[COMBINED]["auc"], alone))
    return findings


def _figures(
    cohort: Cohort, found: Evaluation, labels: dict[str, str], contributions: np.ndarray
) -> list[Figure]:
    return [
        Figure(
            "performance",
            "ROC curves of the held-out scores, the imaging model's AUC against chance, and its "
            "scores in each group. Scores above the line are called cases.",
            deferred(f"{_FIGURES}:performance", found, cohort.groups),
        ),
        Figure(
            "models",
            "Each model's held-out AUC with its 95% interval; a grey bar spans the middle 90% of "
            "chance. The imaging model is fixed beforehand: the best row in hindsight is biased.",
            deferred(f"{_FIGURES}:models", found, labels, len(cohort.design.site_names) > 1),
        ),
        Figure(
            "regions",
            "Each region's part in the difference between the groups' held-out scores. It means "
            "something only if the model beats chance.",
            deferred(f"{_FIGURES}:regions", cohort.regions, contributions),
        ),
    ]
