"""The opening of a participant's report: FC, SC, and one against the other.

Its pictures are filled in from templates. Matplotlib took twenty times as long, for every person.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from matplotlib.colors import to_hex

from bidsconn.base.edges import to_edges, to_matrix
from bidsconn.graphics.bitmaps import dots_uri, matrix_uri
from bidsconn.graphics.colors import COLORS, MATRIX_SHARE, color_scale, dot_look
from bidsconn.graphics.frames import bar_frame, label_margin, matrix_frame, round_ticks, widest
from bidsconn.graphics.values import (
    MOST_VECTORS,
    blocks_of,
    cells_of,
    sc_limits,
    sc_values,
    thinned,
)
from bidsconn.model.regions import Regions
from bidsconn.model.result import Finding
from bidsconn.plugin.registry import measure_title
from bidsconn.report.pages import render
from bidsconn.store.figures import try_drawing

# In inches. Each panel is a picture of its own, so that a narrow page can stack them.
_SIDE = 2.85  # of a matrix with its labels
_CLOUD = np.array([2.35, 2.85])  # the height and width of the scatter plot's axes
_DPI = 216  # of its dots, which is what a dense screen shows


@dataclass(frozen=True)
class Overview:
    """One atlas, task and session of a participant.

    `pictures` has each one's caption and its SVG, or a sentence if drawing failed.
    """

    entities: Mapping[str, str]
    n_regions: int
    missing: list[str]
    findings: list[Finding]
    pictures: list[tuple[str, bytes | str]]


def pictures(
    regions: Regions, matrices: Mapping[str, np.ndarray], measures: Mapping[str, str]
) -> Iterator[tuple[str, bytes | str]]:
    """The matrices of "fc" and "sc", whichever are given, and one against the other."""
    if "fc" in matrices:
        fc = to_edges(matrices["fc"])
        caption = f"FC: {measure_title(measures['fc'])}."
        yield caption, try_drawing("fc", lambda: _matrix(regions, fc, "FC", "FC"))
    if "sc" in matrices:
        sc, label = sc_values(to_edges(matrices["sc"]), "SC")
        caption = f"SC: {measure_title(measures['sc'])}. Absent edges are grey."
        yield caption, try_drawing("sc", lambda: _matrix(regions, sc, "SC", label, sc_limits(sc)))
    if len(matrices) == 2:
        caption = "FC against SC. Each point is a structural edge."
        yield caption, try_drawing("coupling", lambda: _scatter(sc, fc, label, "FC"))


def _matrix(
    regions: Regions,
    edges: np.ndarray,
    title: str,
    label: str,
    limits: tuple[float | None, float | None] = (None, None),
) -> bytes:
    """As `plotting.heatmap` draws it."""
    blocks = blocks_of(regions)
    side = _SIDE - 0.1 - label_margin(regions, blocks)
    scale = color_scale(edges, None, *limits, MATRIX_SHARE)
    low, high = scale.get_clim()
    cells, step = cells_of(to_matrix(edges.astype(np.float32), np.nan), blocks.order)
    return render(
        "matrix.svg",
        title=title,
        label=label,
        left=72 * (_SIDE - side),
        side=72 * side,
        size=len(regions),
        image=matrix_uri(cells, scale),
        image_size=step * len(cells),
        frame=matrix_frame(regions, blocks, side),
        colors=blocks.colors,
        bar=bar_frame(low, high, edges),
        bar_image=matrix_uri(np.linspace(high, low, 128)[:, None], scale),
        ends=[to_hex(scale.cmap(end)) for end in (0.0, 1.0)],
    ).encode()


def _scatter(x: np.ndarray, y: np.ndarray, xlabel: str, ylabel: str) -> bytes:
    """As `plotting.scatter` draws it."""
    known = np.isfinite(x) & np.isfinite(y)
    drawn = thinned(known)
    (up, yticks), (across, xticks) = _along_axis(y[drawn]), _along_axis(x[drawn])
    places, (diameter, alpha) = np.array([1 - up, across]), dot_look(int(known.sum()))
    image = None
    if drawn.sum() > MOST_VECTORS:
        height, width = (_DPI * _CLOUD).astype(int)
        image = dots_uri(places, (height, width), diameter * _DPI / 72, COLORS[0], alpha)
    return render(
        "scatter.svg",
        size=72 * _CLOUD,
        labels=(xlabel, ylabel),
        xticks=xticks,
        yticks=yticks,
        ticks_width=72 * widest(yticks),
        image=image,
        dots=72 * _CLOUD * places.T,
        look=(COLORS[0], diameter, alpha),
    ).encode()


def _along_axis(values: np.ndarray) -> tuple[np.ndarray, list[tuple[float, str]]]:
    """Values as shares of an axis that has a margin around them, and its ticks."""
    low, high = (values.min(), values.max()) if values.size else (0, 0)
    margin = 0.05 * (high - low if high - low > 1e-9 * abs(high) else abs(high) or 1)
    low, high = low - margin, high + margin
    return (values - low) / (high - low), round_ticks(low, high, 6)
