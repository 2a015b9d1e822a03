"""Which stored data the group level may use, and the reason for all that it may not.

Manifests are held against the input files as they now are. No reader is called.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from bidsconn.atlases.resolve import atlas_names
from bidsconn.base.disk import has_content
from bidsconn.base.entities import Selection, as_label
from bidsconn.base.errors import BidsconnError, DataError, ExitCode, UsageError, some
from bidsconn.base.progress import track
from bidsconn.files.exclusions import Exclusions, read_exclusions
from bidsconn.functional.strategies import is_denoised_as
from bidsconn.model.settings import Settings
from bidsconn.plugin.registry import installed
from bidsconn.readers.layout import participant_labels
from bidsconn.store.manifest import REPORT, Manifest
from bidsconn.store.steps import Step
from bidsconn.store.versions import code_version
from bidsconn.workflow.discovery import Datasets, input_files, is_backup
from bidsconn.workflow.people import Members
from bidsconn.workflow.selection import (
    choose_participants,
    require_matches,
    selection_of,
    wants_atlas,
)
from bidsconn.workflow.unused_options import require_stored

log = logging.getLogger("bidsconn")

_RERUN = "run the participant level again"


@dataclass
class Inventory:
    """What an output folder holds that is selected and up to date.

    Attributes
    ----------
    known
        The id of everyone who has results.
    entries, dropped
        By id: the usable series and matrices, and sentences on what was dropped.
    steps
        The step that stored each entry, by the entry's path.
    scanned
        By id: the (atlas, session) of each diffusion scan, whether it is usable or not.
    faults
        An error for each person whose outputs are stale.
    """

    known: list[str]
    entries: Members = field(default_factory=dict)
    dropped: dict[str, list[str]] = field(default_factory=dict)
    steps: dict[str, Step] = field(default_factory=dict)
    scanned: dict[str, set[tuple[str, str]]] = field(default_factory=dict)
    faults: list[BidsconnError] = field(default_factory=list)

    def drop(self, id: str, reason: str) -> None:
        """Note why some or all of a person's data are not used."""
        reasons = self.dropped.setdefault(id, [])
        if reason not in reasons:
            reasons.append(reason)

    def refuse(self, id: str, reason: str) -> None:
        """Drop a person whose outputs cannot be trusted."""
        self.entries.pop(id, None)
        self.drop(id, f"{reason}: {_RERUN}")
        self.faults.append(DataError(f"{id} is left out, as {reason}", f"For them, {_RERUN}."))


def take_inventory(root: Path, datasets: Datasets, settings: Settings) -> Inventory:
    """Read the participants' manifests, and apply the selection and ``--exclude``."""
    known = sorted(f"sub-{label}" for label in participant_labels(root))
    if not known:
        raise BidsconnError(
            "it holds no participant's results",
            "Run the participant level first, with this output folder.",
            path=root,
            code=ExitCode.MISSING_INPUT,
        )
    inventory = Inventory(known)
    is_selected = _selector(settings)
    excluded = None
    if settings.exclude:
        excluded = read_exclusions(Path(settings.exclude), known, settings.id_column)
    labels = choose_participants([root], settings.participant_label)
    audit = _Audit(root, datasets, is_selected, excluded)
    for label in track(labels, len(labels), "Checking the files"):
        manifest = Manifest.read(root, f"sub-{label}")
        if _is_stray(manifest, label, datasets):
            log.warning("%s is passed over: it holds no results of that name", root / manifest.id)
            inventory.known.remove(manifest.id)
        else:
            audit.add(inventory, manifest, label)

    if audit.changed_readers:
        readers = some(sorted(audit.changed_readers))
        log.warning("Some results are from earlier code of %s. To renew them, %s.", readers, _RERUN)
    if audit.entities and not inventory.faults:
        require_matches(settings, audit.entities, root, each=True)
    require_stored(settings, root)
    if settings.denoise and inventory.entries:
        _select_denoised(inventory, settings.denoise)
    unmatched = [*excluded.unknown, *excluded.unmatched(labels)] if excluded else []
    if unmatched:
        log.warning(
            "%s: no results match %s. Check the spelling.", settings.exclude, some(unmatched)
        )
    if not settings.participant_label:
        _note_unprocessed(inventory, datasets)
    return inventory


@dataclass
class _Audit:
    """Checks one manifest after another.

    It gathers the `entities` of the selected steps, and the readers whose code has changed since
    they read some input. A file that many people share, such as an atlas, is read once.
    """

    root: Path
    datasets: Datasets
    is_selected: Callable[[Step], bool]
    excluded: Exclusions | None
    entities: list[dict[str, str]] = field(default_factory=list)
    changed_readers: set[str] = field(default_factory=set)
    _is_intact: dict[tuple[Path, str], bool] = field(default_factory=dict)

    def add(self, inventory: Inventory, manifest: Manifest, label: str) -> None:
        """Add a participant to the inventory, or the reason for leaving them out."""
        steps = {k: s for k, s in manifest.steps.items() if k != REPORT and not _is_recomputed(s)}
        excluded = [s for s in steps.values() if self._is_excluded({**s.entities, "sub": label})]
        steps = {key: step for key, step in steps.items() if self.is_selected(step)}
        self.entities += [step.entities for step in steps.values()]
        if self._is_excluded({"sub": label}):
            inventory.drop(manifest.id, "listed in --exclude")
        elif not manifest.complete:
            inventory.refuse(manifest.id, "their job has not finished")
        elif new := self._new_input(manifest, label):
            inventory.refuse(manifest.id, f"{new} is new")
        else:
            self._add_entries(inventory, replace(manifest, steps=steps), excluded)

    def _is_excluded(self, entities: Mapping[str, str]) -> bool:
        return bool(self.excluded and self.excluded.matches(entities))

    def _new_input(self, manifest: Manifest, label: str) -> str | None:
        """The name of a wanted input file that has appeared since the participant's last job."""
        for dataset in self.datasets:
            if dataset.name not in manifest.seen:
                continue
            for datatype, file in input_files(dataset, label):
                if file.path.name not in manifest.seen[dataset.name]:
                    entities = {**file.entities, "sub": label}
                    step = Step(file.path.name, "", datatype, entities, dataset=dataset.name)
                    if self.is_selected(step) and not self._is_excluded(entities):
                        return step.title
        return None

    def _add_entries(self, inventory: Inventory, manifest: Manifest, excluded: list[Step]) -> None:
        """Add a person's usable entries, unless anything that they rest on has changed."""
        id = manifest.id
        usable, dropped = [], []
        for step in manifest.steps.values():
            reason = self._why_dropped(step, excluded)
            if not reason:
                usable.append(step)
            elif step.basis is None:
                inventory.drop(id, reason)
                if step.files:
                    dropped.append(step)
        for step in usable:
            if reason := self._why_stale(step):
                inventory.refuse(id, reason)
                return
        inventory.scanned[id] = manifest.scanned
        for step in usable:
            if step.basis and any(step.may_be_scan_of(source) for source in dropped):
                continue
            for entry in step.entries:
                path = self.root / entry.path
                if not has_content(path, step.files[entry.path]):
                    inventory.refuse(id, f"{path.name} is missing or changed")
                    return
                inventory.entries.setdefault(id, []).append(entry)
                inventory.steps[entry.path] = step

    def _why_dropped(self, step: Step, excluded: list[Step]) -> str:
        """The reason, if a step gave nothing or the user has taken it out of the study; else "".

        Deleting its source does not do that: the person's input folder, or the result, must go too.
        """
        if step in excluded:
            return f"{step.title} is listed in --exclude"
        if step.status != "done":
            return f"{step.title} was {step.status}: {step.message}"
        lost = self.datasets.lost(step.main_source)
        if not lost:
            return ""
        if not any((self.root / entry.path).exists() for entry in step.entries):
            return f"{lost.name} and its result were deleted"
        folder = next((path for path in lost.parents if path.name.startswith("sub-")), None)
        # A dataset that holds nothing at all may only be unmounted.
        if folder and not folder.exists() and any(folder.parent.glob("*")):
            return f"their folder is no longer in {step.dataset}"
        return ""

    def _why_stale(self, step: Step) -> str:
        """The reason, if a source has other content now; else ""."""
        reader = installed().readers.get(step.reader or "")
        if reader and step.version != code_version(reader):
            self.changed_readers.add(reader.name)
        sources = [(self.datasets.path(uri), uri, known) for uri, known in step.sources.items()]
        sources += [(self.root / way, way, known) for way, known in (step.external or {}).items()]
        for path, name, known in sources:
            if path and self._has_changed(path, known, step.stamps.get(name, "")):
                reason = f"{path.name} has changed"
                if self.datasets.lost(step.main_source):
                    reason += f", and {step.title} must be restored or listed in --exclude"
                return reason
        return ""

    def _has_changed(self, path: Path, known: str, stamp: str) -> bool:
        """A file that is gone says nothing of a change."""
        if (path, known) not in self._is_intact:
            self._is_intact[path, known] = not path.exists() or has_content(path, known, stamp)
        return not self._is_intact[path, known]


def _is_stray(manifest: Manifest, label: str, datasets: Datasets) -> bool:
    """Whether a folder is the user's own, such as a backup of a participant's."""
    if manifest.steps or manifest.path.exists():
        return manifest.is_copy
    return label != as_label(label) or not any((d.root / manifest.id).is_dir() for d in datasets)


def _is_recomputed(step: Step) -> bool:
    """A pairwise measure of series is computed again, which is quicker than reading it."""
    measure = installed().measures.get(step.title)
    return step.basis is not None and measure is not None and measure.pairwise


def _selector(settings: Settings) -> Callable[[Step], bool]:
    selection = selection_of(settings)
    atlases = atlas_names(settings.atlas)
    # FC may pair with the SC of another session, so the choice of sessions is not applied to SC.
    by_datatype = {"func": selection, "dwi": replace(selection, sessions=())}

    def is_selected(step: Step) -> bool:
        own = by_datatype.get(step.datatype, Selection())
        is_accepted = own.accepts(step.datatype, step.entities, step.dataset)
        return is_accepted and wants_atlas(atlases, as_label(step.atlas))

    return is_selected


def _select_denoised(inventory: Inventory, denoise: str) -> None:
    """Keep the stored series that were made with this strategy, and refuse if there are none."""
    functional = [step for step in inventory.steps.values() if step.datatype == "func"]
    ways = {repr(step.options): step.options for step in functional if step.reader}
    unwanted = [options for options in ways.values() if not is_denoised_as(options, denoise)]
    if len(unwanted) == len(ways):
        found = sorted({str(options.get("denoise", "as supplied")) for options in unwanted})
        raise UsageError(
            f"no stored series were made with --denoise {denoise} (found: {some(found) or 'none'})",
            "The group level does not denoise. Leave it out, or give it to the participant level.",
        )
    for id, entries in list(inventory.entries.items()):
        steps = [(e, inventory.steps[e.path]) for e in entries if e.datatype == "func"]
        others = [entry for entry, step in steps if step.reader and step.options in unwanted]
        if not others:
            continue
        # What was computed from their series is computed again, from those that remain.
        others += [entry for entry, step in steps if not step.reader]
        remaining = [entry for entry in entries if entry not in others]
        if any(entry.datatype == "func" for entry in remaining):
            inventory.entries[id] = remaining
        else:
            del inventory.entries[id]
            inventory.drop(id, "their series were made with another --denoise")


def _note_unprocessed(inventory: Inventory, datasets: Datasets) -> None:
    processed = set(inventory.known)
    for dataset in datasets:
        for label in participant_labels(dataset.root):
            if f"sub-{as_label(label)}" not in processed and not is_backup(dataset, label):
                inventory.drop(f"sub-{label}", "no results from the participant level")
