"""Figures of canonical correlation analysis."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.figure import Figure

    from bidsconn import Regions


def held_out(scores: np.ndarray, r: float, null: np.ndarray, p: float) -> Figure:
    """Held-out scores, and their correlation against its permutations."""
    from bidsconn.plotting import null_histogram, scatter, subplots

    figure, (points, histogram) = subplots(1, 2)
    scatter(points, scores[1], scores[0], "SC score", "FC score")
    null_histogram(histogram, null, r, p, "Held-out correlation")
    return figure


def maps(regions: Regions, values: dict[str, np.ndarray], **scale: float) -> Figure:
    """A value per region, for FC and for SC."""
    from bidsconn.plotting import regional_figure

    return regional_figure(regions, values, **scale)
