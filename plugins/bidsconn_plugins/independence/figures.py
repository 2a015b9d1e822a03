"""The figures of the analysis."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure

from bidsconn.plotting import null_histogram, scatter, subplots
from bidsconn.stats import PermutationTest
from bidsconn_plugins.independence.prose import TESTS


def draw_nulls(outcomes: dict[str, PermutationTest]) -> Figure:
    """Each statistic against its null."""
    figure, panels = subplots(-(-len(outcomes) // 3), min(3, len(outcomes)), (3.3, 2.5))
    for panel, (name, found) in zip(panels, outcomes.items(), strict=False):
        null_histogram(panel, found.draws, found.value, found.p, TESTS[name])
    for panel in panels[len(outcomes) :]:
        panel.set_axis_off()
    return figure


def draw_pairs(structural: np.ndarray, functional: np.ndarray) -> Figure:
    """The two distances of each pair of people."""
    figure, (panel,) = subplots(size=(4.6, 3.3))
    scatter(panel, structural, functional, "Frobenius distance of SC", "Squared MMD of series")
    return figure
