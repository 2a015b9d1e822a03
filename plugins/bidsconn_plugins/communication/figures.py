"""Figures of the communication analysis."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from bidsconn import Regions, plotting
from bidsconn.stats import PermutationTest
from bidsconn_plugins.communication.models import Specificity
from bidsconn_plugins.communication.regression import BASELINES, LABELS


def scores(r2: Mapping[str, np.ndarray], baseline: str, test: PermutationTest) -> Figure:
    """Everyone's R² with each model, the best beside a baseline, and the test of cohort means."""
    figure, panels = plotting.mosaic(f"aaabb;aaa{'..' if test.p is None else 'cc'}", [1.8, 1.9])
    names = sorted(r2, key=lambda name: -r2[name].mean())
    values = {_heading(name): r2[name] for name in names}
    grey = [_heading(name) for name in BASELINES]
    plotting.by_group(panels[0], values, None, "Held-out R²", horizontal=True, baselines=grey)
    labels = f"R², {LABELS[baseline]}", "R², best predictor"
    plotting.scatter(panels[1], r2[baseline], r2["best"], *labels, identity=True)
    if test.p is not None:
        plotting.null_histogram(panels[2], test.draws, test.value, test.p, "R² of cohort means")
    return figure


def _heading(name: str) -> str:
    words = LABELS[name].removeprefix("the ")
    return words[0].upper() + words[1:]


def maps(regions: Regions, values: Mapping[str, np.ndarray]) -> Figure:
    """The regional table's maps."""
    return plotting.regional_figure(regions, values)


def own_sc(specificity: Specificity) -> Figure:
    """Everyone's fit with their own SC and with others', and the test of the difference."""
    figure, (points, null) = plotting.subplots(1, 2)
    labels = "r with other participants' SC", "r with own SC"
    plotting.scatter(points, specificity.r_other, specificity.r_own, *labels, identity=True)
    test = specificity.ungated
    plotting.null_histogram(null, test.draws, test.value, test.p, "Mean gain in r from own SC")
    return figure
