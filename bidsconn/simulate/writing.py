"""A simulated cohort on disk: as tables, or as a study with fMRIPrep's and QSIRecon's output.

The folder records its recipe. One that holds the finished simulation is left as it is, one where
the same recipe was interrupted is finished, and any other is refused.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from bidsconn.atlases.stored import write_atlas
from bidsconn.base.disk import read_json, write_json
from bidsconn.base.edges import to_edges, to_matrix
from bidsconn.base.errors import BidsconnError, ExitCode, UsageError, owned_by_another
from bidsconn.base.progress import track
from bidsconn.base.version import __version__
from bidsconn.files import tsv
from bidsconn.model.inputs import Matrix, Series
from bidsconn.model.regions import Atlas, Regions
from bidsconn.model.runs import Run
from bidsconn.simulate.anatomy import ATLAS, Brain, build_brain, simulate_regions, write_image
from bidsconn.simulate.coupled import TR, Simulation
from bidsconn.simulate.fmriprep import SPACE, write_run
from bidsconn.simulate.mni import mni_volume
from bidsconn.simulate.qsirecon import write_scan
from bidsconn.store.dataset import BIDS_VERSION, IMPORTED, prepare
from bidsconn.store.items import write_item

MAX_IMAGE_REGIONS, MAX_IMAGE_VOLUMES = 1_000, 2_000
BOLD_MM, ATLAS_MM = 8, 2
DROP_OUT_EVERY = 6
RESCAN_SD = 0.2  # of log SC, between a person's two scans
RECIPE = Path("code", "simulation.json")
_COLUMNS = {
    "group": {"Description": "Control or patient"},
    "age": {"Description": "Age", "Units": "year"},
    "sex": {"Description": "Sex, which has no effect", "Levels": {"F": "female", "M": "male"}},
    "site": {"Description": "Scanning site"},
    "family": {"Description": "Family, which twins share"},
}


def write_tables(root: Path, simulation: Simulation, runs: int = 1, sessions: bool = False) -> None:
    """Write everyone's series and SC to a new folder, with the phenotypes and the recipe.

    With `sessions`, there are two: the group effect appears only in the second, which some miss.
    """
    _fill(root, simulation, runs, images=False, sessions=sessions)


def write_study(root: Path, simulation: Simulation, runs: int = 1) -> None:
    """Write everyone's images and streamlines to a new folder, with phenotypes and the recipe."""
    if simulation.regions > MAX_IMAGE_REGIONS or simulation.volumes > MAX_IMAGE_VOLUMES:
        most = f"{MAX_IMAGE_REGIONS:,} regions and {MAX_IMAGE_VOLUMES:,} volumes"
        raise UsageError(
            f"images are simulated up to {most}", "Ask for fewer, or leave out --images."
        )
    _fill(root, simulation, runs, images=True)


def _fill(
    root: Path, simulation: Simulation, runs: int, images: bool, sessions: bool = False
) -> None:
    recipe = asdict(simulation) | {"runs": runs, "images": images, "sessions": sessions}
    affected = simulation.atlas.take(simulation.affected).names
    known = read_json(root / RECIPE) if (root / RECIPE).is_file() else {}
    defaults = asdict(Simulation()) | {"sessions": False}
    if "Recipe" not in known or defaults | known["Recipe"] != recipe:
        _claim(root, recipe, "another simulation" if "Recipe" in known else "other files")
    elif known.get("Finished"):
        return
    if images:
        _write_images(root, simulation, runs)
    else:
        _write_tables(root, simulation, runs, sessions)
    people = simulation.phenotypes.reset_index()
    tsv.write_rows(root / "participants.tsv", list(people), people.itertuples(index=False))
    write_json(root / "participants.json", _COLUMNS)
    planted = affected if simulation.group_effect else ()
    write_json(root / RECIPE, {"Recipe": recipe, "AffectedRegions": planted, "Finished": True})


def _claim(root: Path, recipe: dict[str, Any], content: str) -> None:
    remedy = "Nothing is overwritten: give a new or empty folder."
    if root.is_file():
        raise UsageError("it is a file", remedy, path=root)
    if root.is_dir() and any(root.iterdir()):
        raise UsageError(f"the folder holds {content}", remedy, path=root)
    try:
        write_json(root / RECIPE, {"Recipe": recipe, "Finished": False})
    except OSError as error:
        cause = f"the folder cannot be written ({error.strerror})"
        remedy = "Give a folder that you may write to."
        unwritable = BidsconnError(cause, remedy, path=root, code=ExitCode.CANNOT_CREATE)
        raise owned_by_another(error) or unwritable from None


def _write_tables(root: Path, simulation: Simulation, runs: int, sessions: bool) -> None:
    prepare(root, [], name=IMPORTED)
    atlas = Atlas(ATLAS, simulation.atlas, description={"License": "CC0"})
    write_atlas(root, atlas)
    provenance = {"Sources": [f"bids::{RECIPE.as_posix()}"]}
    ids = simulation.phenotypes.index
    baseline = replace(simulation, group_effect=0) if sessions else None
    for person, name in track(enumerate(ids), len(ids), "Simulating"):
        for session, weights, values in _visits(simulation, baseline, person, runs):
            who = {"sub": name.removeprefix("sub-")} | session
            sc = Matrix(atlas=atlas, measure="weight", values=weights)
            write_item(root, "dwi", who, sc, provenance)
            for run in range(runs):
                entities = who | {"task": "rest"}
                if runs > 1:
                    entities["run"] = str(run + 1)
                series = Series(atlas=atlas, run=Run(values[run], TR))
                write_item(root, "func", entities, series, provenance)


def _visits(
    simulation: Simulation, baseline: Simulation | None, person: int, runs: int
) -> Iterator[tuple[dict[str, str], np.ndarray, list[np.ndarray]]]:
    """A person's session entity, SC and runs: once, or at `baseline` and then afterwards."""
    series = [simulation.series(person, run) for run in range(runs)]
    if baseline is None:
        yield {}, simulation.sc(person), series
        return
    earlier = [baseline.series(person, runs + run) for run in range(runs)]
    yield {"ses": "pre"}, baseline.sc(person), earlier
    if (person + 1) % DROP_OUT_EVERY:
        edges = to_edges(simulation.sc(person))
        rng = np.random.default_rng([simulation.seed, 0, person])
        yield {"ses": "post"}, to_matrix(edges * rng.lognormal(0, RESCAN_SD, len(edges))), series


def _write_images(root: Path, simulation: Simulation, runs: int) -> None:
    fmriprep, qsirecon = root / "derivatives" / "fmriprep", root / "derivatives" / "qsirecon"
    workflow = qsirecon / "derivatives" / "qsirecon-MRtrix3"
    _describe(root, "Simulated study", "study")
    _describe(fmriprep, "Simulated fMRIPrep output", "derivative", ("fMRIPrep", "25.2.0"))
    for folder in (qsirecon, workflow):
        _describe(folder, "Simulated QSIRecon output", "derivative", ("qsirecon", "1.1.1"))
    regions = simulation.atlas
    # Diffusion images are in the person's own space, which is always the ellipsoid.
    native = Regions(regions.names, coordinates=simulate_regions(len(regions)).coordinates)
    diffusion = build_brain(native, _diffusion_mm(len(regions)))
    if simulation.mni:
        bold = mni_volume(len(regions), BOLD_MM if len(regions) <= 100 else BOLD_MM / 2)
        _write_atlas(qsirecon / "atlases", mni_volume(len(regions), ATLAS_MM), regions)
    else:
        bold = build_brain(regions, BOLD_MM)
        _write_atlas(qsirecon / "atlases", bold, regions)
    ids = simulation.phenotypes.index
    for person, name in track(enumerate(ids), len(ids), "Simulating"):
        rng = np.random.default_rng([simulation.seed, 0, person])
        write_scan(qsirecon, workflow, name, diffusion, native, simulation.sc(person), rng)
        for run in range(runs):
            stem = f"{name}_task-rest_run-{run + 1}" if runs > 1 else f"{name}_task-rest"
            write_run(fmriprep / name / "func" / stem, bold, simulation.series(person, run), rng)


def _diffusion_mm(n_regions: int) -> float:
    """A voxel size at which white matter has a voxel for every edge."""
    if n_regions <= 150:
        return 4
    return 2 if n_regions <= 450 else 1.25


def _describe(root: Path, name: str, kind: str, *imitated: tuple[str, str]) -> None:
    generators = [
        {"Name": tool, "Version": version, "Description": "Imitated"} for tool, version in imitated
    ]
    generators.append({"Name": "bidsconn-simulate", "Version": __version__})
    description = {"Name": name, "BIDSVersion": BIDS_VERSION, "DatasetType": kind, "License": "CC0"}
    write_json(root / "dataset_description.json", description | {"GeneratedBy": generators})


def _write_atlas(root: Path, brain: Brain, regions: Regions) -> None:
    assert regions.hemispheres is not None
    assert regions.lobes is not None
    assert regions.networks is not None
    assert regions.coordinates is not None
    _describe(root, "Simulated atlas", "derivative")
    folder = root / f"atlas-{ATLAS}"
    write_json(folder / f"atlas-{ATLAS}_description.json", {"Name": ATLAS, "License": "CC0"})
    write_image(folder / f"atlas-{ATLAS}_space-{SPACE}_dseg.nii.gz", brain.labels, brain.affine)
    kinds = regions.hemispheres, regions.lobes, regions.networks
    columns = regions.indices, regions, *kinds, *regions.coordinates.T
    header = ["index", "label", "hemisphere", "lobe", "network", "x", "y", "z"]
    tsv.write_rows(folder / f"atlas-{ATLAS}_dseg.tsv", header, zip(*columns, strict=True))
