"""The feature sets and the graph-metric models that the options ask for."""

from __future__ import annotations

import numpy as np

from bidsconn import Cohort, Context, Skip
from bidsconn.stats import strongest
from bidsconn.stats.graph import node_metrics
from bidsconn.stats.learning import FeatureSet, Recipe
from bidsconn_plugins.classifier import Options
from bidsconn_plugins.classifier.stepwise import Stepwise


def recipe_of(options: Options) -> Recipe:
    """How the options have feature sets made."""
    return Recipe(options.measure, options.shrinkage)


def gather_features(
    cohort: Cohort, options: Options, context: Context, notes: list[str]
) -> tuple[dict[str, FeatureSet], dict[str, FeatureSet], dict[str, Stepwise]]:
    """The feature sets that the model stacks, those that are scored alone, and stepwise models.

    One that the user did not name may be left out, which is added to `notes`.
    """
    if options.measure != Options.measure:
        cohort.matrices(options.measure)  # a measure that the user named is never left out
    recipe = recipe_of(options)
    stacked = recipe.gather(
        cohort, options.model, notes if options.model == Options.model else None, context
    )
    if not options.comparisons:
        return stacked, {}, {}
    others = recipe.gather(cohort, {"frequency"} - stacked.keys(), notes)
    stepwise = {}
    for name, measure in {"metrics": options.measure, "feizi_metrics": "feizi"}.items():
        try:
            values = _metrics(cohort, measure, options, context)
        except Skip as skip:
            notes.append(f"The features '{name}' were left out: {skip.cause.rstrip('.')}.")
            continue
        if name == "metrics":
            stepwise["combos"] = Stepwise(values, options.selected, screened=True)
        stepwise[name] = Stepwise(values, options.selected)
    return stacked, others, stepwise


def _metrics(cohort: Cohort, measure: str, options: Options, context: Context) -> np.ndarray:
    """Everyone's four metrics of every region at a fixed density, metric by metric."""
    matrices = cohort.matrices(measure)

    def compute(row: int) -> np.ndarray:
        graph = strongest(matrices[row], options.density)
        return node_metrics(graph / (graph.max() or 1), weighted=options.weighted).ravel()

    return np.array(context.map(compute, range(len(cohort)), threads=True))
