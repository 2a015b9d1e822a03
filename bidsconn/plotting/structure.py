"""Structural weights, which span orders of magnitude: as a matrix, and against FC."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from bidsconn.graphics.values import sc_limits, sc_values
from bidsconn.model.regions import Regions
from bidsconn.plotting.matrices import heatmap
from bidsconn.plotting.points import scatter


def sc_matrix(panel: Axes, sc: np.ndarray, regions: Regions, label: str) -> None:
    """Draw SC by network, with absent edges in grey. Skewed weights are drawn as logarithms.

    Parameters
    ----------
    panel : matplotlib.axes.Axes
        Where to draw.
    sc : array of shape (n_edges,)
        The weights, which are 0 where there is no edge.
    regions : Regions
        They order and label the axes.
    label : str
        What the weights are, such as "streamline count".
    """
    values, label = sc_values(sc, label)
    low, high = sc_limits(values)
    heatmap(panel, values, "SC", regions=regions, label=label, vmin=low, vmax=high)


def sc_fc_scatter(panel: Axes, sc: np.ndarray, fc: np.ndarray) -> None:
    """Draw FC against SC over structural edges. Skewed weights are drawn as logarithms.

    Parameters
    ----------
    panel : matplotlib.axes.Axes
        Where to draw.
    sc, fc : arrays of shape (n_edges,)
        A structural edge is one whose SC is not 0.
    """
    values, label = sc_values(sc, "SC")
    scatter(panel, values, fc, label, "FC")
