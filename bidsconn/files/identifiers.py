"""Matches the IDs that tables and file names use to the participants who have data."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from bidsconn.entities import as_label
from bidsconn.errors import DataError, some
from bidsconn.files.text import UNNAMED, find_column

ID_COLUMNS = ("participant_id", "participant", "subject_id", "subject", "sub_id", "sub", "id")
SESSION_COLUMNS = ("session_id", "session")  # a phenotype "SES" is socioeconomic status


def bare(text: str, entity: str) -> str:
    """The label in a cell or a file name: without ``sub-`` or the like, and a float's ``.0``."""
    text = re.sub(rf"^'?(?:{entity}[-_])?", "", text.strip(), flags=re.IGNORECASE)
    return as_label(re.sub(r"(?<=\d)\.0+$", "", text))


def loose(label: str) -> str:
    """What is left of a label once a spreadsheet or a typist has changed its case and zeros."""
    return re.sub(r"^sub(?:j|ject)?(?=\d)|(?<!\d)0+(?=\d)", "", label.casefold())


class Roster:
    """The participants who have data, given as ``sub-<label>``."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._by_spelling: list[dict[str, list[str]]] = [defaultdict(list) for _ in _SPELLINGS]
        for id in dict.fromkeys(ids):
            for spell, index in zip(_SPELLINGS, self._by_spelling, strict=True):
                index[spell(bare(id, "sub"))].append(id)

    def find(self, text: str, path: Path | None = None) -> str | None:
        """The participant whom an ID names, by its closest spelling; None if it names no one."""
        label = bare(text, "sub")
        for spell, index in zip(_SPELLINGS, self._by_spelling, strict=True):
            found = index.get(spell(label), []) if label else []
            if len(found) > 1:
                cause = f"the ID '{text}' could be any of {some(found)}"
                raise DataError(cause, "Write it in full, as the folder is named.", path=path)
            if found:
                return found[0]
        return None

    def id_column(self, columns: Mapping[str, Sequence[str]], path: Path) -> str:
        """``participant_id``, else a column with a like name that names someone, else the first."""
        for wanted in ID_COLUMNS:
            name = find_column(columns, wanted)
            if name and (wanted == ID_COLUMNS[0] or any(self.find(c, path) for c in columns[name])):
                return name
        first, cells = next(iter(columns.items()), (UNNAMED, ()))
        counts = [[str(n + start) for n in range(len(cells))] for start in (0, 1)]
        if first.startswith(UNNAMED) and list(cells) in counts:
            cause = "its first column numbers the rows, and no column is called participant_id"
            raise DataError(cause, "Give the column of IDs that name.", path=path)
        if self.find(first, path):
            cause = f"it has no header: its first row is that of '{first}'"
            raise DataError(cause, "Add a row of column names, participant_id first.", path=path)
        return first


_SPELLINGS = (str, str.casefold, loose)
