"""A value for each region, on the best picture of the brain that the atlas allows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from bidsconn.base.errors import UsageError, some
from bidsconn.graphics.colors import COLORS, INK, NULL_COLOR, color_scale, kind_color
from bidsconn.graphics.text import LINE_HEIGHT, shortened, wrapped
from bidsconn.graphics.values import kinds_of, mask_of, network_order, one_each
from bidsconn.model.regions import Atlas, Regions
from bidsconn.plotting import glass
from bidsconn.plotting.anatomy import picture_of
from bidsconn.plotting.panels import (
    colorbar,
    joined,
    label_axes,
    placed,
    room,
    sentence,
    subplots,
)
from bidsconn.plotting.style import DOUBLE_COLUMN, styled

_MOST_VECTORS = 300


def atlas_regions(atlas: str | Path) -> Regions:
    """Read an atlas's regions with their shapes, to draw your own values on.

    The regions of a cohort have their shapes already.

    Parameters
    ----------
    atlas : str or pathlib.Path
        What ``--atlas`` takes: a label image, a dlabel, either hemisphere's ``.annot`` or
        ``.label.gii``, a folder with one atlas, or the name of one that was fetched.

    Returns
    -------
    Regions
    """
    from bidsconn.atlases.folders import images_of
    from bidsconn.atlases.names import is_mni
    from bidsconn.atlases.resolve import resolve_atlases

    first, *others = resolve_atlases([str(atlas)], [])
    if others:
        names = some([one.name for one in (first, *others)])
        raise UsageError(
            f"it holds several atlases: {names}", "Give one's image.", path=Path(atlas)
        )
    image = min(images_of(first), key=lambda copy: not is_mni(copy.space))
    regions = first.regions.replace()
    return regions.replace(source=Atlas(first.name, regions, image.path, image.space))


@styled
def regional_figure(
    regions: Regions,
    maps: Mapping[str, ArrayLike],
    *,
    significant: Mapping[str, ArrayLike] | ArrayLike | None = None,
    cmap: str | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
) -> Figure:
    """Make a page-wide figure of regional maps, each a row as `brain_map` draws it.

    Parameters
    ----------
    regions : Regions
        The regions.
    maps : mapping of str to array of shape (n_regions,)
        The maps, by the labels of their colour bars.
    significant : array of bool and shape (n_regions,), or a mapping of labels to such, optional
        The regions to outline.
    cmap : str, optional
        A Matplotlib colour map. By default it diverges from 0 if any value is negative.
    vmin, vmax : float, optional
        The ends of the colour scale. By default they come from each map's values.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from bidsconn import Simulation
    >>> simulation = Simulation(regions=20)
    >>> figure = regional_figure(simulation.atlas, {"Strength": simulation.sc(0).sum(axis=0)})
    """
    picture = picture_of(regions, 4)
    has_names = any(np.asarray(values).dtype.kind in "US" for values in maps.values())
    if picture is None and regions.coordinates is None:
        figure, panels = subplots(len(maps), 1, (DOUBLE_COLUMN, 2.6))
    else:
        wide = DOUBLE_COLUMN - (1.3 if has_names else 0.95)
        tall = wide * (np.divide(*picture.codes.shape) if picture else 0.3)
        pitch = tall + 0.36
        boxes = [(0.05, pitch * row + 0.16, wide, tall) for row in reversed(range(len(maps)))]
        figure, panels = placed(pitch * len(maps), boxes)
    for panel, (label, values) in zip(panels, maps.items(), strict=True):
        own = significant.get(label) if isinstance(significant, Mapping) else significant
        _brain_map(panel, regions, values, label, own, (cmap, vmin, vmax), 4)
    notes = [text for panel in panels for text in panel.texts if text.get_label() == "footnote"]
    for note, below in pairwise(notes):
        note.set_visible(note.get_text() != below.get_text())
    return figure


@styled
def brain_map(
    panels: Axes | Sequence[Axes],
    regions: Regions,
    values: ArrayLike,
    label: str,
    *,
    significant: ArrayLike | None = None,
    cmap: str | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
) -> None:
    """Colour each region on the brain.

    Regions with shapes are drawn on inflated surfaces, with slices for those that are not cortex.
    Centres in MNI space are drawn in a glass brain, and other centres in their own outline.
    Regions with neither are named along an axis.

    Parameters
    ----------
    panels : matplotlib.axes.Axes, or a sequence of neighbours to join
        Where to draw. A wide panel gets one row of views, and any other gets two.
    regions : Regions
        The regions.
    values : array of shape (n_regions,)
        Numbers, or names such as those of networks. A region with NaN or ``""`` is grey.
    label : str
        What the values are, with their unit.
    significant : array of bool and shape (n_regions,), optional
        The regions to outline.
    cmap : str, optional
        A Matplotlib colour map. By default it diverges from 0 if any value is negative.
    vmin, vmax : float, optional
        The ends of the colour scale. By default they come from the values.
    """
    panel = joined(panels)
    _brain_map(panel, regions, values, label, significant, (cmap, vmin, vmax), views_across(panel))


def views_across(panel: Axes) -> int:
    """How many views of the brain fit best in a row of a panel."""
    width, height = room(panel)
    return 4 if width > 2.1 * height else 2


def footnote(panel: Axes, words: str) -> None:
    """Say below a picture what it leaves out."""
    if words:
        lines = wrapped(words, 0.9 * room(panel)[0])
        panel.text(
            0.5,
            -0.01,
            lines,
            ha="center",
            va="top",
            color="#555555",
            label="footnote",
            transform=panel.transAxes,
        )


def _brain_map(
    panel: Axes,
    regions: Regions,
    values: ArrayLike,
    label: str,
    significant: ArrayLike | None,
    limits: tuple[str | None, float | None, float | None],
    columns: int,
) -> None:
    given = one_each(values, len(regions), "regions")
    outlined = mask_of(significant, len(regions), "regions")
    kinds: list[str] = []
    if given.dtype.kind in "US":
        is_networks = regions.networks is not None and np.array_equal(given, regions.networks)
        kinds, codes = kinds_of(given, network_order(given) if is_networks else None)
        numbers = np.where(codes < 0, np.nan, codes)
    else:
        numbers = given.astype(float)
    known = np.isfinite(numbers)
    if not known.any():
        sentence(panel, f"{label}: no region has a value.")
        return
    picture = picture_of(regions, columns)
    if picture is None and regions.coordinates is None:
        _named(panel, regions, numbers, label, None if significant is None else outlined)
        if kinds:
            panel.set_yticks(range(len(kinds)), [shortened(kind) for kind in kinds])
        return

    scale = color_scale(numbers, *limits)
    colors = scale.to_rgba(numbers)[:, :3]
    if kinds:
        colors = np.array([to_rgb(kind_color(code)) for code in codes])
    colors[~known] = np.nan
    if picture:
        picture.draw(panel, regions, colors, outlined)
        footnote(panel, _unseen(regions, picture.hides(regions) & known, outlined))
    else:
        _centres(panel, regions, colors, outlined, columns)
    if kinds:
        patches = [Patch(color=kind_color(code)) for code in range(len(kinds))]
        names = [shortened(kind, 16) for kind in kinds]
        panel.legend(patches, names, title=label, loc="center left", bbox_to_anchor=(1, 0.5))
    else:
        colorbar(panel, scale, label, numbers, 0.6)


def _unseen(regions: Regions, hidden: np.ndarray, outlined: np.ndarray) -> str:
    if not hidden.any():
        return ""
    # Significant regions are named first.
    rows = sorted(np.flatnonzero(hidden), key=lambda row: not outlined[row])
    names = [
        shortened(regions[row], 20) + (" (significant)" if outlined[row] else "") for row in rows
    ]
    return f"Not in view: {some(names, 2)}."


def _centres(
    panel: Axes, regions: Regions, colors: np.ndarray, outlined: np.ndarray, columns: int
) -> None:
    across = min(room(panel)[0] / columns, room(panel)[1] * columns / 4.8)  # a view's width
    size = float(np.clip(1500 / len(regions), 4, 22)) * across**1.5
    known = np.isfinite(colors).all(axis=1)
    for view in glass.draw_views(panel, regions, columns):
        rings = view.points[view.shown & ~known, :2]
        panel.plot(*rings.T, "o", ms=0.5 * size**0.5, mfc="none", mec=NULL_COLOR, mew=0.4)
        order = np.argsort(view.points[:, 2], stable=True)
        for own, edge, width in ((~outlined, "#777777", 0.2), (outlined, "black", 0.9)):
            dots = order[(view.shown & known & own)[order]]
            x, y, _ = view.points[dots].T
            drawn = panel.scatter(x, y, size, colors[dots], edgecolors=edge, linewidths=width)
            if len(regions) > _MOST_VECTORS:  # a bitmap without smoothing is a quarter the size
                drawn.set(rasterized=True, antialiased=False)
    footnote(panel, glass.caveat(regions))


def _named(
    panel: Axes, regions: Regions, values: np.ndarray, label: str, significant: np.ndarray | None
) -> None:
    """Regions by name, from the highest value down. If they are many, only those at both ends."""
    known = np.flatnonzero(np.isfinite(values))
    order = known[np.argsort(-values[known], stable=True)]
    half = max(2, int((room(panel)[0] - 0.6) / LINE_HEIGHT) // 2)
    places, note = np.arange(len(order)), ""
    if len(order) > 2 * half:
        note = f"The {half} highest and {half} lowest of {len(order):,} regions. "
        order, places = np.r_[order[:half], order[-half:]], np.r_[:half, half + 1 : 2 * half + 1]
        panel.axvline(half, color=NULL_COLOR, linestyle=":", linewidth=0.8)
    filled = np.ones(len(order), bool) if significant is None else significant[order]
    if significant is not None:
        note += "Filled points are significant."
    faces = np.where(filled, COLORS[0], "white")
    panel.scatter(places, values[order], 14, faces, edgecolors=COLORS[0], linewidths=0.8, zorder=3)
    if values[order].min() < 0 < values[order].max():
        panel.axhline(0, color=INK, linewidth=0.5)
    panel.set_xticks(places, [shortened(regions[row], 22) for row in order], rotation=90)
    panel.grid(axis="x", color="#eceef0", linewidth=0.5)
    panel.set(xlim=(-1, places[-1] + 1), axisbelow=True)
    label_axes(panel, note.strip(), wrapped(label, room(panel)[1] / 2))
