"""The ``classifier`` analysis: chooses the people, gathers their features, and classifies."""

from __future__ import annotations

import numpy as np

from bidsconn import Cohort, Context, Result, Skip, measure_title
from bidsconn.stats import Design
from bidsconn.stats.learning import (
    Applied,
    Patterns,
    apply_stored,
    blind_design,
    check_learnable,
    further_confounds,
    learning_design,
    stored_model,
)
from bidsconn_plugins.classifier import Options, report
from bidsconn_plugins.classifier.classification import (
    MODEL,
    Classes,
    classify,
    score_fixed,
)
from bidsconn_plugins.classifier.features import gather_features, recipe_of

FEWEST_PER_GROUP, MOST_GROUPS = 5, 10


def choose_needs(cohort: Cohort, options: Options) -> set[str]:
    """The groups or the phenotype, and the modalities that the features are made from."""
    recipe, option = recipe_of(options), "classifier.model"
    needs = recipe.needs(cohort, options.model, option) | recipe.needs(cohort, ["edges"], option)
    if options.model == Options.model and "sc" in needs:
        try:
            cohort.having("fc")
        except Skip:  # the default features from fMRI are then left out
            needs = {"sc"}
    elif options.measure == Options.measure and not {"edges", "frequency"} & set(options.model):
        needs = recipe.needs(cohort, options.model, option) or {"fc"}
    return needs | {"phenotype" if options.phenotype else "groups"}


def run(cohort: Cohort, options: Options, context: Context) -> Result:
    """Classify the cohort's groups."""
    classes = _classes(cohort, options)
    design = learning_design(cohort, classes.column, options.model)
    _check_groups(classes, design)
    check_learnable(design, classes.labels, classes.column, options.combat)
    further = further_confounds(cohort, design, classes.column, options.confounds)
    notes: list[str] = []
    stacked, others, stepwise = gather_features(cohort, options, context, notes)
    found = classify(
        stacked,
        classes.labels,
        design=design,
        baseline_design=blind_design(cohort, design),
        others=others,
        # Li and Mateos's models compare two groups.
        stepwise=stepwise if classes.are_two else None,
        confounds=further,
        n_regions=len(cohort.regions),
        comparisons=options.comparisons,
        permutations=options.permutations,
        folds=options.folds,
        repeats=options.repeats,
        combat=options.combat,
        context=context,
    )
    recipe, scores = recipe_of(options), found.scores[MODEL]
    outcomes = () if classes.are_two else classes.names
    patterns = Patterns.of(cohort, stacked, recipe, scores, design, measure_title, outcomes)
    settings = {"column": classes.column, "groups": classes.names, "shares": classes.shares}
    model = stored_model(cohort, found.problem, recipe, settings, notes)
    names = report.model_descriptions(found.performance, options, cohort)
    methods, references = report.methods(found, classes, cohort, options)
    return Result(
        summary=report.summary(found, classes, cohort),
        tables=report.tables(found, classes, patterns, cohort, names),
        matrices=patterns.matrices(),
        matrix_captions=patterns.captions(),
        figures=report.figures(found, classes, cohort, names),
        findings=report.findings(found, classes, cohort),
        features={"score": report.held_out_feature(scores, classes)},
        methods=methods,
        references=[*references, patterns.reference],
        notes=notes + report.notes(found, classes, cohort, options),
        model=model,
    )


def _classes(cohort: Cohort, options: Options) -> Classes:
    """The two groups of ``--group-column``, or every level of the phenotype."""
    if not options.phenotype:
        groups = cohort.groups
        return Classes(groups.column, [groups.reference, groups.other], groups.labels)
    levels, labels = np.unique(cohort.phenotype, return_inverse=True)
    if len(levels) > MOST_GROUPS:
        cause = f"'{options.phenotype}' has {len(levels)} values, and {MOST_GROUPS} are the most"
        raise Skip(cause, "For a quantity, give --set prediction.phenotype=COLUMN.")
    return Classes(options.phenotype, [_as_text(level) for level in levels], labels)


def _as_text(level: object) -> str:
    return f"{level:.15g}" if isinstance(level, float) else str(level)


def _check_groups(classes: Classes, design: Design) -> None:
    """Raise `Skip` if a group is too small, or cannot be told from its sites."""
    in_mixed_site = ~classes.pure_sites(design)[design.sites]
    unit = "families" if design.has_families else "people"
    mixed = "both groups" if classes.are_two else "several groups"
    for among, where in ((True, ""), (in_mixed_site, f" at sites that have {mixed}")):
        for label, name in enumerate(classes.names):
            count = len(np.unique(design.families[among & (classes.labels == label)]))
            if count < FEWEST_PER_GROUP:
                raise Skip(
                    f"the group '{name}' has {count} {unit}{where}",
                    f"Each group needs {FEWEST_PER_GROUP}; check --groups, --where and "
                    "--site-column.",
                )


# A stored model


def apply(cohort: Cohort, options: Options, context: Context) -> Result:
    """Classify new people by a stored model, and score it on those whose group is known."""
    applied = apply_stored(cohort, "classifier", options, measure_title)
    people, names = applied.cohort, applied.settings["groups"]
    column = (
        options.phenotype or people.group_column or applied.column or applied.settings["column"]
    )
    labels = np.full(len(people), -1)
    if options.phenotype or column in people.phenotypes:
        codes = {name.casefold(): label for label, name in enumerate(names)}
        labels[:] = [codes.get(_as_text(own).casefold(), -1) for own in people.variable(column)]
    classes, performance, design = Classes(column, names, labels), {}, None
    try:
        design = _scoring_design(applied, classes)
        known, rng = labels >= 0, context.rng("classifier", "labels")
        shares = np.array(applied.settings["shares"])
        performance = score_fixed(
            applied.scores[known], labels[known], shares, design, options.permutations, rng
        )
    except Skip as skip:
        applied.notes.append(f"The predictions were not scored, as {skip}")
    result = report.of_new_people(applied, classes, performance, design, options)
    result.features["score"] = cohort.aligned(result.features["score"], people)
    return result


def _scoring_design(applied: Applied, classes: Classes) -> Design:
    """The design of the new people whose group is known. Raises `Skip` if they allow no test."""
    known = classes.labels >= 0
    if not known.any():
        cause = f"no one's '{classes.column}' is {' or '.join(classes.names)}"
        raise Skip(cause, "If they are known, name their column with classifier.phenotype.")
    scored = Classes(classes.column, classes.names, classes.labels[known])
    design = applied.cohort.design_for(classes.column).take(known)
    _check_groups(scored, design)
    check_learnable(design, scored.labels, classes.column, combat=False)
    return design
