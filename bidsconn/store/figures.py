"""Figures as SVG files, for inputs, results and reports alike."""

from __future__ import annotations

import gc
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bidsconn.base.disk import write_bytes
from bidsconn.model.result import Figure

log = logging.getLogger("bidsconn")


def to_svg(figure: Figure) -> bytes:
    """Draw a figure. Its text stays text, which a drawing program can edit."""
    with _collected_once():
        from bidsconn.plotting.style import styled
        from bidsconn.plotting.svg import svg_of

        return svg_of(styled(figure.draw)())


@contextmanager
def _collected_once() -> Iterator[None]:
    """Collect garbage only at the end: a figure's many objects made that a quarter of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
            gc.collect(0)


def try_drawing(name: str, draw: Callable[[], bytes]) -> bytes | str:
    """Draw a figure, or say why that failed: a figure must not cost a result."""
    try:
        return draw()
    except Exception as error:
        fault = f"The figure '{name}' could not be drawn: {error}"
        log.warning(fault, exc_info=True)
        return fault


def write_figures(
    figures: Iterable[Figure], path_of: Callable[[str], Path]
) -> tuple[dict[Path, str], list[str]]:
    """Return captions by file, and a sentence for each figure that failed."""
    captions, faults = {}, []
    for figure in figures:
        content = try_drawing(figure.name, partial(to_svg, figure))
        if isinstance(content, str):
            faults.append(content)
        else:
            path = write_bytes(path_of(figure.name), content)
            captions[path] = figure.caption
    return captions, faults
