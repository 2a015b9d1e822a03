"""Each atlas's table, description and image, at the root of an output folder."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from bidsconn.derivatives.dataset import write_if_changed
from bidsconn.derivatives.storage import locked, read_json, to_json, write_json
from bidsconn.derivatives.tsv import read_rows, write_rows
from bidsconn.entities import compose_name
from bidsconn.model.regions import Atlas, Regions

_IMAGES = (".dlabel.nii", ".nii.gz", ".nii")
_COLUMNS = {"hemisphere": "L or R", "lobe": "Lobe"} | {a: f"Centre on {a}, in mm" for a in "xyz"}


def table_path(root: Path, name: str) -> Path:
    """Where an atlas's region table is."""
    return root / compose_name({"atlas": name}, "dseg", ".tsv")


def write_atlas(root: Path, atlas: Atlas) -> None:
    """Store an atlas. What another participant's job stored and this one lacks is kept."""
    path = table_path(root, atlas.name)
    rows = _as_rows(atlas.regions)
    with locked(root, "atlases"):
        stored = _as_rows(read_atlas(root, atlas.name).regions) if path.exists() else {}
        merged = dict(stored if rows.keys() < stored.keys() else rows | stored)
        merged |= {name: stored.get(name, {}) | row for name, row in rows.items()}
        if len({row["index"] for row in merged.values()}) < len(merged):
            merged = {name: row | {"index": n} for n, (name, row) in enumerate(merged.items(), 1)}
        about = root / compose_name({"atlas": atlas.name}, "description", ".json")
        known = read_json(about) if about.exists() else {"Name": atlas.name, "License": "unknown"}
        space = {"SpatialReference": atlas.space} if atlas.space else {}
        write_if_changed(about, to_json(known | atlas.description | space))
        if atlas.image and (extension := _extension(atlas.image)):
            write_if_changed(path.with_name(path.stem + extension), atlas.image.read_bytes())
        if merged != stored:
            header = list(dict.fromkeys(key for row in merged.values() for key in row))
            columns = {key: {"Description": _COLUMNS[key]} for key in header if key in _COLUMNS}
            write_json(
                path.with_suffix(".json"), {"Description": "The atlas's regions.", **columns}
            )
            write_rows(path, header, ([row.get(key) for key in header] for row in merged.values()))


def read_atlas(root: Path, name: str) -> Atlas:
    """Read a stored atlas."""
    path = table_path(root, name)
    rows = read_rows(path)
    regions = Regions(
        [row["name"] or "n/a" for row in rows],
        [int(row["index"]) for row in rows],
        hemispheres=[row.get("hemisphere", "") for row in rows],
        lobes=[row.get("lobe", "") for row in rows],
        coordinates=[[float(row.get(axis) or "nan") for axis in "xyz"] for row in rows],
    )
    description = read_json(root / compose_name({"atlas": name}, "description", ".json"))
    images = (path.with_name(path.stem + extension) for extension in _IMAGES)
    image = next((image for image in images if image.exists()), None)
    return Atlas(name, regions, image, description.get("SpatialReference"), description)


def _extension(image: Path) -> str | None:
    return next((extension for extension in _IMAGES if image.name.endswith(extension)), None)


def _as_rows(regions: Regions) -> dict[str, dict[str, Any]]:
    rows = {}
    for row, name in enumerate(regions):
        entry: dict[str, Any] = {"index": int(regions.indices[row]), "name": name}
        for key, labels in (("hemisphere", regions.hemispheres), ("lobe", regions.lobes)):
            if labels is not None and labels[row]:
                entry[key] = str(labels[row])
        if regions.coordinates is not None and np.isfinite(regions.coordinates[row]).all():
            entry |= dict(zip("xyz", regions.coordinates[row].tolist(), strict=True))
        rows[name] = entry
    return rows
