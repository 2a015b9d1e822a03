"""The state behind the cohorts of one study: its workers, and what has been computed."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from bidsconn.base.context import Context
from bidsconn.base.parallel import Workers
from bidsconn.model.study import Study

T = TypeVar("T")


@dataclass
class Runner:
    """Computes each measure and analysis of a study once, whichever cohort asks first.

    Attributes
    ----------
    other_sessions
        The runners of the same atlas and task in other sessions, by label.
    consulted
        Each analysis and measure that has been asked for. They are a result's sources.
    """

    study: Study
    workers: Workers = field(default_factory=Workers)
    other_sessions: Mapping[str, Runner] = field(default_factory=dict, repr=False)
    consulted: list[str] = field(default_factory=list, init=False)
    _cache: dict[Hashable, Any] = field(default_factory=dict, repr=False, init=False)

    def __getstate__(self) -> dict[str, Any]:
        """A task that is sent to another machine does not take the cache along."""
        return self.__dict__ | {"_cache": {}}

    @property
    def context(self) -> Context:
        """What analyses are lent."""
        return Context(self.study.choices.random_seed, self.workers)

    def step_of(self, analysis: str) -> Hashable:
        """What stands for an analysis of this study in the plan of a run."""
        return analysis, *self.study.entities.items()

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """What `compute` returns the first time that `key` is asked for."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def forget(self) -> None:
        """Free the memory of all that was computed."""
        self._cache.clear()
