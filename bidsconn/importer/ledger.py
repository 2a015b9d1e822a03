"""What was imported for one participant, so that a second import replaces it, or passes over it."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from bidsconn.derivatives.storage import digest, read_json, write_json
from bidsconn.errors import DataError


@dataclass
class Entry:
    """One source: its input files and output files, each with a digest, and all that shaped it."""

    flag: str
    entities: dict[str, str]
    inputs: dict[str, str]
    fingerprint: str
    outputs: dict[str, str]

    def replaces(self, other: Entry) -> bool:
        """Whether both are the same kind of data, of the same atlas, task and session."""
        sessions = {self.entities.get("ses"), other.entities.get("ses")}
        return (
            _KINDS.get(self.flag, self.flag) == _KINDS.get(other.flag, other.flag)
            and all(self.entities.get(key) == other.entities.get(key) for key in ("atlas", "task"))
            and (len(sessions) == 1 or None in sessions)
        )

    def outdates(self, other: Entry) -> bool:
        """Whether the other was made from an earlier content of one of these files."""
        changed = any(other.inputs.get(name, now) != now for name, now in self.inputs.items())
        return changed and self.replaces(other)


_KINDS = {"fc": "timeseries"}


class Ledger:
    """The entries of one participant, in a hidden file in their folder."""

    def __init__(self, root: Path, label: str) -> None:
        self.root, self.path = root, root / f"sub-{label}" / ".imported.json"
        self.entries: list[Entry] = []
        with suppress(FileNotFoundError, DataError, KeyError, TypeError):
            self.entries = [Entry(**entry) for entry in read_json(self.path)["entries"]]

    def current(self, entry: Entry) -> Entry | None:
        """The stored entry, if it was made in the same way and its outputs are whole."""
        for known in self.entries:
            if known.fingerprint == entry.fingerprint and all(
                digest(self.root / name) == mark for name, mark in known.outputs.items()
            ):
                return known
        return None

    def update(self, dropped: Iterable[Entry], added: Iterable[Entry] = ()) -> None:
        """Delete the files of the dropped entries, and record the added ones."""
        dropped, added = list(dropped), list(added)
        self.entries = [entry for entry in self.entries if entry not in dropped] + added
        kept = {name for entry in self.entries for name in entry.outputs}
        folder = self.path.parent
        for name in {name for entry in dropped for name in entry.outputs} - kept:
            if (path := self.root / name).resolve().is_relative_to(folder.resolve()):
                path.unlink(missing_ok=True)
        if self.entries:
            write_json(self.path, {"entries": [asdict(entry) for entry in self.entries]})
        elif dropped:
            self.path.unlink(missing_ok=True)
        if dropped:
            _prune(folder)


def _prune(folder: Path) -> None:
    """Remove the folders that hold no data any more."""
    inner = sorted((path for path in folder.rglob("*") if path.is_dir()), reverse=True)
    for path in [*inner, folder]:
        left = list(path.iterdir())
        if all(file.stem == f"{folder.name}_sessions" for file in left):
            for file in left:
                file.unlink()
        with suppress(OSError):
            path.rmdir()
