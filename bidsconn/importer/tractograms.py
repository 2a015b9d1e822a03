"""The matrices that ``bidsconn import --tractogram`` makes of one person's streamlines."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path

from bidsconn.atlases.labels import find_table, read_label_image, read_regions
from bidsconn.entities import as_label
from bidsconn.errors import UsageError
from bidsconn.model.inputs import Matrix
from bidsconn.model.regions import Atlas, Regions
from bidsconn.structural.assignment import parse_assignment
from bidsconn.structural.connectome import build_connectomes
from bidsconn.structural.parcellation import parcellate

_RESERVED = ("count", "meanlength", "sift2", "normalizedqa", "weight", "sc", "fc")


def tractogram_items(
    tractogram: Path,
    labels: Path,
    atlas_name: str,
    regions: Regions | None,
    weights: Path | None,
    scalars: Mapping[str, Path],
    assignment: str,
) -> list[Matrix]:
    """``count``, ``meanlength``, ``sift2`` given weights, and each scalar's mean by its name.

    Without `regions`, they come from the table beside the label image, else from its values.
    """
    radius = parse_assignment(assignment)
    maps = dict(zip(measure_names(scalars), scalars.values(), strict=True))
    values, affine = read_label_image(labels)
    if regions is None:
        regions = read_regions(labels, find_table(labels))
    parcellation = parcellate(labels, values, affine, regions)
    (connectome,) = build_connectomes(tractogram, [parcellation], radius, weights, maps)
    return connectome.items(Atlas(atlas_name, regions))


def measure_names(scalars: Iterable[str]) -> list[str]:
    """The measure that each ``--scalar`` name becomes: ``QA`` is ``qa``."""
    names: list[str] = []
    for given in scalars:
        name = as_label(given).lower()
        if not name or name in (*_RESERVED, *names):
            remedy = "Give it a name of letters and digits that no other measure has."
            raise UsageError(f"a --scalar cannot be named '{given}'", remedy)
        names.append(name)
    return names
