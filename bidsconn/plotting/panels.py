"""Figures of a journal's widths, their lettered panels, and what goes beside a panel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from io import BytesIO
from math import ceil
from string import ascii_lowercase
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox, IdentityTransform

from bidsconn.graphics.frames import TICK_STEPS, bar_frame
from bidsconn.graphics.text import HEADING_SIZE, TEXT_SIZE, characters, shortened, wrapped
from bidsconn.plotting.axis import QuickX, QuickY
from bidsconn.plotting.colorbar import ColorBar
from bidsconn.plotting.layout import FITTED, PAD, CellLayout, cell_of
from bidsconn.plotting.style import DOUBLE_COLUMN, SINGLE_COLUMN, save, styled

_ROW_HEIGHT = 2.1  # in inches


class Panel(Axes):
    """Axes that keep the style when a caller adds to them, and may have a letter."""

    letter: Text | None = None
    legend_rows = 0  # between the panel and its title

    text = styled(Axes.text)
    annotate = styled(Axes.annotate)
    plot = styled(Axes.plot)

    def _init_axis(self) -> None:
        self.xaxis, self.yaxis = QuickX(self, clear=False), QuickY(self, clear=False)
        for side, spine in self.spines.items():
            spine.register_axis(self.xaxis if side in ("bottom", "top") else self.yaxis)

    @styled
    def set_title(self, label: str, *arguments: Any, **keywords: Any) -> Text:
        keywords["fontsize"] = HEADING_SIZE
        keywords.setdefault("pad", 5 + 1.35 * TEXT_SIZE * self.legend_rows)
        return super().set_title(wrapped(label, 0.8 * room(self)[0]), *arguments, **keywords)

    @styled
    def legend(self, *arguments: Any, **keywords: Any) -> Any:
        """Unless it is anchored, a legend goes above the panel or beside it, never over data."""
        found = super().legend(*arguments, **keywords)
        if "bbox_to_anchor" not in keywords and not found.get_title().get_text():
            names = [text.get_text() for text in found.get_texts()]
            legend(self, dict(zip(names, found.legend_handles, strict=True)))  # type: ignore[arg-type]
        return self.get_legend()

    def draw(self, renderer: Any) -> None:
        super().draw(renderer)
        if self.letter is None or not self.get_visible() or not (self.has_data() or self.texts):
            return
        left, _, _, top = FITTED.get(self, cell_of(self)) * self.figure.dpi
        pad = PAD * self.figure.dpi
        if self.get_subplotspec():
            self.letter.set(position=(left + pad, top - pad), va="top")
        else:  # over the outer edge of the axis's labels
            labels = self.yaxis.get_tightbbox(renderer) if self.axison else None
            self.letter.set_position((labels.x0 if labels else left, top + 1.4 * pad))
        self.letter.draw(renderer)


class _FewTicks(MaxNLocator):
    """As many round numbers as an axis of its length has room for."""

    def __call__(self) -> Sequence[float]:
        axis: Any = self.axis
        width, height = axis.axes.bbox.size / axis.figure.dpi
        fit = width / 0.45 if axis.axis_name == "x" else height / 0.25
        self.set_params(nbins=int(np.clip(fit, 2, 7)), min_n_ticks=3 if fit > 2.6 else 2)
        return super().__call__()


class Page(Figure):
    """A figure that is saved in the style, however it is asked to save itself."""

    def savefig(self, *arguments: Any, **keywords: Any) -> None:
        save(self, *arguments, **keywords)

    def _repr_png_(self) -> bytes:
        buffer = BytesIO()
        self.savefig(buffer, format="png", dpi=130)
        return buffer.getvalue()


@styled
def subplots(
    rows: int = 1, columns: int = 1, size: tuple[float, float] | None = None
) -> tuple[Figure, list[Axes]]:
    """Make a figure with a grid of lettered panels.

    Parameters
    ----------
    rows, columns : int
        The shape of the grid. One column is as wide as a journal's column, and more as its page.
    size : tuple of float, optional
        The width and height of one panel, in inches. A figure wider than a page is scaled down.

    Returns
    -------
    figure : matplotlib.figure.Figure
        Its ``savefig`` writes SVG and PDF with text that can be edited, and PNG at 300 dpi.
    panels : list of matplotlib.axes.Axes
        Row by row.

    Examples
    --------
    >>> figure, (left, right) = subplots(1, 2)
    >>> float(figure.get_figwidth())
    7.2
    """
    width = SINGLE_COLUMN if columns == 1 else DOUBLE_COLUMN
    height = _ROW_HEIGHT if columns > 2 else 1.2 * _ROW_HEIGHT
    if size is not None:
        width = min(size[0] * columns, DOUBLE_COLUMN)
        # Text does not shrink with the panel, so the height gives less than the width.
        height = size[1] * (width / (size[0] * columns)) ** 0.7
    figure = _page(width, height * rows)
    cells = figure.add_gridspec(rows, columns)
    panels = [figure.add_subplot(cells[n], axes_class=Panel) for n in range(rows * columns)]
    return figure, _lettered(panels)


def grid(count: int, columns: int = 3) -> tuple[Figure, list[Axes]]:
    """Make a figure with any number of lettered panels, in rows.

    Parameters
    ----------
    count : int
        The number of panels.
    columns : int
        The most in one row.

    Returns
    -------
    figure : matplotlib.figure.Figure
    panels : list of matplotlib.axes.Axes
    """
    rows = ceil(count / columns)
    figure, panels = subplots(rows, ceil(count / rows))
    for spare in panels[count:]:
        spare.remove()
    return figure, panels[:count]


@styled
def mosaic(
    plan: str, heights: Sequence[float] | None = None, width: float = DOUBLE_COLUMN
) -> tuple[Figure, list[Axes]]:
    """Make a figure whose panels differ in size.

    Parameters
    ----------
    plan : str
        A letter for each cell, and ``;`` between rows. ``"aaa;bbc"`` is a wide panel above two.
    heights : sequence of float, optional
        Of each row, in inches.
    width : float
        Of the figure, in inches.

    Returns
    -------
    figure : matplotlib.figure.Figure
    panels : list of matplotlib.axes.Axes
        In the order of their letters.
    """
    heights = heights or [_ROW_HEIGHT] * (plan.count(";") + 1)
    figure = _page(width, sum(heights))
    named = figure.subplot_mosaic(plan, height_ratios=heights, subplot_kw={"axes_class": Panel})
    return figure, _lettered([named[key] for key in sorted(named)])


@styled
def placed(
    height: float, boxes: Sequence[Sequence[float]], width: float = DOUBLE_COLUMN
) -> tuple[Figure, list[Axes]]:
    """A figure with panels at (left, bottom, width, height), in inches.

    It is drawn in half the time of one whose layout Matplotlib must find.
    """
    figure = Page(figsize=(width, height))
    shares = np.divide(boxes, [width, height] * 2)
    return figure, _lettered([figure.add_axes(tuple(box), axes_class=Panel) for box in shares])


def _page(width: float, height: float) -> Figure:
    return Page(figsize=(width, height), layout=CellLayout())


def _lettered(panels: list[Any]) -> list[Axes]:
    """Ready new panels, with few ticks and a letter each."""
    for panel in panels:
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(_FewTicks(steps=TICK_STEPS))
    if isinstance(layout := panels[0].figure.get_layout_engine(), CellLayout):
        layout.panels = list(panels)
    _letter(panels)
    return panels


def _letter(panels: list[Panel]) -> None:
    for number, panel in enumerate(panels):
        panel.letter = None
        if 1 < len(panels) <= len(ascii_lowercase):
            panel.letter = Text(text=ascii_lowercase[number], size=HEADING_SIZE, weight="bold")
            panel.letter.set(transform=IdentityTransform(), figure=panel.figure)


def joined(panels: Axes | Sequence[Axes]) -> Axes:
    """One panel in the place of several neighbours."""
    if isinstance(panels, Axes):
        return panels
    first, *others = panels
    start, end = first.get_subplotspec(), panels[-1].get_subplotspec()
    if start and end:
        first.set_subplotspec(start.get_gridspec()[start.num1 : end.num2 + 1])
    else:
        first.set_position(Bbox.union([panel.get_position() for panel in panels]))
    for other in others:
        other.remove()
    _letter([panel for panel in first.figure.axes if isinstance(panel, Panel)])
    return first


def room(panel: Axes) -> tuple[float, float]:
    """The width and height, in inches, that a panel has for itself and its labels."""
    left, bottom, right, top = cell_of(panel)
    return right - left, top - bottom


@styled
def legend(panel: Axes, entries: Mapping[str, Artist] | None = None) -> None:
    """Put a legend above a panel, or beside it if it is long: never over the data.

    Parameters
    ----------
    panel : matplotlib.axes.Axes
        The panel.
    entries : mapping of str to matplotlib.artist.Artist, optional
        By default, whatever was drawn with a label.
    """
    if entries is None:
        found, labels = panel.get_legend_handles_labels()
        entries = dict(zip(labels, found, strict=True))
    if not entries:
        return
    names, handles = [shortened(name) for name in entries], list(entries.values())
    fit = characters(room(panel)[0] - 0.25)
    columns = max(1, fit // (max(map(len, names)) + 4))
    if sum(len(name) + 4 for name in names) <= fit:
        columns = len(names)
    rows = ceil(len(names) / columns)
    place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1.01), "ncols": columns}
    if rows > 3:
        place = {
            "loc": "center left",
            "bbox_to_anchor": (1.02, 0.5),
            "ncols": ceil(len(names) / 14),
        }
    panel.legend(handles, names, borderaxespad=0, borderpad=0.1, **place)
    if isinstance(panel, Panel) and rows <= 3:
        panel.legend_rows = rows
        panel.set_title(panel.get_title())


def colorbar(
    panel: Axes, scale: ScalarMappable, label: str, values: np.ndarray, share: float = 0.7
) -> None:
    """Put a colour bar beside a panel. An end is pointed if some of `values` lie beyond it."""
    width, height = room(panel)
    frame = bar_frame(*scale.get_clim(), values, share)
    panel.add_artist(ColorBar(panel, scale, frame, wrapped(label, 0.9 * min(height, width))))


@styled
def sentence(panel: Axes, words: str) -> None:
    """Say in a panel why there is nothing to draw.

    Parameters
    ----------
    panel : matplotlib.axes.Axes
        Where to write.
    words : str
        Such as "No edge is significant."
    """
    panel.set_axis_off()
    lines = wrapped(words, 0.85 * room(panel)[0])
    panel.text(0.5, 0.5, lines, ha="center", va="center", transform=panel.transAxes)


def label_axes(panel: Axes, xlabel: str, ylabel: str) -> None:
    """Label both axes, in as many lines as the panel's size asks for."""
    width, height = room(panel)
    panel.set(xlabel=wrapped(xlabel, width - 0.65), ylabel=wrapped(ylabel, height - 0.4))


def reference_line(panel: Axes, value: float | None, *, vertical: bool = False) -> None:
    """Mark a value, such as 0 or chance, behind the data."""
    if value is not None and np.isfinite(value):
        line = panel.axvline if vertical else panel.axhline
        line(value, color="#6b727b", linewidth=0.6, linestyle="--", zorder=1.5)
