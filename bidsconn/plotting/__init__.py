"""Brains, matrices and charts in a journal's style, for any array over regions or people.

A plugin imports it inside a `Figure`'s drawing function. No function here touches pyplot, so
figures need no display and leak no memory.
"""

from bidsconn.graphics.colors import COLORS, NULL_COLOR
from bidsconn.graphics.text import literal
from bidsconn.plotting.brain import atlas_regions, brain_map, regional_figure
from bidsconn.plotting.charts import (
    curves,
    estimates,
    histogram,
    null_histogram,
    p_quantiles,
    ranked,
    roc_curves,
)
from bidsconn.plotting.edges import brain_edges, chord, edge_figure
from bidsconn.plotting.matrices import heatmap, network_matrix
from bidsconn.plotting.panels import grid, legend, mosaic, sentence, subplots
from bidsconn.plotting.points import by_group, paired, scatter
from bidsconn.plotting.structure import sc_fc_scatter, sc_matrix
from bidsconn.plotting.style import DOUBLE_COLUMN, SINGLE_COLUMN

__all__ = [
    "COLORS",
    "DOUBLE_COLUMN",
    "NULL_COLOR",
    "SINGLE_COLUMN",
    "atlas_regions",
    "brain_edges",
    "brain_map",
    "by_group",
    "chord",
    "curves",
    "edge_figure",
    "estimates",
    "grid",
    "heatmap",
    "histogram",
    "legend",
    "literal",
    "mosaic",
    "network_matrix",
    "null_histogram",
    "p_quantiles",
    "paired",
    "ranked",
    "regional_figure",
    "roc_curves",
    "sc_fc_scatter",
    "sc_matrix",
    "scatter",
    "sentence",
    "subplots",
]
