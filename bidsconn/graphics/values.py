"""Checks what callers give, sorts people and regions into kinds, and thins what is too much."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.typing import ArrayLike

from bidsconn.base.edges import to_matrix
from bidsconn.base.errors import UsageError
from bidsconn.graphics.colors import NULL_COLOR, kind_color
from bidsconn.model.regions import Regions

OTHER = "Other"
MOST_CELLS = 400  # along a side: a panel at 300 dpi shows little more
MOST_POINTS = 20_000
MOST_VECTORS = 600  # of points, past which a bitmap is smaller
_SKEWED = 10  # the largest weight over the median, past which a linear scale hides most edges
_MISSING = ("", "nan", "None", "<NA>")


def one_each(values: ArrayLike, size: int, of: str) -> np.ndarray:
    """An array of numbers or of text, which must have a value for each of `size` things."""
    array = np.asarray(values)
    if array.shape != (size,):
        cause = f"there are {size} {of}, but the values have the shape {array.shape}"
        raise UsageError(cause, "Give one value for each, with NaN where there is none.")
    if array.dtype == object:
        return array.astype(str if any(isinstance(value, str) for value in array) else float)
    return array


def mask_of(significant: ArrayLike | None, size: int, of: str) -> np.ndarray:
    """A mask, which is empty if none is given."""
    return np.zeros(size, bool) if significant is None else as_mask(one_each(significant, size, of))


def as_mask(significant: ArrayLike) -> np.ndarray:
    """Refuse p-values in the place of a mask: every one of them would count as true."""
    mask = np.asarray(significant)
    if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
        remedy = "For p- or q-values, give bidsconn.stats.significant(q)."
        raise UsageError("`significant` takes True and False", remedy)
    return mask.astype(bool)


def as_square(values: ArrayLike, regions: Regions | None = None) -> np.ndarray:
    """A copy of a matrix, or the matrix of some edges."""
    array = np.array(values, float)
    matrix = to_matrix(array) if array.ndim == 1 else array
    if regions is not None and matrix.shape != (len(regions), len(regions)):
        cause = f"there are {len(regions)} regions, but the values have the shape {array.shape}"
        raise UsageError(cause, "Give a matrix over these regions, or its edges.")
    return matrix


def kinds_of(
    labels: ArrayLike, order: Sequence[object] | None = None
) -> tuple[list[str], np.ndarray]:
    """The distinct labels, sorted unless in `order`, and each one's position; -1 if missing."""
    texts = [str(label) for label in np.asarray(labels, object)]
    kinds = sorted(set(texts).difference(_MISSING), key=natural)
    if order is not None:
        kinds = [str(kind) for kind in order]
    places = {kind: place for place, kind in enumerate(kinds)}
    return kinds, np.array([places.get(text, -1) for text in texts], int)


def groups_of(
    groups: ArrayLike, size: int, of: str, order: Sequence[object] | None = None
) -> tuple[list[str], np.ndarray]:
    """As `kinds_of`, for `size` things. A pandas categorical keeps the order of its categories."""
    labels = one_each(groups, size, of)
    categories = getattr(getattr(groups, "dtype", None), "categories", None)
    if order is None and categories is not None:
        order = [category for category in categories if category in labels]
    return kinds_of(labels, order)


def network_order(labels: ArrayLike) -> list[str]:
    """Networks or lobes in the order in which the atlas lists them."""
    return [
        label for label in dict.fromkeys(np.asarray(labels, str).tolist()) if label not in _MISSING
    ]


def natural(name: str) -> tuple[list[object], str]:
    """A key that sorts ``region2`` before ``region10``."""
    parts = re.split(r"([0-9]{1,30})", name.casefold())
    return [int(part) if n % 2 else part for n, part in enumerate(parts)], name


@dataclass(frozen=True)
class Blocks:
    """Regions in `order`, in blocks with `names` that start at `bounds`. There may be no blocks."""

    order: np.ndarray
    names: list[str]
    bounds: np.ndarray
    colors: list[str]


def blocks_of(regions: Regions) -> Blocks:
    """Sort regions by network, else by lobe, else by hemisphere, else by name."""
    sides = np.full(len(regions), "") if regions.hemispheres is None else regions.hemispheres
    spelled = np.select([sides == "L", sides == "R"], ["Left", "Right"], "")
    for labels in (regions.networks, regions.lobes, spelled):
        if labels is None:
            continue
        names, codes = kinds_of(labels, None if labels is spelled else network_order(labels))
        if len(set(codes)) > 1:
            colors = [kind_color(code) for code in range(len(names))]
            if labels is spelled:  # not blue and red, which stand for signs
                colors = ["#444444", "#777777"][: len(names)]
            if (codes < 0).any():
                codes[codes < 0] = len(names)
                names, colors = [*names, OTHER], [*colors, NULL_COLOR]
            bounds = np.r_[0, np.cumsum(np.bincount(codes))]
            return Blocks(np.lexsort((sides, codes)), names, bounds, colors)
    order = sorted(range(len(regions)), key=lambda row: natural(regions[row]))
    return Blocks(np.array(order), [], np.array([0, len(regions)]), [])


def spread(places: np.ndarray, gap: float, low: float, high: float) -> np.ndarray:
    """Move rising positions of labels as little as keeps them `gap` apart, within limits."""
    gap = min(gap, (high - low) / max(len(places) - 1, 1))
    steps = gap * np.arange(len(places))
    slack = places - steps
    middle = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
    return middle.clip(low, max(low, high - steps[-1])) + steps


def cells_of(matrix: np.ndarray, order: np.ndarray | None) -> tuple[np.ndarray, int]:
    """A matrix in `order` and in few enough cells, and how many rows each cell stands for."""
    rows, columns = map(np.arange, matrix.shape) if order is None else (order, order)
    step = ceil(max(matrix.shape) / MOST_CELLS)
    cells = matrix[rows[::step]][:, columns[::step]]
    if step > 1 and np.count_nonzero(np.abs(matrix) > 0) < matrix.size / 2:
        # So that no lone edge is lost, a cell shows the largest of those that it stands for.
        lowest = cells.copy()
        for i, j in np.ndindex(step, step):
            others = matrix[rows[i::step]][:, columns[j::step]]
            own = tuple(map(slice, others.shape))
            np.fmax(cells[own], others, out=cells[own])
            np.fmin(lowest[own], others, out=lowest[own])
        cells = np.where(-lowest > cells, lowest, cells)
    return cells, step


def thinned(known: np.ndarray) -> np.ndarray:
    """A mask of all the `known` points, or of about `MOST_POINTS` of them at random."""
    count = np.count_nonzero(known)
    if count <= MOST_POINTS:
        return known
    return known & (np.random.default_rng(0).random(len(known)) < MOST_POINTS / count)


def sc_values(sc: np.ndarray, label: str) -> tuple[np.ndarray, str]:
    """SC as it is drawn, and its label: NaN for no edge, and logarithms if weights are skewed."""
    values, weights = np.where(sc == 0, np.nan, sc), sc[sc != 0]
    if weights.size and weights.min() > 0 and weights.max() > _SKEWED * np.median(weights):
        return np.log10(values), f"log₁₀ {label}"
    return values, label[:1].upper() + label[1:]


def sc_limits(values: np.ndarray) -> tuple[float, float]:
    """The ends of the colour scale for `sc_values`."""
    known = values[~np.isnan(values)]
    low, high = np.quantile(known, [0.01, 0.99]) if known.size else (0, 1)
    return low, high
