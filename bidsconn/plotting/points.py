"""Every person, region or edge as a point."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from bidsconn.base.errors import UsageError
from bidsconn.graphics.colors import COLORS, INK, NULL_COLOR, dot_look, kind_color
from bidsconn.graphics.text import characters, shortened, wrapped
from bidsconn.graphics.values import MOST_VECTORS, OTHER, groups_of, mask_of, one_each, thinned
from bidsconn.plotting.panels import label_axes, legend, reference_line, room, sentence
from bidsconn.plotting.style import styled

_MARKERS = "os^Dv"  # so that groups differ in grey print too
_NOTHING = "There is no value to show."


@styled
def scatter(
    panel: Axes,
    x: ArrayLike,
    y: ArrayLike,
    xlabel: str,
    ylabel: str,
    *,
    groups: ArrayLike | None = None,
    significant: ArrayLike | None = None,
    fit: bool = False,
    identity: bool = False,
    color: str | None = None,
) -> None:
    """Draw one quantity against another. Past 20,000 points, a random 20,000 are drawn.

    Parameters
    ----------
    panel : matplotlib.axes.Axes
        Where to draw.
    x, y : array of shape (n_points,)
        The coordinates. A point that lacks either is left out.
    xlabel, ylabel : str
        What they are, with their units.
    groups : array of shape (n_points,), optional
        Each point's group, which gives its colour and has its own fit.
    significant : array of bool and shape (n_points,), optional
        Points to colour, while the rest are grey.
    fit : bool
        Add the least-squares line with its 95% confidence band. The band takes points to be
        independent, as regions, edges and relatives are not.
    identity : bool
        Add the line on which x equals y.
    color : str, optional
        Of points without groups. By default, the panel's next colour.

    Examples
    --------
    >>> from bidsconn.plotting import subplots
    >>> figure, (panel,) = subplots()
    >>> scatter(panel, [21, 34, 47, 60], [0.31, 0.3, 0.24, 0.22], "Age (years)", "FC (z)", fit=True)
    """
    xs = np.asarray(x, float)
    ys = one_each(y, len(xs), "points").astype(float)
    known = np.isfinite(xs) & np.isfinite(ys)
    parts: dict[str, tuple[np.ndarray, str | None]] = {"": (known, color)}
    if groups is not None:
        parts = _parts(groups, known)
    elif significant is not None:
        marked = mask_of(significant, len(xs), "points")
        parts = {"Not significant": (known & ~marked, NULL_COLOR)}
        parts["Significant"] = known & marked, COLORS[1]
    drawn, keys = thinned(known), {}
    for number, (name, (own, shade)) in enumerate(parts.items()):
        marker = "o" if groups is None else _MARKERS[number % len(_MARKERS)]
        style: dict[str, Any] = _dots(int(known.sum())) | {"marker": marker, "color": shade}
        (dots,) = panel.plot(xs[own & drawn], ys[own & drawn], **style)
        keys[name] = _key(dots.get_color(), marker)
        if fit and groups is not None:
            _fit(panel, xs[own], ys[own], dots.get_color())
    if fit and groups is None:
        _fit(panel, xs[known], ys[known], INK)
    if identity and known.any():
        middle = float(xs[known].mean())
        panel.axline((middle, middle), slope=1, color=INK, linewidth=0.6, linestyle="--", zorder=1)
    label_axes(panel, xlabel, ylabel)
    if len(keys) > 1:
        legend(panel, keys)


@styled
def by_group(
    panel: Axes,
    values: ArrayLike | Mapping[str, ArrayLike],
    groups: ArrayLike | None,
    label: str,
    *,
    order: Sequence[str] | None = None,
    reference: float | None = None,
    horizontal: bool = False,
    baselines: Sequence[str] = (),
) -> None:
    """Draw everyone as a point in their group, beside its mean and 95% confidence interval.

    Parameters
    ----------
    panel : matplotlib.axes.Axes
        Where to draw.
    values : array of shape (n_people,), or a mapping of each group's name to its values
        People without a value are left out, and are not counted.
    groups : array of shape (n_people,), or None for a mapping or a single group
        Each person's group.
    label : str
        What the values are, with their unit.
    order : sequence of str, optional
        The groups to draw. By default all, sorted, or in the mapping's order.
    reference : float, optional
        A value to mark with a line, such as 0 or chance.
    horizontal : bool
        A row for each group, which suits many groups or long names.
    baselines : sequence of str
        The groups to draw in grey.

    Examples
    --------
    >>> from bidsconn.plotting import subplots
    >>> figure, (panel,) = subplots()
    >>> by_group(panel, [0.3, 0.4, 0.2, 0.1], ["F", "F", "M", "M"], "FC (z)")
    """
    samples = _samples(values, groups, order)
    total = sum(map(len, samples.values()))
    if not total:
        sentence(panel, _NOTHING)
        return
    turn = -1 if horizontal else 1
    for place, (name, sample) in enumerate(samples.items()):
        if len(sample):
            color = kind_color(place) if len(samples) <= 6 else COLORS[0]
            color = NULL_COLOR if name in baselines else color
            across = place + 0.3 * _jitter(sample)
            panel.plot(*(across, sample)[::turn], marker="o", color=color, **_dots(total))
            _mean(panel, place, sample, turn)
    names = [shortened(name) for name in samples]
    counts = [f"n = {len(sample):,}" for sample in samples.values()]
    if horizontal:
        rows = [f"{name} ({count})" for name, count in zip(names, counts, strict=True)]
        panel.set_yticks(range(len(rows)), names if len(set(counts)) == 1 else rows)
        panel.set_ylim(len(rows) - 0.4, -0.6)
    else:
        _name_columns(panel, names, counts)
    reference_line(panel, reference, vertical=horizontal)
    label_axes(panel, *("", label)[::turn])


@styled
def paired(
    panel: Axes,
    values: ArrayLike,
    sessions: Sequence[str],
    label: str,
    *,
    groups: ArrayLike | None = None,
) -> None:
    """Join each person's sessions with a line, under the means and their 95% confidence intervals.

    Parameters
    ----------
    panel : matplotlib.axes.Axes
        Where to draw.
    values : array of shape (n_people, n_sessions)
        NaN for a session that someone lacks.
    sessions : sequence of str
        Their names.
    label : str
        What the values are, with their unit.
    groups : array of shape (n_people,), optional
        Each person's group. The groups are drawn side by side.
    """
    table = np.asarray(values, float)
    if table.ndim != 2 or table.shape[1] != len(sessions):
        cause = f"there are {len(sessions)} sessions, but the values have the shape {table.shape}"
        raise UsageError(cause, "Give a row for each person, and a column for each session.")
    known = np.isfinite(table)
    present = known.any(axis=1)
    if not present.any():
        sentence(panel, _NOTHING)
        return
    parts = {"": (present, COLORS[0])} if groups is None else _parts(groups, present)
    style = _dots(int(known.sum()))
    ticks, counts = [], []
    for number, (own, color) in enumerate(parts.values()):
        columns = np.arange(len(sessions)) + number * len(sessions)
        places = columns + 0.16 * (np.arange(own.sum())[:, None] * 0.618 % 1 - 0.5)
        tracks = np.stack([places, table[own]], axis=-1)
        lines = LineCollection([t[has] for t, has in zip(tracks, known[own], strict=True)])
        lines.set(color=color, linewidth=0.4, alpha=0.45 * style["alpha"])
        lines.set_rasterized(style["rasterized"])
        panel.add_collection(lines)
        panel.plot(places.ravel(), table[own].ravel(), marker="o", color=color, **style)
        samples = [column[np.isfinite(column)] for column in table[own].T]
        means = [_mean(panel, float(x), sample) for x, sample in zip(columns, samples, strict=True)]
        panel.plot(columns, means, color=INK, linewidth=1.3, zorder=4)
        ticks += [shortened(name) for name in sessions]
        counts += [f"n = {len(sample):,}" for sample in samples]
    _name_columns(panel, ticks, counts)
    label_axes(panel, "", label)
    if len(parts) > 1:
        legend(panel, {name: _key(color, "o") for name, (_, color) in parts.items()})


def _parts(groups: ArrayLike, known: np.ndarray) -> dict[str, tuple[np.ndarray, Any]]:
    """Each group's points and colour. Those of no group are grey."""
    kinds, codes = groups_of(groups, len(known), "points")
    parts = {kind: (known & (codes == code), kind_color(code)) for code, kind in enumerate(kinds)}
    if (known & (codes < 0)).any():
        parts.setdefault(OTHER, (known & (codes < 0), NULL_COLOR))
    return parts


def _samples(
    values: ArrayLike | Mapping[str, ArrayLike],
    groups: ArrayLike | None,
    order: Sequence[str] | None,
) -> dict[str, np.ndarray]:
    if isinstance(values, Mapping):
        samples = {str(name): np.asarray(values[name], float) for name in order or values}
    elif groups is None:
        samples = {"": np.asarray(values, float)}
    else:
        numbers = np.asarray(values, float)
        kinds, codes = groups_of(groups, len(numbers), "people", order)
        samples = {kind: numbers[codes == code] for code, kind in enumerate(kinds)}
    return {name: sample[np.isfinite(sample)] for name, sample in samples.items()}


def _dots(count: int) -> dict[str, Any]:
    size, alpha = dot_look(count)
    return {
        "linestyle": "none",
        "markersize": size,
        "markeredgewidth": 0,
        "alpha": alpha,
        "rasterized": count > MOST_VECTORS,
    }


def _key(color: Any, marker: str) -> Line2D:
    return Line2D([], [], color=color, marker=marker, linestyle="none", markeredgewidth=0, ms=4.5)


def _jitter(sample: np.ndarray) -> np.ndarray:
    """Offsets from -1 to 1, as wide as the values are dense, so that points form a violin."""
    counts, edges = np.histogram(sample - sample.mean(), 30)
    smooth = np.convolve(counts, np.exp(-0.5 * (np.arange(-6, 7) / 2.5) ** 2), "same")
    density = np.interp(sample - sample.mean(), (edges[1:] + edges[:-1]) / 2, smooth / smooth.max())
    ranks = sample.argsort(stable=True).argsort()
    return min(1, np.sqrt(len(sample) / 60)) * density * (2 * ((ranks * 0.618 + 0.5) % 1) - 1)


def _t(dof: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(dof, 0.975))


def _mean(panel: Axes, place: float, sample: np.ndarray, turn: int = 1) -> float:
    """Mark a mean and its interval, and return the mean."""
    if not len(sample):
        return np.nan
    mean = float(sample.mean())
    if len(sample) > 1:
        half = _t(len(sample) - 1) * sample.std(ddof=1) / np.sqrt(len(sample))
        ends = [place, place], [mean - half, mean + half]
        panel.plot(*ends[::turn], linewidth=1.3, solid_capstyle="butt", color=INK, zorder=4)
    panel.plot(
        *([place], [mean])[::turn], "_" if turn > 0 else "|", ms=10, mew=1.3, color=INK, zorder=5
    )
    return mean


def _fit(panel: Axes, x: np.ndarray, y: np.ndarray, color: Any) -> None:
    if len(x) < 3 or not np.ptp(x):
        return
    centred, grid = x - x.mean(), np.linspace(x.min(), x.max(), 40)
    slope = centred @ y / (centred @ centred)
    residuals = y - y.mean() - slope * centred
    line = y.mean() + slope * (grid - x.mean())
    leverage = 1 / len(x) + (grid - x.mean()) ** 2 / (centred @ centred)
    half = _t(len(x) - 2) * np.sqrt(residuals @ residuals / (len(x) - 2) * leverage)
    panel.fill_between(grid, line - half, line + half, color=color, alpha=0.18, lw=0, zorder=2.5)
    panel.plot(grid, line, color=color, linewidth=1.3, zorder=3)


def _name_columns(panel: Axes, names: list[str], counts: list[str]) -> None:
    width = (room(panel)[0] - 0.55) / (len(names) + 0.2)
    pairs = list(zip(names, counts, strict=True))
    level = [f"{wrapped(name, width)}\n{count}".strip() for name, count in pairs]
    if max(len(line) for label in level for line in label.split("\n")) <= characters(width):
        panel.set_xticks(range(len(names)), level)
    else:
        slanted = [f"{shortened(name, 16)} ({count})" for name, count in pairs]
        panel.set_xticks(
            range(len(names)), slanted, rotation=45, ha="right", rotation_mode="anchor"
        )
    panel.set_xlim(-0.6, len(names) - 0.4)
