"""Bitmaps for SVG files."""

from __future__ import annotations

import io

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import to_rgb
from PIL import Image
from pybase64 import b64encode_as_string

_LEVELS = 32  # of the opacity of a cloud of dots


def png_uri(pixels: np.ndarray, palette: np.ndarray | None = None, *, exact: bool = True) -> str:
    """A PNG as a data URI, from (height, width, 4) RGBA bytes, or from rows of an RGBA `palette`.

    An image of few colours gets a byte to a pixel: a third of the size, in a tenth of the time.
    So does any other that need not be `exact`.
    """
    if palette is None:
        pixels, palette = _indexed(pixels)
    image, buffer = Image.fromarray(pixels), io.BytesIO()
    if palette is not None:
        image.putpalette(palette.tobytes(), "RGBA")
    elif not exact:
        image = image.quantize(method=Image.Quantize.FASTOCTREE)
    image.save(buffer, "png", compress_level=4)
    return "data:image/png;base64," + b64encode_as_string(buffer.getvalue())


def _indexed(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Each pixel's row in a palette, and the palette; or the same pixels, past 256 colours."""
    colors = np.ascontiguousarray(pixels).view(np.uint32).ravel()
    starts = np.r_[0, np.flatnonzero(colors[1:] != colors[:-1]) + 1]  # of runs of one colour
    palette = np.unique(colors[starts])
    if len(palette) > 256:
        return pixels, None
    rows = palette.searchsorted(colors[starts]).astype(np.uint8)
    return rows.repeat(np.diff(starts, append=len(colors))).reshape(pixels.shape[:2]), palette


def matrix_uri(values: np.ndarray, scale: ScalarMappable) -> str:
    """A PNG of values on a scale of under 256 colours, with its colour for missing ones."""
    (low, high), count = scale.get_clim(), scale.cmap.N
    rows = ((values - low) * (count / (high - low))).clip(0, count - 1)
    rows[np.isnan(rows)] = count
    palette = scale.cmap(np.r_[(np.arange(count) + 0.5) / count, np.nan], bytes=True)
    return png_uri(rows.astype(np.uint8), palette)


def dots_uri(
    places: np.ndarray, shape: tuple[int, int], diameter: float, color: str, alpha: float
) -> str:
    """A PNG of see-through dots, `diameter` pixels wide, at (2, n_dots) shares down and across."""
    reach = int(diameter / 2 + 1)
    down, across = np.indices((2 * reach + 1,) * 2).reshape(2, -1)
    cover = (diameter / 2 + 0.5 - np.hypot(down - reach, across - reach)).clip(0, 1)
    height, width = np.add(shape, 2 * reach)
    rows, columns = (places.T * shape).astype(int).clip(0, np.subtract(shape, 1)).T
    pixels = (rows * width + columns)[:, None] + (down * width + across)[cover > 0]
    # Dots multiply the light that they let through, so its logarithms add up.
    each = np.tile(np.log1p(-alpha * cover[cover > 0]), len(rows))
    light = np.bincount(pixels.ravel(), each, height * width).reshape(height, width)
    levels = (_LEVELS - 0.5) - (_LEVELS - 1) * np.exp(light[reach:-reach, reach:-reach], dtype="f4")
    palette = np.c_[np.tile(to_rgb(color), (_LEVELS, 1)), np.linspace(0, 1, _LEVELS)]
    return png_uri(levels.astype(np.uint8), np.rint(255 * palette).astype(np.uint8))
