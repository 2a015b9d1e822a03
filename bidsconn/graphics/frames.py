"""Where the names, lines, ticks and colour bar around a matrix or a chart go."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

import numpy as np
from matplotlib.ticker import MaxNLocator

from bidsconn.graphics.text import CHARACTER_WIDTH, LINE_HEIGHT, shortened
from bidsconn.graphics.values import Blocks, spread
from bidsconn.model.regions import Regions

TICK_LENGTH = 2.5  # in points, as is the gap to its label
TICK_STEPS = (1, 2, 5, 10)
BAR_WIDTH = 0.08  # in inches, as is the gap before it
_TIP = 0.05  # of a colour bar's length


@dataclass(frozen=True)
class MatrixFrame:
    """What is drawn on and around a matrix, in units of its cells.

    Both axes have the `names` at `places`, `pad` points away. Blocks have `borders` between them,
    `strips` of their colours beside them, and `leaders` to names that had to be moved. Each is an
    array of shape (n_lines, n_corners, 2).
    """

    places: np.ndarray
    names: list[str]
    is_level: bool
    tick_length: float = TICK_LENGTH
    pad: float = TICK_LENGTH
    borders: Sequence[np.ndarray] = ()
    strips: Sequence[np.ndarray] = ()
    leaders: Sequence[np.ndarray] = ()


def matrix_frame(regions: Regions, blocks: Blocks, side: float) -> MatrixFrame:
    """The frame of a matrix that is `side` inches wide: its blocks, or else some regions' names."""
    size = len(regions)
    if not blocks.names:
        rows = np.arange(0, size, ceil(size * LINE_HEIGHT / side))
        names = [regions[row] for row in blocks.order[rows]]
        return MatrixFrame(rows, *axis_names(rows, names, side / size))

    def on_both_axes(x: Sequence[float], y: Sequence[np.ndarray]) -> list[np.ndarray]:
        across, down = np.broadcast_arrays(x, np.transpose(y))
        return [*np.dstack([across, down]), *np.dstack([down, size - 1 - across])]

    edges, unit = blocks.bounds - 0.5, size / (72 * side)  # the unit is about a point
    starts, ends, near, far = edges[:-1], edges[1:], -0.5 - unit, -0.5 - 4 * unit
    step = ceil(0.9 * len(starts) * LINE_HEIGHT / side)
    middles = ((starts + ends) / 2)[::step]
    places = spread(middles, 72 * LINE_HEIGHT * unit, -0.5, size - 0.5)
    is_moved = np.abs(places - middles).max() > 2 * unit
    return MatrixFrame(
        places,
        *axis_names(places, blocks.names[::step], side / size),
        tick_length=0,
        pad=11 if is_moved else 7,
        borders=on_both_axes([-0.5, size - 0.5], 2 * [starts[1:]]),
        strips=on_both_axes([near, far, far, near], [starts, starts, ends, ends]),
        leaders=on_both_axes([far, far - 5 * unit], [middles, places]) if is_moved else (),
    )


def axis_names(places: np.ndarray, names: Sequence[str], cell: float) -> tuple[list[str], bool]:
    """Short names for cells of `cell` inches, and whether they fit below them unturned."""
    short = [shortened(name, 16) for name in names]
    gap = np.diff(places, prepend=-1 - places[0]).min() * cell
    return short, bool(max(map(len, short)) * CHARACTER_WIDTH < gap)


def label_margin(regions: Regions, blocks: Blocks) -> float:
    """About how many inches the names beside a matrix take."""
    return 0.2 + CHARACTER_WIDTH * min(16, max(map(len, blocks.names or regions)))


def round_ticks(low: float, high: float, most: int) -> list[tuple[float, str]]:
    """Round numbers in a range, in `most` steps or fewer: each one's share of it, and its label."""
    locator = MaxNLocator(most, steps=TICK_STEPS, symmetric=low == -high, min_n_ticks=3)
    values = np.asarray(locator.tick_values(low, high))
    step = values[1] - values[0]
    values = values[(values > low - 1e-9 * step) & (values < high + 1e-9 * step)]
    first, last = (floor(log10(size) + 1e-9) for size in (np.abs(values).max(initial=step), step))
    style = f"z.{max(0, -last)}f" if -5 < first < 6 else f".{first - last + 1}g"
    return [((v - low) / (high - low), format(v, style).replace("-", "−")) for v in values.tolist()]


def widest(ticks: Sequence[tuple[float, str]]) -> float:
    """About how many inches the longest label of some ticks takes."""
    return CHARACTER_WIDTH * max((len(label) for _, label in ticks), default=0)


@dataclass(frozen=True)
class BarFrame:
    """A colour bar, with x in inches from its panel and y as a share of the panel's height.

    Its `body` is (left, bottom, right, top). It has `tips`, by 0 for the lower end and 1 for the
    upper, where values lie beyond it. `ticks` are heights with their labels, which start at
    `ticks_at`, and its own label starts at `label_at`.
    """

    body: tuple[float, float, float, float]
    tips: dict[int, list[tuple[float, float]]]
    outline: list[tuple[float, float]]
    ticks: list[tuple[float, str]]
    ticks_at: float
    label_at: float


def bar_frame(low: float, high: float, values: np.ndarray, share: float = 0.7) -> BarFrame:
    """The frame of a colour bar from `low` to `high`, along a `share` of its panel's height."""
    left, right, start, end = BAR_WIDTH, 2 * BAR_WIDTH, (1 - share) / 2, (1 + share) / 2
    bottom = start + _TIP * share * bool((values < low).any())
    top = end - _TIP * share * bool((values > high).any())
    lower = [(left, bottom), (1.5 * BAR_WIDTH, start), (right, bottom)]
    upper = [(right, top), (1.5 * BAR_WIDTH, end), (left, top)]
    tips = {side: tip for side, tip in enumerate((lower, upper)) if tip[0][1] != tip[1][1]}
    ticks = [(bottom + at * (top - bottom), label) for at, label in round_ticks(low, high, 4)]
    ticks_at = right + 2 * TICK_LENGTH / 72
    label_at = ticks_at + widest(ticks) + 0.05
    return BarFrame((left, bottom, right, top), tips, lower + upper, ticks, ticks_at, label_at)
