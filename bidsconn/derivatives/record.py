"""What was done for a participant: it decides what a rerun may reuse, and the group level read."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from bidsconn.derivatives.storage import digest, read_json, write_json
from bidsconn.entities import as_label
from bidsconn.errors import DataError

log = logging.getLogger("bidsconn")

SERIES = "mean"


@dataclass
class Entry:
    """A stored series or matrix, and what can be known of it without reading it.

    `header` is a fingerprint of its region names, and `missing` the positions of those that are
    n/a. `options` and `code`, a fingerprint, are None unless a measure computed it.
    """

    path: str
    datatype: str
    entities: dict[str, str]
    measure: str
    header: str
    missing: list[int]
    volumes: int | None = None
    censored: int | None = None
    mean_fd: float | None = None
    options: dict[str, Any] | None = None
    code: str | None = None


@dataclass
class Step:
    """One input read for one atlas, or one result derived from such steps.

    Attributes
    ----------
    fingerprint
        Of everything that shaped the outputs: sources, options and code.
    basis
        For a derived step, the fingerprint of the steps that it rests on.
    sources, files
        Digests, by BIDS URI and by path in the output folder.
    figures
        Captions by path; None if the step ran without reports.
    """

    title: str
    fingerprint: str
    datatype: str = ""
    entities: dict[str, str] = field(default_factory=dict)
    reader: str | None = None
    dataset: str = ""
    basis: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    status: Literal["done", "excluded", "failed"] = "done"
    message: str = ""
    code: int = 0
    notes: list[str] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    figures: dict[str, str] | None = None
    entries: list[Entry] = field(default_factory=list)


@dataclass
class Record:
    """A participant's steps, by key. It is not `complete` while a job is changing the files."""

    root: Path
    label: str
    steps: dict[str, Step] = field(default_factory=dict)
    complete: bool = False
    report: str = ""

    @classmethod
    def read(cls, root: Path, label: str) -> Record:
        """The stored record. One that is absent or damaged is empty, so that all is done again."""
        record = cls(root, label)
        try:
            content = read_json(record.path)
            steps = {
                key: Step(**(step | {"entries": [Entry(**entry) for entry in step["entries"]]}))
                for key, step in content["steps"].items()
            }
            return cls(root, label, steps, content["complete"], content["report"])
        except (OSError, DataError, KeyError, TypeError, AttributeError):
            return record

    @property
    def id(self) -> str:
        return f"sub-{as_label(self.label)}"

    @property
    def path(self) -> Path:
        return self.root / self.id / "log" / "record.json"

    @property
    def failures(self) -> list[Step]:
        return [step for step in self.steps.values() if step.status == "failed"]

    @property
    def scanned(self) -> set[tuple[str, str]]:
        """The (atlas, session) of each diffusion scan that was read, or tried."""
        scans = [step.entities for step in self.steps.values() if step.datatype == "dwi"]
        return {(scan.get("atlas", ""), scan.get("ses", "")) for scan in scans}

    def save(self, *, complete: bool) -> None:
        self.complete = complete
        write_json(self.path, {"complete": complete, "report": self.report, "steps": self.steps})

    def is_current(self, key: str, fingerprint: str, *, figures: bool) -> bool:
        """Whether a step succeeded with this fingerprint, and left files that are still intact."""
        step = self.steps.get(key)
        return (
            step is not None
            and step.status != "failed"
            and step.fingerprint == fingerprint
            and (step.figures is not None or not figures)
            and all(digest(self.root / path) == known for path, known in step.files.items())
        )

    def add_files(self, step: Step, paths: list[Path]) -> None:
        """Note files as a step's own."""
        step.files |= {path.relative_to(self.root).as_posix(): digest(path) for path in paths}

    def discard(self, is_outdated: Callable[[str, Step], bool]) -> None:
        """Delete steps and their files, but for files that a remaining step has taken over."""
        outdated = [key for key, step in self.steps.items() if is_outdated(key, step)]
        if not outdated:
            return
        self.save(complete=False)
        paths = {path for key in outdated for path in self.steps.pop(key).files}
        for path in paths.difference(*(step.files for step in self.steps.values())):
            if path.startswith(f"{self.id}/") and ".." not in path:
                log.debug("removed %s, which is out of date", path)
                (self.root / path).unlink(missing_ok=True)
