"""The figures of the ``classifier`` analysis."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure

from bidsconn import capitalised, format_estimate
from bidsconn.plotting import (
    DOUBLE_COLUMN,
    by_group,
    estimates,
    null_histogram,
    roc_curves,
    subplots,
)
from bidsconn.stats import auc
from bidsconn_plugins.classifier.classification import (
    COMBINED,
    COVARIATES,
    MODEL,
    Classes,
    Estimate,
    indicators,
)

CURVES = {MODEL: "Imaging", COVARIATES: "No imaging", COMBINED: "Both"}


def performance(scores: dict[str, np.ndarray], area: Estimate, classes: Classes) -> Figure:
    """The scores of each group, ROC curves or each group's AUC, and the AUC against chance."""
    figure, (people, middle, chance) = subplots(1, 3, (2.4, 2.6))
    labels, own, title = classes.labels, scores[MODEL], "Classifier score"
    if classes.are_two:
        curves = {CURVES[name]: scores[name] for name in CURVES if name in scores}
        roc_curves(middle, curves, labels == 1)
    else:
        areas = auc(own, indicators(labels))
        estimates(middle, classes.titles, areas, "AUC against the rest", reference=0.5)
        middle.set_xlim(-0.03, 1.03)
        own, title = own[np.arange(len(labels)), labels], "Score for own group"
    groups = {name: own[labels == label] for label, name in enumerate(classes.titles)}
    by_group(people, groups, None, title, reference=0)
    people.set_title(format_estimate("AUC", area.value, area.interval))
    null_histogram(chance, area.draws, area.value, area.p, "AUC")
    return figure


def models(
    by_model: dict[str, dict[str, Estimate]], descriptions: dict[str, str], by_site: bool
) -> Figure:
    """Every model's AUC with its interval, over the range of chance."""
    keys = {"auc": "AUC"} | ({"auc_within_site": "AUC within sites"} if by_site else {})
    figure, panels = subplots(
        1, len(keys), (DOUBLE_COLUMN / len(keys), 0.8 + 0.18 * len(descriptions))
    )
    for panel, (key, title) in zip(panels, keys.items(), strict=True):
        rows = [
            (one.value, *one.interval, *one.chance_range) if (one := own.get(key)) else [np.nan] * 5
            for own in by_model.values()
        ]
        values, low, high, *ends = np.transpose(rows)
        names = [capitalised(own) if panel is panels[0] else "" for own in descriptions.values()]
        chance = np.transpose(ends)
        estimates(panel, names, values, title, low=low, high=high, chance=chance, reference=0.5)
    return figure
