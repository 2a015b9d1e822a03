"""Finds every test that a result would show, and counts its discoveries over cohorts."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from typing import Any

from bidsconn.model.result import Finding, Result
from bidsconn.plugin.dispatch import is_p_value
from bidsconn.plugin.records import Analysis
from bidsconn.stats.pvalues import significant
from bidsconn.testing.scenarios import Kind, Scenario


@dataclass(frozen=True)
class Shown:
    """What one result shows: its summary's p-values and counts of discoveries, and its findings."""

    tests: Mapping[str, float]
    findings: Sequence[Finding]

    @classmethod
    def of(cls, result: Result) -> Shown:
        """Keep what is scored of a result. A nested key is named by its path, as in ``a.b.p``."""
        return cls(dict(_tests(result.summary)), result.findings)


@dataclass(frozen=True)
class Tally:
    """How many cohorts gave a test a value, and in how many of them it was a discovery."""

    cohorts: int = 0
    found: int = 0

    def __add__(self, other: Tally) -> Tally:
        return Tally(self.cohorts + other.cohorts, self.found + other.found)

    @property
    def rate(self) -> float:
        return self.found / self.cohorts


def tally(analysis: Analysis, scenario: Scenario, results: Sequence[Shown]) -> dict[str, Tally]:
    """Score each test for which the scenario is a null, by its summary key or finding's label.

    Findings are told apart by their position, as a label may name the cohort's best region. One
    whose p-value is that of a key in every cohort is the same test, and tells that key's kind.
    """
    values: dict[str, dict[int, float]] = defaultdict(dict)
    findings: dict[int, dict[int, Finding]] = defaultdict(dict)
    for cohort, shown in enumerate(results):
        for key, value in shown.tests.items():
            values[key][cohort] = value
        for position, finding in enumerate(shown.findings):
            if finding.p is not None:
                findings[position][cohort] = finding

    kinds = {key: _kind(analysis, key) for key in values}
    counts = {key for key in values if key.endswith("_significant")}
    p_values = {key: column for key, column in values.items() if key not in counts}
    for by_cohort in findings.values():
        column = {cohort: finding.p or 0 for cohort, finding in by_cohort.items()}
        keys = [key for key, other in p_values.items() if column.items() <= other.items()]
        if not keys:
            keys = [Counter(f.label for f in by_cohort.values()).most_common(1)[0][0]]
            keys[0] += " (again)" if keys[0] in values else ""
            values[keys[0]] = column
        kinds |= {key: _kind(analysis, key, next(iter(by_cohort.values()))) for key in keys}

    def is_discovery(key: str, value: float) -> bool:
        return value > 0 if key in counts else bool(significant(value))

    return {
        key: Tally(len(column), sum(is_discovery(key, value) for value in column.values()))
        for key, column in values.items()
        if scenario.is_null_for(kinds[key])
    }


def _kind(analysis: Analysis, key: str, finding: Finding | None = None) -> Kind:
    if any(fnmatch(key, pattern) for pattern in analysis.within_person):
        return "within"
    if finding and finding.harmful:
        return "artefact"
    if finding and finding.topic == "phenotype":
        return "phenotype"
    if finding and finding.topic:
        return "wiring" if finding.across_people else "within"
    return "across" if "sc" in analysis.needs and "groups" not in analysis.needs else "phenotype"


def _tests(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, float]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _tests(item, (*path, key))
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from _tests(item, (*path, str(position)))
    elif isinstance(value, int | float) and (
        is_p_value(path[-1]) or path[-1].endswith("_significant")
    ):
        yield ".".join(path), value
