"""The summary, findings, tables, notes and methods text of the ``classifier`` analysis."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bidsconn import (
    SMALL_AUC,
    Cohort,
    Feature,
    Figure,
    Finding,
    Result,
    Table,
    deferred,
    format_estimate,
    listed,
    measure_title,
)
from bidsconn.stats import Design, auc, defined_mean, significant
from bidsconn.stats.graph import METRICS
from bidsconn.stats.learning import Applied, Patterns
from bidsconn.stats.references import COMBAT, LI_MATEOS
from bidsconn_plugins.classifier import Options
from bidsconn_plugins.classifier.classification import (
    COMBINED,
    COVARIATES,
    MODEL,
    NEW_SITE,
    UNADJUSTED,
    Classes,
    Classification,
    Estimate,
    called,
    indicators,
)
from bidsconn_plugins.classifier.features import recipe_of

PERFORMANCE = {
    "auc": "Area under the ROC curve",
    "auc_within_site": "AUC over pairs of people from one site",
    "accuracy": "Fraction classified correctly",
    "tpr": "Sensitivity: the fraction of the other group classified correctly",
    "tnr": "Specificity: the fraction of the reference group classified correctly",
    "balanced_accuracy": "Mean over the groups of the fraction classified correctly",
}
FIGURES = f"{__package__}.figures"


def model_descriptions(names: Iterable[str], options: Options, cohort: Cohort) -> dict[str, str]:
    """Say in a few words what each model is fitted on."""
    known = {
        MODEL: "imaging model",
        "combos": "graph metrics, screened by a rank test",
        "metrics": "graph metrics",
        "feizi_metrics": "graph metrics after Feizi's deconvolution",
        UNADJUSTED: "imaging model, not adjusted for covariates",
        NEW_SITE: "imaging model, trained on other sites",
        COVARIATES: "without imaging",
        COMBINED: "both models combined",
    }
    recipe = recipe_of(options)
    return {name: known.get(name) or recipe.describe(name, cohort, measure_title) for name in names}


def summary(found: Classification, classes: Classes, cohort: Cohort) -> dict[str, Any]:
    """The stacked model's performance, beside that of its baselines."""

    def estimate_of(model: str, key: str) -> Estimate | None:
        return found.performance.get(model, {}).get(key)

    unadjusted = UNADJUSTED if cohort.design.covariate_names else MODEL
    estimates = {
        **found.performance[MODEL],
        "auc_new_site": estimate_of(NEW_SITE, "auc_within_site"),
        "auc_within_site_unadjusted": estimate_of(unadjusted, "auc_within_site"),
        "auc_covariates": estimate_of(COVARIATES, "auc"),
        "auc_combined": estimate_of(COMBINED, "auc"),
    }
    values = {"n_regions": len(cohort.regions), **_counts(classes), "p": found.auc.p}
    values |= _figures(dict.fromkeys(("tpr", "tnr")) | estimates)
    return values | {"confounding_p": found.confounding.p, "feature_weights": found.feature_weights}


def _counts(classes: Classes) -> dict[str, Any]:
    counts = [int((classes.labels == label).sum()) for label in range(len(classes.names))]
    reference, other = counts if classes.are_two else (None, None)
    groups = [{"name": name, "n": n} for name, n in zip(classes.names, counts, strict=True)]
    return {"n_reference": reference, "n_other": other, "groups": groups}


def _figures(estimates: dict[str, Estimate | None]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, estimate in estimates.items():
        values[key] = estimate.value if estimate else None
        values[f"{key}_interval"] = estimate.interval if estimate else None
        if estimate and len(estimate.draws):
            values[f"{key}_null"] = estimate.null
    return values


def feature(scores: np.ndarray, names: Sequence[str], description: str) -> Feature:
    """The imaging model's scores, for other analyses."""
    if len(names) == 2:
        return Feature("scalar", scores.ravel(), description)
    return Feature("labelled", scores, description, labels=tuple(names))


def held_out_feature(scores: np.ndarray, classes: Classes) -> Feature:
    """The held-out scores, whose tests are adjusted for the groups.

    Each was fitted to the other people's labels, so their difference between the groups varies far
    more by chance than a test of independent people allows.
    """
    groups = {
        f"{classes.column}={name}": (classes.labels == label).astype(float)
        for label, name in enumerate(classes.names)
        if label
    }
    return replace(feature(scores, classes.names, "held-out classifier score"), covariates=groups)


def findings(found: Classification, classes: Classes, cohort: Cohort) -> list[Finding]:
    """The AUC overall, and where the design allows, by site and together with the covariates."""
    performance, confounding = found.performance, found.confounding
    model = performance[MODEL]
    # The others score the same model in other ways, so only this one answers the question.
    answer = _answer(model, classes, "in held-out participants")
    items = [replace(answer, alternative=confounding.caveat)]
    if len(cohort.design.site_names) > 1:
        items.append(_finding(model["auc_within_site"], classes, "within sites"))
    if NEW_SITE in performance:
        unseen = performance[NEW_SITE]["auc_within_site"]
        items.append(_finding(unseen, classes, "at sites left out"))
    if COMBINED in performance:
        where = f"together with {cohort.design.adjusted_for}"
        alone = f"Without imaging, the AUC is {performance[COVARIATES]['auc'].value:.2f}."
        items.append(replace(_finding(performance[COMBINED]["auc"], classes, where), detail=alone))
    if confounding.worst:
        items.append(Finding(**confounding.finding()))
    return items


def _answer(model: dict[str, Estimate], classes: Classes, where: str) -> Finding:
    if classes.are_two:
        rates = f"Sensitivity is {model['tpr'].value:.2f} and specificity {model['tnr'].value:.2f}."
    else:
        rates = (
            "That is the mean AUC of each group against the rest. The balanced accuracy is "
            f"{model['balanced_accuracy'].value:.2f}."
        )
    found = _finding(model["auc"], classes, where)
    return replace(found, topic="phenotype", detail=rates, figure="performance")


def _finding(area: Estimate, classes: Classes, where: str) -> Finding:
    compared = f"the {len(classes.names)} levels of {classes.column}"
    if classes.are_two:
        compared = " versus ".join(reversed(classes.titles))
    estimate = format_estimate("AUC", area.value, area.interval)
    statement = f"Classifying {compared} from connectivity {where} gives {estimate}"
    if area.value < 0.5:
        statement += "; below 0.5 is a failure to classify, not an inverse relation"
    return Finding(
        f"AUC for {compared}, {where}",
        area.value,
        area.null if len(area.draws) else None,
        area.p,
        small_below=SMALL_AUC,
        statement=statement,
        figure="models",
    )


def figures(
    found: Classification, classes: Classes, cohort: Cohort, descriptions: dict[str, str]
) -> list[Figure]:
    """The figures with their captions, to be drawn on demand."""
    by_site = len(cohort.design.site_names) > 1
    panels = ", (a) over everyone and (b) within sites" if by_site else ""
    items = [
        _performance_figure(found.scores, found.auc, classes),
        Figure(
            "models",
            f"Held-out AUC of each model with its 95% confidence interval{panels}. Grey bars span "
            "the middle 90% of the permutations. The imaging model, in the first row, was fixed "
            "beforehand; the best row, chosen in hindsight, overstates the accuracy.",
            deferred(f"{FIGURES}:models", found.performance, descriptions, by_site),
        ),
    ]
    if significant(found.auc.p):
        caption = (
            "Each region's contribution to the difference between the groups' held-out scores. It "
            "is negative where the training pattern did not generalise. Single regions were not "
            "tested."
        )
        maps = {"Contribution": found.contributions}
        draw = deferred("bidsconn.plotting:regional_figure", cohort.regions, maps)
        items.append(Figure("regions", caption, draw))
    return items


def _performance_figure(scores: dict[str, np.ndarray], area: Estimate, classes: Classes) -> Figure:
    if classes.are_two:
        caption = (
            "(a) Each participant's score, with the groups' means and 95% confidence intervals; "
            f"a high score stands for {classes.titles[1]}. (b) ROC curves. (c) The AUC"
        )
    else:
        caption = (
            "(a) Each participant's score for their own group, with the groups' means and 95% "
            "confidence intervals. (b) The AUC of each group against the rest. (c) The mean AUC"
        )
    caption += (
        " of the imaging model against its permutation distribution. That is the test: the "
        "intervals in a take participants' scores to be independent."
    )
    return Figure("performance", caption, deferred(f"{FIGURES}:performance", scores, area, classes))


# Tables


def tables(
    found: Classification,
    classes: Classes,
    patterns: Patterns,
    cohort: Cohort,
    descriptions: dict[str, str],
) -> dict[str, Table]:
    """Every table that the fitted models allow."""
    named = {
        "models": _models(found, descriptions),
        "predictions": _predictions(
            cohort, classes, classes.shares, found.scores, descriptions, "Out-of-fold"
        ),
        "regions": Table(
            {"region": list(cohort.regions), "contribution": found.contributions},
            {
                "region": "Region",
                "contribution": "Its part in the adjusted group difference of held-out scores",
            },
            "The regions that drive the imaging model",
            maps=("contribution",),
        ),
    }
    if len(cohort.design.site_names) > 1:
        named["sites"] = _sites(found, classes, cohort)
    if not classes.are_two:
        named["groups"] = _groups(found.scores[MODEL], classes)
    if found.confounding.worst:
        named["confounding"] = Table(*found.confounding.table())
    if found.selected:
        named["selected"] = _selected(found, cohort)
    return named | {name: Table(*parts) for name, parts in patterns.tables().items()}


def _models(found: Classification, descriptions: dict[str, str]) -> Table:
    columns = {"model": "Model", "description": "What it is fitted on"}
    columns |= {"p": "Permutation p-value of its first AUC, not corrected for the other rows"}
    keys = list(found.performance[MODEL])
    for key in keys:
        columns |= {
            key: PERFORMANCE[key],
            f"{key}_low": "Lower end of its 95% interval",
            f"{key}_high": "Upper end of its 95% interval",
            f"{key}_null": "Its mean under permuted labels",
        }
    rows = []
    for name, estimates in found.performance.items():
        first = next(iter(estimates.values()))
        row = [name, descriptions[name], first.p]
        for estimate in map(estimates.get, keys):
            row += [estimate.value, *estimate.interval, estimate.null] if estimate else [None] * 4
        rows.append(row)
    return Table(rows, columns, "Held-out performance of every model, beside chance")


def _predictions(
    cohort: Cohort,
    classes: Classes,
    shares: np.ndarray,
    scores: dict[str, np.ndarray],
    descriptions: dict[str, str],
    source: str,
) -> Table:
    names = np.array([*classes.names, None])
    data = {
        "participant_id": list(cohort.ids),
        "group": names[classes.labels],
        "predicted": names[called(np.c_[scores[MODEL]], shares)],
    }
    columns = {
        "participant_id": "Participant",
        "group": "Their group",
        "predicted": "The predicted group: of two, the other if the score is over 0",
    }
    if classes.are_two:
        for name, own in scores.items():
            key = "score" if name == MODEL else f"score_{name}"
            data[key], columns[key] = own.ravel(), f"{source} score: {descriptions[name]}"
    else:
        for name, own in zip(classes.names, scores[MODEL].T, strict=True):
            data[f"score_{name}"] = own
            columns[f"score_{name}"] = f"{source} score of the imaging model for {name}"
    return Table(data, columns, "Predictions for participants outside the training set")


def _groups(scores: np.ndarray, classes: Classes) -> Table:
    calls, areas = called(scores, classes.shares), auc(scores, indicators(classes.labels))
    rows = []
    for label, name in enumerate(classes.names):
        counts = np.bincount(calls[classes.labels == label], minlength=len(classes.names))
        rows.append([name, counts.sum(), areas[label], *counts])
    columns = {"group": "Group", "n": "Its people", "auc": "AUC of it against the rest"}
    columns |= {f"called_{name}": f"Those classified as {name}" for name in classes.names}
    return Table(rows, columns, "Confusion matrix, with the AUC of each group")


def _sites(found: Classification, classes: Classes, cohort: Cohort) -> Table:
    design, masks = cohort.design, indicators(classes.labels)
    rows = []
    for code, site in enumerate(design.site_names):
        here = design.sites == code
        areas = [
            defined_mean(auc(np.c_[found.scores[name]][here], masks[here]), 0)[()]
            if name in found.scores
            else np.nan
            for name in (MODEL, NEW_SITE)
        ]
        rows.append(
            [site, *np.bincount(classes.labels[here], minlength=len(classes.names)), *areas]
        )
    counts = {f"n_{name}": f"People of the group {name}" for name in classes.names}
    if classes.are_two:
        counts = {f"n_{name}": f"People of the {name} group" for name in ("reference", "other")}
    columns = {
        "site": "Site",
        **counts,
        "auc": "Cross-validated AUC of the imaging model",
        "auc_new_site": "Its AUC when trained on other sites only",
    }
    return Table(rows, columns, "The imaging model at each site")


def _selected(found: Classification, cohort: Cohort) -> Table:
    rows = []
    for name, shares in found.selected.items():
        for column, share in shares.items():
            metric, region = divmod(column, len(cohort.regions))
            rows.append([name, METRICS[metric], cohort.regions[region], share])
    columns = {
        "model": "Model",
        "metric": "Graph metric",
        "of_region": "Its region",
        "share": "Share of the training folds that chose it",
    }
    return Table(rows, columns, "The graph metrics that forward selection chose")


# Text


def notes(found: Classification, classes: Classes, cohort: Cohort, options: Options) -> list[str]:
    """What was not computed, and what the reader must know."""
    design = cohort.design
    items = []
    if not significant(found.auc.p):
        items.append("The AUC is not significant, so the regions' contributions are not drawn.")
    if COVARIATES not in found.performance:
        items.append(
            "Nothing was adjusted for, so any difference between the groups, such as age, sex or "
            "head motion, can drive the AUC."
        )
    elif found.performance[COVARIATES]["auc"].value < 0.5:
        items.append(
            "The model without imaging has a held-out AUC below 0.5. That is common when "
            "covariates predict nothing: read it as 0.5."
        )
    if len(design.site_names) == 1:
        return items
    if pure := list(design.site_names[classes.pure_sites(design)]):
        items.append(
            f"Sites with one group add nothing to the AUC within sites: {', '.join(pure)}."
        )
    if options.comparisons and NEW_SITE not in found.performance:
        items.append("No site was left out, as without one of them a group has no one.")
    return items


def methods(
    found: Classification, classes: Classes, cohort: Cohort, options: Options
) -> tuple[str, list[str]]:
    """A paragraph for a manuscript, and what it cites besides Haufe."""
    design = cohort.design
    counts = zip(classes.titles, np.bincount(classes.labels), strict=True)
    groups = listed((f"{name} (n = {count:,})" for name, count in counts), "or")
    each = "" if classes.are_two else ", each group against the rest"
    features, references = recipe_of(options).methods(found.feature_weights, cohort, measure_title)
    sentences = [
        f"We classified participants as {groups} by ridge regression{each}.",
        features,
        "Scores were averaged over feature sets and penalties, weighted by marginal likelihood.",
    ]
    if options.combat:
        sentences.append("Sites were harmonised with ComBat (Johnson et al. 2007).")
        references.append(COMBAT)
    if adjusted := design.adjusted_for:
        sentences.append(f"Features and labels were adjusted linearly for {adjusted}.")
    sentences += [
        f"Every step was fitted inside the training folds of {found.repeats} × {found.folds}-fold "
        "cross-validation, and held-out scores were averaged over repeats.",
        f"{_permutations(design, classes, options)}, with the model refitted for each.",
        *filter(None, [found.methods]),
    ]
    if design.has_families:
        sentences.append("Families were kept whole in permutations and folds.")
    sentences.append(
        "Confidence intervals were Wilson's, widened to match the spread of the permutations. "
        "Each feature's weight was its slope on the held-out scores (Haufe et al. 2014)."
    )
    if found.selected:
        sentences.append(
            f"For comparison (Li and Mateos 2019), {'weighted' if options.weighted else 'binary'} "
            "degree, clustering, closeness and local efficiency of each region at a density of "
            f"{options.density:g} were reduced to at most {options.selected} by forward selection "
            "for a linear discriminant, with and without a rank test at 0.05 beforehand."
        )
        references.append(LI_MATEOS)
    return " ".join([*sentences, found.confounding.methods]).strip(), references


def _permutations(design: Design, classes: Classes, options: Options) -> str:
    text = (
        f"The area under the ROC curve (AUC) was tested against {options.permutations:,} "
        "permutations of the labels"
    )
    text += " within sites" * (len(design.site_names) > 1)
    alike = "propensity scores" if classes.are_two else "covariates"
    return text + f" among participants with similar {alike}" * bool(design.covariate_names)


# A stored model


def of_new_people(
    applied: Applied,
    classes: Classes,
    performance: dict[str, Estimate],
    design: Design | None,
    options: Options,
) -> Result:
    """The result of applying a stored model. Unless it was scored, there is no `design`."""
    keys = ("auc", "auc_within_site", "accuracy", "tpr", "tnr")
    summary = {"n_regions": len(applied.cohort.regions), "n_trained": applied.n_trained}
    summary |= _counts(classes) | _figures(dict.fromkeys(keys) | performance)
    shares, scores = np.array(applied.settings["shares"]), {MODEL: applied.scores}
    table = _predictions(
        applied.cohort, classes, shares, scores, {MODEL: "imaging"}, "Stored model's"
    )
    result = Result(
        summary | {"p": performance["auc"].p if performance else None},
        {"predictions": table},
        features={"score": feature(applied.scores, classes.names, "stored classifier's score")},
        methods=applied.methods,
        references=applied.references,
        notes=[
            *applied.notes,
            "A new scanner may shift everyone's score, so trust their order more than the "
            "predicted groups.",
        ],
        left_out=applied.left_out,
    )
    if design is not None:
        known = classes.labels >= 0
        scored = replace(classes, labels=classes.labels[known])
        shown = design.residualize(applied.scores[known]).squeeze()
        result.findings = [_answer(performance, classes, "in new participants")]
        result.figures = [_performance_figure({MODEL: shown}, performance["auc"], scored)]
        if adjusted := design.adjusted_for:
            result.methods += f" Scores were adjusted linearly for {adjusted}."
        result.methods += f" {_permutations(design, classes, options)}."
    return result
