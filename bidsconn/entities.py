"""BIDS file names, parsed and composed."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

import orjson


def _schema_entities() -> dict[str, str]:
    """The entities of the BIDS schema, read from its file: importing its package is slower."""
    package = find_spec("bidsschematools")
    assert package and package.origin
    schema = orjson.loads((Path(package.origin).parent / "data" / "schema.json").read_bytes())
    described = schema["objects"]["entities"]
    entities = {described[long]["name"]: long for long in schema["rules"]["entities"]}
    description = entities.pop("desc")
    return entities | {"stat": "statistic", "desc": description}


# Short name -> long name, in the order of the specification. `stat` follows XCP-D.
ENTITIES = _schema_entities()

# The entities that tell one of a person's scans from another: all but those that say whose it is,
# where it was resampled to, and what was derived from it.
_WHOSE = ("sub", "tpl", "cohort")
_WHERE = ("hemi", "space", "res", "den")
_WHAT = ("atlas", "seg", "scale", "label", "stat", "desc")
SCAN = tuple(key for key in ENTITIES if key not in (*_WHOSE, *_WHERE, *_WHAT))

# A dot starts the extension, unless it is a label's decimal point, as in desc-scrubbing.5_bold.
_STEM = re.compile(r"(?:[^._]*(?:-[^._]*\.\d[^._]*)?_)*[^._]*")


def parse_name(path: Path | str) -> tuple[dict[str, str], str, str]:
    """Split a file name into its entities by short name, its suffix, and its extension."""
    name = Path(path).name
    stem = _STEM.findall(name)[0]
    *pairs, suffix = stem.split("_")
    entities = dict(pair.split("-", 1) for pair in pairs if "-" in pair)
    return entities, suffix, name.removeprefix(stem)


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
