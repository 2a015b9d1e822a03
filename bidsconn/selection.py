"""Which sessions, tasks and files the user asked for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from bidsconn.entities import ENTITIES, comparable
from bidsconn.errors import UsageError, suggest

_SHORT = {long: short for short, long in ENTITIES.items()} | {short: short for short in ENTITIES}
_QUERIES = {"bold": "func", "func": "func", "timeseries": "func", "dwi": "dwi"}
# Keys of other apps' filter files that say nothing more here than the query's name does.
_IMPLIED = {"datatype", "suffix", "extension"}


@dataclass(frozen=True)
class Selection:
    """Filters on entities. `filters` maps a datatype to short entity names to wanted values."""

    sessions: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
    filters: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def accepts(self, datatype: str, entities: Mapping[str, str], dataset: str = "") -> bool:
        """Whether a file passes.

        `filters` override `sessions` and `tasks`, which a file without that entity passes. A file
        without ``desc`` answers to its dataset's name, as only people who are in two carry that.
        """
        options = {"ses": list(self.sessions), "task": list(self.tasks)}
        wanted = {key: labels for key, labels in options.items() if labels and key in entities}
        wanted |= self.filters.get(datatype, {})
        if dataset and wanted.get("desc") == dataset:
            entities = {"desc": dataset, **entities}
        return all(_matches(entities.get(key), value) for key, value in wanted.items())

    def without(self, entity: str) -> Selection:
        """The same, but for any filter on one entity."""
        filters = {
            datatype: {key: value for key, value in wanted.items() if key != entity}
            for datatype, wanted in self.filters.items()
        }
        return replace(self, filters=filters)


def parse_filters(queries: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Turn a BIDS filter file's content into `Selection.filters`; other queries do not apply."""
    filters: dict[str, dict[str, Any]] = {}
    for query in sorted(queries.keys() & _QUERIES.keys()):
        if not isinstance(queries[query], Mapping):
            raise UsageError(f"the filter '{query}' is no mapping", 'Write {"bold": {"run": 1}}.')
        for key, value in queries[query].items():
            if _SHORT.get(key) == "desc" and value == "preproc":
                continue  # true of every image that is read, and dropped from its outputs
            if key in _SHORT:
                filters.setdefault(_QUERIES[query], {})[_SHORT[key]] = value
            elif key not in _IMPLIED:
                raise UsageError(f"the filter names no entity '{key}'", suggest(key, _SHORT))
    if queries and not queries.keys() & _QUERIES.keys():
        raise UsageError("the filter file has no query that applies", "Name one 'bold' or 'dwi'.")
    return filters


def _matches(value: str | None, wanted: Any) -> bool:
    if isinstance(wanted, list):
        return any(_matches(value, one) for one in wanted)
    if wanted is None or value is None:
        return wanted is value
    return wanted == "*" or comparable(wanted) == comparable(value)
