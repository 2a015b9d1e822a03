"""The summary, findings, tables, notes and methods text of the ``prediction`` analysis."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bidsconn import (
    SMALL_R,
    Cohort,
    Feature,
    Figure,
    Finding,
    Result,
    Table,
    deferred,
    format_estimate,
    measure_title,
)
from bidsconn.stats import Design, pearson, significant
from bidsconn.stats.learning import Applied, Patterns, Recipe
from bidsconn.stats.references import COMBAT
from bidsconn_plugins.prediction import Options
from bidsconn_plugins.prediction.cpm import THRESHOLD
from bidsconn_plugins.prediction.regression import (
    COVARIATES,
    CPM,
    MODEL,
    NEW_SITE,
    UNADJUSTED,
    NewPeople,
    Prediction,
)
from bidsconn_plugins.prediction.scoring import RESAMPLES, Score

FIGURES = f"{__package__}.figures"
PERFORMANCE = {
    "r": "Correlation of what imaging adds with the phenotype, given site and covariates",
    "r_within_site": "The same, given site alone",
    "r2": "Share of the squared error of site and covariates that imaging removes",
    "r_combined": "Correlation of the whole prediction with the phenotype",
    "mae": "Mean absolute error of the whole prediction",
}
CPM_REFERENCE = """@article{shen2017,
  author = {Shen, Xilin and Finn, Emily S and Scheinost, Dustin and Rosenberg, Monica D
            and Chun, Marvin M and Papademetris, Xenophon and Constable, R Todd},
  title = {Using connectome-based predictive modeling to predict individual behavior from brain
           connectivity},
  journal = {Nature Protocols},
  volume = {12},
  pages = {506--518},
  year = {2017},
  doi = {10.1038/nprot.2016.178}
}"""


def model_descriptions(
    found: Prediction, recipe: Recipe, cohort: Cohort, cpm_edges: str | None
) -> dict[str, str]:
    """Say in a few words what each model is fitted on."""
    known = {
        MODEL: "imaging model",
        CPM: f"CPM on {str(cpm_edges).upper()}",
        UNADJUSTED: "imaging model, not adjusted for covariates",
        NEW_SITE: "imaging model, trained on other sites",
        COVARIATES: "without imaging",
    }
    return {
        name: known.get(name) or recipe.describe(name, cohort, measure_title)
        for name in found.performance
    }


def summary(found: Prediction, cohort: Cohort) -> dict[str, Any]:
    """The stacked model's performance, beside that of its baselines."""

    def score_of(model: str, key: str) -> Score | None:
        return found.performance.get(model, {}).get(key)

    unadjusted = UNADJUSTED if cohort.design.covariate_names else MODEL
    scores = {
        **found.performance[MODEL],
        "r_covariates": score_of(COVARIATES, "r_combined"),
        "mae_covariates": score_of(COVARIATES, "mae"),
        "r_cpm": score_of(CPM, "r"),
        "r_new_site": score_of(NEW_SITE, "r"),
        "mae_new_site": score_of(NEW_SITE, "mae"),
        "r_within_site_unadjusted": score_of(unadjusted, "r_within_site"),
    }
    return {
        "p": found.r.p,
        **_values(scores),
        "confounding_p": found.confounding.p,
        "scale": "log" if found.is_log else "linear",
        "feature_weights": found.feature_weights,
    }


def _values(scores: Mapping[str, Score | None]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, score in scores.items():
        values |= {key: score and score.value, f"{key}_interval": score and score.interval}
        if score and len(score.draws):
            values[f"{key}_null"] = score.null
    return values


def findings(found: Prediction, column: str) -> list[Finding]:
    """What imaging adds; the same at a new site; and whether a confound remains."""
    performance, confounding = found.performance, found.confounding
    error = _mean_error(performance[MODEL]["mae"].value)
    if COVARIATES in performance:
        error += f", against {performance[COVARIATES]['mae'].value:.3g} without imaging"
    # The others score the same model in other ways, so only this one answers the question.
    answer = _finding(found.r, column, "in held-out participants", "performance", f"{error}.")
    listed = [replace(answer, topic="phenotype", alternative=confounding.caveat)]
    if NEW_SITE in performance:
        unseen = performance[NEW_SITE]
        error = f"{_mean_error(unseen['mae'].value)}."
        listed.append(_finding(unseen["r"], column, "at sites left out", "models", error))
    if confounding.worst:
        listed.append(Finding(**confounding.finding()))
    return listed


def _mean_error(error: float) -> str:
    return f"The mean absolute error is {error:.3g}"


def _finding(score: Score, column: str, where: str, figure: str, detail: str) -> Finding:
    estimate = format_estimate("r", score.value, score.interval)
    statement = f"Predicting {column} from connectivity {where} gives {estimate}"
    if score.value < 0:
        statement += "; a negative r is a failure to predict, not an inverse relation"
    return Finding(
        f"Correlation of predicted with observed {column}, {where}",
        score.value,
        score.null,
        score.p,
        detail=detail,
        small_below=SMALL_R,
        statement=statement,
        figure=figure,
    )


def features(gap: np.ndarray, outcome: np.ndarray, column: str) -> dict[str, Feature]:
    """The gap, for other analyses. Its test is adjusted for the phenotype, as its bias was."""
    description = f"bias-corrected gap between predicted and observed {column}"
    return {"gap": Feature("scalar", gap, description, covariates={column: outcome})}


def figures(
    found: Prediction,
    column: str,
    outcome: np.ndarray,
    patterns: Patterns,
    cohort: Cohort,
    descriptions: dict[str, str],
) -> list[Figure]:
    """The figures with their captions, to be drawn on demand."""
    predicted, imaging = found.predicted[MODEL], found.imaging[MODEL]
    listed = [
        _performance_figure(column, outcome, predicted, imaging, found.r, cohort.design),
        Figure(
            "models",
            "Held-out correlation of each model, with its 95% confidence interval. Grey bars span "
            "the middle 90% of the permutations. The imaging model, in the first row, was fixed "
            "beforehand; the best row, chosen in hindsight, overstates the accuracy.",
            deferred(f"{FIGURES}:models", found.performance, descriptions),
        ),
    ]
    if not significant(found.r.p):
        return listed
    panels = "The strongest edges (a) around a circle of regions, and (b) all edges as a matrix."
    if cohort.regions.coordinates is not None:
        panels = (
            "The strongest edges (a) in the brain and (b) around a circle of regions, and (c) all "
            "edges as a matrix."
        )
    for number, (measure, weights) in enumerate(patterns.edges.items()):
        caption = (
            f"Haufe's weights: the change in each edge's {patterns.titles[measure]} per unit of "
            f"predicted {column}. {panels} Single edges were not tested."
        )
        draw = deferred(f"{FIGURES}:edge_weights", cohort.regions, weights)
        listed.append(Figure(f"weights{number or ''}", caption, draw))
    return listed


def _performance_figure(
    column: str,
    outcome: np.ndarray,
    predicted: np.ndarray,
    imaging: np.ndarray,
    r: Score,
    design: Design,
) -> Figure:
    caption = (
        f"(a) Predicted against observed {column}, with a point for each participant and a dashed "
        "line of equality. "
    )
    if adjusted := design.adjusted_for:
        caption += (
            f"(b) The part of the prediction that comes from imaging, with both axes adjusted for "
            f"{adjusted}. (c) The correlation in b"
        )
    else:
        caption += "(b) Their correlation"
    draw = deferred(f"{FIGURES}:performance", column, outcome, predicted, imaging, r, design)
    return Figure("performance", f"{caption} against its permutation distribution.", draw)


# Tables


def tables(
    found: Prediction,
    outcome: np.ndarray,
    patterns: Patterns,
    cohort: Cohort,
    descriptions: dict[str, str],
) -> dict[str, Table]:
    """Every table that the fitted models allow."""
    predicted, imaging = found.predicted[MODEL], found.imaging[MODEL]
    named = {
        "models": _models(found, descriptions),
        "predictions": _predictions(cohort, outcome, predicted, imaging, found.gap),
    }
    if len(cohort.design.site_names) > 1:
        named["sites"] = _sites(found, outcome, cohort)
    if found.confounding.worst:
        named["confounding"] = Table(*found.confounding.table())
    return named | {name: Table(*parts) for name, parts in patterns.tables().items()}


def _models(found: Prediction, descriptions: dict[str, str]) -> Table:
    columns = {"model": "Model", "description": "What it is fitted on"}
    columns |= {"p": "Permutation p-value of its r, not corrected for the other rows"}
    for key, description in PERFORMANCE.items():
        columns |= {
            key: description,
            f"{key}_low": "Lower end of its 95% interval",
            f"{key}_high": "Upper end of its 95% interval",
        }
    rows = []
    for name, scores in found.performance.items():
        row = [name, descriptions[name], scores["r"].p if "r" in scores else None]
        for score in map(scores.get, PERFORMANCE):
            row += [score.value, *score.interval] if score else [None] * 3
        rows.append(row)
    return Table(rows, columns, "Held-out performance of every model")


def _predictions(cohort: Cohort, *values: np.ndarray) -> Table:
    columns = {
        "participant_id": "Participant",
        "observed": "Their phenotype",
        "predicted": "Its prediction from imaging, site and covariates",
        "imaging": "The part of that which imaging adds",
        "gap": "Predicted less observed, without what the phenotype, site and covariates explain",
    }
    data = dict(zip(columns, [list(cohort.ids), *values], strict=True))
    return Table(data, columns, "Predictions for participants outside the training set")


def _sites(found: Prediction, outcome: np.ndarray, cohort: Cohort) -> Table:
    design, rows = cohort.design, []
    for code, site in enumerate(design.site_names):
        here = design.sites == code
        row = [site, here.sum()]
        for name in (MODEL, NEW_SITE):
            if name not in found.imaging:
                row += [None, None]
                continue
            pair = design.residualize(np.c_[found.imaging[name], outcome])[here]
            row += [float(pearson(*pair.T)), np.abs(found.predicted[name] - outcome)[here].mean()]
        rows.append(row)
    columns = {
        "site": "Site",
        "n": "Its people",
        "r": "Cross-validated r of the imaging model",
        "mae": "Its mean absolute error",
        "r_new_site": "Its r when trained on other sites only",
        "mae_new_site": "Its mean absolute error then",
    }
    return Table(rows, columns, "The imaging model at each site")


# Text


def notes(found: Prediction, cohort: Cohort) -> list[str]:
    """What was not computed, and what the reader must know."""
    listed = []
    if not significant(found.r.p):
        listed.append("The prediction is not significant, so its weights are not drawn.")
    if COVARIATES not in found.performance:
        listed.append(
            "Nothing was adjusted for, so whatever goes with the phenotype, such as age, sex or "
            "head motion, can drive the prediction."
        )
    elif found.performance[COVARIATES]["r_combined"].value < 0:
        listed.append(
            "The model without imaging has a negative held-out r. That is common when covariates "
            "predict nothing: read it as 0, and compare the models by their mean absolute errors."
        )
    return listed


def methods(
    found: Prediction, recipe: Recipe, cohort: Cohort, options: Options
) -> tuple[str, list[str]]:
    """A paragraph for a manuscript, and what it cites besides Haufe."""
    design, column = cohort.design, options.phenotype
    features, references = recipe.methods(found.feature_weights, cohort, measure_title)
    sentences = [f"We predicted {column} in {len(cohort):,} participants by ridge regression."]
    if found.is_log:
        chosen = ", as the Box-Cox likelihood preferred" if options.scale == "auto" else ""
        sentences.append(f"Its logarithm was modelled{chosen}; errors are in the original unit.")
    sentences += [
        features,
        "Predictions were averaged over feature sets and penalties, weighted by generalised "
        "cross-validation.",
    ]
    if options.combat:
        sentences.append("Sites were harmonised with ComBat (Johnson et al. 2007).")
        references.append(COMBAT)
    if adjusted := design.adjusted_for:
        sentences.append(
            f"The features and {column} were adjusted linearly for {adjusted}, and accuracy was "
            "the partial correlation of predicted with observed values."
        )
    sentences += [
        f"The model was fitted and tuned inside the training folds of {found.repeats} × "
        f"{found.folds}-fold cross-validation, and held-out predictions were averaged.",
        f"{_permutations(design, options)}, with the model refitted for each.",
        *filter(None, [found.methods]),
    ]
    if design.has_families:
        sentences.append("Families were kept whole in permutations, folds and bootstrap samples.")
    sentences.append(
        f"Confidence intervals came from {RESAMPLES:,} bootstrap samples, widened for the spread "
        "and bias that cross-validation showed under permutation. Each edge's weight was its slope "
        "on the held-out predictions (Haufe et al. 2014)."
    )
    if CPM in found.performance:
        sentences.append(
            "For comparison, connectome-based predictive modelling (Shen et al. 2017) was fitted "
            f"in the same folds, on the sums of the positive and negative edges at p < {THRESHOLD}."
        )
        references.append(CPM_REFERENCE)
    return " ".join([*sentences, found.confounding.methods]).strip(), references


def _permutations(design: Design, options: Options) -> str:
    text = f"The correlation was tested against {options.permutations:,} permutations"
    text += " within sites" * (len(design.site_names) > 1)
    return text + " among participants with similar covariates" * bool(design.covariate_names)


# A stored model


def of_new_people(applied: Applied, column: str, new: NewPeople, options: Options) -> Result:
    """The result of applying a stored model."""
    known, performance = ~np.isnan(new.outcome), new.performance
    summary = {
        "n_regions": len(applied.cohort.regions),
        "n_trained": applied.n_trained,
        "n_scored": known.sum(),
        "p": performance["r"].p if performance else None,
        **_values(dict.fromkeys([*PERFORMANCE, "r_covariates", "r_cpm"]) | performance),
    }
    if known.any():
        errors = (new.predicted - new.outcome)[known]
        summary |= {"mae": np.abs(errors).mean(), "bias": errors.mean()}
    table = _predictions(applied.cohort, new.outcome, new.predicted, new.imaging, new.gap)
    result = Result(
        summary,
        {"predictions": table},
        features=features(new.gap, new.outcome, column),
        methods=applied.methods,
        references=applied.references,
        notes=[
            *applied.notes,
            "A new scanner may shift everyone's prediction, so trust their order more than their "
            "level.",
        ],
        left_out=applied.left_out,
    )
    if new.design is not None:
        score, direction = performance["r"], "high" if summary["bias"] > 0 else "low"
        error = (
            f"{_mean_error(summary['mae'])}, and predictions are {abs(summary['bias']):.2g} too "
            f"{direction} on average."
        )
        answer = _finding(score, column, "in new participants", "performance", error)
        result.findings = [replace(answer, topic="phenotype")]
        shown = column, new.outcome[known], new.predicted[known], new.imaging[known]
        result.figures = [_performance_figure(*shown, score, new.design)]
        adjusted = new.design.adjusted_for
        result.methods += (
            f" Accuracy was the correlation of predicted with observed {column}"
            f"{adjusted and f', adjusted for {adjusted}'}, with a confidence interval from "
            f"{RESAMPLES:,} bootstrap samples. {_permutations(new.design, options)}."
        )
    return result
