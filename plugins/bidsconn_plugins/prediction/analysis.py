"""The ``prediction`` analysis: checks the phenotype, gathers features, and predicts it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bidsconn import Cohort, Context, Result, Skip, measure_title
from bidsconn.stats import Design
from bidsconn.stats.learning import (
    Applied,
    Patterns,
    Recipe,
    apply_stored,
    blind_design,
    check_learnable,
    further_confounds,
    learning_design,
    stored_model,
)
from bidsconn_plugins.prediction import Options, report
from bidsconn_plugins.prediction.regression import MODEL, NewPeople, in_units, predict

RECIPE = Recipe()
FEWEST_TO_TRAIN, FEWEST_TO_SCORE, FEWEST_FAMILIES = 20, 10, 10
# Fewer people than this with another value than the rest are outliers, and no variable.
FEWEST_TO_DIFFER = 5


def choose_needs(cohort: Cohort, options: Options) -> set[str]:
    """The phenotype, and the modalities that the features are made from."""
    return RECIPE.needs(cohort, _features(cohort, options), "prediction.features") | {"phenotype"}


def _features(cohort: Cohort, options: Options) -> tuple[str, ...]:
    """Those that the user named, or else the default for the data and ``--fc-measure``."""
    if options.features:
        return options.features
    try:
        cohort.having("fc")
    except Skip:
        return ("sc",)
    return ("logcorr", "logcov") if cohort.fc_measure == "pearsoncorrelation" else ("fc",)


def run(cohort: Cohort, options: Options, context: Context) -> Result:
    """Predict the phenotype in held-out people, and fit a model on everyone."""
    column, notes = str(options.phenotype), []
    lacking = sum(why == f"no value for '{column}'" for why in cohort.left_out.values())
    outcome = _quantity(cohort, column)
    names = _features(cohort, options)
    design = learning_design(cohort, column, names)
    _check_outcome(outcome, design, column, lacking)
    check_learnable(design, outcome, column, options.combat)
    if lacking > len(cohort):
        notes.append(
            f"Most people lack '{column}': it is known in {len(cohort)}, not in {lacking}."
        )
    further = further_confounds(cohort, design, column, options.confounds)
    sets = RECIPE.gather(cohort, names, None if options.features else notes, context)
    needs = RECIPE.needs(cohort, names, "prediction.features")
    edges = next((name for name in ("fc", "sc") if name in needs and options.comparisons), None)
    found = predict(
        sets,
        outcome,
        design=design,
        baseline_design=blind_design(cohort, design),
        cpm=cohort.matrices(edges).edges if edges else None,
        confounds=further,
        n_regions=len(cohort.regions),
        scale=options.scale,
        comparisons=options.comparisons,
        permutations=options.permutations,
        folds=options.folds,
        repeats=options.repeats,
        combat=options.combat,
        context=context,
    )
    patterns = Patterns.of(cohort, sets, RECIPE, found.imaging[MODEL], design, measure_title)
    settings = {"column": column, "is_log": found.is_log, "unit": found.unit}
    model = stored_model(cohort, found.problem, RECIPE, settings, notes)
    descriptions = report.model_descriptions(found, RECIPE, cohort, edges)
    methods, references = report.methods(found, RECIPE, cohort, options)
    return Result(
        summary=report.summary(found, cohort),
        tables=report.tables(found, outcome, patterns, cohort, descriptions),
        matrices=patterns.matrices(),
        matrix_captions=patterns.captions(),
        figures=report.figures(found, column, outcome, patterns, cohort, descriptions),
        findings=report.findings(found, column),
        features=report.features(found.gap, outcome, column),
        methods=methods,
        references=[*references, patterns.reference],
        notes=notes + report.notes(found, cohort),
        model=model,
    )


def _quantity(cohort: Cohort, column: str) -> np.ndarray:
    values = cohort.variable(column)
    if values.dtype != float:
        remedy = f"For groups, give --set classifier.phenotype={column}."
        raise Skip(f"'{column}' is no quantity: it holds text, or is named as a factor", remedy)
    return values.to_numpy()


def _check_outcome(outcome: np.ndarray, design: Design, column: str, lacking: int) -> None:
    """Raise `Skip` if too few people have the phenotype, or it hardly varies."""
    if len(outcome) < FEWEST_TO_TRAIN:
        others = f" ({lacking} others have no value)" if lacking else ""
        cause = f"it needs {FEWEST_TO_TRAIN} people with '{column}', and there are {len(outcome)}"
        raise Skip(cause + others)
    if (families := design.families.max() + 1) < FEWEST_FAMILIES:
        raise Skip(f"it needs {FEWEST_FAMILIES} families, and there are {families}")
    _check_varies(outcome, column)
    if len(np.unique(outcome)) == 2:
        remedy = f"For groups, give --set classifier.phenotype={column}."
        raise Skip(f"'{column}' has only two values", remedy)


def _check_varies(outcome: np.ndarray, column: str) -> None:
    differing = len(outcome) - np.unique(outcome, return_counts=True)[1].max()
    if differing < FEWEST_TO_DIFFER:
        whom = f"all but {differing} of {len(outcome)} people" if differing else "everyone"
        raise Skip(f"'{column}' is the same for {whom}", "Predict another phenotype.")


# A stored model


def apply(cohort: Cohort, options: Options, context: Context) -> Result:
    """Predict new people by a stored model, and score it on those whose phenotype is known."""
    applied = apply_stored(cohort, "prediction", options, measure_title)
    people, settings = applied.cohort, applied.settings
    unit, named = settings["unit"], options.phenotype or applied.column
    column = named or settings["column"]
    baseline, added = in_units(unit * applied.baseline, unit * applied.scores, settings["is_log"])
    unknown = np.full(len(people), np.nan)
    new = NewPeople(unknown, (baseline + added)[:, 0], added[:, 0], unknown)
    try:
        if named:
            new = replace(new, outcome=_quantity(people, column))
        new = new.scored(
            _scoring_design(applied, column, new.outcome), options.permutations, context
        )
    except Skip as skip:
        applied.notes.append(f"The predictions were not tested, as {skip}")
    result = report.of_new_people(applied, column, new, options)
    result.features = {name: cohort.aligned(own, people) for name, own in result.features.items()}
    return result


def _scoring_design(applied: Applied, column: str, outcome: np.ndarray) -> Design:
    """The design of the new people who have the phenotype. Raises `Skip` if they allow no test."""
    known = ~np.isnan(outcome)
    if known.sum() < FEWEST_TO_SCORE:
        cause = f"that takes {FEWEST_TO_SCORE} people with '{column}'"
        remedy = "" if known.any() else "If it has another name here, set prediction.phenotype."
        raise Skip(f"{cause}, and {known.sum()} have it", remedy)
    _check_varies(outcome[known], column)
    design = applied.cohort.design_for(column).take(known)
    check_learnable(design, outcome[known], column, combat=False)
    return design
