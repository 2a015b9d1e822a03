"""Decides, for each atlas of a scan, between its stored matrices and its streamlines."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from bidsconn.atlases.labels import read_regions
from bidsconn.atlases.tables import find_table
from bidsconn.errors import BidsconnError, DataError, some
from bidsconn.model.inputs import Dataset, Request
from bidsconn.model.regions import Atlas, Regions
from bidsconn.readers import qsirecon_defects as defects
from bidsconn.readers.qsirecon_files import Scan
from bidsconn.readers.qsirecon_mat import Variable, stored_atlases
from bidsconn.readers.qsirecon_names import atlas_label


@dataclass(frozen=True)
class Part:
    """One atlas of a scan: its usable matrices, and whether to `rebuild` from streamlines."""

    name: str
    regions: Regions
    template: Atlas | None
    labels: Path | None
    variables: dict[str, Variable]
    rebuild: bool
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Plan:
    """What to read of a scan."""

    scan: Scan
    parts: list[Part]
    scalars: dict[str, Path]

    def sources(self, part: Part) -> tuple[Path, ...]:
        """Every file that is read for one atlas."""
        scan = self.scan
        tracking = [*scan.tractograms, scan.weights, *self.scalars.values()] * part.rebuild
        return tuple(filter(None, [*scan.connectomes, *tracking, scan.mu, part.labels]))


def plan_scan(scan: Scan, dataset: Dataset, request: Request) -> Plan:
    """Streamlines are read for a QA map, in place of wrong matrices, and where there are none."""
    stored, version = stored_atlases(scan.connectomes), defects.version_of(dataset)
    templates = _templates(request)
    wanted = {name.lower() for name in request.atlas_names}
    scalars = {name: path for name, path in sorted(scan.scalars.items()) if _has_content(path)}
    parts = []
    for label in dict.fromkeys([*stored, *(sorted(scan.labels) if scan.tractograms else ())]):
        labels, regions = scan.labels.get(label), stored[label].regions if label in stored else None
        if regions is None and (table := find_table(scan.labels[label])):
            regions = read_regions(labels, table)
        name = atlas_label(label, regions, [*request.atlas_names, *templates])
        if wanted and name.lower() not in wanted:
            continue
        template, notes = templates.get(name), defects.version_notes(version)
        if label in stored:
            labels = labels if labels and _has_content(labels) else None
            variables, rebuild, more = _choose(scan, stored[label].variables, labels, version)
        elif len(scan.tractograms) > 1:
            cause = f"the scan has several tractograms ({some(p.name for p in scan.tractograms)})"
            remedy = "Keep one, or give one to bidsconn import --tractogram."
            raise DataError(cause, remedy, path=scan.tractograms[0].parent)
        else:
            variables, rebuild, more = {}, True, ()
        if regions is None:
            regions = template.regions if template else read_regions(labels, None)
        parts.append(Part(name, regions, template, labels, variables, rebuild, notes + more))
    return Plan(scan, parts, scalars)


def _choose(
    scan: Scan, variables: dict[str, Variable], labels: Path | None, version: str
) -> tuple[dict[str, Variable], bool, tuple[str, ...]]:
    """The stored matrices to use, whether to read the streamlines, and what to tell the user."""
    able = bool(labels) and len(scan.tractograms) == 1 and _has_content(scan.tractograms[0])
    sound = {name: variable for name, variable in variables.items() if variable.tool != "MRtrix"}
    proven = sound != variables and defects.shows_unwarped_labels(labels)
    if proven or (sound != variables and defects.may_be_unwarped(version)):
        defect = f"QSIRecon {version}".strip() + " gave MRtrix the atlas unwarped, so its matrices"
        if able:
            return sound, True, (f"Warning: {defect} were rebuilt from the streamlines.",)
        remedy = "With the streamlines and the person's dseg.nii.gz in place, they are rebuilt."
        if proven:
            raise DataError(f"{defect} are wrong", remedy, path=scan.connectomes[0])
        return variables, False, (f"Warning: {defect} may be wrong. {remedy}",)
    if "qa" not in scan.scalars or "qa" in variables or not scan.tractograms:
        return variables, False, ()
    if able and _has_content(scan.scalars["qa"]):
        return variables, True, ()
    needs = "one tractogram, the QA map and the label image, none of them empty or a broken link"
    return variables, False, (f"Warning: QA was not sampled: that needs {needs}.",)


def _templates(request: Request) -> dict[str, Atlas]:
    try:
        return {atlas.name: atlas for atlas in request.atlases()}
    except BidsconnError:  # the matrices bring their own regions
        return {}


def _has_content(path: Path) -> bool:
    """Large files are often left unfetched, and the stored matrices do without them."""
    return path.is_file() and path.stat().st_size > 0
