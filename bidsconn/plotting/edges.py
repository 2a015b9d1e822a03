"""Edges in a glass brain and around a circle."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.figure import Figure
from matplotlib.patches import Wedge
from matplotlib.path import Path
from numpy.typing import ArrayLike

from bidsconn.base.edges import edge_indices, to_edges
from bidsconn.graphics.colors import INK, NULL_COLOR, color_scale
from bidsconn.graphics.frames import label_margin
from bidsconn.graphics.text import CHARACTER_WIDTH, LINE_HEIGHT, shortened
from bidsconn.graphics.values import Blocks, as_mask, as_square, blocks_of, one_each, spread
from bidsconn.model.regions import Regions
from bidsconn.plotting import glass
from bidsconn.plotting.brain import footnote, views_across
from bidsconn.plotting.matrices import heatmap
from bidsconn.plotting.panels import colorbar, joined, placed, room, sentence, subplots
from bidsconn.plotting.style import DOUBLE_COLUMN, styled

_MOST_VECTORS = 1000
_MOST_NAMES = 30
_SIDE = re.compile(r"^(?:[lr]h?|left|right)[\W_]+|[\W_]+(?:[lr]h?|left|right)$", re.IGNORECASE)
_NOTHING = "There is no edge to show."


def edge_figure(
    regions: Regions,
    values: ArrayLike,
    label: str,
    *,
    significant: ArrayLike | None = None,
    most: int = 200,
) -> Figure:
    """Make a page-wide figure of edges: in a glass brain, around a circle, and as a matrix.

    Parameters
    ----------
    regions : Regions
        The regions. Without coordinates, there is no glass brain.
    values : array of shape (n_edges,) or (n_regions, n_regions)
        A value for each edge.
    label : str
        What the values are, with their unit.
    significant : array of bool, of either shape, optional
        Only these edges are drawn as lines. If there is none, the figure says so.
    most : int
        The most lines to draw. Those furthest from 0 are chosen, and the figure says so.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from bidsconn import Simulation
    >>> simulation = Simulation(regions=20)
    >>> figure = edge_figure(simulation.atlas, simulation.sc(0), "Streamlines", most=30)
    """
    matrix = as_square(values, regions)
    edges = to_edges(matrix)
    wanted = np.isfinite(edges) & (edges != 0)
    if significant is not None:
        wanted &= to_edges(as_mask(as_square(significant, regions)))
    if not wanted.any():
        figure, (panel,) = subplots(size=(DOUBLE_COLUMN, 0.5))
        sentence(panel, _NOTHING if significant is None else "No edge is significant.")
        return figure
    found = np.flatnonzero(wanted)
    top = found[np.argsort(-np.abs(edges[found]), stable=True)[:most]]
    pairs = np.transpose(edge_indices(len(regions)))[top]
    kind = ("" if significant is None else "significant ") + ("edges" if len(found) > 1 else "edge")
    title = f"{len(found):,} {kind}"
    if len(top) < len(found):
        title = f"The {len(top):,} strongest of {title}"

    # One scale for all three panels.
    scale = color_scale(edges)
    margin = label_margin(regions, blocks_of(regions))
    boxes = [(0.05, 0.25, 4.4 - margin, 2.7), (4.55, 1.0, 1.95, 1.95)]
    if regions.coordinates is None:
        figure, panels = placed(3.2, boxes)
    else:
        figure, panels = placed(5.7, [(0.05, 3.4, 7.1, 2.05), *boxes])
        _draw_lines(panels[0], regions, pairs, edges[top], scale)
    _draw_chords(panels[-2], regions, pairs, edges[top], scale)
    low, high = scale.get_clim()
    panels[0].set_title(title)
    heatmap(panels[-1], matrix, "All edges", regions=regions, label=label, vmin=low, vmax=high)
    return figure


@styled
def brain_edges(
    panels: Axes | Sequence[Axes], regions: Regions, pairs: ArrayLike, values: ArrayLike, label: str
) -> None:
    """Draw edges in a glass brain. A side view shows those within its hemisphere.

    Parameters
    ----------
    panels : matplotlib.axes.Axes, or a sequence of neighbours to join
        Where to draw. A wide panel gets one row of views, and any other gets two.
    regions : Regions
        The regions. Without coordinates, the edges are drawn by `chord`.
    pairs : array of shape (n_edges, 2)
        The positions of each edge's regions.
    values : array of shape (n_edges,)
        What colours the edges.
    label : str
        What the values are, with their unit.
    """
    draw = _draw_chords if regions.coordinates is None else _draw_lines
    _with_colorbar(draw, joined(panels), regions, pairs, values, label)


@styled
def chord(panel: Axes, regions: Regions, pairs: ArrayLike, values: ArrayLike, label: str) -> None:
    """Draw edges across a circle of regions: by network, else by lobe, hemisphere or name.

    Parameters
    ----------
    panel : matplotlib.axes.Axes
        Where to draw.
    regions : Regions
        The regions.
    pairs : array of shape (n_edges, 2)
        The positions of each edge's regions.
    values : array of shape (n_edges,)
        What colours the edges.
    label : str
        What the values are, with their unit.
    """
    _with_colorbar(_draw_chords, panel, regions, pairs, values, label)


def _with_colorbar(
    draw: Callable[..., None],
    panel: Axes,
    regions: Regions,
    pairs: ArrayLike,
    values: ArrayLike,
    label: str,
) -> None:
    ends = np.asarray(pairs, int).reshape(-1, 2)
    weights = one_each(values, len(ends), "edges").astype(float)
    known = np.isfinite(weights)
    if not known.any():
        sentence(panel, _NOTHING)
        return
    scale = color_scale(weights)
    draw(panel, regions, ends[known], weights[known], scale)
    colorbar(panel, scale, label, weights, 0.6)


def _strokes(
    values: np.ndarray, scale: ScalarMappable
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The order in which to draw edges, the strongest last, and each one's colour and width."""
    sizes = np.abs(values) / (np.abs(values).max() or 1)
    widest = float(np.clip(9 / np.sqrt(len(values)), 0.4, 1.6))
    return np.argsort(sizes, stable=True), scale.to_rgba(values), widest * (0.4 + 0.6 * sizes)


@styled
def _draw_lines(
    panel: Axes, regions: Regions, pairs: np.ndarray, values: np.ndarray, scale: ScalarMappable
) -> None:
    order, colors, widths = _strokes(values, scale)
    degrees = np.bincount(pairs.ravel(), minlength=len(regions))
    smallest = 1.8 if len(pairs) < 100 else 1.3
    for view in glass.draw_views(panel, regions, views_across(panel)):
        drawn = order[view.shown[pairs[order]].all(axis=1)]
        lines = LineCollection(list(view.points[pairs[drawn], :2]), linewidths=widths[drawn])
        lines.set(color=colors[drawn], capstyle="round", rasterized=len(pairs) > _MOST_VECTORS)
        panel.add_collection(lines, autolim=False)
        nodes = np.unique(pairs[drawn])
        for degree in np.unique(degrees[nodes]):
            size = smallest * (1 + 1.2 * np.sqrt(degree / max(degrees.max(), 6)))
            x, y, _ = view.points[nodes[degrees[nodes] == degree]].T
            panel.plot(x, y, "o", color=INK, ms=size, mec="white", mew=0.2, zorder=3)
    footnote(panel, glass.caveat(regions))


@styled
def _draw_chords(
    panel: Axes, regions: Regions, pairs: np.ndarray, values: np.ndarray, scale: ScalarMappable
) -> None:
    blocks = blocks_of(regions)
    angles = _angles(blocks)
    points = np.c_[-np.sin(angles), np.cos(angles)]
    order, colors, widths = _strokes(values, scale)
    curves = []
    for start, end in points[pairs[order]]:
        pull = 0.85 - 0.35 * np.linalg.norm(start - end)  # near neighbours stay near the rim
        codes = [Path.MOVETO, Path.CURVE4, Path.CURVE4, Path.CURVE4]
        curves.append(Path([start, pull * start, pull * end, end], codes))
    chords = PathCollection(curves, facecolors="none", edgecolors=colors[order])
    chords.set(linewidth=widths[order], rasterized=len(pairs) > _MOST_VECTORS)
    panel.add_collection(chords, autolim=False)

    half = 0.5 * np.diff(angles[blocks.order]).min()
    ends = [angles[blocks.order[[start, stop - 1]]] for start, stop in pairwise(blocks.bounds)]
    for (start, stop), color in zip(ends, blocks.colors or [NULL_COLOR], strict=True):
        span = 90 + np.degrees([start - half, stop + half])
        panel.add_artist(Wedge((0, 0), 1.08, *span, width=0.07, color=color, linewidth=0))
    names, places = blocks.names, np.mean(ends, axis=1)
    is_by_side = names[:2] == ["Left", "Right"]
    if is_by_side or not names:
        degrees = np.bincount(pairs.ravel(), minlength=len(regions))
        hubs = np.flatnonzero(degrees)
        if len(hubs) > _MOST_NAMES:
            hubs = np.flatnonzero(degrees > np.sort(degrees)[-_MOST_NAMES - 1])
            if len(hubs):
                footnote(panel, f"Regions with {degrees[hubs].min()} or more edges are named.")
        names, places = [regions[row] for row in hubs], angles[hubs]
    if is_by_side:
        names = [_SIDE.sub("", name) or name for name in names]
        # Regions of neither side come last, near the top.
        for x, side, color in zip((-1.1, 1.1, 0.3), blocks.names, blocks.colors, strict=False):
            panel.text(x, 1.42, side, ha="center", va="center", color=color, weight="bold")
    _name_around(panel, [shortened(name, 18) for name in names], places)


def _angles(blocks: Blocks) -> np.ndarray:
    """Each region's angle, from the top down the left side, with a gap between blocks."""
    size, count = len(blocks.order), len(blocks.bounds) - 1
    gap = size * min(0.012, 0.2 / count)
    places = (
        np.arange(size) + 0.5 + gap * (np.repeat(np.arange(count), np.diff(blocks.bounds)) + 0.5)
    )
    angles = np.empty(size)
    angles[blocks.order] = 2 * np.pi * places / (size + gap * count)
    return angles


def _name_around(panel: Axes, names: list[str], angles: np.ndarray) -> None:
    """Level names in a column on either side of the circle, each with a line to its place."""
    width, height = room(panel)
    margin = CHARACTER_WIDTH * max(map(len, names), default=0) + 0.05  # in inches
    if panel.get_subplotspec():  # part of its room goes to a colour bar and a title
        width, height = width - 0.6, height - 0.4
    radius = max(0.3, min((width / 2 - margin) / 1.2, height / 2.8))
    for sign in (1, -1):
        own = np.flatnonzero((angles < np.pi) == (sign < 0))
        own = own[np.argsort(np.cos(angles[own]))]
        if not len(own):
            continue
        heights = spread(1.17 * np.cos(angles[own]), 1.1 * LINE_HEIGHT / radius, -1.2, 1.2)
        for row, y in zip(own, heights, strict=True):
            rim = np.array([-np.sin(angles[row]), np.cos(angles[row])])
            x = sign * max(np.sqrt(max(1.2**2 - y**2, 0)), 1.17 * abs(rim[0]), 0.12)
            panel.plot([1.08 * rim[0], x], [1.08 * rim[1], y], color=NULL_COLOR, linewidth=0.4)
            side = "left" if sign > 0 else "right"
            panel.text(x + 0.02 * sign, y, names[row], ha=side, va="center")
    reach = 1.2 + margin / radius
    panel.set(xlim=(-reach, reach), ylim=(-1.3, 1.5), aspect="equal", anchor="N")
    panel.set_axis_off()
