"""Matrices of regions, and of networks."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from numpy.typing import ArrayLike

from bidsconn.base.errors import UsageError
from bidsconn.graphics.colors import INK, MATRIX_SHARE, color_scale
from bidsconn.graphics.frames import MatrixFrame, axis_names, matrix_frame
from bidsconn.graphics.values import as_mask, as_square, blocks_of, cells_of
from bidsconn.model.regions import Regions
from bidsconn.plotting.panels import colorbar, room, sentence
from bidsconn.plotting.style import styled


@styled
def heatmap(
    panel: Axes,
    matrix: ArrayLike,
    title: str = "",
    *,
    regions: Regions | None = None,
    label: str = "",
    significant: ArrayLike | None = None,
    cmap: str | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
) -> None:
    """Draw a connectivity matrix without its diagonal. Missing values are grey.

    Parameters
    ----------
    panel : matplotlib.axes.Axes
        Where to draw.
    matrix : array of shape (n_regions, n_regions) or (n_edges,)
        The values. Past 400 regions, neighbouring cells share a pixel. It shows the first, or
        the largest if most of the matrix is empty.
    title : str
        The panel's title.
    regions : Regions, optional
        They order and label the axes: by network, else by lobe, hemisphere or name.
    label : str
        What the values are, with their unit.
    significant : array of bool, of either shape, optional
        Show only these edges.
    cmap : str, optional
        A Matplotlib colour map. By default it diverges from 0 if any value is negative.
    vmin, vmax : float, optional
        The ends of the colour scale. By default it leaves out the most extreme 1%.

    Examples
    --------
    >>> from bidsconn import Simulation
    >>> from bidsconn.plotting import subplots
    >>> simulation = Simulation(regions=20)
    >>> figure, (panel,) = subplots()
    >>> heatmap(panel, simulation.sc(0), regions=simulation.atlas, label="Streamlines")
    """
    values = as_square(matrix, regions)
    np.fill_diagonal(values, np.nan)
    panel.set_title(title)

    if significant is not None:
        blank = ~as_mask(as_square(significant, regions))
        values[blank] = np.nan
        if np.isnan(values).all():
            sentence(panel, "No edge is significant.")
            return
    scale = color_scale(values, cmap, vmin, vmax, MATRIX_SHARE)
    blocks = None if regions is None else blocks_of(regions)
    shown, step = cells_of(values, blocks.order if blocks else None)
    colors = scale.to_rgba(shown, bytes=True)
    if significant is not None:
        colors[np.isnan(shown)] = 255
    (height, width), (down, across) = values.shape, step * np.array(shown.shape)
    panel.imshow(colors, interpolation="none", extent=(-0.5, across - 0.5, down - 0.5, -0.5))
    panel.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5))
    panel.set_anchor("N")
    panel.spines[:].set(visible=True, linewidth=0.4)
    if regions is None or blocks is None:
        panel.set(xticks=[], yticks=[], xlabel=f"{width:,} regions")
    else:
        _frame(panel, matrix_frame(regions, blocks, _side(panel)), blocks.colors)
    colorbar(panel, scale, label, values)


@styled
def network_matrix(
    panel: Axes,
    matrix: ArrayLike,
    names: Sequence[str],
    label: str = "",
    significant: ArrayLike | None = None,
    *,
    cmap: str | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
) -> None:
    """Draw a value within each network and between each two. A symmetric matrix is drawn as half.

    Parameters
    ----------
    panel : matplotlib.axes.Axes
        Where to draw.
    matrix : array of shape (n_networks, n_networks)
        The values. Missing ones are grey.
    names : sequence of str
        Of the networks.
    label : str
        What the values are, with their unit.
    significant : array of bool and shape (n_networks, n_networks), optional
        The cells to mark with an asterisk. The scale then diverges from 0.
    cmap : str, optional
        A Matplotlib colour map. By default it diverges from 0 if any value is negative.
    vmin, vmax : float, optional
        The ends of the colour scale. By default they come from the values.
    """
    values, size = np.asarray(matrix, float), len(names)
    marked = np.zeros(values.shape, bool) if significant is None else as_mask(significant)
    if not values.shape == marked.shape == (size, size):
        cause = f"there are {size} networks, but the shapes are {values.shape} and {marked.shape}"
        raise UsageError(cause, "Give a row and a column for each network.")
    # What was tested against 0 has a sign, even if all the values share it.
    scale = color_scale(values if significant is None else np.r_[values, -values], cmap, vmin, vmax)
    is_drawn = np.ones((size, size), bool)
    if np.allclose(values, values.T, equal_nan=True):
        is_drawn, marked = np.tril(is_drawn), np.tril(marked | marked.T)
    rows, columns = np.nonzero(is_drawn)
    corners = np.c_[columns, rows][:, None] + np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
    faces = scale.to_rgba(values[is_drawn])
    cells = PolyCollection(list(corners), facecolors=faces, edgecolors="white", linewidths=0.6)
    panel.add_collection(cells)
    is_dark = faces[marked[is_drawn], :3] @ [0.3, 0.6, 0.1] < 0.5
    points = min(5.0, 0.55 * 72 * _side(panel) / size)
    inks = ["white" if dark else "black" for dark in is_dark]
    y, x = np.nonzero(marked)
    panel.scatter(x, y, points**2, inks, marker=(6, 2, 0), linewidths=0.7)
    panel.set(xlim=(-0.5, size - 0.5), ylim=(size - 0.5, -0.5), aspect="equal", anchor="N")
    panel.spines[:].set_visible(False)
    places = np.arange(size)
    _frame(panel, MatrixFrame(places, *axis_names(places, names, _side(panel) / size), 0))
    colorbar(panel, scale, label, values)


def _side(panel: Axes) -> float:
    """About how long a matrix's side will be, in inches, beside its labels and colour bar."""
    width, height = room(panel)
    if panel.get_subplotspec() is None:
        return min(width, height)
    return max(0.6, min(width - 1.35, height - 0.9))


def _frame(panel: Axes, frame: MatrixFrame, colors: Sequence[str] = ()) -> None:
    panel.tick_params(length=frame.tick_length, pad=frame.pad)
    panel.set_yticks(frame.places, frame.names)
    panel.set_xticks(frame.places, frame.names, rotation=0 if frame.is_level else 90)
    if colors:
        lines = LineCollection([*frame.borders, *frame.leaders], colors=INK, linewidths=0.35)
        strips = PolyCollection(frame.strips, facecolors=2 * [*colors], linewidths=0)
        for drawn in (lines, strips):
            drawn.set(clip_on=False, in_layout=False)
            panel.add_collection(drawn, autolim=False)
