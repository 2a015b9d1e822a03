"""The one answer to "is this up to date, and did bidsconn write this file?".

An imported participant, a participant's results and a group run each have a manifest. New files are
written to a staging folder. Saving the manifest commits them; only then are they moved into place,
and the files that they replace removed. Whoever opens a manifest next finishes what a killed run
left of that.
"""

from __future__ import annotations

import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from os import PathLike
from pathlib import Path

from bidsconn.base.disk import (
    digest,
    has_content,
    locked,
    read_json,
    stamp_of,
    sweep,
    write_json,
)
from bidsconn.base.errors import DataError
from bidsconn.store import migration
from bidsconn.store.steps import Entry, Step

log = logging.getLogger("bidsconn")

REPORT = "report"  # the key of the step that wrote the HTML page
_KEPT = "sourcedata/kept"  # BIDS tools do not look into sourcedata
_OWN_IDS = (
    "If these are other people, give them their own IDs or output folder. "
    "If they are corrected data, give --replace."
)


class OtherOrigin(DataError):
    """What is stored under a participant's ID came from other data than are now given."""

    def __init__(
        self, cause: str, remedy: str = _OWN_IDS, *, path: str | PathLike[str] | None = None
    ) -> None:
        super().__init__(cause, remedy, path=path)


@dataclass
class Manifest:
    """The steps of one owner, ``sub-X`` or ``group[_desc-NAME]``, by key.

    Attributes
    ----------
    retired
        Steps that no longer hold. Their files stay until they are replaced, and are not analysed.
    replaced
        Digests of the files that the last commit replaced, which may not be removed yet.
    seen
        The names of the participant's input files that jobs have met, by dataset.
    complete
        False from a run's first change to its end.
    spared
        A sentence on each file of the user's that this run has moved aside. It is not stored.
    """

    root: Path
    id: str
    steps: dict[str, Step] = field(default_factory=dict)
    retired: dict[str, Step] = field(default_factory=dict)
    replaced: dict[str, str] = field(default_factory=dict)
    seen: dict[str, list[str]] = field(default_factory=dict)
    complete: bool = False
    spared: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, root: Path, id: str) -> Manifest:
        """The stored manifest. One that is absent or damaged is empty, so all is done again."""
        manifest = cls(root, id)
        try:
            if not manifest.path.exists():
                return cls(root, id, **migration.from_format_1(root, id))
            content = read_json(manifest.path)
            for name in ("steps", "retired"):
                content[name] = {key: Step.from_json(step) for key, step in content[name].items()}
            return cls(root, id, **content)
        except (OSError, DataError, KeyError, TypeError, AttributeError):
            return manifest

    @classmethod
    @contextmanager
    def open(cls, root: Path, id: str) -> Iterator[Manifest]:
        """Hold a manifest in order to change it. It is complete if the block comes to its end."""
        with locked(root, id):
            manifest = cls.read(root, id)
            if manifest.is_copy:
                manifest = cls(root, id)
            sweep(manifest.path.parent, manifest.path.name)
            if manifest.steps and not manifest.path.exists():  # it was read from format 1
                manifest.save(complete=manifest.complete)
            manifest._settle()
            try:
                yield manifest
            finally:
                if manifest.staging.exists():
                    cls.read(root, id)._settle()
                    shutil.rmtree(manifest.staging)
            if not manifest.complete and (manifest.steps or manifest.path.exists()):
                manifest.save(complete=True)

    @property
    def path(self) -> Path:
        if self.id.startswith("sub-"):
            return self.root / self.id / "log" / "manifest.json"
        return self.root / "group" / "log" / f"{self.id}_manifest.json"

    @property
    def staging(self) -> Path:
        """Where files are written, laid out as the output folder is, until they are committed."""
        return self.root / "logs" / ".staging" / self.id

    @property
    def is_copy(self) -> bool:
        """Whether it lists another's files, as the one in a backup of a participant's folder."""
        return not all(self._may_own(path) for step in self.steps.values() for path in step.files)

    @property
    def failures(self) -> list[Step]:
        return [step for step in self.steps.values() if step.status == "failed"]

    @property
    def scanned(self) -> set[tuple[str, str]]:
        """The (atlas, session) of each diffusion scan that was read, or tried."""
        scans = [step for step in self.steps.values() if step.datatype == "dwi"]
        return {(scan.atlas, scan.entities.get("ses", "")) for scan in scans}

    @property
    def entries(self) -> list[Entry]:
        """Every series and matrix that is in use."""
        return [entry for step in self.steps.values() for entry in step.entries]

    @property
    def input_entries(self) -> list[Entry]:
        """Those that a reader gave, and not a measure."""
        return [entry for step in self.steps.values() if step.reader for entry in step.entries]

    def under(self, key: str) -> list[Step]:
        """The step that is in use under a key, and then the retired one, where they exist."""
        return [steps[key] for steps in (self.steps, self.retired) if key in steps]

    def save(self, *, complete: bool = False) -> None:
        self.complete = complete
        self.steps = dict(sorted(self.steps.items(), key=_rank))
        names = ("complete", "steps", "retired", "replaced", "seen")
        write_json(self.path, {name: getattr(self, name) for name in names})

    def is_current(self, key: str, fingerprint: str, *, figures: bool = False) -> bool:
        """Whether a step succeeded with this fingerprint, and left files that are still intact.

        A retired step that did is taken back into use.
        """
        for step in self.under(key):
            fits = step.status != "failed" and step.fingerprint == fingerprint
            lacks_figures = figures and step.figures is None
            if fits and not lacks_figures and self.is_intact(step):
                if step is self.retired.get(key):
                    self.steps[key] = self.retired.pop(key)
                    self.save()
                return True
        return False

    def is_intact(self, step: Step) -> bool:
        """Whether a step's files are as it wrote them."""
        return all(has_content(self.root / path, known) for path, known in step.files.items())

    def digest_of(self, path: Path, name: str) -> str:
        """A source's digest. A large one that still has its size and time is not read again.

        A link whose content was dropped to save space is taken to be unchanged.
        """
        every = (*self.retired.values(), *self.steps.values())
        users = [step for step in every if name in step.sources]
        stamp = stamp_of(path)
        for step in users:
            if stamp and step.stamps.get(name) == stamp:
                return step.sources[name]
        found = digest(path)
        if not found and users and path.is_symlink():
            return users[-1].sources[name]
        return found

    def destination(self, staged: Path) -> str:
        """The path from the output folder that a staged file will have."""
        return staged.relative_to(self.staging).as_posix()

    def add_files(self, step: Step, staged: Iterable[Path]) -> None:
        """Note files in the staging folder as a step's own."""
        step.files |= {self.destination(path): digest(path) for path in staged}

    def commit(self, steps: Mapping[str, Step], replaces: Iterable[str] = ()) -> None:
        """Put steps in place of those with their keys, and of those that they also `replace`.

        A step that failed or was excluded replaces nothing: it only retires the earlier one.
        """
        done = [key for key, step in steps.items() if step.status == "done" and step.files]
        self._retire(steps)
        for key in (*done, *replaces):
            for old in (self.steps.pop(key, None), self.retired.pop(key, None)):
                if old:
                    self.replaced |= old.files
        self._release({path for step in steps.values() for path in step.files})
        self.steps |= steps
        self.save()
        self._settle()

    def retire(self, keys: Iterable[str]) -> None:
        """Take steps out of use, and keep their files."""
        in_use = [key for key in keys if key in self.steps]
        if in_use:
            self._retire(in_use)
            self.save()

    def _retire(self, keys: Iterable[str]) -> None:
        for key in keys:
            step = self.steps.pop(key, None)
            if step and step.files:
                self.retired[key] = step

    def _release(self, paths: set[str]) -> None:
        """Retire for good the steps of which another has taken over some file."""
        self._retire([key for key, step in self.steps.items() if paths & step.files.keys()])
        for key, step in list(self.retired.items()):
            if paths & step.files.keys():
                step.fingerprint = ""
                self.replaced |= {path: step.files[path] for path in paths & step.files.keys()}
                step.files = {path: own for path, own in step.files.items() if path not in paths}
                if not step.files:
                    del self.retired[key]

    def _settle(self) -> None:
        """Move committed files into place, and then remove the files that they replace."""
        every = (*self.retired.values(), *self.steps.values())
        owned = {path: known for step in every for path, known in step.files.items()}
        for file in [Path(top, name) for top, _, names in os.walk(self.staging) for name in names]:
            path = self.destination(file)
            if path in owned and self._may_own(path) and digest(file) == owned[path]:
                self._spare(path, owned[path])
                (self.root / path).parent.mkdir(parents=True, exist_ok=True)
                file.replace(self.root / path)
            else:
                file.unlink()
        for path, known in self.replaced.items():
            # A file that has been edited since it was written is the user's.
            if path not in owned and self._may_own(path) and has_content(self.root / path, known):
                log.debug("removed %s, which has been replaced", path)
                (self.root / path).unlink()
                with suppress(OSError):
                    for folder in Path(path).parents[:-1]:
                        (self.root / folder).rmdir()
        self.replaced = {}

    def _spare(self, path: str, new: str) -> None:
        """Move a file out of a new one's way if the user wrote or edited it."""
        file = self.root / path
        versions = filter(None, (self.replaced.get(path), new))
        if not file.is_file() or any(has_content(file, known) for known in versions):
            return
        names = (self.root / _KEPT / f"{path}.{number}" for number in count(1))
        aside = next(name for name in names if not name.exists())
        aside.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(file, aside)
        self.spared.append(f"{path} was your own or edited, and is kept as {aside}")
        log.debug("%s", self.spared[-1])

    def _may_own(self, path: str) -> bool:
        folder = self.path.relative_to(self.root).parts[0]
        return path.startswith((f"{folder}/", f"{self.id}.")) and ".." not in path


def _rank(item: tuple[str, Step]) -> tuple[bool, bool, str]:
    """Runs are joined in the order of their steps, which must not depend on when each was read."""
    key, step = item
    return step.basis is not None, step.datatype != "func", key
