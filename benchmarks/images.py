"""Region series from a 2 mm run and from surface runs, against nilearn's label maskers."""

import re
import shutil
import struct
import sys
import tempfile
import zlib
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from benchmarks.cohorts import data_folder
from benchmarks.timing import Row, show, timed, timed_bidsconn, timed_command
from bidsconn.atlases.resolve import resolve_atlases
from bidsconn.model.inputs import Dataset, Request
from bidsconn.readers import fmriprep

SHAPE = (97, 115, 97)
AFFINE = nib.affines.from_matvec(2 * np.eye(3), (-96.5, -132.5, -78.5))
STEM = "sub-01/func/sub-01_task-rest"
GRID = f"{STEM}_space-MNI152NLin2009cAsym_res-2"
ATLAS = "atlases/Schaefer2018_400Parcels_7Networks_order_FSLMNI152_2mm.nii.gz"
VERTICES = 163_842

PEER = """
import sys, time
import numpy as np
from nilearn.maskers import NiftiLabelsMasker

folder, bold, atlas = sys.argv[1:]
start = time.process_time()
series = NiftiLabelsMasker(atlas, standardize=None, reports=False).fit_transform(bold)
np.savez(f"{folder}/peer.npz", series=series, seconds=time.process_time() - start)
"""

SURFACE_PEER = """
import sys, time
import nibabel, numpy as np
from nilearn.maskers import SurfaceLabelsMasker
from nilearn.surface import InMemoryMesh, SurfaceImage

folder, *files = sys.argv[1:]
start = time.process_time()
left, right = (nibabel.freesurfer.read_annot(path)[0].astype(np.int32) for path in files[2:])
labels = {"left": left, "right": np.where(right > 0, right + left.max(), 0)}
# The masker needs a mesh, and does not use it. Reading a real one is not counted.
mesh = dict.fromkeys(labels, InMemoryMesh(np.zeros((len(left), 3)), np.array([[0, 1, 2]])))
masker = SurfaceLabelsMasker(SurfaceImage(mesh, labels), standardize=None, reports=False)
series = masker.fit_transform(SurfaceImage(mesh, dict(zip(labels, files))))
np.savez(f"{folder}/peer.npz", series=series, seconds=time.process_time() - start)
"""


def write_dataset(root, volumes):
    """One run as fMRIPrep writes it: float32, with noise outside the brain too."""
    bold = root / f"{GRID}_desc-preproc_bold.nii.gz"
    bold.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    points = nib.affines.apply_affine(AFFINE, np.moveaxis(np.indices(SHAPE), 0, -1))
    brain = (np.abs((points - (0, -18, 8)) / (78, 96, 80)) ** 2.5).sum(axis=-1) < 1
    nib.Nifti1Image(brain.astype(np.uint8), AFFINE).to_filename(
        root / f"{GRID}_desc-brain_mask.nii.gz"
    )
    stock = [np.float32(np.abs(1000 * brain + 20 * rng.normal(size=SHAPE))) for _ in range(12)]
    write_gzipped(bold, stock, rng.integers(len(stock), size=volumes))
    (root / f"{GRID}_desc-preproc_bold.json").write_text('{"RepetitionTime": 2}')
    names = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
    names += ["csf", "white_matter", "global_signal", "framewise_displacement"]
    names += [f"a_comp_cor_{number:02}" for number in range(240)]
    confounds = pd.DataFrame(rng.uniform(0, 0.2, (volumes, len(names))), columns=names)
    confounds.to_csv(root / f"{STEM}_desc-confounds_timeseries.tsv", sep="\t", index=False)
    (root / "dataset_description.json").write_text('{"GeneratedBy": [{"Name": "fMRIPrep"}]}')
    return bold


def write_gzipped(path, stock, order):
    """Compress a few volumes with zlib, as nibabel does, and string them into one gzip member."""
    header = nib.Nifti1Image(stock[0], AFFINE).header
    header.set_data_shape((*SHAPE, len(order)))
    header.set_data_offset(352)
    parts = [header.binaryblock + bytes(4), *(volume.tobytes("F") for volume in stock)]
    packer = zlib.compressobj(1, wbits=-15)
    packed = [packer.compress(part) + packer.flush(zlib.Z_FULL_FLUSH) for part in parts]
    checksum = size = 0
    with path.open("wb") as file:
        file.write(b"\x1f\x8b\x08" + bytes(7))
        for number in (0, *(order + 1)):
            file.write(packed[number])
            checksum, size = zlib.crc32(parts[number], checksum), size + len(parts[number])
        file.write(packer.flush() + struct.pack("<II", checksum, size % 2**32))


def write_surface_dataset(root, annotations, volumes=210):
    """A run with a compressed array per volume, as fMRIPrep writes it, and labels of its size."""
    rng, size = np.random.default_rng(0), VERTICES
    runs = [root / f"{STEM}_hemi-{side}_space-fsaverage_bold.func.gii" for side in "LR"]
    labels = [root / path.name for path in annotations]
    runs[0].parent.mkdir(parents=True, exist_ok=True)
    for run, atlas, annotation in zip(runs, labels, annotations, strict=True):
        keys, colours, names = nib.freesurfer.read_annot(annotation)
        nib.freesurfer.write_annot(atlas, np.resize(keys, size), colours, names)
        stock = np.float32(rng.normal(1000, 100, size) + rng.normal(0, 20, (12, size)))
        image = nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(volume) for volume in stock])
        text = image.to_bytes().decode()
        arrays = re.findall("(?s)<DataArray .*?</DataArray>", text)
        head = text.partition("<DataArray ")[0].replace('Arrays="12"', f'Arrays="{volumes}"')
        order = rng.integers(len(stock), size=volumes)
        run.write_text("".join([head, *(arrays[number] for number in order), "</GIFTI>"]))
    (root / "dataset_description.json").write_text('{"GeneratedBy": [{"Name": "fMRIPrep"}]}')
    return runs, labels


def extract(root, atlases):
    request = Request(
        "01", atlases=lambda: resolve_atlases(atlases, []), denoise="none", figures=False
    )
    inputs = fmriprep.inputs(Dataset("fmriprep", root), request)
    return [series.run.values for given in inputs for series in given.load()]


def command(root, atlas, *options):
    output = root.parent / "output"
    shutil.rmtree(output, ignore_errors=True)
    return timed_bidsconn(root, output, "participant", "--nprocs", 1, "--atlas", atlas, *options)


def compared(work, root, atlas, peer_command):
    """Both as whole commands, with start-up. The note has the extraction alone."""
    total, peak = timed_command(sys.executable, "-c", *peer_command)
    theirs = np.load(root.parent / "peer.npz")

    def from_files():
        for path in root.glob("*.annot"):  # or they would be remembered from the last repeat
            path.touch()
        return extract(root, [atlas])

    (ours,), alone = timed(from_files, 2)
    assert np.abs(ours / theirs["series"] - 1).max() < 1e-5
    seconds, megabytes = command(root, atlas, "--denoise", "none", "--no-reports")
    note = (
        f"whole commands, no denoising; equal to 1e-5; {megabytes:.0f} MB against {peak:.0f}. "
        f"Without start-up, {theirs['seconds'] / alone:.1f}x"
    )
    return Row(work, seconds, "nilearn", total, note=note)


def with_defaults(folder):
    """One participant's job from a 2 mm run."""
    write_dataset(folder / "fmriprep", 210)
    seconds, megabytes = command(folder / "fmriprep", str(data_folder() / ATLAS))
    work = "Participant level, one 2 mm fMRIPrep run of 210 volumes, 400 regions"
    return Row(work, seconds, megabytes=megabytes, note="with denoising and the report")


def rows():
    data = data_folder()
    annotations = [data / "surfaces" / f"{side}.schaefer-400.annot" for side in ("lh", "rh")]
    with tempfile.TemporaryDirectory() as temporary:
        folder, atlas = Path(temporary), str(data / ATLAS)
        bold = write_dataset(root := folder / "fmriprep", 210)
        work = "Series of a 2 mm run, 400 regions"
        yield compared(work, root, atlas, [PEER, folder, bold, atlas])
        runs, labels = write_surface_dataset(root := folder / "surfaces", annotations)
        work = "Series of a run on fsaverage, 400 regions"
        yield compared(work, root, str(labels[0]), [SURFACE_PEER, folder, *runs, *labels])


if __name__ == "__main__":
    show(rows())
