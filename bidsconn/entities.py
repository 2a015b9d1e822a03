"""BIDS file names, parsed and composed."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path

# Short name -> long name, in the order of the specification. `stat` follows XCP-D.
ENTITIES = {
    "sub": "subject",
    "tpl": "template",
    "ses": "session",
    "cohort": "cohort",
    "task": "task",
    "acq": "acquisition",
    "ce": "ceagent",
    "rec": "reconstruction",
    "dir": "direction",
    "run": "run",
    "echo": "echo",
    "part": "part",
    "hemi": "hemi",
    "space": "space",
    "atlas": "atlas",
    "seg": "segmentation",
    "scale": "scale",
    "res": "resolution",
    "den": "density",
    "label": "label",
    "stat": "statistic",
    "desc": "description",
}


def parse_name(path: Path | str) -> tuple[dict[str, str], str, str]:
    """Split a file name into its entities by short name, its suffix, and its extension."""
    stem, dot, extension = Path(path).name.partition(".")
    *pairs, suffix = stem.split("_")
    entities = dict(pair.split("-", 1) for pair in pairs if "-" in pair)
    return entities, suffix, dot + extension


def compose_name(entities: Mapping[str, str | None], suffix: str, extension: str = "") -> str:
    """Join entities in the order of the specification; unknown and empty ones are dropped."""
    pairs = [f"{key}-{as_label(value)}" for key in ENTITIES if (value := entities.get(key))]
    return "_".join([*pairs, as_label(suffix)]) + extension


def as_label(text: str) -> str:
    """Reduce text to a BIDS label, so that no name from data can leave the output folder."""
    return re.sub(r"[^0-9a-zA-Z+]", "", unicodedata.normalize("NFKD", text))


def comparable(label: object) -> str:
    """A label's form for comparison: ``run-01`` is ``run-1``."""
    text = str(label)
    return (text.lstrip("0") or "0") if text.isdecimal() else text
