"""A report's figure as a small SVG file, laid out and drawn by one renderer."""

from __future__ import annotations

import io
import re
import warnings
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D, BboxBase

from bidsconn.graphics.bitmaps import png_uri
from bidsconn.plotting.style import DPI, laid_out, styled

_SMOOTH_FROM = 500  # square pixels across: a browser smooths a brain, and not a matrix's cells
_NOT_XML = bytes(code for code in range(32) if chr(code) not in "\t\n\r")
_OUTLINE = re.compile(rb'<path d="[^"]*"')
_SPARE_DIGITS = re.compile(rb"(?<=\.\d\d)\d+| (?=\n)")  # past a hundredth of a point


@styled
def svg_of(figure: Figure) -> bytes:
    """Draw any Matplotlib figure. Its text stays text, which a drawing program can edit."""
    file, (width, height) = io.StringIO(), figure.get_size_inches()
    nothing = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    vectors = _Renderer(72 * width, 72 * height, file, image_dpi=DPI, metadata=nothing)
    canvas, dpi = figure.canvas, figure.dpi
    try:
        figure.dpi = 72
        renderer = _Canvas(figure, MixedModeRenderer(figure, width, height, DPI, vectors)).renderer
        with warnings.catch_warnings():
            # The viewer finds fonts for other scripts. Ours only measure the text.
            warnings.filterwarnings("ignore", r"Glyph \d+ .* missing|Matplotlib currently does not")
            with laid_out(figure):
                figure.draw(renderer)
    finally:
        figure.set_canvas(canvas)
        figure.dpi = dpi
    vectors.finalize()
    content = file.getvalue().encode().translate(None, _NOT_XML)
    return _OUTLINE.sub(lambda path: _SPARE_DIGITS.sub(b"", path[0]), content)


class _Canvas(FigureCanvasBase):
    """Has a layout measure its text with the renderer that will draw it."""

    def __init__(self, figure: Figure, renderer: Any) -> None:
        super().__init__(figure)
        self.renderer = renderer

    def get_renderer(self) -> Any:
        return self.renderer


class _Renderer(RendererSVG):
    """Packs each bitmap once, and measures each text once for all figures."""

    _n_clips = 0

    def draw_image(self, gc: Any, x: float, y: float, im: Any, transform: Any = None) -> None:
        height, width = im.shape[:2]
        if not im.size or gc.get_clip_path()[0] is not None:
            super().draw_image(gc, x, y, im, transform)
            return
        # A layer of dense dots or lines comes unclipped. Where they blend, near colours will do.
        uri = png_uri(im, exact=transform is not None or gc.get_clip_rectangle() is not None)
        attributes = {"width": str(width), "height": str(height), "xlink:href": uri}
        if transform is None:  # it has been resampled to the file's resolution
            transform = Affine2D().scale(72 / DPI)
        else:
            transform = Affine2D().scale(1 / width, 1 / height) + transform
            attributes["opacity"] = f"{gc.get_alpha():g}"
            across, down = np.abs(transform.get_matrix().diagonal()[:2])
            if width < _SMOOTH_FROM or not np.isclose(across, down, rtol=0.01):
                attributes["style"] = "image-rendering:crisp-edges;image-rendering:pixelated"
        placed = transform + Affine2D().translate(x, y - self.height).scale(1, -1)
        matrix = " ".join(f"{value:.6g}" for value in np.ravel(placed.get_matrix()[:2], "F"))
        self.writer.start("g", self._clipped_to(gc.get_clip_rectangle()))
        self.writer.element("image", transform=f"matrix({matrix})", attrib=attributes)
        self.writer.end("g")

    def _clipped_to(self, box: BboxBase | None) -> dict[str, str]:
        """Define a rectangle, and give the attributes of a group that shows only within it."""
        if box is None:
            return {}
        self._n_clips += 1
        name = f"image-clip{self._n_clips}"
        sizes = {"x": box.x0, "y": self.height - box.y1, "width": box.width, "height": box.height}
        self.writer.start("clipPath", id=name)
        self.writer.element("rect", attrib={key: f"{size:.6g}" for key, size in sizes.items()})
        self.writer.end("clipPath")
        return {"clip-path": f"url(#{name})"}

    def get_text_width_height_descent(self, s: str, prop: FontProperties, ismath: Any) -> Any:
        return _text_size(s, prop.copy(), ismath)

    def _get_font_height_metrics(self, prop: FontProperties) -> tuple[float | None, ...]:
        """An optional hook of Matplotlib 3.11, which otherwise looks up each text's font."""
        return _line_size(prop.copy())


_text_size = lru_cache(4096)(text_to_path.get_text_width_height_descent)


@lru_cache(64)
def _line_size(prop: FontProperties) -> tuple[float | None, ...]:
    """A font's ascent, descent and gap between lines, in points."""
    font = get_font(findfont(prop))
    table = font.get_sfnt_table("OS/2")
    if table is None:
        return None, None, None
    sizes = table["sTypoAscender"], -table["sTypoDescender"], table["sTypoLineGap"]
    return tuple(size * prop.get_size_in_points() / font.units_per_EM for size in sizes)
