"""One participant's import: all of their files, or none."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from bidsconn.derivatives.items import write_item
from bidsconn.derivatives.storage import digest, fingerprint, sweep
from bidsconn.errors import BidsconnError, explain
from bidsconn.importer.items import Converter
from bidsconn.importer.ledger import Entry, Ledger
from bidsconn.importer.people import RepetitionTimes
from bidsconn.importer.sources import Source, Subject
from bidsconn.model.inputs import Matrix, Series
from bidsconn.model.regions import Regions
from bidsconn.version import __version__


@dataclass
class Outcome:
    """How it went. `regions` are given where only the label image told them."""

    label: str
    error: BidsconnError | None = None
    notes: list[str] = field(default_factory=list)
    regions: Regions | None = None


@dataclass(frozen=True)
class Job:
    """Imports participants."""

    converter: Converter
    times: RepetitionTimes

    def __call__(self, subject: Subject) -> Outcome:
        outcome = Outcome(subject.label, subject.fault)
        ledger, entries = Ledger(self.converter.settings.root, subject.label), []
        try:
            entries = [self._entry(source) for source in subject.sources]
            if not subject.fault:
                self._import(subject, entries, ledger, outcome)
        except Exception as error:  # whatever it is, it costs only this participant
            outcome.error = explain(error)
        if outcome.error and (
            stale := [old for old in ledger.entries if any(new.outdates(old) for new in entries)]
        ):
            ledger.update(stale)
        return outcome

    def _import(
        self, subject: Subject, entries: list[Entry], ledger: Ledger, outcome: Outcome
    ) -> None:
        if self.converter.regions:  # else the label images must be read to know them
            entries = [ledger.current(entry) or entry for entry in entries]
        pending = [
            pair for pair in zip(subject.sources, entries, strict=True) if not pair[1].outputs
        ]
        loaded = [self._load(source) for source, _ in pending]
        replaced = [old for old in ledger.entries if any(new.replaces(old) for new in entries)]
        if not pending and replaced == entries:
            return
        sweep(ledger.path.parent)
        try:
            for (source, entry), items in zip(pending, loaded, strict=True):
                provenance = {"ImportedFrom": list(entry.inputs), "Options": self._options(source)}
                for item in items:
                    files = write_item(
                        ledger.root, source.datatype, source.entities, item, provenance
                    )
                    for path in files:
                        entry.outputs[path.relative_to(ledger.root).as_posix()] = digest(path)
                    outcome.notes += item.notes
                    outcome.regions = None if self.converter.regions else item.atlas.regions
        except BaseException:
            # Half of a participant's runs would pass for all of them.
            ledger.update([*replaced, *entries])
            raise
        ledger.update(replaced, entries)

    def _load(self, source: Source) -> list[Series] | list[Matrix]:
        try:
            return self.converter.items(source, self.times.of(source), self.times.notes(source))
        except Exception as error:
            failure = explain(error)
            failure.path = failure.path or source.file.path
            raise failure from None

    def _entry(self, source: Source) -> Entry:
        """The entry that a source would have, as yet without outputs."""
        names = [file.name + f":{file.key}" * bool(file.key) for file in source.files]
        inputs = {name: digest(file.path) for name, file in zip(names, source.files, strict=True)}
        entities = source.entities | {"atlas": self.converter.settings.atlas}
        regions = self.converter.regions
        order = regions and (regions.names, regions.indices.tolist())
        made = (self._options(source), self.times.of(source), list(source.companions), __version__)
        mark = fingerprint(source.flag, entities, inputs, order, *made)
        return Entry(source.flag, entities, inputs, mark, {})

    def _options(self, source: Source) -> dict[str, Any]:
        name = {"timeseries": "layout", "fc": "fc_kind", "tractogram": "assignment"}.get(
            source.flag
        )
        value = name and getattr(self.converter.settings, name)
        return {name: value} if name and value else {}
