"""A colour bar of a few plain artists. Matplotlib's is a whole Axes, at five times the cost."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.image import BboxImage
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from matplotlib.text import Text
from matplotlib.transforms import (
    Bbox,
    ScaledTranslation,
    TransformedBbox,
    blended_transform_factory,
)

from bidsconn.graphics.colors import INK
from bidsconn.graphics.frames import TICK_LENGTH, BarFrame


class ColorBar(Artist):
    """A scale's colours in a frame, which follows the right side of a panel."""

    zorder = 5

    def __init__(self, panel: Axes, scale: ScalarMappable, frame: BarFrame, label: str) -> None:
        super().__init__()
        shares: Any = panel.transAxes
        inches = panel.figure.dpi_scale_trans + ScaledTranslation(1, 0, shares)
        beside = blended_transform_factory(inches, shares)
        self._body = TransformedBbox(Bbox.from_extents(*frame.body), beside)
        colors = scale.to_rgba(np.linspace(*scale.get_clim(), 128)[:, None], bytes=True)
        image = BboxImage(self._body, interpolation="nearest", origin="lower")
        image.set_data(colors)
        tips = [
            Polygon(tip, facecolor=colors[-side, 0] / 255, linewidth=0)
            for side, tip in frame.tips.items()
        ]
        outline = Polygon(frame.outline, fill=False, edgecolor=INK, linewidth=0.4)
        heights = [height for height, _ in frame.ticks]
        ticks = Line2D([frame.body[2]] * len(heights), heights, color="black", linestyle="none")
        ticks.set(marker=1, markersize=TICK_LENGTH, markeredgewidth=0.6)
        self._texts = [Text(frame.ticks_at, *tick, va="center_baseline") for tick in frame.ticks]
        turned: dict[str, Any] = {"rotation": 90, "rotation_mode": "anchor"}
        self._texts.append(Text(frame.label_at, 0.5, label, ha="center", va="top", **turned))
        self._parts: list[Artist] = [image, *tips, outline, ticks, *self._texts]
        for part in self._parts:
            part.set_figure(panel.figure)
        for part in self._parts[1:]:
            part.set_transform(beside)
        self.set_clip_on(False)

    def get_children(self) -> list[Artist]:
        return self._parts

    def get_window_extent(self, renderer: Any = None) -> Bbox:
        boxes = [text.get_window_extent(renderer) for text in self._texts]
        # Only the label's width counts: no margin could make room for a label that is too long.
        boxes[-1].intervaly = self._body.intervaly
        return Bbox.union([self._body, *boxes])

    def draw(self, renderer: Any) -> None:
        if self.get_visible():
            renderer.open_group("colorbar")
            for part in self._parts:
                part.draw(renderer)
            renderer.close_group("colorbar")
