"""Each atlas's table, description and image, at the root of an output folder."""

from __future__ import annotations

import gzip
from collections.abc import Collection
from copy import copy
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from bidsconn.atlases.names import NATIVE, is_surface
from bidsconn.base.disk import (
    digest,
    fingerprint,
    holds,
    locked,
    read_json,
    sweep,
    to_json,
    write_bytes,
)
from bidsconn.base.entities import as_label, compose_name
from bidsconn.files.tsv import format_rows, read_rows
from bidsconn.model.regions import Atlas, Regions

Rows = dict[str, dict[str, Any]]  # a table's rows, by the name of the region
_IMAGES = (".dlabel.nii", ".nii.gz", ".nii")
_COLUMNS = {"hemisphere": "L or R", "lobe": "Lobe", "network": "Functional network"}
_COLUMNS |= {axis: f"Centre on {axis}, in mm" for axis in "xyz"}
# The description's key for what another atlas lent, and each part's attribute of `Regions`.
LOAN = "CompletedFrom"
LENDABLE = {
    "hemisphere": "hemispheres",
    "lobe": "lobes",
    "network": "networks",
    "centres": "coordinates",
}
_SOURCES = "ColumnSources"  # the sidecar's key for the tables that gave each column
# What was asked and stored when some regions last changed nothing, as for job after job.
_unchanged: WeakKeyDictionary[Regions, str] = WeakKeyDictionary()


def table_path(root: Path, name: str) -> Path:
    """Where an atlas's region table is."""
    return root / compose_name({"atlas": name}, "dseg", ".tsv")


def read_atlas(root: Path, name: str) -> Atlas:
    """Read a stored atlas."""
    path = table_path(root, name)
    regions = copy(_read_regions(path, digest(path)))
    description = read_json(_description_path(root, name))
    image = next(iter(_stored_images(root, name)), None)
    atlas = Atlas(name, regions, image, description.get("SpatialReference"), description)
    regions.source = atlas if image else None
    return atlas


@lru_cache(maxsize=16)
def _read_regions(path: Path, _digest: str) -> Regions:
    """Every participant's job reads the same table."""
    rows = read_rows(path)
    others = [key for key in rows[0] if key not in ("index", "name", *_COLUMNS)]
    return Regions(
        [row["name"] or "n/a" for row in rows],
        [int(row["index"]) for row in rows],
        hemispheres=[row.get("hemisphere", "") for row in rows],
        lobes=[row.get("lobe", "") for row in rows],
        networks=[row["network"] for row in rows] if "network" in rows[0] else None,
        coordinates=[[float(row.get(axis) or "nan") for axis in "xyz"] for row in rows],
        groupings={key: [row[key] for row in rows] for key in others},
    )


def read_loan(root: Path, name: str) -> dict[str, Any]:
    """What a stored atlas has from another; empty if nothing."""
    return read_json(_description_path(root, name)).get(LOAN, {})


def without_loan(atlas: Atlas) -> Atlas:
    """An atlas as its data gave it."""
    loan = atlas.description.get(LOAN)
    if not loan:
        return atlas
    regions, lent = atlas.regions, loan["Lent"]
    changes: dict[str, Any] = {LENDABLE[part]: None for part in lent if part in LENDABLE}
    changes["groupings"] = {k: kinds for k, kinds in regions.groupings.items() if k not in lent}
    if (indices := loan.get("OwnIndices", {})).keys() >= set(regions):
        changes["indices"] = [indices[name] for name in regions]
    description = {key: value for key, value in atlas.description.items() if key != LOAN}
    if "image" in lent:
        description.pop("SpatialReference", None)
        atlas = Atlas(atlas.name, regions)
    return Atlas(atlas.name, regions.replace(**changes), atlas.image, atlas.space, description)


def can_store(image: Path) -> bool:
    """Whether an output folder keeps an image of this format."""
    return bool(_extension(image)) or is_surface(image)


def write_atlas(
    root: Path, atlas: Atlas, tables: Collection[str] = (), *, replace: bool = False
) -> bool:
    """Store an atlas that was read from `tables`, and say whether that changed anything.

    What is stored of a region and this atlas lacks is kept, unless those tables gave it, or
    `replace` is set.
    """
    asked = [root, sorted(tables), replace, _digests(root, atlas)]
    if _unchanged.get(atlas.regions) == (
        known := fingerprint(asked, atlas.space, atlas.description)
    ):
        return False
    if not _changes(root, atlas, tables, replace):  # most jobs find none, and need not queue
        _unchanged[atlas.regions] = known
        return False
    with locked(root, "atlases"):
        sweep(root, "atlas-")
        changes = _changes(root, atlas, tables, replace)
        for path, content in changes.items():
            if content:
                write_bytes(path, content)
            else:
                path.unlink()
    return bool(changes)


def _digests(root: Path, atlas: Atlas) -> dict[str, str]:
    """Of an atlas's image, and of its files in an output folder."""
    table = table_path(root, atlas.name)
    files = [table, table.with_suffix(".json"), _description_path(root, atlas.name), atlas.image]
    return {str(path): digest(path) for path in files + _stored_images(root, atlas.name) if path}


def _changes(root: Path, atlas: Atlas, tables: Collection[str], replace: bool) -> dict[Path, bytes]:
    """The files to write, or to remove if empty. The table, last, says that the atlas is there."""
    path = table_path(root, atlas.name)
    sidecar = path.with_suffix(".json")
    stored = read_atlas(root, atlas.name) if path.exists() else None
    sources = read_json(sidecar).get(_SOURCES, {}) if sidecar.exists() else {}
    given = _as_rows(atlas.regions)
    if stored and (replace or _ends_loan(atlas, stored)):
        stored = without_loan(stored)
    elif stored and not atlas.image and "Image" in stored.description.get(LOAN, {}):
        for name, index in zip(stored.regions, stored.regions.indices.tolist(), strict=True):
            given.get(name, {})["index"] = index
    others = [*(stored.regions.groupings if stored else ()), *atlas.regions.groupings]
    known = _COLUMNS | {key: "From the region table" for key in others if key not in _COLUMNS}
    kept = [key for key in known if not replace and set(tables).isdisjoint(sources.get(key, ()))]
    rows = list(_merged_rows(given, bool(atlas.image), stored, kept).values())
    columns = [key for key in known if any(key in row for row in rows)]

    about = stored.description if stored else {"Name": atlas.name, "License": "unknown"}
    about = about | atlas.description | ({"SpatialReference": atlas.space} if atlas.space else {})
    about_table: dict[str, Any] = {"Description": "The atlas's regions."}
    loan: Any = about.get(LOAN, {})
    new_sources = {}
    for key in columns:
        about_table[key] = {"Description": known[key]}
        if ("centres" if key in ("x", "y", "z") else key) in loan.get("Lent", ()):
            about_table[key]["Description"] += f" (atlas {loan['Atlas']})"
        is_given = any(key in row for row in given.values())
        new_sources[key] = sorted({*sources.get(key, ()), *(tables if is_given else ())})
    if any(new_sources.values()):
        about_table[_SOURCES] = new_sources

    has_lost_image = stored is not None and (replace or stored.image is None)
    files = dict.fromkeys(_stored_images(root, atlas.name) if has_lost_image else (), b"")
    files |= {_description_path(root, atlas.name): to_json(about), sidecar: to_json(about_table)}
    if atlas.image and (extension := _extension(atlas.image)):
        content = atlas.image.read_bytes()
        packed = path.with_suffix(".nii.gz")  # which is read first
        if extension == ".nii" and packed.exists() and not has_lost_image:
            extension, content = ".nii.gz", gzip.compress(content, 1, mtime=0)
        files[path.with_name(path.stem + extension)] = content
    if atlas.image and is_surface(atlas.image) and atlas.space not in NATIVE:
        from bidsconn.atlases.surfaces import label_files  # a job on tables needs no GIFTI

        for side, content in label_files(atlas.image, atlas.regions).items():
            files[_surface_path(root, atlas.name, side)] = content
    header = ["index", "name", *columns]
    files[path] = format_rows([header, *([row.get(key) for key in header] for row in rows)])
    return {path: content for path, content in files.items() if not holds(path, content)}


def _ends_loan(given: Atlas, stored: Atlas) -> bool:
    """Whether an atlas comes with another loan, or has of its own something that was lent."""
    loan = stored.description.get(LOAN)
    if not loan or LOAN in given.description:
        return bool(loan) and loan != given.description[LOAN]
    own = [part for part, key in LENDABLE.items() if getattr(given.regions, key) is not None]
    return bool(given.image) or not {*own, *given.regions.groupings}.isdisjoint(loan["Lent"])


def _merged_rows(given: Rows, has_image: bool, stored: Atlas | None, kept: list[str]) -> Rows:
    """The given regions and the stored ones. A stored cell fills a gap in a column of `kept`."""
    known = _as_rows(stored.regions) if stored else {}
    merged = dict(known if given.keys() < known.keys() else given | known)
    for name, row in given.items():
        merged[name] = {key: known[name][key] for key in kept if key in known.get(name, {})} | row
    if len({row["index"] for row in merged.values()}) == len(merged):
        return merged
    if has_image:
        return _renumbered(merged, given)
    return _renumbered(merged, known if stored and stored.image else {})


def _renumbered(rows: Rows, painted: Rows) -> Rows:
    """Give every region its own index. Those that are `painted` in the image keep their labels."""
    labels = {name: row["index"] for name, row in painted.items()}
    spare = count(max(labels.values(), default=0) + 1)
    return {
        name: row | {"index": labels[name] if name in labels else next(spare)}
        for name, row in rows.items()
    }


def _description_path(root: Path, name: str) -> Path:
    return root / compose_name({"atlas": name}, "description", ".json")


def _stored_images(root: Path, name: str) -> list[Path]:
    table = table_path(root, name)
    images = [table.with_name(table.stem + extension) for extension in _IMAGES]
    images += [_surface_path(root, name, side) for side in "LR"]
    return [image for image in images if image.exists()]


def _surface_path(root: Path, name: str, side: str) -> Path:
    return root / f"atlas-{as_label(name)}_hemi-{side}_dseg.label.gii"


def _extension(image: Path) -> str | None:
    return next((extension for extension in _IMAGES if image.name.endswith(extension)), None)


def _as_rows(regions: Regions) -> Rows:
    rows = {}
    texts = {"hemisphere": regions.hemispheres, "lobe": regions.lobes, "network": regions.networks}
    for row, name in enumerate(regions):
        entry: dict[str, Any] = {"index": int(regions.indices[row]), "name": name}
        for key, labels in (regions.groupings | texts).items():
            if labels is not None and labels[row]:
                entry[key] = str(labels[row])
        if regions.coordinates is not None and np.isfinite(regions.coordinates[row]).all():
            entry |= dict(zip("xyz", regions.coordinates[row].tolist(), strict=True))
        rows[name] = entry
    return rows
