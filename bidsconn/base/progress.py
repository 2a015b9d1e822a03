"""How far a run has got, and the time left: a bar on a terminal, and otherwise lines in the log.

A run is a plan of steps, each with a cost relative to the others. The steps that are done give the
seconds per cost, and the map that is running corrects the estimate for its own step.
"""

from __future__ import annotations

import logging
import sys
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import ceil
from time import monotonic
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger("bidsconn")

BAR_SECONDS = 0.2
# Lines come this far apart, and in a long run no nearer than this share of its time so far.
LINE_SECONDS, LINE_SHARE = 30, 0.05

_this_thread = threading.local()


@dataclass
class _Count:
    """The items of a map, of which `at_once` are worked on side by side."""

    description: str
    total: int
    at_once: int
    started: float = field(default_factory=lambda: monotonic())
    done: int = 0

    @property
    def seconds_left(self) -> float:
        """By rounds, since the first item of a round comes with the others nearly done."""
        if not self.done:
            return 0
        rounds, finished = ceil(self.total / self.at_once), ceil(self.done / self.at_once)
        return (monotonic() - self.started) * (rounds / finished - 1)


@dataclass
class Progress:
    """The state of one run.

    Attributes
    ----------
    costs
        Of the steps that are not finished, by key.
    running
        The key and name of each step that has started, the innermost last.
    spent, spent_seconds
        The cost of the finished steps, and the time that they took.
    """

    show: Callable[[Progress], None]
    started: float = field(default_factory=lambda: monotonic())
    costs: dict[Hashable, float] = field(default_factory=dict)
    running: list[tuple[Hashable, str]] = field(default_factory=list)
    count: _Count | None = None
    spent: float = 0
    spent_seconds: float = 0
    last_finished: float = 0

    @property
    def elapsed(self) -> float:
        return monotonic() - self.started

    @property
    def activity(self) -> str:
        """What is being done, such as "graph metrics, 3 of 8"."""
        if count := self.count:
            return f"{count.description}, {count.done:,} of {count.total:,}"
        return self.running[-1][1] if self.running else ""

    @property
    def seconds_left(self) -> float | None:
        """None until there is something to estimate it from."""
        own = self.costs.get(self.running[-1][0], 0) if self.running else 0
        in_map = self.count.seconds_left if self.count else 0
        if not self.costs or not (self.spent or (own and in_map)):
            return None
        so_far = monotonic() - self.last_finished
        expected = own * self.spent_seconds / self.spent if self.spent else 0
        own_seconds = max(expected, so_far + in_map)
        pace = (self.spent_seconds + own_seconds) / (self.spent + own)
        return own_seconds - so_far + pace * (sum(self.costs.values()) - own)


@contextmanager
def whole_run() -> Iterator[Progress]:
    """Show the progress of all that this thread does in the block, as one run."""
    with _bar() if sys.stderr.isatty() else _lines() as show:
        _this_thread.progress = progress = Progress(show)
        try:
            yield progress
        finally:
            leave_run()


def leave_run() -> None:
    """Show nothing more from this thread. A forked worker leaves that to its parent."""
    _this_thread.progress = None


def plan(costs: Mapping[Hashable, float]) -> None:
    """Give the steps that the run has ahead of it."""
    if progress := _current():
        progress.costs = dict(costs)
        progress.last_finished = monotonic()


@contextmanager
def step(key: Hashable, name: str) -> Iterator[None]:
    """Run a step, perhaps inside another. One that raises says nothing of the pace."""
    if not (progress := _current()):
        yield
        return
    progress.running.append((key, name))
    progress.show(progress)
    try:
        yield
        if key in progress.costs:
            progress.spent += progress.costs[key]
            progress.spent_seconds += monotonic() - progress.last_finished
            progress.last_finished = monotonic()
    finally:
        progress.costs.pop(key, None)
        progress.running.pop()


def track(items: Iterable[T], total: int, description: str, at_once: int = 1) -> Iterator[T]:
    """Yield the items, and count them. Outside a run, they are a run of their own."""
    count = _Count(description, total, at_once)
    if progress := _current():
        yield from _counted(progress, items, count)
    elif description:
        with whole_run() as progress:
            plan({description: 1})
            with step(description, description):
                yield from _counted(progress, items, count)
    else:
        yield from items


def _counted(progress: Progress, items: Iterable[T], count: _Count) -> Iterator[T]:
    """Only the outermost map that has a description is counted, but any refreshes the display."""
    if count.description and not progress.count:
        progress.count = count
    try:
        for item in items:
            count.done += 1
            progress.show(progress)
            yield item
    finally:
        if progress.count is count:
            progress.count = None


def _current() -> Progress | None:
    return getattr(_this_thread, "progress", None)


def time_in_words(seconds: float) -> str:
    """A duration, no more exact than an estimate deserves."""
    if seconds < 55:
        return f"{max(5 * round(seconds / 5), 5)} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def _lines() -> Iterator[Callable[[Progress], None]]:
    due: float = LINE_SECONDS

    def show(progress: Progress) -> None:
        nonlocal due
        if (elapsed := progress.elapsed) < due:
            return
        due = elapsed + max(LINE_SECONDS, LINE_SHARE * elapsed)
        left = progress.seconds_left
        ahead = "" if left is None else f", about {time_in_words(left)} left"
        log.info("[%s so far%s] %s", time_in_words(elapsed), ahead, progress.activity)

    yield show


@contextmanager
def _bar() -> Iterator[Callable[[Progress], None]]:
    from rich import progress as rich
    from rich.console import Console

    bar = rich.Progress(
        rich.BarColumn(bar_width=24),
        rich.TimeElapsedColumn(),
        rich.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True, soft_wrap=True),  # a path in a message stays in one piece
        redirect_stdout=sys.stdout.isatty(),  # what is printed to a file must get there
        auto_refresh=False,  # no drawing thread, which would not survive a fork
        transient=True,
    )
    task, due, share = bar.add_task("", total=1), 0.0, 0.0

    def show(progress: Progress) -> None:
        nonlocal due, share
        if (elapsed := progress.elapsed) < due:
            return
        due, text = elapsed + BAR_SECONDS, progress.activity
        if left := progress.seconds_left:
            share = max(share, elapsed / (elapsed + left))  # a bar that fell back would look broken
            text = f"about {time_in_words(left)} left  {text}"
        bar.update(task, completed=share, description=text, refresh=True)

    with bar:
        yield show
