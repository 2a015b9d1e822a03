"""The conformance suite: what the core and its users rely on of every plugin."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import MISSING, dataclass, fields
from functools import partial
from typing import Any

from bidsconn.errors import UsageError, suggest
from bidsconn.plugin.options import build_options
from bidsconn.plugin.records import Analysis, Measure, Reader
from bidsconn.plugin.registry import installed
from bidsconn.testing import analysis_checks, measure_checks, reader_checks


@dataclass(frozen=True)
class Outcome:
    """One check of one record. `fault` says what went wrong, if anything did."""

    name: str
    check: str
    fault: str | None = None

    @property
    def passed(self) -> bool:
        return self.fault is None

    def __str__(self) -> str:
        line = f"{'ok  ' if self.passed else 'FAIL'}  {self.name}: {self.check}"
        return line if self.passed else f"{line}\n      {self.fault}"


def check(
    plugin: str | Reader | Measure | Analysis, *, cohorts: int = 100, **options: Any
) -> Iterator[Outcome]:
    """Check a record, or every record that a name or an entry point stands for.

    `cohorts` null cohorts test the p-values of an analysis, and `options` are those it runs with.
    """
    for record in _records(plugin) if isinstance(plugin, str) else [plugin]:
        checks: dict[str, Callable[[], object]]
        if isinstance(record, Reader):
            checks = reader_checks.checks(record)
        elif isinstance(record, Measure):
            checks = measure_checks.checks(record, options)
        else:
            checks = analysis_checks.checks(record, options, cohorts)
        if not isinstance(record, Reader):
            checks = {"options are typed and described": partial(_options, record), **checks}
        for title, run in checks.items():
            try:
                run()
            except Exception as error:
                kind = "" if isinstance(error, AssertionError) else f"{type(error).__name__}: "
                yield Outcome(record.name, title, f"{kind}{error}".strip())
            else:
                yield Outcome(record.name, title)


def _records(name: str) -> list[Reader | Measure | Analysis]:
    registry = installed()
    known: list[Reader | Measure | Analysis] = [
        *registry.readers.values(),
        *registry.measures.values(),
        *registry.analyses.values(),
    ]
    if found := [r for r in known if name in (r.name, registry.provider(r).partition(" ")[0])]:
        return found
    for failure in registry.failures:
        if name in str(failure):
            raise failure
    raise UsageError(f"no plugin provides '{name}'", suggest(name, [r.name for r in known]))


def _options(record: Measure | Analysis) -> None:
    for entry in fields(record.options):
        assert entry.default is not MISSING, f"'{entry.name}' has no default"
        assert entry.metadata.get("description"), f"declare '{entry.name}' with bidsconn.option"
    defaults = {entry.name: entry.default for entry in fields(record.options)}
    rebuilt: object = build_options(record.name, record.options, defaults)
    assert rebuilt == record.options(), "a default is not of its option's type"
