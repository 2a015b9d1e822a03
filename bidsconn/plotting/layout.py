"""Fits each panel, with its labels, into its own cell of the grid.

Matplotlib's constrained layout gives a whole column the widest of its margins, so that one panel
of long names squeezes all the others.
"""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from bidsconn.plotting.colorbar import ColorBar

PAD = 0.06  # in inches, on each side of a cell
_LETTER = 0.15  # its height
_NEARLY = 0.2  # neighbours whose margins differ by less are lined up
_CROWDED = 0.5  # the share of a cell past which its labels take room from its neighbours
_RESIZED = 0.25  # a panel whose size changes by less, and keeps its ticks, keeps its margins
_LEAST_SIZE = 0.2  # that is kept for the data
FITTED: WeakKeyDictionary[Axes, np.ndarray] = (
    WeakKeyDictionary()
)  # each panel's cell, once laid out


def cell_of(panel: Axes) -> np.ndarray:
    """The left, bottom, right and top of the room for a panel and its labels, in inches."""
    size = np.tile(panel.figure.bbox.size, 2) / panel.figure.dpi
    spec = panel.get_subplotspec()
    if spec is None:
        return size * np.array(panel.get_position(original=True).extents)
    cells = spec.get_gridspec()
    across, down = (
        np.cumsum(np.r_[0, ratios]) / np.sum(np.asarray(ratios, float))
        for ratios in (cells.get_width_ratios(), cells.get_height_ratios())
    )
    rows, columns = spec.rowspan, spec.colspan
    corners = across[columns.start], 1 - down[rows.stop], across[columns.stop], 1 - down[rows.start]
    return np.array(corners) * size


class CellLayout(ConstrainedLayoutEngine):
    """Lays out the `panels` of a figure. If a caller adds more to it, Matplotlib does the work."""

    def __init__(self) -> None:
        super().__init__(w_pad=PAD, h_pad=_LETTER)
        self.panels: list[Axes] = []

    def execute(self, fig: Figure) -> None:
        if fig.legends or fig.texts or not set(fig.axes) <= set(self.panels):
            super().execute(fig)
            return
        panels = [panel for panel in fig.axes if panel.get_visible()]
        cells = np.array([cell_of(panel) for panel in panels]).reshape(-1, 4)
        margins = np.tile([0.45, 0.35, 0.05, 0.2], (len(panels), 1))
        _place(fig, panels, cells, margins)
        needed = np.zeros(margins.shape)
        measured: dict[Axes, tuple[tuple[float, float], list[list[float]]]] = {}
        for _ in range(2):  # a panel of another size may have other ticks
            for row, panel in enumerate(panels):
                size, ticks = panel.get_position(original=True).size, _ticks(panel)
                old_size, old_ticks = measured.get(panel, (size, None))
                if ticks != old_ticks or not np.allclose(size, old_size, rtol=_RESIZED):
                    needed[row], measured[panel] = _margins(panel), (size, ticks)
            if len(panels) > 1:
                needed[:, 3] = needed[:, 3].clip(_LETTER)
            before, margins = margins, _lined_up(cells, needed)
            fitted = _widened(cells, margins)
            _place(fig, panels, fitted, margins)
            FITTED.update(zip(panels, fitted, strict=True))
            if np.allclose(before, margins, atol=0.12):
                break
        crowded = [_reaches_letter(*own) for own in zip(panels, fitted, strict=True)]
        if len(panels) > 1 and any(crowded):
            margins[crowded, 3] += _LETTER
            _place(fig, panels, fitted, _lined_up(cells, margins))


def _ticks(panel: Axes) -> list[list[float]]:
    return [[*panel.get_xticks()], [*panel.get_yticks()]] if panel.axison else []


def _reaches_letter(panel: Axes, cell: np.ndarray) -> bool:
    key = panel.get_legend()
    return key is not None and key.get_window_extent().x0 / panel.figure.dpi < cell[0] + _LETTER


def _margins(panel: Axes) -> np.ndarray:
    """How far the labels reach past each side of a panel, in inches."""
    key = panel.get_legend()
    bars = [artist for artist in panel.artists if isinstance(artist, ColorBar)]
    whole = panel.get_tightbbox(
        bbox_extra_artists=[*panel.texts, *panel.child_axes, *bars], for_layout_only=True
    )
    assert whole is not None
    outer, inner = np.array(whole.extents), np.array(panel.bbox.extents)
    if key is not None:
        box = key.get_window_extent()
        is_above = box.y0 >= inner[3]  # where it may run on over the labels of the axis
        outer[2:] = np.maximum(outer[2:], box.max)
        outer[:2] = outer[:2] if is_above else np.minimum(outer[:2], box.min)
    return ((outer - inner) * [-1, -1, 1, 1]).clip(0) / panel.figure.dpi


def _lined_up(cells: np.ndarray, margins: np.ndarray) -> np.ndarray:
    same_edge = np.isclose(cells[:, None], cells[None])
    is_near = margins[None] < margins[:, None] + _NEARLY
    return np.where(same_edge & is_near, margins[None], 0).max(axis=1, initial=0)


def _widened(cells: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """Share out a row again if labels crowd a panel, so that the data get what labels leave."""
    cells, taken = cells.copy(), margins[:, 0] + margins[:, 2] + 2 * PAD
    for span in np.unique(cells[:, [1, 3]], axis=0):
        row = np.flatnonzero((cells[:, [1, 3]] == span).all(axis=1))
        row = row[np.argsort(cells[row, 0])]
        widths = cells[row, 2] - cells[row, 0]
        is_unbroken = np.allclose(cells[row[1:], 0], cells[row[:-1], 2])
        spare = widths.sum() - taken[row].sum()
        if is_unbroken and spare > 0 and (taken[row] > _CROWDED * widths).any():
            ends = cells[row[0], 0] + np.cumsum(taken[row] + spare * widths / widths.sum())
            cells[row, 2], cells[row[1:], 0] = ends, ends[:-1]
    return cells


def _place(figure: Figure, panels: list[Axes], cells: np.ndarray, margins: np.ndarray) -> None:
    page = figure.get_size_inches()
    for panel, cell, margin in zip(panels, cells, margins + PAD, strict=True):
        size, taken = cell[2:] - cell[:2], margin[:2] + margin[2:]
        shrink = np.minimum(1, (size - _LEAST_SIZE).clip(0) / taken)
        panel.set_position(
            (*(cell[:2] + shrink * margin[:2]) / page, *(size - shrink * taken) / page)
        )
        panel.set_in_layout(True)
