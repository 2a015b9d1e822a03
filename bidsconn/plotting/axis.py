"""Matplotlib's axes without their repeated work, which was a third of a figure's time.

They draw the same. A private method that Matplotlib no longer calls would only cost that time.
"""

from __future__ import annotations

from copy import copy
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axis import Axis, Tick, XAxis, YAxis

from bidsconn.plotting.style import SAVING, styled


class _QuickAxis(Axis):
    _state: object = None
    _ticks: list[Tick]
    _boxes: Any = None

    def _update_ticks(self) -> list[Tick]:
        """While a figure is saved, ticks change only with the panel's place and limits."""
        state = SAVING.get() and (SAVING.get(), self.axes.bbox.bounds, *self.get_view_interval())
        if not state or state != self._state:
            self._ticks = super()._update_ticks()  # type: ignore[misc]
            self._state, self._boxes = state, None
        return self._ticks

    def _get_ticklabel_bboxes(self, *arguments: Any, **keywords: Any) -> Any:
        if self._boxes is None or not self._state:
            self._boxes = super()._get_ticklabel_bboxes(*arguments, **keywords)  # type: ignore[misc]
        return self._boxes

    def set_tick_params(self, *arguments: Any, **keywords: Any) -> None:
        """Ticks that are not made yet need no change: they will be made with these settings."""
        unmade = {"majorTicks", "minorTicks"} - vars(self).keys()
        vars(self).update({name: [] for name in unmade})
        try:
            super().set_tick_params(*arguments, **keywords)
        finally:
            for name in unmade:
                vars(self).pop(name, None)

    @styled
    def _get_tick(self, major: bool) -> Tick:
        """Matplotlib makes each further tick anew, and then gives it the look of the first."""
        if not (major and vars(self).get("majorTicks")):
            return super()._get_tick(major)  # type: ignore[misc]
        tick = copy(self.majorTicks[0])
        for part in ("tick1line", "tick2line", "gridline", "label1", "label2"):
            setattr(tick, part, copy(getattr(tick, part)))
        return tick

    # Matplotlib's would make ticks in order to clip their grid lines, which end at the spines.
    set_clip_path = Artist.set_clip_path


class QuickX(_QuickAxis, XAxis):
    """The horizontal axis of a panel."""


class QuickY(_QuickAxis, YAxis):
    """The vertical axis of a panel."""
