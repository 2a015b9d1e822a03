"""Estimates, distributions and curves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from bidsconn.base.wording import format_p
from bidsconn.graphics.colors import COLORS, INK, NULL_COLOR, kind_color
from bidsconn.graphics.text import characters, shortened
from bidsconn.graphics.values import mask_of, one_each
from bidsconn.plotting.panels import label_axes, legend, reference_line, sentence
from bidsconn.plotting.style import styled
from bidsconn.stats.descriptive import auc, roc

_DASHES = ("-", "--", "-.", ":")  # so that curves differ in grey print too
_QUANTILES = 200


@styled
def estimates(
    panel: Axes,
    names: Sequence[str],
    values: ArrayLike | Mapping[str, ArrayLike],
    label: str,
    *,
    low: ArrayLike | Mapping[str, ArrayLike] | None = None,
    high: ArrayLike | Mapping[str, ArrayLike] | None = None,
    significant: ArrayLike | None = None,
    chance: ArrayLike | None = None,
    reference: float | None = 0.0,
) -> None:
    """Draw named estimates with their intervals, a row each from the top down.

    Parameters
    ----------
    panel : matplotlib.axes.Axes
        Where to draw. A row needs about 0.14 inches.
    names : sequence of str
        Of the rows.
    values : array of shape (n_rows,), or a mapping of names to such arrays
        The estimates. A mapping puts several in each row, as of two groups.
    label : str
        What they are, with their unit.
    low, high : like `values`, optional
        The ends of their intervals.
    significant : array of bool and shape (n_rows,), optional
        Rows whose points are filled, while the others' are hollow.
    chance : array of shape (n_rows, 2), optional
        The range that chance gives in each row, drawn in grey.
    reference : float or None
        The value of no effect, marked with a line.

    Examples
    --------
    >>> from bidsconn.plotting import subplots
    >>> figure, (panel,) = subplots()
    >>> estimates(panel, ["Visual", "Default"], [0.1, 0.5], "d", low=[-0.2, 0.2], high=[0.4, 0.8])
    """
    size = len(names)
    if not size:
        sentence(panel, "There is no estimate to show.")
        return
    filled = mask_of(significant, size, "rows") | (significant is None)
    series = _series(values)
    keys: dict[str, Any] = {}
    for number, (name, given) in enumerate(series.items()):
        rows = np.arange(size) + 0.6 * ((number + 0.5) / len(series) - 0.5)
        color, marker = kind_color(number), "os^Dv"[number % 5]
        if low is not None and high is not None:
            first, last = (one_each(_series(end)[name], size, "rows") for end in (low, high))
            panel.hlines(rows, first, last, color, linewidth=1, zorder=2)
        faces = np.where(filled, color, "white")
        points = one_each(given, size, "rows")
        panel.scatter(points, rows, 15, faces, marker=marker, edgecolors=color, lw=0.9, zorder=3)
        if len(series) > 1:
            keys[name] = Line2D([], [], color=color, marker=marker, linestyle="none")
    if filled.any() and not filled.all():
        color = COLORS[0] if len(series) == 1 else INK
        for name, face in (("Significant", color), ("Not significant", "white")):
            keys[name] = Line2D([], [], color=color, marker="o", mfc=face, linestyle="none")
    if chance is not None:
        start, stop = np.asarray(chance, float).reshape(size, 2).T
        panel.barh(range(size), stop - start, 0.6, start, color=NULL_COLOR, alpha=0.5, zorder=1)
        panel.use_sticky_edges = False
        keys["Chance"] = Patch(color=NULL_COLOR, alpha=0.5, linewidth=0)
    most = min(characters(0.4 * panel.figure.bbox.width / panel.figure.dpi), 50)
    panel.set_yticks(range(size), [shortened(name, most) for name in names])
    panel.set_ylim(size - 0.4, -0.6)
    panel.tick_params("y", length=0)
    reference_line(panel, reference, vertical=True)
    label_axes(panel, label, "")
    legend(panel, keys)


@styled
def histogram(
    panel: Axes, values: ArrayLike, label: str, counted: str, *, reference: float | None = None
) -> None:
    """Draw a distribution.

    Parameters
    ----------
    panel : matplotlib.axes.Axes
        Where to draw.
    values : array of shape (n_values,)
        Missing ones are left out.
    label : str
        What they are, with their unit.
    counted : str
        What has them, such as "People" or "Edges".
    reference : float, optional
        A value to mark with a line, such as 0 or chance.
    """
    _bars(panel, values, COLORS[0])
    reference_line(panel, reference, vertical=True)
    label_axes(panel, label, counted)


@styled
def null_histogram(
    panel: Axes, null: ArrayLike, observed: float, p: float | None, label: str
) -> None:
    """Draw a statistic against its null distribution.

    Parameters
    ----------
    panel : matplotlib.axes.Axes
        Where to draw.
    null : array of shape (n_permutations,)
        The statistic under the null hypothesis. Missing values are left out.
    observed : float
        The statistic of the data.
    p : float or None
        Its p-value, for the legend.
    label : str
        The name of the statistic.
    """
    _bars(panel, null, NULL_COLOR)
    line = panel.axvline(observed, color=COLORS[1], linewidth=1.5)
    label_axes(panel, label, "Null samples")
    legend(panel, {"Null": Patch(color=NULL_COLOR), f"Observed, {format_p(p)}": line})


@styled
def curves(
    panel: Axes,
    x: ArrayLike,
    values: ArrayLike | Mapping[str, ArrayLike],
    xlabel: str,
    ylabel: str,
    *,
    errors: ArrayLike | Mapping[str, ArrayLike] | None = None,
    reference: float | None = None,
) -> None:
    """Draw values along a quantity, such as a graph metric against density.

    Parameters
    ----------
    panel : matplotlib.axes.Axes
        Where to draw.
    x : array of shape (n_steps,)
        The quantity.
    values : array of shape (n_steps,) or (n_people, n_steps), or a mapping of names to such
        Of people, the median is drawn in a band from the first to the third quartile.
    xlabel, ylabel : str
        What they are, with their units.
    errors : like `values`, optional
        Half the width of a band, for values of shape (n_steps,).
    reference : float, optional
        A value to mark with a line, such as 0 or chance.
    """
    steps, series, keys = np.asarray(x, float), _series(values), {}
    for number, (name, given) in enumerate(series.items()):
        middle, band = np.asarray(given, float), None
        if middle.ndim == 2:
            columns = [column[np.isfinite(column)] for column in middle.T]
            quartiles = [
                np.quantile(c, [0.25, 0.5, 0.75]) if len(c) else [np.nan] * 3 for c in columns
            ]
            low, middle, high = np.array(quartiles).T
            band = low, high
        elif errors is not None:
            half = np.asarray(_series(errors)[name], float)
            band = middle - half, middle + half
        color, marker = kind_color(number), "o" if len(steps) <= 20 else ""
        dashes = _DASHES[number % len(_DASHES)]
        (keys[name],) = panel.plot(steps, middle, color=color, marker=marker, ms=2.5, ls=dashes)
        if band:
            panel.fill_between(steps, *band, color=color, alpha=0.18, linewidth=0)
    if (steps % 1 == 0).all():
        panel.locator_params("x", integer=True)
    reference_line(panel, reference)
    label_axes(panel, xlabel, ylabel)
    if len(keys) > 1:
        legend(panel, keys)


@styled
def ranked(
    panel: Axes,
    values: ArrayLike,
    errors: ArrayLike | None = None,
    label: str | None = None,
    order: ArrayLike | None = None,
    *,
    color: str | None = None,
) -> None:
    """Draw a value per region as a sorted curve, with a band of errors.

    Parameters
    ----------
    panel : matplotlib.axes.Axes
        Where to draw.
    values : array of shape (n_regions,)
        The heights of the curve.
    errors : array of shape (n_regions,), optional
        Half the width of the band. Past 200 regions, it is drawn at 200 evenly spaced ranks.
    label : str, optional
        The curve's name, for `legend`.
    order : array of shape (n_regions,), optional
        The regions' positions from left to right. By default, by rising value.
    color : str, optional
        By default, the panel's next colour.
    """
    heights = np.asarray(values, float)
    rows = np.argsort(heights) if order is None else np.asarray(order)
    ranks = np.arange(1, len(rows) + 1)
    (line,) = panel.plot(ranks, heights[rows], label=label, color=color)
    if errors is not None:
        # More corners than this cannot be told apart, and only add to the file.
        drawn = np.linspace(0, len(rows) - 1, min(len(rows), _QUANTILES)).round().astype(int)
        middle, spread = heights[rows][drawn], np.asarray(errors, float)[rows][drawn]
        band = middle - spread, middle + spread
        panel.fill_between(ranks[drawn], *band, color=line.get_color(), alpha=0.2, linewidth=0)
    panel.locator_params("x", integer=True)
    panel.set_xlabel("Rank of the region")


@styled
def roc_curves(panel: Axes, scores: Mapping[str, ArrayLike], labels: ArrayLike) -> None:
    """Draw the ROC curve of each model, with its area in the legend. The first is the boldest.

    Parameters
    ----------
    panel : matplotlib.axes.Axes
        Where to draw.
    scores : mapping of str to array of shape (n_people,)
        Each model's held-out scores.
    labels : array of bool and shape (n_people,)
        Who is in the group that high scores stand for.
    """
    truth, keys = np.asarray(labels, bool), {}
    panel.plot([0, 1], [0, 1], ":", color=NULL_COLOR, linewidth=0.8)
    for number, (name, given) in enumerate(scores.items()):
        own = one_each(given, len(truth), "people").astype(float)
        key = f"{shortened(name, 20)}, AUC {auc(own[:, None], truth[:, None])[0]:.2f}"
        style: dict[str, Any] = {"linewidth": 0.8 if number else 1.5, "zorder": 2 if number else 3}
        (keys[key],) = panel.plot(*roc(own, truth), color=kind_color(number), **style)
    ticks = [0, 0.5, 1]
    panel.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xticks=ticks, yticks=ticks)
    label_axes(panel, "False positive rate", "True positive rate")
    legend(panel, keys)


@styled
def p_quantiles(panel: Axes, p: ArrayLike) -> None:
    """Draw many p-values against those that chance gives: a quantile plot, on a log scale.

    Parameters
    ----------
    panel : matplotlib.axes.Axes
        Where to draw.
    p : array of shape (n_tests,)
        Missing ones are left out.
    """
    found = np.asarray(p, float).ravel()
    found = np.sort(found[np.isfinite(found)]).clip(np.finfo(float).tiny)
    if not len(found):
        sentence(panel, "Nothing was tested.")
        return
    ranks = np.unique(np.geomspace(1, len(found), _QUANTILES).round().astype(int))
    expected = -np.log10(ranks / (len(found) + 1))
    panel.plot([0, expected[0]], [0, expected[0]], "--", color=NULL_COLOR, linewidth=0.8)
    panel.plot(expected, -np.log10(found[ranks - 1]), "o", color=COLORS[0], ms=2.5, mew=0)
    label_axes(panel, "Expected −log₁₀ p", "Observed −log₁₀ p")


def _series(values: ArrayLike | Mapping[str, ArrayLike]) -> Mapping[str, ArrayLike]:
    return values if isinstance(values, Mapping) else {"": values}


def _bars(panel: Axes, values: ArrayLike, color: str) -> None:
    known = np.asarray(values, float).ravel()
    known = known[np.isfinite(known)]
    if not known.size:
        return
    if np.ptp(known) <= 1e-9 * np.abs(known).max():
        panel.vlines(known[0], 0, len(known), color, linewidth=4)
    else:
        counts, edges = np.histogram(known, int(np.clip(1.5 * np.sqrt(len(known)), 5, 40)))
        panel.stairs(counts, edges, fill=True, color=color, linewidth=0)
    panel.use_sticky_edges = False
    panel.autoscale_view()
    panel.set_ylim(bottom=0)
    panel.locator_params("y", integer=True)
