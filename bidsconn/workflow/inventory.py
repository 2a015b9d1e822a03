"""Which stored data the group level may use, and the reason for all that it may not."""

from __future__ import annotations

import logging
import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from bidsconn.atlases.resolve import atlas_names
from bidsconn.derivatives.record import SERIES, Entry, Record, Step
from bidsconn.derivatives.storage import digest, fingerprint
from bidsconn.entities import as_label
from bidsconn.errors import BidsconnError, DataError, ExitCode, UsageError, some
from bidsconn.files.exclusions import read_exclusions
from bidsconn.plugin.registry import installed
from bidsconn.readers.layout import participant_labels
from bidsconn.settings import Settings
from bidsconn.workflow.discovery import Datasets, choose_participants, selection_of

log = logging.getLogger("bidsconn")

_RERUN = "run the participant level again"


@dataclass
class Inventory:
    """By participant id: usable entries, and sentences on what was dropped.

    `origins` maps an entry's path to its step, and `faults` lists people whose outputs are stale.
    """

    known: list[str]
    entries: dict[str, list[Entry]] = field(default_factory=dict)
    dropped: dict[str, list[str]] = field(default_factory=dict)
    origins: dict[str, Step] = field(default_factory=dict)
    faults: list[BidsconnError] = field(default_factory=list)

    def drop(self, id: str, reason: str) -> None:
        if reason not in self.dropped.setdefault(id, []):
            self.dropped[id].append(reason)

    def refuse(self, id: str, reason: str) -> None:
        """Drop a person whose outputs cannot be trusted."""
        self.entries.pop(id, None)
        self.drop(id, f"{reason}: {_RERUN}")
        self.faults.append(DataError(f"{id} is left out, as {reason}", f"For them, {_RERUN}."))

    def unlike(self, entries: dict[str, list[Entry]]) -> dict[str, str]:
        """Reasons to leave out people whose series came another way than most people's did."""
        ways = {
            (id, step.reader, fingerprint(step.options))
            for id, own in entries.items()
            for entry in own
            if entry.measure == SERIES and (step := self.origins[entry.path])
        }
        if not ways:
            return {}
        usual = Counter(way[1:] for way in sorted(ways)).most_common(1)[0][0]
        others = {id: reader for id, reader, options in sorted(ways) if options != usual[1]}
        if odd := [id for id, reader in others.items() if reader == usual[0]]:
            raise UsageError(
                f"the series of {some(odd)} were made with other options than the rest",
                "Run the participant level with the same options for everyone.",
            )
        return {id: f"series from {reader}, not {usual[0]}" for id, reader in others.items()}


def take_inventory(root: Path, datasets: Datasets, settings: Settings) -> Inventory:
    """Read the participants' records, and apply the selection and ``--exclude``."""
    known = sorted(f"sub-{label}" for label in participant_labels(root))
    if not known:
        raise BidsconnError(
            "it holds no participant's results",
            "Run the participant level first, with this output folder.",
            path=root,
            code=ExitCode.MISSING_INPUT,
        )
    inventory, selection = Inventory(known), selection_of(settings)
    atlases = {name.lower() for name in atlas_names(settings.atlas)}
    excluded = read_exclusions(Path(settings.exclude), known) if settings.exclude else None
    labels = choose_participants([root], settings.participant_label)
    for label in labels:
        record = Record.read(root, label)
        steps = []
        for step in record.steps.values():
            atlas = as_label(step.entities.get("atlas", "")).lower()
            if (atlases and atlas and atlas not in atlases) or _is_cheap(step):
                continue
            listed = excluded is not None and excluded.matches({**step.entities, "sub": label})
            if step.datatype and not selection.accepts(step.datatype, step.entities):
                continue
            if listed:
                inventory.drop(record.id, f"{step.title} is listed in --exclude")
            elif step.status == "done":
                steps.append(step)
            elif step.basis is None:
                inventory.drop(record.id, f"{step.title} was {step.status}: {step.message}")
        if excluded and excluded.matches({"sub": label}):
            inventory.dropped[record.id] = ["listed in --exclude"]
        else:
            _admit(inventory, record, steps, datasets)
    if excluded and (idle := [*excluded.unknown, *excluded.unmatched(labels)]):
        log.warning("%s: no results match %s. Check the spelling.", settings.exclude, some(idle))
    if not settings.participant_label:
        processed = set(known)
        for label in {label for dataset in datasets for label in participant_labels(dataset.root)}:
            if f"sub-{as_label(label)}" not in processed:
                inventory.drop(f"sub-{label}", "no results from the participant level")
    return inventory


def _is_cheap(step: Step) -> bool:
    """A pairwise measure of series is computed again, which is quicker than reading it."""
    measure = installed().measures.get(step.title)
    return step.basis is not None and measure is not None and measure.pairwise


def _admit(inventory: Inventory, record: Record, steps: list[Step], datasets: Datasets) -> None:
    if not record.complete:
        return inventory.refuse(record.id, "their job has not finished")
    sources = {uri: known for step in steps for uri, known in step.sources.items()}
    for uri, known in sources.items():
        if (path := datasets.path(uri)) is None:
            continue
        if not os.path.lexists(path):
            return inventory.drop(record.id, f"{path.name} is no longer among the inputs")
        # A link whose content was dropped to save space says nothing of a change.
        if path.exists() and digest(path) != known:
            return inventory.refuse(record.id, f"{path.name} has changed")
    for step in steps:
        for entry in step.entries:
            if digest(record.root / entry.path) != step.files[entry.path]:
                return inventory.refuse(record.id, f"{Path(entry.path).name} is missing or changed")
            inventory.entries.setdefault(record.id, []).append(entry)
            inventory.origins[entry.path] = step
    return None
