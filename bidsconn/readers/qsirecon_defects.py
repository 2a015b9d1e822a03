"""Known defects of QSIRecon's releases, and how to tell whether a scan has them."""

from __future__ import annotations

import gzip
import re
from itertools import islice
from pathlib import Path

import numpy as np

from bidsconn.atlases.images import open_image
from bidsconn.derivatives.storage import read_json
from bidsconn.model.inputs import Dataset
from bidsconn.model.regions import Regions
from bidsconn.readers.qsirecon_files import home_of

# From the development versions after 1.1.1 to 26.0.0, tck2connectome got the template's atlas.
_UNWARPED = ((1, 1, 2), (26, 0, 0))


def version_of(dataset: Dataset) -> str:
    """The release that wrote a workflow's folder, or the folder above it; "" if unknown."""
    path = home_of(dataset.root) / "dataset_description.json"
    if not dataset.version and path.is_file():
        dataset = Dataset("", path.parent, read_json(path))
    return dataset.version if dataset.pipeline.startswith("qsi") else ""


def may_be_unwarped(version: str) -> bool:
    """Whether a release can give MRtrix labels that were never warped to the person."""
    return _UNWARPED[0] <= _numbers(version) <= _UNWARPED[1]


def shows_unwarped_labels(labels: Path | None) -> bool:
    """Whether the .mif, which MRtrix read, lies on another grid than the person's label image."""
    if labels is None:
        return False
    shape = _mif_shape(labels.with_name(labels.name.partition(".")[0] + ".mif.gz"))
    return bool(shape) and sorted(shape) != sorted(open_image(labels).shape)


def version_notes(version: str) -> tuple[str, ...]:
    """Warnings that hold for every matrix of a release."""
    if _numbers(version)[:2] != (0, 15):
        return ()
    return (f"Warning: QSIPrep {version} may not have warped the atlas to the person. Check it.",)


def first_added_label(atlas: str) -> int | None:
    """The first label that an extended atlas adds; some releases' images skip that value."""
    match = re.fullmatch(r"[A-Za-z]+(\d+)Ext", atlas)
    return int(match[1]) + 1 if match else None


def skips_label(first: int, present: np.ndarray, regions: Regions) -> bool:
    """Whether an image numbers the added regions one higher than their table does."""
    return first not in present and regions.indices.max() + 1 in present


def _numbers(version: str) -> tuple[int, ...]:
    match = re.match(r"v?(\d+)\.(\d+)(?:\.(\d+))?", version)
    return tuple(map(int, match.groups("0"))) if match else ()


def _mif_shape(path: Path) -> list[int]:
    """Empty if the file cannot be read: it is only evidence."""
    try:
        with gzip.open(path) as file:
            header = b"".join(islice(iter(lambda: file.readline(1000), b""), 10))
    except (OSError, EOFError):
        return []
    match = re.search(rb"^dim: (\d+),(\d+),(\d+)", header, re.MULTILINE)
    return [int(size) for size in match.groups()] if match else []
