"""A journal's style, and how a figure is saved in it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser
from matplotlib.text import Text

from bidsconn.graphics.colors import COLORS, INK
from bidsconn.graphics.frames import TICK_LENGTH
from bidsconn.graphics.text import CONTROLS, HEADING_SIZE, TEXT_SIZE

SINGLE_COLUMN = 3.5
"""The width of one column of a journal, in inches: 89 mm."""
DOUBLE_COLUMN = 7.2
"""The width of a journal's page, in inches: 183 mm."""
DPI = 300

_STYLE: Any = {
    "font.family": ["sans-serif", "DejaVu Sans"],  # the second has the symbols that Arial lacks
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": TEXT_SIZE,
    "axes.titlesize": HEADING_SIZE,
    "axes.titlepad": 5,
    "axes.labelsize": TEXT_SIZE,
    "axes.labelpad": 3,
    "axes.linewidth": 0.6,
    "axes.edgecolor": INK,
    "axes.grid": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={list(COLORS)})",
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "patch.linewidth": 0.6,
    "legend.fontsize": TEXT_SIZE,
    "legend.frameon": False,
    "legend.handlelength": 1.2,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1.0,
    "legend.labelspacing": 0.25,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "text.hinting": "no_hinting",  # so that a label is as wide in the layout as in any file
    "image.composite_image": False,
    "savefig.dpi": DPI,
    "svg.fonttype": "none",
    "svg.hashsalt": "bidsconn",
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
    **{f"{axis}tick.labelsize": TEXT_SIZE for axis in "xy"},
    **{f"{axis}tick.major.{key}": TICK_LENGTH for axis in "xy" for key in ("size", "pad")},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
}
_drawing = threading.RLock()  # matplotlib's settings are global
_is_styled: ContextVar[bool] = ContextVar("is_styled", default=False)
SAVING: ContextVar[object] = ContextVar("saving", default=None)  # a new object for each save

P = ParamSpec("P")
T = TypeVar("T")


def styled(function: Callable[P, T]) -> Callable[P, T]:
    """Run a function in the style, and leave the user's own settings as they were."""

    @wraps(function)
    def in_style(*arguments: P.args, **keywords: P.kwargs) -> T:
        if _is_styled.get():  # setting the style again in each call took a twelfth of the time
            return function(*arguments, **keywords)
        with _drawing, matplotlib.rc_context(_STYLE):
            token = _is_styled.set(True)
            try:
                return function(*arguments, **keywords)
            finally:
                _is_styled.reset(token)

    return in_style


@styled
def save(figure: Figure, *arguments: Any, **keywords: Any) -> None:
    """Matplotlib's ``savefig`` for any figure, with text that stays text."""
    with laid_out(figure):
        Figure.savefig(figure, *arguments, **keywords)


@contextmanager
def laid_out(figure: Figure) -> Iterator[None]:
    """Make a figure's text safe and lay it out, for a block that draws it without changing it."""
    for text in _texts(figure):
        if words := text.get_text():
            text.set_text(CONTROLS.sub(" ", words))
            if "$" in words and not _is_formula(words):
                text.set_parse_math(False)
    layout, token = figure.get_layout_engine(), SAVING.set(object())
    try:
        if layout is not None:  # left to Matplotlib, this would draw the whole figure once more
            layout.execute(figure)
            figure.set_layout_engine(None)
        yield
    finally:
        SAVING.reset(token)
        figure.set_layout_engine(layout)


def _texts(artist: Artist) -> Iterator[Text]:
    """As ``findobj``, which would make the ticks of every axis in order to list them."""
    if isinstance(artist, Text):
        yield artist
    elif isinstance(artist, Axis):
        yield artist.label
        for tick in (*vars(artist).get("majorTicks", ()), *vars(artist).get("minorTicks", ())):
            yield from (tick.label1, tick.label2)
    else:
        for child in artist.get_children():
            yield from _texts(child)


def _is_formula(words: str) -> bool:
    """Dollar signs in a user's names are not mathematics, unless they hold a valid command."""
    if "\\" not in words:
        return False
    if words.count("$") == words.count(r"\$"):
        return True
    try:
        MathTextParser("path").parse(words)
    except ValueError:
        return False
    return True
