"""Colours that colour-blind readers can tell apart, and the scales that map values to them."""

from __future__ import annotations

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize

COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
"""Okabe and Ito's palette, which colour-blind readers can tell apart."""
NULL_COLOR = "#a9b0b8"
"""The grey of whatever shows chance."""
INK = "#222222"
MISSING_COLOR = "#c9cbce"
MATRIX_SHARE = 0.99  # of a matrix's values that its scale spans
# After Okabe and Ito's colours come some of Paul Tol's.
_KINDS = (*COLORS[:6], "#332288", "#ddcc77", "#882255", "#44aa99", "#999933", "#aa4499")
# Without the darkest ends, on which a black outline is lost.
_DIVERGING = ListedColormap(colormaps["RdBu_r"](np.linspace(0.06, 0.94, 127)), "diverging")
_SEQUENTIAL = ListedColormap(colormaps["viridis"](np.linspace(0.08, 1, 127)), "sequential")


def kind_color(number: int) -> str:
    """The colour of a group or network. Past twelve, they repeat."""
    return _KINDS[number % len(_KINDS)]


def color_scale(
    values: np.ndarray,
    cmap: str | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
    share: float = 1.0,
) -> ScalarMappable:
    """A scale that diverges from 0 if it goes below it. Ends not given span `share` of values."""
    known = values[np.isfinite(values)]
    low, high = 0.0, 1.0
    if known.size and None in (vmin, vmax):
        sizes = np.abs(known)
        high = float(np.quantile(sizes, share)) or float(sizes.max()) or 1.0
        low = float(known.min())
        if low < 0:
            low = -high
        elif low >= high:
            low = 0.0
    low, high = low if vmin is None else vmin, high if vmax is None else vmax
    if high <= low:
        high = low + 1
    default = _DIVERGING if low < 0 and low == -high else _SEQUENTIAL
    colors = default if cmap is None else colormaps[cmap]
    return ScalarMappable(Normalize(low, high), colors.with_extremes(bad=MISSING_COLOR))


def dot_look(count: int) -> tuple[float, float]:
    """The diameter in points and the opacity of each of `count` dots: more are smaller, fainter."""
    crowd, steps = np.log10(max(count, 1)), [1.5, 3, 4]
    size = np.interp(crowd, steps, [3.6, 2.2, 1.3])
    return float(size), float(np.interp(crowd, steps, [0.85, 0.5, 0.25]))
