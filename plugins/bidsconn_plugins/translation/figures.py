"""Figures of translation."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bidsconn import Regions, plotting

MOST_VECTORS = 600  # of participants, past whom a bitmap is smaller


def draw_identification(
    matches: Mapping[str, tuple[np.ndarray, np.ndarray]],
    correlations: Mapping[str, tuple[np.ndarray, np.ndarray]],
) -> Figure:
    """A row per direction: own against others' predictions, and prediction against the mean."""
    figure, panels = plotting.mosaic("aab;ccd", [2.1, 2.1])
    for title, left, right in zip(matches, panels[::2], panels[1::2], strict=True):
        _own_among_others(left, *matches[title])
        left.set_ylabel(f"{title}, demeaned r")
        labels = "Training mean alone (r)", f"{title} (r)"
        plotting.scatter(right, *correlations[title], *labels, identity=True)
    plotting.legend(panels[0])
    return figure


def _own_among_others(panel: Axes, matches: np.ndarray, own_rows: np.ndarray) -> None:
    own = matches[own_rows, np.arange(len(own_rows))]
    order, places = np.argsort(own), np.arange(len(own)) + 1
    others = np.where(np.arange(len(matches))[:, None] == own_rows, np.nan, matches)[:, order]
    has_others = np.isfinite(others).any(axis=0)
    low, high = np.nanquantile(others[:, has_others], [0.05, 0.95], axis=0)
    label = "Others' predictions"
    panel.fill_between(
        places[has_others], low, high, step="mid", color=plotting.NULL_COLOR, lw=0, label=label
    )
    panel.plot(
        places, own[order], "o", color=plotting.COLORS[0], markersize=2, label="Own prediction"
    )
    for drawn in (*panel.collections, *panel.lines):
        drawn.set_rasterized(len(own) > MOST_VECTORS)
    panel.locator_params("x", integer=True)
    panel.set_xlabel("Participants, ordered by the fit of their own prediction")


def draw_regions(
    regions: Regions, r: Mapping[str, np.ndarray], passed: Mapping[str, np.ndarray]
) -> Figure:
    """Each direction's accuracy by region, with the significant regions outlined."""
    return plotting.regional_figure(regions, r, significant=passed)


def draw_predicted(regions: Regions, edges: Mapping[str, np.ndarray]) -> Figure:
    """The mean of everyone's predicted ``fc`` or ``sc``, or both."""
    figure, panels = plotting.subplots(1, len(edges), (3.4, 2.9))
    for panel, (target, mean) in zip(panels, edges.items(), strict=True):
        if target == "sc":
            plotting.sc_matrix(panel, np.nan_to_num(mean), regions, "weight")
        else:
            plotting.heatmap(panel, mean, regions=regions, label="FC")
        panel.set_title(f"Predicted {target.upper()}")
    return figure
