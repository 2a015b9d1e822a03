"""The figures of the ``prediction`` analysis."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure

from bidsconn import Regions, capitalised, format_estimate
from bidsconn.plotting import (
    COLORS,
    DOUBLE_COLUMN,
    edge_figure,
    estimates,
    literal,
    null_histogram,
    scatter,
    subplots,
)
from bidsconn.stats import Design
from bidsconn_plugins.prediction.scoring import Score


def performance(
    column: str,
    outcome: np.ndarray,
    predicted: np.ndarray,
    imaging: np.ndarray,
    r: Score,
    design: Design,
) -> Figure:
    """Predictions against the phenotype, whole and adjusted, and r against chance."""
    column = literal(column)
    is_adjusted = design.dof < design.n - 1
    figure, panels = subplots(1, 2 + is_adjusted, (2.4, 2.4))
    scatter(
        panels[0], outcome, predicted, f"Observed {column}", f"Predicted {column}", identity=True
    )
    if is_adjusted:
        x, y = design.residualize(np.c_[outcome, imaging]).T
        labels = f"Observed {column}, adjusted", "Predicted from imaging, adjusted"
        scatter(panels[1], x, y, *labels, color=COLORS[0])
    panels[-2].set_title(format_estimate("r", r.value, r.interval))
    null_histogram(panels[-1], r.draws, r.value, r.p, "Correlation (r)")
    return figure


def models(by_model: dict[str, dict[str, Score]], descriptions: dict[str, str]) -> Figure:
    """Every imaging model's r with its interval, over the range of chance."""
    scores = {name: own["r"] for name, own in by_model.items() if "r" in own}
    figure, (panel,) = subplots(1, 1, (DOUBLE_COLUMN, 0.8 + 0.2 * len(scores)))
    rows = [(one.value, *one.interval, *one.chance_range) for one in scores.values()]
    values, low, high, *chance = np.transpose(rows)
    names = [capitalised(descriptions[name]) for name in scores]
    label = "Held-out correlation (r)"
    estimates(panel, names, values, label, low=low, high=high, chance=np.transpose(chance))
    return figure


def edge_weights(regions: Regions, weights: np.ndarray) -> Figure:
    """The strongest of Haufe's weights as lines, and all as a matrix."""
    return edge_figure(regions, weights, "Haufe's weight", most=100)
